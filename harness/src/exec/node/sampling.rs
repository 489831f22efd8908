//! Sampling a trial's processes from their node.

use std::ops::Range;
use std::sync::mpsc::{self, Sender};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, panic};

use ringlab_engine::host::ProcessTree;
use ringlab_engine::options::{DURATION, WARMUP};
use ringlab_engine::profile::{Recording, Sampler, Samples, Symbols};
use ringlab_engine::{Error, Nanos, Result, ServerKind};

use super::Node;
use crate::exec::protocol::SampleOrder;
use crate::exec::{SUPERVISE_COMMAND, TRIAL_COMMAND};
use crate::model::find_workload;

/// Dropping it ends the sampling.
pub(super) struct Sampling {
    processes: Vec<usize>,
    /// From the start of the warm-up.
    window: Range<Nanos>,
    windows: Sender<Range<Nanos>>,
    thread: JoinHandle<Option<Recording>>,
}

impl Node<'_> {
    pub(super) fn begin_sampling(&mut self, order: SampleOrder) -> Result<()> {
        let SampleOrder { processes, workload, params } = order;
        let server = find_workload(self.workloads, &workload)?.server_kind(&params);
        let tree = |index: &usize| match (self.children.get(index), server) {
            (Some(child), _) => {
                ProcessTree::of(find(child.pid().as_raw_pid() as u32, TRIAL_COMMAND)?)
            }
            (None, Some(ServerKind::Process(pid))) => ProcessTree::of(pid),
            (None, _) => {
                let guard = self.supervisors.guard_of(*index).ok_or_else(has_ended)?;
                ProcessTree::below(find(guard, SUPERVISE_COMMAND)?)
            }
        };
        // Its buffers count against the same limit as the next one's.
        self.sampling = None;
        let sampler = Sampler::attach(&processes.iter().map(tree).collect::<Result<Vec<_>>>()?)?;
        let (windows, receiver) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || sampler.record(&receiver));
        let thread = thread.map_err(Error::os("start a thread"))?;
        let [warmup, duration] =
            [WARMUP, DURATION].map(|own| params.duration(&own).unwrap_or(Duration::ZERO));
        let window = warmup.as_nanos() as Nanos..(warmup + duration).as_nanos() as Nanos;
        self.sampling = Some(Sampling { processes, window, windows, thread });
        Ok(())
    }
}

fn has_ended() -> Error {
    Error::Failed("the process to sample has ended, or its wrapper ran it elsewhere".to_owned())
}

/// The copy of ringlab that runs a subcommand, at or below `root`. A guard or a wrapper above it
/// has the same last word.
fn find(root: u32, subcommand: &str) -> Result<u32> {
    let ending = format!("\0{subcommand}\0");
    let runs_it = |pid: &i32| {
        fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.ends_with(ending.as_bytes()))
    };
    let below = ProcessTree::below(root)?.pids();
    let found = [root as i32].into_iter().chain(below).rfind(runs_it);
    found.map(|pid| pid as u32).ok_or_else(has_ended)
}

impl Sampling {
    pub(super) fn on_start(&self, start: Nanos) {
        // If the thread has ended, so has the window.
        let _ = self.windows.send(start + self.window.start..start + self.window.end);
    }

    /// Each process's index with its samples. Call it once the trial is over.
    pub(super) fn finish(self) -> Result<Vec<(usize, Samples)>> {
        static SYMBOLS: LazyLock<Mutex<Symbols>> = LazyLock::new(Mutex::default);
        drop(self.windows);
        let recording = self.thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        let Some(recording) = recording else { return Ok(Vec::new()) };
        let samples =
            recording.name(&mut SYMBOLS.lock().unwrap_or_else(PoisonError::into_inner))?;
        Ok(self.processes.into_iter().zip(samples).collect())
    }
}
