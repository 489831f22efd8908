//! A trial process: reads its order, plays one role, and prints how that ended.

use std::io;
use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use ringlab_engine::{Entry, Error, Ready, Report, Result, Role, Site};
use rustix::process::{Signal, set_parent_process_death_signal};
use signal_hook::consts::SIGCONT;

use super::member::{self, Fate};
use super::process::{could_not, in_background, take_program_name};
use super::protocol::{self, Cue, FromTrial, ToTrial};
use crate::plan::find_workload;

pub(crate) fn run_trial(workloads: &[Entry]) -> Result<()> {
    take_program_name();
    set_parent_process_death_signal(Some(Signal::KILL))
        .map_err(could_not("tie the trial process to its node"))?;
    // The node sends nothing more until this process is ready, so no cue is read along with this.
    let Some(Ok(order)) = protocol::receive::<ToTrial>(io::stdin()).next() else {
        return Err(Error::Usage("only a node starts a trial process; use `ringlab run`".into()));
    };
    if parent_id() != order.node_pid {
        return Err(Error::Failed("the node ended before its trial began".into()));
    }
    // The node sees a stop while it lasts. This catches one that the node has missed.
    let was_stopped = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGCONT, Arc::clone(&was_stopped))
        .map_err(could_not("watch for SIGCONT"))?;

    let fate = match play(find_workload(workloads, &order.job.workload)?, &order) {
        _ if was_stopped.load(Ordering::Relaxed) => Fate::Lost(member::stopped(order.role)),
        Ok(report) => Fate::Measured(Box::new(report)),
        Err(Error::Unavailable(cause)) => Fate::Skipped(cause),
        Err(error) => Fate::Failed(error.to_string()),
    };
    protocol::send(io::stdout(), &FromTrial::Ended(fate))
        .map_err(could_not("hand the trial's figures over"))
}

fn play(workload: &Entry, ToTrial { job, role, peers, .. }: &ToTrial) -> Result<Report> {
    if workload.sites(&job.params, &[])?.len() == 1 {
        let start = |ready: Ready| match role {
            Role::Main => ready.start_alone(),
            // A generator can't move its window if it starts late, so it takes the longer lead.
            _ => ready.start_at(Ready::start_time()),
        };
        return workload.play(&job.params, job.seed, Site::local(*role), peers, start);
    }
    let (hand_over, handed) = mpsc::channel();
    in_background(move || handed.into_iter().for_each(|ready| follow_cues(&ready)))?;
    workload.play(&job.params, job.seed, Site::local(*role), peers, move |ready| {
        hand_over.send(ready).expect("the thread waits for it");
    })
}

/// Ends when the node does, and the kernel then kills this process.
fn follow_cues(ready: &Ready) {
    if protocol::send(io::stdout(), &FromTrial::Ready(ready.addresses.clone())).is_ok() {
        for cue in protocol::receive(io::stdin()).flatten() {
            match cue {
                Cue::Start(time) => ready.start_at(time),
                Cue::Stop => ready.stop(),
            }
        }
    }
}
