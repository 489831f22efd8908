//! The node: starts the processes that it is told to, and leaves when the harness does.

pub(super) mod child;

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Sender};

use ringlab_engine::{Entry, Error, Ready, Result};
use rustix::process::Pid;

use self::child::{Member, News};
use crate::exec::hello::Hello;
use crate::exec::process::{in_background, take_program_name};
use crate::exec::protocol::{Fate, FromNode, FromTrial, ToNode};
use crate::exec::wire::{self, Line, Outbox, PATIENCE_SECONDS, Pulse, Wake};

pub(super) const ON_A_TERMINAL: &str = "its input is a terminal";

enum Event {
    Harness(Line<ToNode>),
    HarnessLeft,
    Trial(Pid, News),
}

/// Dropping it kills the processes that still run.
struct Node<'a> {
    workloads: &'a [Entry],
    events: Sender<Event>,
    harness: Outbox,
    members: Vec<Member>,
}

pub(crate) fn serve(workloads: &[Entry]) -> Result<()> {
    take_program_name();
    if io::stdin().is_terminal() {
        // A terminal would echo messages, and cut long ones.
        return Err(Error::Usage(format!(
            "a node talks to `ringlab run` over a pipe, and {ON_A_TERMINAL}; launch it without one, \
             as with ssh -T"
        )));
    }
    let (sender, events) = mpsc::channel();
    let input = sender.clone();
    in_background(move || {
        let lines = wire::receive(io::stdin()).map(Event::Harness);
        let _ = lines.chain([Event::HarnessLeft]).try_for_each(|event| input.send(event).ok());
    })?;
    let harness = Outbox::new(io::stdout())?;
    harness.send(&FromNode::Hello(Hello::new(workloads)));

    let mut node = Node { workloads, events: sender, harness, members: Vec::new() };
    let (mut pulse, mut silent_beats) = (Pulse::new(), 0);
    while silent_beats < PATIENCE_SECONDS {
        match pulse.wait(&events, None) {
            // Heartbeats come from this thread, so that they stop if it hangs.
            Wake::Beat | Wake::Deadline => {
                silent_beats += 1;
                node.harness.beat();
                node.members.iter().for_each(|member| member.outbox.beat());
            }
            Wake::Event(Event::HarnessLeft) => break,
            Wake::Event(Event::Harness(Line::Garbled(cause))) => {
                return Err(Error::Failed(format!("the node can't read its orders: {cause}")));
            }
            Wake::Event(Event::Harness(line)) => {
                silent_beats = 0;
                if let Line::Message(message) = line {
                    node.obey(message)?;
                }
            }
            Wake::Event(Event::Trial(pid, news)) => node.pass_on(pid, news),
        }
    }
    Ok(())
}

impl Node<'_> {
    fn obey(&mut self, message: ToNode) -> Result<()> {
        match message {
            ToNode::Begin(index, order) => match Member::start(index, order, &self.events) {
                Ok(member) => self.members.push(member),
                Err(error) => {
                    let end = FromTrial::Ended(Fate::Lost(error.to_string()));
                    self.harness.send(&FromNode::Process(index, end));
                }
            },
            ToNode::Cue(index, cue) => {
                if let Some(member) = self.members.iter().find(|member| member.index == index) {
                    member.cue(cue);
                }
            }
            ToNode::ReadClock => self.harness.send(&FromNode::Clock(Ready::start_time())),
            ToNode::Clear => {
                self.members.clear();
                self.harness.send(&FromNode::Cleared);
            }
            ToNode::Ask(question) => {
                let (workloads, harness) = (self.workloads.to_vec(), self.harness.clone());
                in_background(move || {
                    let answer = std::panic::catch_unwind(|| question.answer(&workloads));
                    let answer = answer.unwrap_or(Err(Error::Failed("the node panicked".into())));
                    harness.send(&FromNode::Answer(answer.map_err(|error| error.to_string())));
                })?;
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, pid: Pid, news: News) {
        let Some(place) = self.members.iter().position(|own| own.pid() == pid) else { return };
        let (index, message) = (self.members[place].index, self.members[place].hear(news));
        if matches!(message, FromTrial::Ended(_)) {
            self.members.remove(place);
        }
        match message {
            FromTrial::Tallies(_) => self.harness.update(index, &FromNode::Process(index, message)),
            _ => self.harness.send(&FromNode::Process(index, message)),
        }
    }
}
