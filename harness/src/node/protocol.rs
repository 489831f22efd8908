//! What the processes say to each other, and how they notice silence.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use ringlab_engine::param::Params;
use ringlab_engine::{Nanos, Report, Role};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::member::Fate;
use crate::console;

pub(super) const BEAT: Duration = Duration::from_secs(1);
/// After this many beats without a message, the other end counts as gone.
pub(super) const PATIENCE_SECONDS: u32 = 10;

/// One trial to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) workload: String,
    pub(crate) params: Params,
    pub(crate) seed: u64,
}

/// How a trial ended.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    /// It has figures, though it may still have failed.
    Measured(Box<Measurement>),
    Skipped(String),
    Failed(String),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Measurement {
    pub(crate) report: Report,
    /// Each process's own metrics and cores, the side under test first.
    pub(crate) processes: Vec<(Role, Report)>,
}

impl Measurement {
    pub(super) fn new(mut report: Report, roles: &[Role], mut reports: Vec<Report>) -> Self {
        // These are most of a report's size, and the trial's report has them.
        for own in &mut reports {
            own.histograms.clear();
            own.intervals.clear();
        }
        // A trace stays with its process.
        report.trace.clear();
        Self { report, processes: roles.iter().copied().zip(reports).collect() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ToNode {
    Heartbeat,
    Run(Job),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FromNode {
    Heartbeat,
    Ended(Outcome),
    /// The harness fell silent, so the node has dropped its trial and is leaving.
    GaveUp,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ToTrial {
    pub(super) job: Job,
    pub(super) role: Role,
    /// The addresses of a client's server.
    pub(super) peers: Vec<SocketAddr>,
    pub(super) node_pid: u32,
}

/// What a node tells a trial process that has partners, once that is ready.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cue {
    Start(Nanos),
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FromTrial {
    Ready(Vec<SocketAddr>),
    Ended(Fate),
}

/// Writes one message. The line break in front parts it from any stray output.
pub(super) fn send(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    let line = format!("\n{}\n", serde_json::to_string(message)?);
    pipe.write_all(line.as_bytes())?;
    pipe.flush()
}

/// Each message until the pipe ends. Any other line is passed on to stderr, and comes as an error.
pub(super) fn receive<T: DeserializeOwned>(
    pipe: impl Read,
) -> impl Iterator<Item = Result<T, String>> {
    let lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
    lines.filter(|line| !line.trim_ascii().is_empty()).map(|line| {
        serde_json::from_slice(&line).map_err(|_| {
            let stray = String::from_utf8_lossy(&line).into_owned();
            console::note(&stray);
            stray
        })
    })
}

/// Paces heartbeats, and measures the other end's silence in them.
///
/// Counting beats, not time, keeps a process that was itself suspended from blaming the other.
pub(super) struct Pulse {
    next_beat: Instant,
    silent_beats: u32,
}

pub(super) enum Wake<E> {
    Event(E),
    Beat,
    Silence,
}

impl Pulse {
    pub(super) fn new() -> Self {
        Self { next_beat: Instant::now() + BEAT, silent_beats: 0 }
    }

    pub(super) fn heard(&mut self) {
        self.silent_beats = 0;
    }

    /// Sleeps until an event or the next beat.
    pub(super) fn wait<E>(&mut self, events: &Receiver<E>) -> Wake<E> {
        if let Some(left) = self.next_beat.checked_duration_since(Instant::now())
            && let Ok(event) = events.recv_timeout(left)
        {
            return Wake::Event(event);
        }
        self.next_beat = Instant::now() + BEAT;
        self.silent_beats += 1;
        if self.silent_beats < PATIENCE_SECONDS { Wake::Beat } else { Wake::Silence }
    }
}
