//! The node: starts a process for each job, and leaves when the harness does.

use std::io::{self, PipeReader};
use std::process;
use std::sync::mpsc::{self, Sender};

use ringlab_engine::Result;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use super::process::{
    OwnedChild, copy_of_self, could_not, describe_end, in_background, take_program_name,
};
use super::protocol::{self, FromNode, Job, Outcome, Pulse, ToNode, ToTrial, Wake};
use super::{TRIAL_COMMAND, trial};

/// How many lines of a crashed trial's output go into its cause.
const QUOTED_LINES: usize = 3;

enum Event {
    Message(ToNode),
    HarnessLeft,
    Stopped(Pid),
    /// A trial process has closed its output, with its outcome or else with what it printed.
    Closed(Pid, std::result::Result<Outcome, Vec<String>>),
}

pub(crate) fn serve() -> Result<()> {
    take_program_name();
    let (sender, events) = mpsc::channel();
    let input = sender.clone();
    in_background(move || {
        let messages = protocol::receive(io::stdin()).flatten().map(Event::Message);
        let _ = messages.chain([Event::HarnessLeft]).try_for_each(|event| input.send(event));
    })?;

    let mut pulse = Pulse::new();
    let mut running: Option<OwnedChild> = None;
    loop {
        let mut take = |pid| running.take_if(|child| Pid::from_child(&child.0) == pid);
        let reply = match pulse.wait(&events) {
            Wake::Beat => FromNode::Heartbeat,
            Wake::Silence => FromNode::GaveUp,
            Wake::Event(Event::HarnessLeft) => return Ok(()),
            Wake::Event(Event::Message(message)) => {
                pulse.heard();
                let ToNode::Run(job) = message else { continue };
                match start(job, &sender) {
                    Ok(child) => {
                        running = Some(child);
                        continue;
                    }
                    Err(error) => FromNode::Ended(Outcome::Failed(error.to_string())),
                }
            }
            Wake::Event(Event::Stopped(pid)) => match take(pid) {
                Some(_killed) => FromNode::Ended(Outcome::Failed(trial::STOPPED.to_owned())),
                None => continue,
            },
            Wake::Event(Event::Closed(pid, output)) => match take(pid) {
                Some(child) => FromNode::Ended(conclude(child, output)),
                None => continue,
            },
        };
        let has_given_up = matches!(reply, FromNode::GaveUp);
        // A pipe that can't be written means that the harness has left.
        if protocol::send(io::stdout(), &reply).is_err() || has_given_up {
            return Ok(());
        }
    }
}

/// Only the main thread may call this, as the kernel kills the child when its starting thread ends.
fn start(job: Job, events: &Sender<Event>) -> Result<OwnedChild> {
    let spawn = || {
        let (output, write_end) = io::pipe()?;
        let mut command = copy_of_self(TRIAL_COMMAND);
        let mut child =
            OwnedChild(command.stdout(write_end.try_clone()?).stderr(write_end).spawn()?);
        let stdin = child.0.stdin.take().expect("stdin is piped");
        protocol::send(stdin, &ToTrial { job, node_pid: process::id() })?;
        io::Result::Ok((child, output))
    };
    let (child, output) = spawn().map_err(could_not("start the trial process"))?;
    watch(Pid::from_child(&child.0), output, events)?;
    Ok(child)
}

/// Both threads sleep in the kernel while the trial runs, and end with its process.
fn watch(pid: Pid, output: PipeReader, events: &Sender<Event>) -> Result<()> {
    let (on_stop, on_close) = (events.clone(), events.clone());
    in_background(move || {
        let options = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
        if let Ok(Some(status)) = retry_on_intr(|| waitid(WaitId::Pid(pid), options))
            && status.stopped()
        {
            let _ = on_stop.send(Event::Stopped(pid));
        }
    })?;
    in_background(move || {
        let mut outcome = Err(Vec::new());
        for line in protocol::receive(output) {
            match (line, &mut outcome) {
                (Ok(message), _) => outcome = Ok(message),
                (Err(stray), Err(printed)) if printed.len() < QUOTED_LINES => printed.push(stray),
                (Err(_), _) => {}
            }
        }
        let _ = on_close.send(Event::Closed(pid, outcome));
    })
}

/// Reaps the process first, so that the next trial never overlaps with its exit.
fn conclude(mut child: OwnedChild, output: std::result::Result<Outcome, Vec<String>>) -> Outcome {
    let end = describe_end(child.end());
    output.unwrap_or_else(|printed| {
        let printed =
            if printed.is_empty() { String::new() } else { format!(": {}", printed.join(" ")) };
        Outcome::Failed(format!("the trial process {end}{printed}"))
    })
}
