//! The messages between the processes. A trial's processes are indexed in the order of its sites.
//!
//! A controller and its nodes are one build. A trial process may be another, so [`ToTrial`] and
//! [`FromTrial`] with all that they hold are a contract, which `tests/fixtures/trial-protocol` pins.

use ringlab_engine::param::Params;
use ringlab_engine::{Announcement, Error, Nanos, PeerCounters, Report, Result, Site};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::commands::hooks::Hooks;
use super::handshake::Handshake;
use crate::machine::doctor;
use crate::model::{BuildIdentity, ServerOutput, Settings};

/// Changes whenever a message does.
pub(super) const PROTOCOL: u32 = 8;

/// Builds that have the same can be each other's trial process. It stays when a field is added that
/// has a default and may be ignored, and when a message is added that only such a field asks for.
/// It changes with anything else, such as the meaning of a metric.
pub(super) const TRIAL_PROTOCOL: u32 = 1;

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
    /// Sample these processes, which are all ready, in the window of their next start.
    Sample(SampleOrder),
    ReadClock,
    /// Kill what is left of the trial.
    Clear,
    /// Run the set-up, if there are hooks, and read the settings.
    SetUp(Option<Hooks>),
    /// Run the teardown, once the trial is over or cleared.
    TearDown,
    Query(Query),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SampleOrder {
    pub(super) processes: Vec<usize>,
    pub(super) workload: String,
    pub(super) params: Params,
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
    /// Whether the host has the programs that these sites of these points name.
    FindPrograms {
        workload: String,
        points: Vec<(Params, Vec<Site>)>,
    },
    /// Which build each of their binaries is.
    InspectBinaries {
        workload: String,
        points: Vec<(Params, Vec<Site>)>,
    },
    /// The answer is the host's [`Settings`].
    Settings,
    /// The answer is the host's [`Access`](ringlab_engine::profile::Access), or why it has none.
    SamplingAccess,
    /// The answer is the index and the samples of each process that the last trial sampled.
    Samples,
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
    /// The sampling has begun, or why not.
    Sampling(Result<()>),
    /// The time on the node's own clock.
    Clock(Nanos),
    /// No process is left, and no message about one will follow.
    Cleared,
    /// The settings after the set-up, or why that failed.
    SetUp(std::result::Result<Settings, String>),
    /// Why the teardown failed, if it did.
    TornDown(Option<String>),
    Answer(Result<Value>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ToTrial {
    /// No version of the protocol may change this, or the fields that its answer has.
    Identify,
    /// Whether the process could run these sites of these points. It answers and exits.
    Check {
        workload: String,
        points: Vec<(Params, Site)>,
        known_params: Vec<String>,
    },
    Run {
        assignment: Box<Assignment>,
        node_pid: u32,
        /// Only for a process under a guard: the parameters that the node's build has.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        known_params: Option<Vec<String>>,
    },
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
    /// The generators of an outside server have connected.
    Prepare,
    /// A generator may close its connections, as its outside server has been metered.
    Release,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FromTrial {
    Identity(Identity),
    /// The parameters that its build has, and why it can't run points.
    Checked {
        params: Vec<String>,
        refusals: Vec<Error>,
    },
    /// What a process under a guard sees, as its wrapper may have taken it to another namespace.
    Settings(Settings),
    Ready(Announcement),
    Counters(PeerCounters),
    /// An outside server has accepted its connections.
    Prepared,
    /// An outside server has been read at the end of the window.
    Metered,
    Printed(ServerOutput),
    Ended(ProcessResult),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    /// Its [`TRIAL_PROTOCOL`].
    pub(super) protocol: u32,
    pub(super) build: BuildIdentity,
    pub(super) workloads: Vec<String>,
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

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;

    use super::*;

    /// Whether `new` has all that `old` has. Only an object may have more.
    fn covers(new: &Value, old: &Value) -> bool {
        match (new, old) {
            (Value::Object(new), Value::Object(old)) => {
                old.iter().all(|(name, old)| new.get(name).is_some_and(|new| covers(new, old)))
            }
            (Value::Array(new), Value::Array(old)) => {
                new.len() == old.len() && new.iter().zip(old).all(|(new, old)| covers(new, old))
            }
            _ => new == old,
        }
    }

    fn assert_kept<T: Serialize + DeserializeOwned>(lines: &str) {
        for line in lines.lines() {
            let read: T = serde_json::from_str(line).unwrap_or_else(|why| panic!("{why}: {line}"));
            let (new, old) = (serde_json::json!(read), serde_json::from_str(line).unwrap());
            assert!(covers(&new, &old), "{old}\nis now\n{new}");
        }
    }

    /// If this fails, builds have stopped understanding each other. Mend that, or raise
    /// `TRIAL_PROTOCOL` and record its messages.
    #[test]
    fn the_first_build_of_the_trial_protocol_is_still_read_and_written() {
        let folder = format!("{}/tests/fixtures/trial-protocol", env!("CARGO_MANIFEST_DIR"));
        let read =
            |name| std::fs::read_to_string(format!("{folder}/{TRIAL_PROTOCOL}-{name}.jsonl"));
        assert_kept::<ToTrial>(&read("to-trial").unwrap());
        assert_kept::<FromTrial>(&read("from-trial").unwrap());
    }
}
