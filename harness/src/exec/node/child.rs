//! One process of a trial, as its node sees it.

use std::io::{self, PipeReader};
use std::process::{Child, ExitStatus};
use std::sync::mpsc::Sender;
use std::time::Duration;

use ringlab_engine::{Error, Result, Role};
use rustix::process::Pid;

use super::Event;
use crate::exec::process::{
    await_stop, copy_of_self, describe_end, describe_stop, role_name, spawn_detached,
};
use crate::exec::protocol::{Assignment, FromTrial, ProcessResult, ToTrial};
use crate::exec::wire::{self, Line, Writer};
use crate::exec::{Notify, TRIAL_COMMAND};

/// How many lines of a crashed trial's output go into its cause.
const QUOTED_LINES: usize = 3;

pub(super) struct TrialProcess {
    role: Role,
    child: KillOnDrop,
    pub(super) writer: Writer,
}

pub(super) enum ChildEvent {
    Message(FromTrial),
    Stopped,
    /// Its output has ended, with the result that it sent and the first lines that it printed.
    Closed(Option<ProcessResult>, Vec<String>),
}

struct KillOnDrop(Child);

impl KillOnDrop {
    /// Kills the child unless it has exited, and reaps it.
    fn end(&mut self) -> io::Result<ExitStatus> {
        self.0.kill()?;
        self.0.wait()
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
        assignment: Assignment,
        events: &Sender<Event>,
        notify: Notify,
    ) -> Result<Self> {
        let spawn = || {
            let (output, write_end) = io::pipe()?;
            let mut command = copy_of_self(TRIAL_COMMAND);
            let child = command.stdout(write_end.try_clone()?).stderr(write_end).spawn()?;
            io::Result::Ok((KillOnDrop(child), output))
        };
        let role = assignment.site.role;
        let action = format!("start the {} process", role_name(role));
        let (mut child, output) = spawn().map_err(Error::os(&action))?;
        let writer = Writer::new(child.0.stdin.take().expect("stdin is piped"), Duration::MAX)?;
        writer.send(&ToTrial::Run { assignment, node_pid: std::process::id() });
        watch(Pid::from_child(&child.0), output, events.clone(), notify)?;
        Ok(Self { role, child, writer })
    }

    pub(super) fn pid(&self) -> Pid {
        Pid::from_child(&self.child.0)
    }

    /// The message for the controller. An end is reported only once the process is reaped, so that
    /// the next trial never overlaps with its exit.
    pub(super) fn handle(&mut self, event: ChildEvent) -> FromTrial {
        let (result, printed) = match event {
            ChildEvent::Message(message) => return message,
            ChildEvent::Stopped => (Some(ProcessResult::Lost(describe_stop(self.role))), vec![]),
            ChildEvent::Closed(result, printed) => (result, printed),
        };
        let (name, end) = (role_name(self.role), describe_end(self.child.end()));
        let colon = if printed.is_empty() { "" } else { ": " };
        let crash = format!("the {name} process {end}{colon}{}", printed.join(" "));
        FromTrial::Ended(result.unwrap_or(ProcessResult::Lost(crash)))
    }
}

/// Both threads sleep in the kernel while the trial runs, and end with its process.
fn watch(pid: Pid, output: PipeReader, events: Sender<Event>, notify: Notify) -> Result<()> {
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
