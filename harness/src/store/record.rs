//! One line of `trials.jsonl`, as it is written.

use std::fmt;

use indexmap::IndexMap;
use jiff::Timestamp;
use ringlab_engine::param::{self, Params};
use ringlab_engine::{Interval, Report};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::FORMAT;
use crate::node::Outcome;
use crate::plan::Experiment;
use crate::plan::schedule::Slot;

/// The role of a workload's only process.
const MAIN_ROLE: &str = "main";

type Figures = Map<String, Value>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Ok,
    Failed,
    Skipped,
}

#[derive(Debug, Serialize)]
pub(crate) struct Record<'a> {
    format: u64,
    workload: &'a str,
    experiment: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<&'a param::Value>,
    round: usize,
    seed: u64,
    started_at: String,
    pub(crate) status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
    pub(crate) warnings: Vec<String>,
    params: &'a Params,
    effective: Figures,
    pub(crate) metrics: Figures,
    processes: Vec<Process<'a>>,
    hosts: Vec<Host<'a>>,
    histograms: IndexMap<String, String>,
    intervals: Vec<Interval>,
}

#[derive(Debug, Serialize)]
struct Process<'a> {
    role: &'a str,
    host: &'a str,
    metrics: Figures,
    cores: Vec<Figures>,
}

#[derive(Debug, Serialize)]
struct Host<'a> {
    host: &'a str,
    cpus: Vec<Figures>,
}

impl<'a> Record<'a> {
    pub(crate) fn new(
        experiment: &'a Experiment,
        slot: &Slot,
        started_at: Timestamp,
        host: &'a str,
        outcome: Outcome,
    ) -> Self {
        let (mut processes, mut hosts) = (Vec::new(), Vec::new());
        let (status, cause, report) = match outcome {
            Outcome::Skipped(cause) => (Status::Skipped, Some(cause), Report::default()),
            Outcome::Failed(cause) => (Status::Failed, Some(cause), Report::default()),
            Outcome::Measured(report) => {
                let (metrics, cores) = (report.metrics.clone(), report.cores.clone());
                processes.push(Process { role: MAIN_ROLE, host, metrics, cores });
                hosts.push(Host { host, cpus: report.host_cpus.clone() });
                let status = if report.failure.is_some() { Status::Failed } else { Status::Ok };
                (status, report.failure.clone(), *report)
            }
        };
        let point = &experiment.points[slot.point];
        Self {
            format: FORMAT,
            workload: &experiment.workload,
            experiment: &experiment.name,
            variant: point.variant.as_ref(),
            round: slot.round,
            seed: slot.seed,
            started_at: format!("{started_at:.3}"),
            status,
            cause,
            warnings: report.warnings,
            params: &point.params,
            effective: report.effective,
            metrics: report.metrics,
            processes,
            hosts,
            histograms: report.histograms,
            intervals: report.intervals,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        })
    }
}
