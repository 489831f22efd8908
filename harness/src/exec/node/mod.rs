//! The node: starts the processes that the controller asks for, and exits when the controller does.

mod child;
mod guarded;
mod hooks;
mod sampling;

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, IsTerminal};
use std::net::UdpSocket;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use ringlab_engine::param::{Kind, Params};
use ringlab_engine::profile::Access;
use ringlab_engine::{Entry, Error, Ready, Result, Role, Site};
use rustix::process::Pid;
use serde_json::{Value, json};

use self::child::{ChildEvent, TrialProcess};
use self::hooks::{HooksEvent, HooksProcess};
use self::sampling::Sampling;
use super::Notify;
use super::commands;
use super::handshake::Handshake;
use super::process::{spawn_detached, take_program_name};
use super::protocol::{
    Assignment, Checked, Control, FromNode, FromTrial, ProcessResult, Query, ToNode, ToTrial,
};
use super::server::{SupervisorEvent, Supervisors};
use super::wire::{self, Line, TIMEOUT_SECONDS, Ticker, Wake, Writer};
use crate::machine::{doctor, settings};
use crate::model::find_workload;

pub(super) const ON_A_TERMINAL: &str = "its input is a terminal";

enum Event {
    Controller(Line<ToNode>),
    ControllerClosed,
    Child(Pid, ChildEvent),
    Hooks(HooksEvent),
    Supervisor(Box<SupervisorEvent>),
}

struct Node<'a> {
    workloads: &'a [Entry],
    events: Sender<Event>,
    notify: Notify,
    controller: Writer,
    /// By their index in the trial. Dropping one kills it.
    children: BTreeMap<usize, TrialProcess>,
    hooks: Option<HooksProcess>,
    /// Why the trial's hooks ended before they were told to, if they did.
    hooks_failure: Option<String>,
    supervisors: Supervisors,
    sampling: Option<Sampling>,
}

pub(crate) fn run_node(workloads: &[Entry], notify: Notify) -> Result<()> {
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
    spawn_detached(move || {
        let lines = wire::receive(io::stdin()).map(Event::Controller);
        let _ = lines.chain([Event::ControllerClosed]).try_for_each(|event| input.send(event).ok());
    })?;
    let controller = Writer::new(io::stdout(), Duration::MAX)?;
    controller.send(&FromNode::Handshake(Box::new(Handshake::new(workloads))));

    let to_node = sender.clone();
    let on_event = move |event| drop(to_node.send(Event::Supervisor(Box::new(event))));
    let mut node = Node {
        workloads,
        events: sender,
        notify,
        controller,
        children: [].into(),
        hooks: None,
        hooks_failure: None,
        supervisors: Supervisors::new(on_event, notify),
        sampling: None,
    };
    let (mut ticker, mut silent_beats) = (Ticker::new(), 0);
    while silent_beats < TIMEOUT_SECONDS {
        match ticker.wait(&events, None) {
            // Heartbeats come from this thread, so that they stop if it hangs.
            Wake::Beat | Wake::Deadline => {
                silent_beats += 1;
                node.beat();
            }
            Wake::Event(Event::ControllerClosed) => break,
            Wake::Event(Event::Controller(Line::Garbled(cause))) => {
                return Err(Error::Failed(format!("the node can't read its orders: {cause}")));
            }
            Wake::Event(Event::Controller(line)) => {
                silent_beats = 0;
                if let Line::Message(message) = line {
                    node.handle(message)?;
                }
            }
            Wake::Event(Event::Child(pid, event)) => node.forward(pid, event),
            Wake::Event(Event::Hooks(event)) => node.on_hooks(event),
            Wake::Event(Event::Supervisor(event)) => {
                if let Some((index, message)) = node.supervisors.handle(*event) {
                    node.controller.send(&FromNode::Process(index, message));
                }
            }
        }
    }
    node.leave(&events);
    Ok(())
}

impl Node<'_> {
    fn beat(&mut self) {
        self.controller.beat();
        self.hooks.iter().for_each(|hooks| hooks.writer.beat());
        if let Some((index, end)) = self.supervisors.beat() {
            self.controller.send(&FromNode::Process(index, end));
        }
        let overdue = |child: &mut TrialProcess| Some((child.pid(), child.beat()?));
        for (pid, event) in self.children.values_mut().filter_map(overdue).collect::<Vec<_>>() {
            self.forward(pid, event);
        }
    }

    fn handle(&mut self, message: ToNode) -> Result<()> {
        if let (ToNode::Control(_, Control::Start(time, _)), Some(own)) = (&message, &self.sampling)
        {
            own.on_start(*time);
        }
        match message {
            ToNode::Spawn(index, assignment) => {
                if let Err(error) = self.spawn(index, assignment) {
                    let end = FromTrial::Ended(ProcessResult::Lost(error.to_string()));
                    self.controller.send(&FromNode::Process(index, end));
                }
            }
            ToNode::Control(index, control) => match (self.children.get(&index), &control) {
                (Some(child), Control::Sums(_)) => {
                    child.writer.update(0, &ToTrial::Control(control));
                }
                (Some(child), _) => child.writer.send(&ToTrial::Control(control)),
                (None, _) => self.supervisors.control(index, control),
            },
            ToNode::Sample(order) => {
                let begun = self.begin_sampling(order);
                self.controller.send(&FromNode::Sampling(begun));
            }
            ToNode::ReadClock => self.controller.send(&FromNode::Clock(Ready::now())),
            ToNode::Clear => {
                self.sampling = None;
                self.children.clear();
                self.supervisors.clear();
                self.controller.send(&FromNode::Cleared);
            }
            ToNode::SetUp(hooks) => self.set_up(hooks),
            ToNode::TearDown => self.tear_down(),
            // An answer may take long, and the heartbeats must go on meanwhile.
            ToNode::Query(query) => {
                let (workloads, controller) = (self.workloads.to_vec(), self.controller.clone());
                let sampling = self.sampling.take();
                spawn_detached(move || {
                    let answer = AssertUnwindSafe(|| answer(query, &workloads, sampling));
                    let answer = panic::catch_unwind(answer);
                    let answer = answer.unwrap_or(Err(Error::Failed("the node panicked".into())));
                    controller.send(&FromNode::Answer(answer));
                })?;
            }
        }
        Ok(())
    }

    fn spawn(&mut self, index: usize, assignment: Assignment) -> Result<()> {
        let workload = find_workload(self.workloads, &assignment.workload)?;
        if workload.is_outside(&assignment.params, assignment.site) {
            return self.supervisors.begin(index, workload, assignment);
        }
        if index == 0 {
            self.supervisors.pass();
        }
        let child = TrialProcess::spawn(self.workloads, assignment, &self.events, self.notify)?;
        self.children.insert(index, child);
        Ok(())
    }

    fn forward(&mut self, pid: Pid, event: ChildEvent) {
        let found = self.children.iter_mut().find(|(_, child)| child.pid() == pid);
        let Some((&index, child)) = found else { return };
        let Some(message) = child.handle(event) else { return };
        if matches!(message, FromTrial::Ended(_)) {
            self.children.remove(&index);
        }
        match message {
            FromTrial::Counters(_) => {
                self.controller.update(index, &FromNode::Process(index, message));
            }
            _ => self.controller.send(&FromNode::Process(index, message)),
        }
    }
}

fn answer(query: Query, workloads: &[Entry], sampling: Option<Sampling>) -> Result<Value> {
    match query {
        Query::Check { workload, points } => {
            let workload = find_workload(workloads, &workload)?;
            Ok(points.iter().map(|(point, sites)| json!(check(workload, point, sites))).collect())
        }
        Query::FindPrograms { workload, points } => {
            Ok(json!(commands::check::programs(find_workload(workloads, &workload)?, &points)))
        }
        Query::InspectBinaries { workload, points } => {
            Ok(json!(commands::check::binaries(find_workload(workloads, &workload)?, &points)))
        }
        Query::Settings => Ok(json!(settings::current())),
        Query::SamplingAccess => Ok(json!(Access::probe())),
        Query::Samples => Ok(json!(sampling.map_or(Ok(Vec::new()), Sampling::finish)?)),
        Query::Diagnose => Ok(json!(doctor::diagnose())),
        Query::Doctor(check) => check.run(),
    }
}

fn check(workload: &Entry, point: &Params, sites: &[Site]) -> Checked {
    workload.check(point, sites)?;
    let listening = sites.iter().filter(|site| site.role != Role::Client);
    for address in listening.filter_map(|site| site.address) {
        UdpSocket::bind((address, 0)).map_err(|error| {
            Error::Failed(format!(
                "could not listen on {address}: {error}; give an address of the host's own, as \
                 NAME=ADDRESS"
            ))
        })?;
    }
    if sites.iter().all(|site| site.role == Role::Server) {
        return Ok(None);
    }
    let mut hasher = DefaultHasher::new();
    files(workload, point).for_each(|(_, path)| fs::read(path).ok().hash(&mut hasher));
    Ok(Some(hasher.finish()))
}

/// The parameters of a point that name a file, with their paths.
pub(super) fn files<'a>(
    workload: &Entry,
    point: &'a Params,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let params = workload.info().params.iter().filter(|param| matches!(param.kind, Kind::File));
    params.filter_map(|param| Some((param.name, point.text(param)?)))
}
