//! One process of a trial, as its node sees it.

use std::io::{self, PipeReader};
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::Sender;
use std::time::Duration;

use ringlab_engine::{Entry, Error, Result, Role};
use rustix::process::Pid;

use super::Event;
use super::guarded::{Guarded, Launch, Stage};
use crate::exec::commands::{binary, guard};
use crate::exec::process::{
    await_stop, copy_of_self, describe_end, describe_stop, role_name, spawn_detached,
};
use crate::exec::protocol::{Assignment, FromTrial, ProcessResult, ToTrial};
use crate::exec::wire::{self, Line, Writer};
use crate::exec::{Notify, TRIAL_COMMAND};
use crate::model::find_workload;

/// How many lines of a crashed trial's output go into its cause.
const QUOTED_LINES: usize = 3;

pub(super) struct TrialProcess {
    role: Role,
    child: KillOnDrop,
    pub(super) writer: Writer,
    guarded: Option<Guarded>,
}

pub(super) enum ChildEvent {
    Message(FromTrial),
    /// Only for a process under a guard.
    Heard(Stage),
    Stopped,
    /// Its output has ended, with the result that it sent and the first lines that it printed.
    Closed(Option<ProcessResult>, Vec<String>),
}

struct KillOnDrop {
    child: Child,
    is_guard: bool,
}

impl KillOnDrop {
    /// Kills the child unless it has exited, and reaps it.
    fn end(&mut self) -> io::Result<ExitStatus> {
        if self.is_guard {
            return guard::end(&mut self.child);
        }
        self.child.kill()?;
        self.child.wait()
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        // Neither killing nor reaping an own child can fail in a way that has a remedy.
        let _ = self.end();
    }
}

impl TrialProcess {
    /// Only the main thread may call this, as the kernel kills the child when its starting thread ends.
    pub(super) fn spawn(
        workloads: &[Entry],
        assignment: Assignment,
        events: &Sender<Event>,
        notify: Notify,
    ) -> Result<Self> {
        let (workload, role) =
            (find_workload(workloads, &assignment.workload)?, assignment.site.role);
        let launch = Launch::of(workload.commands_of(&assignment.params), role);
        let is_guard = launch.is_some();
        let command = launch.as_ref().map_or(Ok(copy_of_self(TRIAL_COMMAND)), Launch::command)?;
        let spawn = |mut command: Command| {
            let (output, write_end) = io::pipe()?;
            if !is_guard {
                command.stderr(write_end.try_clone()?);
            }
            io::Result::Ok((
                KillOnDrop { child: command.stdout(write_end).spawn()?, is_guard },
                output,
            ))
        };
        let action = format!("start the {} process", role_name(role));
        let (mut child, output) = spawn(command).map_err(Error::os(&action))?;
        let writer = Writer::new(child.child.stdin.take().expect("stdin is piped"), Duration::MAX)?;
        if is_guard {
            writer.send(&ToTrial::Identify);
        }
        let known_params = is_guard.then(|| binary::param_names(workload));
        let assignment = Box::new(assignment);
        writer.send(&ToTrial::Run { assignment, node_pid: std::process::id(), known_params });
        let guarded = launch.zip(child.child.stderr.take());
        let guarded = guarded.map(|(launch, stderr)| launch.watch(stderr, notify)).transpose()?;
        watch(Pid::from_child(&child.child), output, is_guard, events.clone(), notify)?;
        Ok(Self { role, child, writer, guarded })
    }

    pub(super) fn pid(&self) -> Pid {
        Pid::from_child(&self.child.child)
    }

    /// Sends a heartbeat, and ends a guard whose own have stopped.
    pub(super) fn beat(&mut self) -> Option<ChildEvent> {
        self.writer.beat();
        self.guarded.as_mut()?.is_overdue().then(|| ChildEvent::Closed(None, Vec::new()))
    }

    /// The message for the controller. An end is reported only once the process is reaped, so that
    /// the next trial never overlaps with its exit.
    pub(super) fn handle(&mut self, event: ChildEvent) -> Option<FromTrial> {
        let (result, printed) = match event {
            ChildEvent::Message(message) => return Some(message),
            ChildEvent::Heard(stage) => {
                self.guarded.as_mut()?.hear(stage);
                return None;
            }
            ChildEvent::Stopped => (Some(ProcessResult::Lost(describe_stop(self.role))), vec![]),
            ChildEvent::Closed(result, printed) => (result, printed),
        };
        if let Some(guarded) = &self.guarded {
            return Some(FromTrial::Ended(guarded.result(result, self.child.end())));
        }
        let (name, end) = (role_name(self.role), describe_end(self.child.end()));
        let colon = if printed.is_empty() { "" } else { ": " };
        let crash = format!("the {name} process {end}{colon}{}", printed.join(" "));
        Some(FromTrial::Ended(result.unwrap_or(ProcessResult::Lost(crash))))
    }
}

/// Both threads sleep in the kernel while the trial runs, and end with its process.
fn watch(
    pid: Pid,
    output: PipeReader,
    is_guard: bool,
    events: Sender<Event>,
    notify: Notify,
) -> Result<()> {
    // The node may have exited.
    let send = move |event| drop(events.send(Event::Child(pid, event)));
    let send_stop = send.clone();
    spawn_detached(move || {
        if await_stop(pid).is_some() {
            send_stop(ChildEvent::Stopped);
        }
    })?;
    spawn_detached(move || {
        let (mut result, mut printed) = (None, Vec::new());
        for line in wire::receive(output) {
            match line {
                _ if !is_guard => {}
                Line::Message(FromTrial::Ended(_)) => send(ChildEvent::Heard(Stage::Ending)),
                Line::Message(_) | Line::Alive => send(ChildEvent::Heard(Stage::Running)),
                Line::Garbled(_) | Line::Stray(_) => {}
            }
            match line {
                Line::Message(FromTrial::Ended(own)) => result = Some(own),
                Line::Message(message) => send(ChildEvent::Message(message)),
                Line::Garbled(cause) => {
                    let cause = format!("its report can't be read: {cause}");
                    result = Some(ProcessResult::Failed(cause));
                }
                Line::Stray(text) => {
                    notify(&text);
                    printed.push(text);
                    printed.truncate(QUOTED_LINES);
                }
                Line::Alive => {}
            }
        }
        send(ChildEvent::Closed(result, printed));
    })
}
