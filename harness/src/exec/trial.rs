//! A trial process: reads its order, plays one role, and prints how that ended.

use std::io::{self, Stdin};
use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use ringlab_engine::{Entry, Error, PeerCounters, PeerGroup, Ready, Report, Result, Role};
use rustix::process::{Signal, getppid, kill_process, set_parent_process_death_signal};
use signal_hook::consts::SIGCONT;

use super::process::{in_background, take_program_name};
use super::protocol::{Cue, Fate, FromTrial, Order, ToTrial};
use super::wire::{self, BEAT, Line, Lines, PATIENCE_SECONDS};
use crate::exec::node::child;
use crate::plan::find_workload;

/// Longer than the harness waits, so that it is the one to name the cause.
const NODE_PATIENCE_SECONDS: u32 = PATIENCE_SECONDS + 2;

/// What the threads beside the trial share.
#[derive(Default)]
struct Stage {
    ready: OnceLock<Ready>,
    silent_beats: AtomicU32,
    is_over: AtomicBool,
}

pub(crate) fn run_trial(workloads: &[Entry]) -> Result<()> {
    take_program_name();
    set_parent_process_death_signal(Some(Signal::KILL))
        .map_err(Error::os("tie the trial process to its node"))?;
    let mut input = wire::receive(io::stdin());
    // A long order comes in pieces.
    let first = input.find(|line| !matches!(line, Line::Alive));
    let Some(Line::Message(ToTrial::Play { order, node_pid })) = first else {
        return Err(Error::Usage("only a node starts a trial process; use `ringlab run`".into()));
    };
    if parent_id() != node_pid {
        return Err(Error::Failed("the node ended before its trial began".into()));
    }
    // The node sees a stop while it lasts. This catches one that the node has missed.
    let was_stopped = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGCONT, Arc::clone(&was_stopped))
        .map_err(Error::os("watch for SIGCONT"))?;

    let fate = match play(find_workload(workloads, &order.job.workload)?, &order, input) {
        _ if was_stopped.load(Ordering::Relaxed) => Fate::Lost(child::stopped(order.site.role)),
        Ok(report) => Fate::Measured(Box::new(report)),
        Err(Error::Unavailable(cause)) => Fate::Skipped(cause),
        Err(error) => Fate::Failed(error.to_string()),
    };
    wire::send(io::stdout().lock(), &FromTrial::Ended(fate))
        .map_err(Error::os("hand the trial's figures over"))
}

fn play(workload: &Entry, order: &Order, input: Lines<Stdin, ToTrial>) -> Result<Report> {
    let Order { job, site, server, is_alone } = order;
    let stage = Arc::new(Stage::default());
    let [follower, watcher] = [(); 2].map(|()| Arc::clone(&stage));
    in_background(move || follower.follow_cues(input))?;
    in_background(move || watcher.watch_node())?;
    let mut teller = None;
    let report = workload.run_role(&job.params, job.seed, *site, server.as_ref(), |ready| {
        if *is_alone {
            ready.peer_group.set_peers(vec![ready.announcement()]);
            return match site.role {
                Role::Main => ready.start_alone(),
                // A generator can't move its window if it starts late, so it takes the longer lead.
                _ => ready.start_at(Ready::start_time()),
            };
        }
        let (own, party) = (Arc::clone(&stage), Arc::clone(&ready.peer_group));
        let ready = stage.ready.get_or_init(|| ready);
        match teller.insert(thread::Builder::new().spawn(move || own.tell_tallies(&party))) {
            Ok(_) => tell(&FromTrial::Ready(ready.announcement())),
            Err(_) => ready.stop(),
        }
    });
    if let Some((teller, ready)) = teller.zip(stage.ready.get()) {
        let teller = teller.map_err(Error::os("start a thread"))?;
        stage.is_over.store(true, Ordering::SeqCst);
        ready.peer_group.add(PeerCounters::default());
        teller.join().expect("it only writes");
    }
    report
}

/// If the node has ended, the kernel is about to kill this process.
fn tell(message: &FromTrial) {
    let _ = wire::send(io::stdout().lock(), message);
}

impl Stage {
    fn follow_cues(&self, input: Lines<Stdin, ToTrial>) {
        for line in input {
            self.silent_beats.store(0, Ordering::Relaxed);
            let (Line::Message(ToTrial::Cue(cue)), Some(ready)) = (line, self.ready.get()) else {
                continue;
            };
            match cue {
                Cue::Start(time, party) => {
                    ready.peer_group.set_peers(party);
                    ready.start_at(time);
                }
                Cue::Sums(sums) => ready.peer_group.set_sums(sums),
                Cue::Stop => ready.stop(),
            }
        }
    }

    /// The partners may wait for the very last tallies, so those go out before the process ends.
    fn tell_tallies(&self, party: &PeerGroup) {
        let mut told = PeerCounters::default();
        loop {
            let is_last = self.is_over.load(Ordering::SeqCst);
            if is_last {
                party.add(PeerCounters::default());
            }
            let tallies = party.wait_for_change();
            if std::mem::replace(&mut told, tallies) != tallies {
                tell(&FromTrial::Tallies(tallies));
            }
            if is_last {
                return;
            }
        }
    }

    /// A node that hangs on another host is beyond the harness's reach, and its trial would go on
    /// sending. Its death takes its processes along.
    fn watch_node(&self) {
        let node = getppid();
        while self.silent_beats.fetch_add(1, Ordering::Relaxed) <= NODE_PATIENCE_SECONDS {
            thread::sleep(BEAT);
        }
        if let Some(node) = node {
            let _ = kill_process(node, Signal::KILL);
        }
        std::process::exit(1);
    }
}
