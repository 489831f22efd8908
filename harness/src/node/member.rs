//! One process of a trial, as its node sees it.

use std::io::{self, PipeReader};
use std::net::SocketAddr;
use std::sync::mpsc::Sender;

use ringlab_engine::{Report, Result, Role};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use serde::{Deserialize, Serialize};

use super::TRIAL_COMMAND;
use super::process::{OwnedChild, copy_of_self, could_not, describe_end, in_background};
use super::protocol::{self, Cue, FromTrial, ToTrial};
use super::server::Event;

/// How many lines of a crashed trial's output go into its cause.
const QUOTED_LINES: usize = 3;

pub(super) struct Member {
    pub(super) role: Role,
    child: OwnedChild,
    pub(super) fate: Option<Fate>,
}

/// How a process ended.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fate {
    /// It has figures, though it may still have failed.
    Measured(Box<Report>),
    Skipped(String),
    Failed(String),
    /// It crashed, or was killed or stopped. The cause names the process.
    Lost(String),
}

/// What a process said last, or else what it printed.
type Output = std::result::Result<Fate, Vec<String>>;

pub(super) enum News {
    Ready(Vec<SocketAddr>),
    Stopped,
    Closed(Output),
}

impl Member {
    /// Only the main thread may call this, as the kernel kills the child when its starting thread ends.
    pub(super) fn start(order: &ToTrial, events: &Sender<Event>) -> Result<Self> {
        let spawn = || {
            let (output, write_end) = io::pipe()?;
            let mut command = copy_of_self(TRIAL_COMMAND);
            let mut child =
                OwnedChild(command.stdout(write_end.try_clone()?).stderr(write_end).spawn()?);
            protocol::send(child.0.stdin.as_mut().expect("stdin is piped"), order)?;
            io::Result::Ok((child, output))
        };
        let action = format!("start the {} process", name(order.role));
        let (child, output) = spawn().map_err(could_not(&action))?;
        watch(Pid::from_child(&child.0), output, events)?;
        Ok(Self { role: order.role, child, fate: None })
    }

    pub(super) fn is_running_as(&self, pid: Pid) -> bool {
        self.fate.is_none() && Pid::from_child(&self.child.0) == pid
    }

    pub(super) fn cue(&mut self, cue: Cue) {
        if let Some(stdin) = &mut self.child.0.stdin {
            // If the process has ended, its output ends too, and tells why.
            let _ = protocol::send(stdin, &cue);
        }
    }

    /// Reaps the process first, so that the next trial never overlaps with its exit.
    pub(super) fn conclude(&mut self, output: Output) {
        let end = describe_end(self.child.end());
        self.fate = Some(output.unwrap_or_else(|printed| {
            let printed =
                if printed.is_empty() { String::new() } else { format!(": {}", printed.join(" ")) };
            Fate::Lost(format!("the {} process {end}{printed}", name(self.role)))
        }));
    }
}

impl Fate {
    pub(super) fn is_good(&self) -> bool {
        matches!(self, Self::Measured(report) if report.failure.is_none())
    }
}

/// What messages call the process of a role.
pub(super) fn name(role: Role) -> &'static str {
    match role {
        Role::Server => "server",
        Role::Client => "client",
        _ => "trial",
    }
}

pub(super) fn stopped(role: Role) -> String {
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
        let options = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
        if let Ok(Some(status)) = retry_on_intr(|| waitid(WaitId::Pid(pid), options))
            && status.stopped()
        {
            tell_stop(News::Stopped);
        }
    })?;
    in_background(move || {
        let mut last = Err(Vec::new());
        for line in protocol::receive(output) {
            match (line, &mut last) {
                (Ok(FromTrial::Ready(addresses)), _) => tell(News::Ready(addresses)),
                (Ok(FromTrial::Ended(fate)), _) => last = Ok(fate),
                (Err(stray), Err(printed)) if printed.len() < QUOTED_LINES => printed.push(stray),
                (Err(_), _) => {}
            }
        }
        tell(News::Closed(last));
    })
}
