//! The parts of a record that statistics don't need.

use std::collections::HashMap;

use ringlab_engine::{Interval, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Settings;
use super::figure::Figure;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Detail {
    pub(crate) started_at: Option<String>,
    pub(crate) effective: Map<String, Value>,
    pub(crate) processes: Vec<Process>,
    pub(crate) intervals: Vec<Interval>,
}

#[derive(Deserialize)]
pub(crate) struct Process {
    pub(crate) role: String,
    #[serde(default)]
    pub(crate) metrics: HashMap<String, Figure>,
    #[serde(default)]
    pub(crate) settings: Settings,
}

impl Detail {
    /// Gives a server's several generators roles of their own, so that none stands for them all.
    pub(crate) fn number_generators(&mut self) {
        if let [server, generators @ ..] = &mut self.processes[..]
            && generators.len() > 1
            && generators[0].role != server.role
        {
            for (generator, number) in generators.iter_mut().zip(1..) {
                generator.role = format!("{} {number}", generator.role);
            }
        }
    }
}

/// The details of a run's good trials by their line, or why one is damaged.
pub(crate) type Details = HashMap<usize, Result<Detail>>;
