//! The nodes of a run, one on each host: launched together, watched, and replaced if they are lost.

pub(super) mod launcher;
mod link;
mod outcome;
mod sharing;
mod start;
mod trial;
mod watch;

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use ringlab_engine::param::Params;
use ringlab_engine::{Entry, Error, Result, Site};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::de::DeserializeOwned;
use signal_hook::consts::SIGCONT;

use self::launcher::Launcher;
use self::link::{Link, Signs};
use crate::exec::hello::{Build, Identity};
use crate::exec::protocol::{FromNode, ToNode};
use crate::exec::question::Question;
use crate::exec::wire::{Outbox, Pulse};
use crate::machine;
use crate::model::{Host, Launch};

/// How long the nodes get to end their trials and leave, before their launchers are ended.
const LEAVING_TIME: Duration = Duration::from_secs(2);

/// Why a run can't go on.
pub(crate) enum Halt {
    Interrupted,
    Broken(Error),
}

pub(super) type Going<T> = std::result::Result<T, Halt>;

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Interrupted => Self::Failed("interrupted".to_owned()),
            Halt::Broken(error) => error,
        }
    }
}

enum Event {
    Link(u64, Signs),
    Interrupt,
}

/// What has happened, with the place of its host.
enum News {
    /// A message, and when it arrived.
    Said(usize, FromNode, Instant),
    /// A node is gone. The cause names its host.
    Lost(usize, String),
    Greeted,
    WantsTerminal(usize),
    Beat,
    Deadline,
}

/// Makes the fleet give up what it waits for, from any thread.
pub(crate) struct Interrupter(Sender<Event>);

impl Interrupter {
    /// Returns whether the fleet was still there to hear it.
    pub(crate) fn interrupt(&self) -> bool {
        self.0.send(Event::Interrupt).is_ok()
    }
}

#[derive(Default)]
struct Node {
    /// Its launcher's words. A node on this machine has none.
    command: Vec<String>,
    link: Option<Link>,
    identity: Identity,
    wants_terminal: bool,
}

pub(crate) struct Fleet {
    hosts: Vec<Host>,
    nodes: Vec<Node>,
    launcher: Option<Launcher>,
    build: Build,
    sender: Sender<Event>,
    events: Receiver<Event>,
    pulse: Pulse,
    pending: VecDeque<News>,
    links_opened: u64,
    /// Set when this process goes on after a stop, as by Ctrl-Z.
    pub(super) was_suspended: Arc<AtomicBool>,
    /// How many trials in a row have lost a node.
    pub(super) losses: u32,
}

impl Fleet {
    /// Launches a node on each host, and waits until all have answered. Without hosts there is one
    /// on this machine, which starts with the first trial. `cpus` says how many a host needs.
    pub(crate) fn launch(
        workloads: &[Entry],
        mut hosts: Vec<Host>,
        launch: &Launch,
        cpus: impl Fn(usize) -> Result<usize>,
    ) -> Result<Self> {
        let (mut nodes, mut launcher) = (Vec::new(), None);
        if hosts.is_empty() {
            launch.refuse_any()?;
            let machine = machine::describe();
            let name = machine["hostname"].as_str().unwrap_or_default().to_owned();
            hosts.push(Host { name, address: None, machine });
            nodes.push(Node::default());
        } else {
            let launcher = launcher.insert(Launcher::new(launch)?);
            allow_pipes(hosts.len())?;
            for (place, host) in hosts.iter().enumerate() {
                let command = launcher.command(&host.name, || cpus(place))?;
                nodes.push(Node { command, ..Node::default() });
            }
        }
        let (sender, events) = mpsc::channel();
        let mut fleet = Self {
            hosts,
            nodes,
            launcher,
            build: Build::own(workloads),
            sender,
            events,
            pulse: Pulse::new(),
            pending: VecDeque::new(),
            links_opened: 0,
            was_suspended: Arc::default(),
            losses: 0,
        };
        if fleet.is_remote() {
            fleet.muster()?;
        }
        signal_hook::flag::register(SIGCONT, Arc::clone(&fleet.was_suspended))
            .map_err(Error::os("watch for SIGCONT"))?;
        Ok(fleet)
    }

    /// Each with its machine. Without `--hosts`, it is this machine under its own name.
    pub(crate) fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// Whether the nodes come through a launcher.
    pub(crate) fn is_remote(&self) -> bool {
        self.launcher.is_some()
    }

    pub(crate) fn interrupter(&self) -> Interrupter {
        Interrupter(self.sender.clone())
    }

    pub(super) fn identity(&self, host: usize) -> &Identity {
        &self.nodes[host].identity
    }

    /// Asks all nodes at once, each the question for its place, and gives their answers in order.
    pub(crate) fn ask<T: DeserializeOwned>(
        &mut self,
        question: impl Fn(usize) -> Question,
    ) -> Result<Vec<T>> {
        self.muster()?;
        let mut answers: Vec<Option<T>> = self.hosts.iter().map(|_| None).collect();
        (0..answers.len()).for_each(|host| self.send(host, &ToNode::Ask(question(host))));
        while answers.iter().any(Option::is_none) {
            match self.next(None)? {
                News::Said(host, FromNode::Answer(answer), _) => {
                    let read = |json| serde_json::from_value(json).map_err(|why| why.to_string());
                    let failed = |cause| Error::Failed(format!("{}: {cause}", self.spell([host])));
                    answers[host] = Some(answer.and_then(read).map_err(failed)?);
                }
                News::Lost(_, cause) => return Err(Error::Failed(cause)),
                _ => {}
            }
        }
        Ok(answers.into_iter().flatten().collect())
    }

    /// Runs nothing until `time`, and calls `on_beat` once a second.
    pub(crate) fn rest_until(&mut self, time: Instant, mut on_beat: impl FnMut()) -> Going<()> {
        loop {
            match self.next(Some(time))? {
                News::Deadline => return Ok(()),
                News::Beat => on_beat(),
                // A node that is lost now is replaced for the next trial.
                _ => {}
            }
        }
    }

    pub(super) fn sites(&self, workload: &Entry, point: &Params) -> Result<Vec<Site>> {
        let addresses: Vec<IpAddr> = self.hosts.iter().filter_map(|host| host.address).collect();
        workload.sites(point, &addresses)
    }

    /// Some hosts as a message names them: `host a`, or `hosts a, b`.
    pub(crate) fn spell(&self, hosts: impl IntoIterator<Item = usize>) -> String {
        let names: Vec<&str> = hosts.into_iter().map(|host| &*self.hosts[host].name).collect();
        format!("host{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", "))
    }

    /// There is none unless the node has said hello and is still there.
    pub(super) fn outbox(&self, host: usize) -> Option<&Outbox> {
        self.nodes[host].link.as_ref()?.outbox.as_ref()
    }

    pub(super) fn send(&self, host: usize, message: &ToNode) {
        if let Some(outbox) = self.outbox(host) {
            outbox.send(message);
        }
    }
}

/// Raises the soft limit on open files, if the pipes to this many launchers need that.
fn allow_pipes(hosts: usize) -> Result<()> {
    // The rest is for the run's own files, and for a launcher while it starts.
    let (needed, limit) = (3 * hosts as u64 + 24, getrlimit(Resource::Nofile));
    if let Some(hard) = limit.maximum.filter(|&hard| hard < needed) {
        return Err(Error::Unavailable(format!(
            "the pipes to the hosts need {needed} open files, and the hard limit is {hard}; raise \
             it (ulimit -Hn), or name fewer --hosts"
        )));
    }
    if limit.current.is_some_and(|soft| soft < needed) {
        let raised = Rlimit { current: Some(needed), ..limit };
        setrlimit(Resource::Nofile, raised).map_err(Error::os("raise the limit on open files"))?;
    }
    Ok(())
}

impl Drop for Fleet {
    /// Lets the nodes reap their trials, so that no process is left when the harness exits.
    fn drop(&mut self) {
        let links = self.nodes.iter_mut().filter_map(|node| node.link.as_mut());
        let mut leaving: Vec<u64> =
            links.filter_map(|link| link.outbox.take().map(|_| link.id)).collect();
        let deadline = Instant::now() + LEAVING_TIME;
        while !leaving.is_empty()
            && let Some(left) = deadline.checked_duration_since(Instant::now())
            && let Ok(event) = self.events.recv_timeout(left)
        {
            let Event::Link(id, Signs::Closed) = event else { continue };
            leaving.retain(|&own| own != id);
            // A launcher may have something to tidy up.
            let mut links = self.nodes.iter().filter_map(|node| node.link.as_ref());
            links.find(|link| link.id == id).map(Link::await_exit);
        }
    }
}
