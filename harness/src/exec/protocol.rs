//! The messages between the processes. A trial's processes are indexed in the order of its sites.

use ringlab_engine::param::Params;
use ringlab_engine::{Announcement, Nanos, PeerCounters, Report, Result, Site};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::handshake::Handshake;
use crate::machine::doctor;

/// Changes whenever a message does.
pub(super) const PROTOCOL: u32 = 5;

/// What one process of a trial is to run.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Assignment {
    pub(super) workload: String,
    pub(super) params: Params,
    pub(super) seed: u64,
    pub(super) site: Site,
    /// What a client's server has announced.
    pub(super) server: Option<Announcement>,
    /// The only process of a trial starts without waiting for [`Control::Start`].
    pub(super) is_alone: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ToNode {
    Spawn(usize, Assignment),
    Control(usize, Control),
    ReadClock,
    /// Kill what is left of the trial.
    Clear,
    Query(Query),
}

/// What a node can be asked between trials.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Query {
    /// Whether the host can run these sites of these points. The answer is a [`Checked`] for each.
    Check {
        workload: String,
        points: Vec<(Params, Vec<Site>)>,
    },
    /// The answer is the text of `ringlab doctor`.
    Diagnose,
    Doctor(doctor::NetworkCheck),
}

/// A digest of the files that a point reads on a host, or why it can't run there.
pub(super) type Checked = Result<Option<u64>>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FromNode {
    #[serde(rename = "hello")]
    Handshake(Box<Handshake>),
    Process(usize, FromTrial),
    /// The time on the node's own clock.
    Clock(Nanos),
    /// No process is left, and no message about one will follow.
    Cleared,
    Answer(Result<Value>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ToTrial {
    Run { assignment: Assignment, node_pid: u32 },
    Control(Control),
}

/// What keeps the processes of a trial in step, once they are ready.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Control {
    /// A time on the process's own clock, and the announcement of each process of its role.
    Start(Nanos, Vec<Announcement>),
    Sums(PeerCounters),
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FromTrial {
    Ready(Announcement),
    Counters(PeerCounters),
    Ended(ProcessResult),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ProcessResult {
    /// It has figures, though it may still have failed.
    Measured(Box<Report>),
    Skipped(String),
    Failed(String),
    /// It crashed, or was killed or stopped. The cause names the process.
    Lost(String),
}
