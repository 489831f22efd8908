//! Runs a plan's trials one after another, and stores each as it ends.

mod bench;
mod progress;

use std::time::{Duration, Instant};
use std::{process, thread};

use ringlab_engine::{Entry, Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::Exit;
use crate::exec::{Fleet, Halt, Interrupter};
use crate::model::{Experiment, Manifest, Slot};
use crate::plan::find_workload;
use crate::store::{Calibrations, Journal};
use bench::Bench;
use progress::Progress;

/// Tools such as `timeout` send one signal twice. Only a later one is a user who won't wait.
const ECHO_TIME: Duration = Duration::from_secs(1);

/// What to run, and what to know about it.
pub(crate) struct Sitting<'a> {
    pub(crate) workloads: &'a [Entry],
    pub(crate) manifest: &'a Manifest,
    /// The trials that are left.
    pub(crate) slots: Vec<Slot>,
    /// Warnings that each of these trials carries.
    pub(crate) caveats: Vec<String>,
    pub(crate) quiet: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Finished,
    Interrupted,
}

/// `calibrations` are those that the run already has.
pub(crate) fn execute(
    sitting: &Sitting<'_>,
    fleet: Fleet,
    calibrations: Calibrations,
    journal: &mut Journal,
) -> Result<Ending> {
    let plan = &sitting.manifest.plan;
    forward_signals(fleet.interrupter())?;
    let progress = Progress::new(plan, &sitting.manifest.hosts, &sitting.slots, sitting.quiet);
    let mut bench = Bench { sitting, fleet, journal, progress, calibrations, last_end: None };
    let baselines: Vec<_> = plan.experiments.iter().map(Experiment::baselines).collect();
    for slot in &sitting.slots {
        let experiment = &plan.experiments[slot.experiment];
        let workload = find_workload(sitting.workloads, &experiment.workload)?;
        let base = baselines[slot.experiment][slot.point].unwrap_or(slot.point);
        match bench.fill(slot, workload, &experiment.points[base]) {
            Ok(()) => {}
            Err(Halt::Interrupted) => return Ok(Ending::Interrupted),
            Err(Halt::Broken(error)) => return Err(error),
        }
    }
    Ok(Ending::Finished)
}

fn forward_signals(interrupter: Interrupter) -> Result<()> {
    let watch = || {
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        thread::Builder::new().spawn(move || {
            let mut first = None;
            for _ in &mut signals {
                let must_exit = match first {
                    None => !interrupter.interrupt(),
                    Some(first) => Instant::now() > first + ECHO_TIME,
                };
                if must_exit {
                    process::exit(Exit::Interrupted as i32);
                }
                first.get_or_insert_with(Instant::now);
            }
        })
    };
    watch().map(drop).map_err(Error::os("watch for Ctrl-C"))
}
