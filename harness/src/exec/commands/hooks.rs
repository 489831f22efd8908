//! The hooks of one trial on one host: its set-up and its teardown.
//!
//! One process runs both. Once it has begun, every way out leads through the teardown: the node's
//! order, the node's death or silence, and a signal. What the set-up leaves running lives until then.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use ringlab_engine::{Error, Result};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::descendants;
use super::tail::Tail;
use crate::exec::process::{copy_of_self, describe_end, spawn_detached, take_program_name};
use crate::exec::wire::{self, Line, TIMEOUT_SECONDS, Ticker, Wake};
use crate::exec::{LAUNCH_COMMAND, Notify};
use crate::model::command;

/// Longer than the node's own timeout, so that a node that still works is the one to end a trial.
const NODE_TIMEOUT_SECONDS: u32 = TIMEOUT_SECONDS + 3;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::exec) struct Hooks {
    pub(in crate::exec) setup: Option<String>,
    pub(in crate::exec) teardown: Option<String>,
    /// How long each may take.
    pub(in crate::exec) seconds: u32,
    /// The same for all trials of a run on a host. Their hooks take turns under this name.
    pub(in crate::exec) lock: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::exec) enum ToHooks {
    SetUp(Hooks),
    TearDown,
}

/// Each with the cause of its failure, if it failed.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::exec) enum FromHooks {
    SetUp(Option<String>),
    TornDown(Option<String>),
}

enum Event {
    Node(Line<ToHooks>),
    NodeClosed,
    Signal(i32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hook {
    SetUp,
    Teardown,
}

/// Why the teardown is due.
#[derive(Clone, Copy)]
enum Ending {
    TrialOver,
    /// The trial may still be running. The cause is worded to follow "as".
    Early(&'static str),
}

struct Supervisor {
    events: Receiver<Event>,
    ticker: Ticker,
    silent_beats: u32,
    seconds: u32,
    ending: Option<Ending>,
}

/// `warn` is for a failure that no node is left to hear of.
pub(crate) fn run_hooks(warn: Notify) -> Result<()> {
    take_program_name();
    descendants::adopt_orphans()?;
    let mut input = wire::receive(io::stdin());
    let first = input.find(|line| !matches!(line, Line::Alive));
    let Some(Line::Message(ToHooks::SetUp(hooks))) = first else {
        return Err(Error::Usage("only a node runs a set-up; use `ringlab run`".into()));
    };
    let mut supervisor = Supervisor::new(input, hooks.seconds)?;
    let Some(_lock) = supervisor.lock(&hooks.lock)? else {
        return wire::send(io::stdout(), &FromHooks::TornDown(None)).or(Ok(()));
    };
    let failure = hooks.setup.and_then(|command| supervisor.run(Hook::SetUp, &command).err());
    // If the node has ended, so has the input.
    let _ = wire::send(io::stdout(), &FromHooks::SetUp(failure));
    while supervisor.ending.is_none() {
        supervisor.wait(None);
        descendants::reap(None);
    }
    let early = match supervisor.ending {
        Some(Ending::Early(cause)) => Some(format!("the set-up was undone early, as {cause}")),
        _ => None,
    };
    let failure = hooks.teardown.and_then(|command| supervisor.run(Hook::Teardown, &command).err());
    descendants::end_all();
    if wire::send(io::stdout(), &FromHooks::TornDown(failure.clone().or(early))).is_err()
        && let Some(failure) = failure
    {
        warn(&failure);
    }
    Ok(())
}

impl Supervisor {
    fn new(
        input: impl Iterator<Item = Line<ToHooks>> + Send + 'static,
        seconds: u32,
    ) -> Result<Self> {
        let mut signals = Signals::new([SIGCHLD, SIGTERM, SIGINT, SIGHUP])
            .map_err(Error::os("watch for signals"))?;
        let (sender, events) = mpsc::channel();
        let of_signals = sender.clone();
        spawn_detached(move || {
            signals.forever().for_each(|signal| drop(of_signals.send(Event::Signal(signal))));
        })?;
        spawn_detached(move || {
            let lines = input.map(Event::Node).chain([Event::NodeClosed]);
            lines.for_each(|event| drop(sender.send(event)));
        })?;
        Ok(Self { events, ticker: Ticker::new(), silent_beats: 0, seconds, ending: None })
    }

    /// Waits out a teardown that has outlived its node, unless this trial ends first.
    fn lock(&mut self, name: &str) -> Result<Option<UnixDatagram>> {
        // An abstract socket's name is free again however its process ends, and leaves no file.
        let bind = || UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name)?);
        let deadline = Instant::now() + Duration::from_secs(2 * u64::from(self.seconds));
        while self.ending.is_none() {
            match bind() {
                Err(error)
                    if error.kind() == io::ErrorKind::AddrInUse && Instant::now() < deadline =>
                {
                    self.wait(Some(Instant::now() + LOCK_PAUSE));
                }
                bound => return bound.map(Some).map_err(Error::os("wait for the last teardown")),
            }
        }
        Ok(None)
    }

    /// Waits for one event, and notes if it makes the teardown due.
    fn wait(&mut self, deadline: Option<Instant>) {
        let ending = match self.ticker.wait(&self.events, deadline) {
            Wake::Event(Event::Node(Line::Message(ToHooks::TearDown)) | Event::NodeClosed) => {
                Ending::TrialOver
            }
            Wake::Event(Event::Node(_)) => return self.silent_beats = 0,
            Wake::Event(Event::Signal(SIGCHLD)) | Wake::Deadline => return,
            Wake::Event(Event::Signal(_)) => Ending::Early("a signal came"),
            Wake::Beat if self.silent_beats < NODE_TIMEOUT_SECONDS => {
                return self.silent_beats += 1;
            }
            Wake::Beat => Ending::Early("the node fell silent"),
        };
        self.ending.get_or_insert(ending);
    }

    /// Gives the cause of a failure, with the command's last words.
    fn run(&mut self, hook: Hook, command: &str) -> std::result::Result<(), String> {
        let name = if hook == Hook::SetUp { "set-up" } else { "teardown" };
        let failed = |end: String| format!("the {name} `{command}` {end}");
        let (child, output) =
            spawn(command).map_err(|error| failed(format!("did not start: {error}")))?;
        let deadline = Instant::now() + Duration::from_secs(self.seconds.into());
        let (end, has_exited) = loop {
            match descendants::reap(Some(child)) {
                Some(status) if status.exit_status() == Some(0) => return Ok(()),
                Some(status) if status.stopped() => {
                    let end =
                        "was stopped, likely to ask for a password, which nobody can type here";
                    break (end.to_owned(), false);
                }
                Some(status) => {
                    break (describe_end(Ok(ExitStatus::from_raw(status.as_raw()))), true);
                }
                None if hook == Hook::SetUp && self.ending.is_some() => {
                    break ("was cut short".to_owned(), false);
                }
                None if Instant::now() >= deadline => {
                    break (format!("took over {} s, and was ended", self.seconds), false);
                }
                None => self.wait(Some(deadline)),
            }
        };
        if !has_exited {
            descendants::end_all();
        }
        Err(failed(end + &output.iter().find_map(Tail::quote).unwrap_or_default()))
    }
}

/// The command's process, with its stderr and its stdout.
fn spawn(command: &str) -> Result<(Pid, [Tail; 2])> {
    // As a launcher, it ends even if this process is killed.
    let mut launch = copy_of_self(LAUNCH_COMMAND);
    launch.arg("--").args(command::words(command).map_err(Error::Usage)?);
    // A command that reads the terminal stops its whole group.
    launch.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = launch.spawn().map_err(Error::os("start a process"))?;
    let stderr = Tail::follow(child.stderr.take().expect("it is piped"), |_| {})?;
    let stdout = Tail::follow(child.stdout.take().expect("it is piped"), |_| {})?;
    Ok((Pid::from_child(&child), [stderr, stdout]))
}
