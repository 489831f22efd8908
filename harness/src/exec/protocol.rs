//! What the processes say to each other. A trial's processes go by their places among its sites.

use ringlab_engine::param::Params;
use ringlab_engine::{Announcement, Nanos, PeerCounters, Report, Site};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hello::Hello;
use super::question::Question;

/// Changes whenever a message does.
pub(super) const PROTOCOL: u32 = 3;

/// One trial to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) workload: String,
    pub(crate) params: Params,
    pub(crate) seed: u64,
}

/// One process's part in a trial.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) job: Job,
    pub(super) site: Site,
    /// What a client's server has announced.
    pub(super) server: Option<Announcement>,
    /// A process without partners starts by itself.
    pub(super) is_alone: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ToNode {
    Begin(usize, Order),
    Cue(usize, Cue),
    ReadClock,
    /// Kill what is left of the trial.
    Clear,
    Ask(Question),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FromNode {
    Hello(Hello),
    Process(usize, FromTrial),
    /// The earliest start that the node could arrange, on its own clock.
    Clock(Nanos),
    /// No process is left, and nothing more will be said of any.
    Cleared,
    Answer(Result<Value, String>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ToTrial {
    Play { order: Order, node_pid: u32 },
    Cue(Cue),
}

/// What a trial process that has partners is told, once it is ready.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cue {
    /// A time on its own host's clock, and the announcement of each process of its role.
    Start(Nanos, Vec<Announcement>),
    Sums(PeerCounters),
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FromTrial {
    Ready(Announcement),
    Tallies(PeerCounters),
    Ended(Fate),
}

/// How a process ended.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fate {
    /// It has figures, though it may still have failed.
    Measured(Box<Report>),
    Skipped(String),
    Failed(String),
    /// It crashed, or was killed or stopped. The cause names the process.
    Lost(String),
}

impl Fate {
    pub(super) fn is_good(&self) -> bool {
        matches!(self, Self::Measured(report) if report.failure.is_none())
    }
}
