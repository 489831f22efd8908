//! The trial process: reads one job, runs it, and prints the outcome.

use std::io;
use std::os::unix::process::parent_id;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ringlab_engine::{Entry, Error, Result};
use rustix::process::{Signal, set_parent_process_death_signal};
use signal_hook::consts::SIGCONT;

use super::process::{could_not, take_program_name};
use super::protocol::{self, Outcome, ToTrial};
use crate::plan::find_workload;

pub(super) const STOPPED: &str =
    "the trial process was stopped by a signal, so its clock ran while it could not";

pub(crate) fn run_trial(workloads: &[Entry]) -> Result<()> {
    take_program_name();
    set_parent_process_death_signal(Some(Signal::KILL))
        .map_err(could_not("tie the trial process to its node"))?;
    let Some(Ok(ToTrial { job, node_pid })) = protocol::receive(io::stdin()).next() else {
        return Err(Error::Usage("only a node starts a trial process; use `ringlab run`".into()));
    };
    if parent_id() != node_pid {
        return Err(Error::Failed("the node ended before its trial began".into()));
    }
    // The node sees a stop while it lasts. This catches one that the node has missed.
    let was_stopped = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGCONT, Arc::clone(&was_stopped))
        .map_err(could_not("watch for SIGCONT"))?;

    let outcome = match find_workload(workloads, &job.workload)?.run(&job.params, job.seed) {
        _ if was_stopped.load(Ordering::Relaxed) => Outcome::Failed(STOPPED.to_owned()),
        Ok(report) => Outcome::Measured(Box::new(report)),
        Err(Error::Unavailable(cause)) => Outcome::Skipped(cause),
        Err(error) => Outcome::Failed(error.to_string()),
    };
    protocol::send(io::stdout(), &outcome).map_err(could_not("hand the trial's figures over"))
}
