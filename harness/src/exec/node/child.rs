//! One process of a trial, as its node sees it.

use std::io::{self, PipeReader};
use std::sync::mpsc::Sender;

use ringlab_engine::{Error, Result, Role};
use rustix::process::Pid;

use super::Event;
use crate::console;
use crate::exec::TRIAL_COMMAND;
use crate::exec::process::{OwnedChild, await_stop, copy_of_self, describe_end, in_background};
use crate::exec::protocol::{Cue, Fate, FromTrial, Order, ToTrial};
use crate::exec::wire::{self, Line, Outbox};

/// How many lines of a crashed trial's output go into its cause.
const QUOTED_LINES: usize = 3;

/// Dropping it kills the process.
pub(super) struct Member {
    /// Its place among the trial's sites.
    pub(super) index: usize,
    role: Role,
    child: OwnedChild,
    pub(super) outbox: Outbox,
}

pub(super) enum News {
    Said(FromTrial),
    Stopped,
    /// What it said last, or else what it printed.
    Closed(std::result::Result<Fate, Vec<String>>),
}

impl Member {
    /// Only the main thread may call this, as the kernel kills the child when its starting thread ends.
    pub(super) fn start(index: usize, order: Order, events: &Sender<Event>) -> Result<Self> {
        let spawn = || {
            let (output, write_end) = io::pipe()?;
            let mut command = copy_of_self(TRIAL_COMMAND);
            let child = command.stdout(write_end.try_clone()?).stderr(write_end).spawn()?;
            io::Result::Ok((OwnedChild(child), output))
        };
        let role = order.site.role;
        let action = format!("start the {} process", name(role));
        let (mut child, output) = spawn().map_err(Error::os(&action))?;
        let outbox = Outbox::new(child.0.stdin.take().expect("stdin is piped"))?;
        outbox.send(&ToTrial::Play { order, node_pid: std::process::id() });
        watch(Pid::from_child(&child.0), output, events)?;
        Ok(Self { index, role, child, outbox })
    }

    pub(super) fn pid(&self) -> Pid {
        Pid::from_child(&self.child.0)
    }

    pub(super) fn cue(&self, cue: Cue) {
        match cue {
            Cue::Sums(_) => self.outbox.update(0, &ToTrial::Cue(cue)),
            _ => self.outbox.send(&ToTrial::Cue(cue)),
        }
    }

    /// What to tell the harness. An end is told only once the process is reaped, so that the next
    /// trial never overlaps with its exit.
    pub(super) fn hear(&mut self, news: News) -> FromTrial {
        let output = match news {
            News::Said(message) => return message,
            News::Stopped => Ok(Fate::Lost(stopped(self.role))),
            News::Closed(output) => output,
        };
        let end = describe_end(self.child.end());
        FromTrial::Ended(output.unwrap_or_else(|printed| {
            let printed =
                if printed.is_empty() { String::new() } else { format!(": {}", printed.join(" ")) };
            Fate::Lost(format!("the {} process {end}{printed}", name(self.role)))
        }))
    }
}

/// What messages call the process of a role.
pub(crate) fn name(role: Role) -> &'static str {
    match role {
        Role::Server => "server",
        Role::Client => "client",
        _ => "trial",
    }
}

pub(crate) fn stopped(role: Role) -> String {
    let name = name(role);
    format!("the {name} process was stopped by a signal, so its clock ran while it could not")
}

/// Both threads sleep in the kernel while the trial runs, and end with its process.
fn watch(pid: Pid, output: PipeReader, events: &Sender<Event>) -> Result<()> {
    let teller = || {
        let events = events.clone();
        // The node may have left.
        move |news| drop(events.send(Event::Trial(pid, news)))
    };
    let (tell_stop, tell) = (teller(), teller());
    in_background(move || {
        if await_stop(pid).is_some() {
            tell_stop(News::Stopped);
        }
    })?;
    in_background(move || {
        let mut last = Err(Vec::new());
        for line in wire::receive(output) {
            match line {
                Line::Message(FromTrial::Ended(fate)) => last = Ok(fate),
                Line::Message(message) => tell(News::Said(message)),
                Line::Garbled(cause) => {
                    last = Ok(Fate::Failed(format!("its report can't be read: {cause}")));
                }
                Line::Stray(text) => {
                    console::note(&text);
                    if let Err(printed) = &mut last
                        && printed.len() < QUOTED_LINES
                    {
                        printed.push(text);
                    }
                }
                Line::Alive => {}
            }
        }
        tell(News::Closed(last));
    })
}
