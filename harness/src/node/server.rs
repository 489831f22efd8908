//! The node: starts the processes of each job, and leaves when the harness does.

use std::io;
use std::sync::mpsc;

use ringlab_engine::{Entry, Result};
use rustix::process::Pid;

use super::ensemble::Ensemble;
use super::member::News;
use super::process::{in_background, take_program_name};
use super::protocol::{self, FromNode, Pulse, ToNode, Wake};
use crate::plan::find_workload;

pub(super) enum Event {
    Message(ToNode),
    HarnessLeft,
    Trial(Pid, News),
}

pub(crate) fn serve(workloads: &[Entry]) -> Result<()> {
    take_program_name();
    let (sender, events) = mpsc::channel();
    let input = sender.clone();
    in_background(move || {
        let messages = protocol::receive(io::stdin()).flatten().map(Event::Message);
        let _ = messages.chain([Event::HarnessLeft]).try_for_each(|event| input.send(event));
    })?;

    let mut pulse = Pulse::new();
    let mut running: Option<Ensemble> = None;
    loop {
        let reply = match pulse.wait(&events) {
            Wake::Beat => Some(FromNode::Heartbeat),
            Wake::Silence => Some(FromNode::GaveUp),
            Wake::Event(Event::HarnessLeft) => return Ok(()),
            Wake::Event(Event::Message(message)) => {
                pulse.heard();
                let ToNode::Run(job) = message else { continue };
                let workload = *find_workload(workloads, &job.workload)?;
                let trial = running.insert(Ensemble::new(workload, job, sender.clone()));
                trial.begin().map(FromNode::Ended)
            }
            Wake::Event(Event::Trial(pid, news)) => {
                running.as_mut().and_then(|trial| trial.hear(pid, news)).map(FromNode::Ended)
            }
        };
        let Some(reply) = reply else { continue };
        if !matches!(reply, FromNode::Heartbeat) {
            // No process of a trial is left by the time that its end is told.
            running = None;
        }
        let has_given_up = matches!(reply, FromNode::GaveUp);
        // A pipe that can't be written means that the harness has left.
        if protocol::send(io::stdout(), &reply).is_err() || has_given_up {
            return Ok(());
        }
    }
}
