//! Runs a plan's trials one after another, and stores each as it ends.

mod progress;

use std::time::{Duration, Instant};
use std::{process, thread};

use jiff::Timestamp;
use ringlab_engine::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::Exit;
use crate::node::{Client, Interrupter, Job, Outcome};
use crate::plan::schedule::Slot;
use crate::store::{Journal, Manifest, Record};
use progress::Progress;

/// Tools such as `timeout` send one signal twice. Only a later one is a user who won't wait.
const ECHO_TIME: Duration = Duration::from_secs(1);

/// What to run, and what to know about it.
pub(crate) struct Sitting<'a> {
    pub(crate) manifest: &'a Manifest,
    /// The trials that are left.
    pub(crate) slots: Vec<Slot>,
    pub(crate) host: &'a str,
    /// A warning that each of these trials carries.
    pub(crate) caveat: Option<String>,
    pub(crate) quiet: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Finished,
    Interrupted,
}

pub(crate) fn execute(sitting: &Sitting<'_>, journal: &mut Journal) -> Result<Ending> {
    let plan = &sitting.manifest.plan;
    let mut client = Client::new();
    forward_signals(client.interrupter())?;
    let mut progress = Progress::new(plan, &sitting.slots, sitting.quiet);
    for slot in &sitting.slots {
        let experiment = &plan.experiments[slot.experiment];
        let point = &experiment.points[slot.point];
        let started_at = Timestamp::now();
        progress.begin(slot);
        let outcome = if let Some(cause) = &point.skipped {
            Outcome::Skipped(cause.clone())
        } else {
            let (workload, params) = (experiment.workload.clone(), point.params.clone());
            let job = Job { workload, params, seed: slot.seed };
            match client.run(&job, || progress.draw(slot))? {
                Some(outcome) => outcome,
                None => return Ok(Ending::Interrupted),
            }
        };
        let mut record = Record::new(experiment, slot, started_at, sitting.host, outcome);
        record.warnings.extend(sitting.caveat.clone());
        journal.append(&record)?;
        progress.end(slot, &record);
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
    watch().map(drop).map_err(|error| Error::Failed(format!("could not watch for Ctrl-C: {error}")))
}
