//! The controller's end of the pipes to one node, and the process behind them.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use ringlab_engine::{Error, Result};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Input;
use crate::exec::process::{await_stop, copy_of_self, describe_end, spawn_detached};
use crate::exec::protocol::FromNode;
use crate::exec::wire::{self, BEAT, Line, Writer};
use crate::exec::{LAUNCH_COMMAND, NODE_COMMAND, Notify};

/// How long a launcher gets to exit once its output has ended, and again once it is told to.
const EXIT_TIME: Duration = Duration::from_millis(500);
/// How long to wait for its stderr to end. A connection that ssh shares keeps the pipe open for good.
const STDERR_TIME: Duration = Duration::from_millis(200);
const QUOTED_LINES: usize = 5;

pub(super) enum LinkEvent {
    Line(Line<FromNode>, Instant),
    /// The launcher tried to prompt while in the background.
    WantsTerminal,
    Closed,
}

/// Dropping it kills the launcher and the processes that it started on this machine.
pub(super) struct Link {
    /// Distinguishes its events from those of the host's earlier links.
    pub(super) id: u64,
    child: Child,
    pub(super) has_terminal: bool,
    /// Nothing is written before the handshake, as a login script might read it.
    stdin: Option<ChildStdin>,
    pub(super) writer: Option<Writer>,
    pub(super) silent_beats: u32,
    stray: Arc<Mutex<StrayOutput>>,
    /// Disconnects when stderr has been read to its end.
    stderr_end: Receiver<()>,
}

/// What a launcher has printed besides messages.
#[derive(Default)]
struct StrayOutput {
    /// The last lines of stdout and of stderr.
    last: [VecDeque<String>; 2],
    /// The host's name, once the login and its banners are over and lines are shown to the user.
    host: Option<String>,
}

impl Link {
    /// Starts a node through `launcher`, or here if that has no words. Only the main thread may call
    /// this, as the kernel ends a launcher when its starting thread ends.
    pub(super) fn open(
        id: u64,
        launcher: &[String],
        has_terminal: bool,
        inputs: &Sender<Input>,
        notify: Notify,
    ) -> Result<Self> {
        let is_local = launcher.is_empty();
        let mut command = copy_of_self(if is_local { NODE_COMMAND } else { LAUNCH_COMMAND });
        if !is_local {
            command.arg("--").args(launcher).stderr(Stdio::piped());
        }
        if !has_terminal {
            // In a group of its own, so that Ctrl-C and Ctrl-Z reach this process and never a trial.
            command.process_group(0);
        }
        let spawned = command.stdout(Stdio::piped()).spawn();
        let mut child = spawned.map_err(Error::os("start the node process"))?;
        let (stdout, stderr) = (child.stdout.take().expect("it is piped"), child.stderr.take());
        let (reading_stderr, stderr_end) = mpsc::channel();
        let link = Self {
            id,
            stdin: child.stdin.take(),
            child,
            has_terminal,
            writer: None,
            silent_beats: 0,
            stray: Arc::default(),
            stderr_end,
        };
        let inputs = inputs.clone();
        // The controller may be shutting down.
        let send = move |event| drop(inputs.send(Input::Link(id, event)));
        let (stray, send_line) = (Arc::clone(&link.stray), send.clone());
        spawn_detached(move || {
            let take = |line| send_line(LinkEvent::Line(line, Instant::now()));
            read_lines(stdout, 0, &stray, notify, take);
            send_line(LinkEvent::Closed);
        })?;
        if let Some(stderr) = stderr {
            let (stray, pid) = (Arc::clone(&link.stray), link.pid());
            spawn_detached(move || {
                read_lines::<IgnoredAny>(stderr, 1, &stray, notify, drop);
                drop(reading_stderr);
            })?;
            spawn_detached(move || {
                let for_terminal = [Signal::TTIN, Signal::TTOU].map(Signal::as_raw);
                if await_stop(pid).is_some_and(|signal| for_terminal.contains(&signal)) {
                    send(LinkEvent::WantsTerminal);
                }
            })?;
        }
        Ok(link)
    }

    /// Begins to write to the node, once its handshake has come.
    pub(super) fn connect(&mut self, host: &str) -> Result<()> {
        self.writer = self.stdin.take().map(|pipe| Writer::new(pipe, BEAT)).transpose()?;
        *lock(&self.stray) = StrayOutput { host: Some(host.to_owned()), ..StrayOutput::default() };
        Ok(())
    }

    /// What the launcher printed last, after a colon: on stderr, or else on stdout.
    pub(super) fn last_output(&self) -> String {
        let stray = lock(&self.stray);
        let lines = stray.last.iter().rfind(|lines| !lines.is_empty());
        lines.map_or(String::new(), |lines| format!(": {}", Vec::from(lines.clone()).join(" | ")))
    }

    /// Whether its last lines on either stream have these words.
    pub(super) fn has_printed(&self, words: &str) -> bool {
        lock(&self.stray).last.iter().flatten().any(|line| line.contains(words))
    }

    /// How a launcher whose output has closed ended, worded to follow its name, and its status.
    pub(super) fn describe_exit(&mut self) -> (String, Option<i32>) {
        self.writer = None;
        let status = self.await_exit();
        let _ = self.stderr_end.recv_timeout(STDERR_TIME);
        let end = status.map_or("closed its output".to_owned(), |status| describe_end(Ok(status)));
        (end + &self.last_output(), status.and_then(|status| status.code()))
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Leaves it unreaped, so that no other process can take the id of its group.
    pub(super) fn await_exit(&self) -> Option<ExitStatus> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let deadline = Instant::now() + EXIT_TIME;
        while Instant::now() < deadline {
            if let Some(status) = waitid(WaitId::Pid(self.pid()), options).ok()? {
                let raw = status.exit_status().map(|code| code << 8);
                return raw.or(status.terminating_signal()).map(ExitStatus::from_raw);
            }
            thread::sleep(Duration::from_micros(500));
        }
        None
    }

    fn signal(&self, signal: Signal) -> io::Result<()> {
        let send = if self.has_terminal { kill_process } else { kill_process_group };
        Ok(send(self.pid(), signal)?)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        (self.stdin, self.writer) = (None, None);
        // SIGTERM lets srun release its allocation, and ssh restore the terminal. A launcher that may
        // not be signalled, such as sudo, ends with its node, whose input has just closed.
        let _ = self.signal(Signal::TERM).and_then(|()| self.signal(Signal::CONT));
        self.await_exit();
        let _ = self.signal(Signal::KILL);
        // It may have left its group.
        let _ = self.child.kill();
        self.await_exit();
        let _ = self.child.try_wait();
    }
}

fn lock(stray: &Mutex<StrayOutput>) -> MutexGuard<'_, StrayOutput> {
    stray.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps the last stray lines, and passes all other lines to `take`.
fn read_lines<T: DeserializeOwned>(
    pipe: impl Read,
    stream: usize,
    stray: &Mutex<StrayOutput>,
    notify: Notify,
    take: impl Fn(Line<T>),
) {
    for line in wire::receive(pipe) {
        let Line::Stray(text) = line else {
            take(line);
            continue;
        };
        let mut stray = lock(stray);
        let note = stray.host.as_ref().map(|host| format!("{host}: {text}"));
        let last = &mut stray.last[stream];
        last.push_back(text);
        last.drain(..last.len().saturating_sub(QUOTED_LINES));
        drop(stray);
        if let Some(note) = note {
            notify(&note);
        }
    }
}
