//! A trial process: reads its assignment, runs one role, and prints the result.

use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::{env, io};

use ringlab_engine::{Entry, Error, PeerCounters, PeerGroup, Ready, Report, Result};
use rustix::process::{Signal, getppid, kill_process, set_parent_process_death_signal};
use signal_hook::consts::SIGCONT;

use super::commands::binary;
use super::process::{describe_stop, spawn_detached, take_program_name};
use super::protocol::{Assignment, Control, FromTrial, ProcessResult, ToTrial};
use super::wire::{self, BEAT, Line, TIMEOUT_SECONDS};
use crate::machine::settings;
use crate::model::find_workload;

/// Longer than the controller's timeout, so that the controller is the one to report the cause.
const NODE_TIMEOUT_SECONDS: u32 = TIMEOUT_SECONDS + 2;

/// The state of the threads that talk to the node.
#[derive(Default)]
struct Shared {
    ready: OnceLock<Ready>,
    silent_beats: AtomicU32,
    is_over: AtomicBool,
    is_guarded: bool,
}

pub(crate) fn run_trial(workloads: &[Entry]) -> Result<()> {
    take_program_name();
    let mut input = wire::receive(io::stdin());
    let (mut assignment, node_pid, known_params) = loop {
        match input.next() {
            // A long message comes in pieces.
            Some(Line::Alive) => {}
            Some(Line::Message(ToTrial::Identify)) => send(&binary::identity(workloads)),
            Some(Line::Message(ToTrial::Check { workload, points, known_params })) => {
                send(&binary::check(find_workload(workloads, &workload)?, &points, &known_params));
                return Ok(());
            }
            Some(Line::Message(ToTrial::Run { assignment, node_pid, known_params })) => {
                let assignment = *assignment;
                break (assignment, node_pid, known_params);
            }
            _ => {
                let refusal = "only a node starts a trial process; use `ringlab run`";
                return Err(Error::Usage(refusal.into()));
            }
        }
    };
    if let Some(known) = &known_params {
        let workload = find_workload(workloads, &assignment.workload)?;
        assignment.params = binary::with_new_defaults(workload, &assignment.params, known);
        begin_under_guard()?;
    } else {
        set_parent_process_death_signal(Some(Signal::KILL))
            .map_err(Error::os("tie the trial process to its node"))?;
        if parent_id() != node_pid {
            return Err(Error::Failed("the node ended before its trial began".into()));
        }
    }
    // The node sees a stop while it lasts. This catches one that the node has missed.
    let was_stopped = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGCONT, Arc::clone(&was_stopped))
        .map_err(Error::os("watch for SIGCONT"))?;

    let result = match run_role(workloads, &assignment, known_params.is_some(), input) {
        _ if was_stopped.load(Ordering::Relaxed) => {
            ProcessResult::Lost(describe_stop(assignment.site.role))
        }
        Ok(report) => ProcessResult::Measured(Box::new(report)),
        Err(Error::Unavailable(cause)) => ProcessResult::Skipped(cause),
        Err(error) => ProcessResult::Failed(error.to_string()),
    };
    wire::send(io::stdout().lock(), &FromTrial::Ended(result))
        .map_err(Error::os("hand the trial's figures over"))
}

/// Its parent may be a wrapper, so it and its node know of each other only through the pipes.
fn begin_under_guard() -> Result<()> {
    if cfg!(target_feature = "crt-static")
        && env::var_os("LD_PRELOAD").is_some_and(|libraries| !libraries.is_empty())
    {
        return Err(Error::Failed(
            "this ringlab is linked statically, so LD_PRELOAD has no effect; build it with cargo"
                .into(),
        ));
    }
    send(&FromTrial::Settings(settings::current()));
    spawn_detached(|| {
        while wire::beat(io::stdout()).is_ok() {
            thread::sleep(BEAT);
        }
        std::process::exit(1);
    })
}

fn run_role(
    workloads: &[Entry],
    assignment: &Assignment,
    is_guarded: bool,
    input: impl Iterator<Item = Line<ToTrial>> + Send + 'static,
) -> Result<Report> {
    let Assignment { workload, params, seed, site, server, is_alone } = assignment;
    let workload = find_workload(workloads, workload)?;
    let shared = Arc::new(Shared { is_guarded, ..Shared::default() });
    let mut publisher = Ok(None);
    // No thread starts before the set-up. With one, the kernel would take 10 ms to grow the table
    // of open files.
    let report = workload.run_role(params, *seed, *site, server.as_ref(), |ready| {
        let ready = shared.ready.get_or_init(|| ready);
        publisher = shared.start_threads(input, ready, *is_alone);
        if publisher.is_err() {
            ready.stop();
        } else if *is_alone {
            ready.peer_group.set_peers(vec![ready.announcement()]);
            ready.start_alone();
        } else {
            send(&FromTrial::Ready(ready.announcement()));
        }
    });
    if let Some((publisher, ready)) = publisher?.zip(shared.ready.get()) {
        shared.is_over.store(true, Ordering::SeqCst);
        ready.peer_group.add(PeerCounters::default());
        publisher.join().expect("it only writes");
    }
    report
}

/// If the node has ended, the kernel is about to kill this process.
fn send(message: &FromTrial) {
    let _ = wire::send(io::stdout().lock(), message);
}

impl Shared {
    /// Gives the thread that publishes the counters, which only a process with partners has.
    fn start_threads(
        self: &Arc<Self>,
        input: impl Iterator<Item = Line<ToTrial>> + Send + 'static,
        ready: &Ready,
        is_alone: bool,
    ) -> Result<Option<JoinHandle<()>>> {
        let [reader, watcher, publisher] = [(); 3].map(|()| Arc::clone(self));
        spawn_detached(move || reader.read_controls(input))?;
        spawn_detached(move || watcher.watch_node())?;
        let group = Arc::clone(&ready.peer_group);
        let publish = || thread::Builder::new().spawn(move || publisher.publish_counters(&group));
        (!is_alone).then(publish).transpose().map_err(Error::os("start a thread"))
    }

    fn read_controls(&self, input: impl Iterator<Item = Line<ToTrial>>) {
        for line in input {
            self.silent_beats.store(0, Ordering::Relaxed);
            let (Line::Message(ToTrial::Control(control)), Some(ready)) = (line, self.ready.get())
            else {
                continue;
            };
            match control {
                Control::Start(time, group) => {
                    ready.peer_group.set_peers(group);
                    ready.start_at(time);
                }
                Control::Sums(sums) => ready.peer_group.set_sums(sums),
                Control::Stop => ready.stop(),
                Control::Prepare => ready.prepare(),
                Control::Release => ready.release(),
            }
        }
    }

    /// The peers may wait for the very last counters, so those go out before the process ends.
    fn publish_counters(&self, group: &PeerGroup) {
        let mut sent = PeerCounters::default();
        loop {
            let is_last = self.is_over.load(Ordering::SeqCst);
            if is_last {
                group.add(PeerCounters::default());
            }
            let counters = group.wait_for_change();
            if std::mem::replace(&mut sent, counters) != counters {
                send(&FromTrial::Counters(counters));
            }
            if is_last {
                return;
            }
        }
    }

    /// A node that hangs on another host is beyond the controller's reach, and its trial would go on
    /// sending. Killing it also kills its other processes.
    fn watch_node(&self) {
        let node = getppid().filter(|_| !self.is_guarded);
        while self.silent_beats.fetch_add(1, Ordering::Relaxed) <= NODE_TIMEOUT_SECONDS {
            thread::sleep(BEAT);
        }
        if let Some(node) = node {
            let _ = kill_process(node, Signal::KILL);
        }
        std::process::exit(1);
    }
}
