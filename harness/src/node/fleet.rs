//! The nodes of a run, one on each host: launched together, watched, and replaced if they are lost.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use ringlab_engine::param::Params;
use ringlab_engine::{Entry, Error, Result, Site};
use serde::de::DeserializeOwned;
use signal_hook::consts::SIGCONT;

use super::hello::{Build, Hello, machine_change};
use super::launcher::{Launch, Launcher};
use super::link::{Link, Signs};
use super::protocol::{FromNode, ToNode};
use super::question::Question;
use super::wire::{Line, Outbox, PATIENCE_SECONDS, Pulse, Wake};
use crate::plan::Host;
use crate::{console, machine, text};

/// How long the nodes get to end their trials and leave, before their launchers are ended.
const LEAVING_TIME: Duration = Duration::from_secs(2);
/// After this many seconds of a launch, the user is told what it waits for.
const SLOW_LAUNCH: u32 = 3;
/// The least time for a launcher that asks a question.
const TYPING_TIME: Duration = Duration::from_secs(120);
/// What a shell, `env` and `srun` exit with when they can't run a program.
const CANNOT_RUN: [i32; 3] = [2, 126, 127];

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

pub(super) enum Event {
    Link(u64, Signs),
    Interrupt,
}

/// What has happened, with the place of its host.
pub(super) enum News {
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
    boot_id: Option<String>,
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

    /// A warning if hosts are parts of one machine that have CPUs in common.
    pub(crate) fn overlap(&self) -> Option<String> {
        let cpus =
            |host: usize| self.hosts[host].machine["topology"].as_array().into_iter().flatten();
        let overlap = |one: usize, other: usize| {
            let [first, second] = [one, other].map(|host| self.nodes[host].boot_id.as_ref());
            let has = |cpu: &serde_json::Value| cpus(other).any(|own| own["id"] == cpu["id"]);
            one != other && first.is_some() && first == second && cpus(one).any(has)
        };
        let all = || 0..self.hosts.len();
        let sharing: Vec<_> = all().filter(|&one| all().any(|other| overlap(one, other))).collect();
        (!sharing.is_empty()).then(|| {
            format!(
                "{} share a machine, and each pins its threads as if the CPUs were its own; give \
                 each its own CPUs, as with a cpuset",
                self.spell(sharing)
            )
        })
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

    /// Sees to it that every host has a node, and that the hosts are still what they were.
    pub(super) fn muster(&mut self) -> Going<()> {
        // What happened since the last trial is no part of the next.
        while let Ok(event) = self.events.try_recv() {
            self.digest(event)?;
        }
        self.pending.clear();
        let mut faults: Vec<(usize, String)> = Vec::new();
        loop {
            let is_open =
                |host: &usize| self.outbox(*host).is_none() && faults.iter().all(|f| f.0 != *host);
            let awaited: Vec<usize> = (0..self.nodes.len()).filter(is_open).collect();
            if awaited.is_empty() {
                break;
            }
            for &host in &awaited {
                // Those that ask questions take turns, or one would read another's password.
                let is_taken = awaited.iter().filter_map(|&other| self.nodes[other].link.as_ref());
                let is_taken = is_taken.into_iter().any(|link| link.has_terminal);
                let node = &mut self.nodes[host];
                if node.link.is_none() && !(node.wants_terminal && is_taken) {
                    self.links_opened += 1;
                    let (id, has_terminal) = (self.links_opened, node.wants_terminal);
                    node.link = Some(Link::open(id, &node.command, has_terminal, &self.sender)?);
                }
            }
            // Hosts that fail alike do so at about the same time, and a slow one is not waited for.
            let deadline =
                (!faults.is_empty()).then(|| Instant::now() + Duration::from_millis(200));
            match self.next(deadline)? {
                News::Lost(host, cause) => faults.push((host, cause)),
                News::WantsTerminal(host) => {
                    (self.nodes[host].link, self.nodes[host].wants_terminal) = (None, true);
                }
                News::Deadline => break,
                _ => {}
            }
        }
        faults.sort();
        let Some((_, first)) = faults.first() else { return Ok(()) };
        let others = faults[1..].iter().map(|&(host, _)| host);
        Err(Halt::Broken(Error::Failed(match faults.len() {
            1 => first.clone(),
            _ => format!("{first} ({} failed too)", self.spell(others)),
        })))
    }

    /// Sleeps until there is news.
    pub(super) fn next(&mut self, deadline: Option<Instant>) -> Going<News> {
        loop {
            if let Some(news) = self.pending.pop_front() {
                return Ok(news);
            }
            match self.pulse.wait(&self.events, deadline) {
                Wake::Event(event) => self.digest(event)?,
                Wake::Deadline => return Ok(News::Deadline),
                Wake::Beat => {
                    (0..self.nodes.len()).for_each(|host| self.count_silence(host));
                    self.pending.push_back(News::Beat);
                }
            }
        }
    }

    fn digest(&mut self, event: Event) -> Going<()> {
        let Event::Link(id, signs) = event else { return Err(Halt::Interrupted) };
        let mut links = self.nodes.iter_mut().map(|node| node.link.as_mut()).enumerate();
        let found = links.find_map(|(host, link)| Some((host, link.filter(|link| link.id == id)?)));
        let Some((host, link)) = found else { return Ok(()) };
        let has_greeted = link.outbox.is_some();
        match signs {
            Signs::Line(Line::Message(FromNode::Hello(hello)), _) if !has_greeted => {
                link.silent_beats = 0;
                link.greet(&self.hosts[host].name)?;
                match self.admit(host, hello) {
                    Ok(()) => self.pending.push_back(News::Greeted),
                    Err(objection) => self.lose(host, &objection),
                }
            }
            Signs::Line(Line::Garbled(cause), _) if has_greeted => {
                self.lose(host, &format!("sent a message that can't be read ({cause})"));
            }
            Signs::Line(heard, time) if has_greeted => {
                link.silent_beats = 0;
                if let Line::Message(message) = heard {
                    self.pending.push_back(News::Said(host, message, time));
                }
            }
            Signs::WantsTerminal if !has_greeted && !link.has_terminal => {
                self.pending.push_back(News::WantsTerminal(host));
            }
            Signs::Line(..) | Signs::WantsTerminal => {}
            Signs::Closed => {
                let (end, status) = link.ending();
                let cause = match &self.launcher {
                    None => end,
                    Some(_) if has_greeted => format!("was lost: its launcher {end}"),
                    Some(launcher) => {
                        let is_missing = status.is_some_and(|code| CANNOT_RUN.contains(&code))
                            || end.contains(&launcher.binary);
                        self.unlaunched(host, &end, is_missing)
                    }
                };
                self.lose(host, &cause);
            }
        }
        Ok(())
    }

    fn admit(&mut self, host: usize, hello: Hello) -> std::result::Result<(), String> {
        if let Some(objection) = hello.build.objection(&self.build) {
            return Err(format!("can't take part: {objection}"));
        }
        let known = &mut self.hosts[host].machine;
        if known.is_null() {
            *known = hello.machine;
        } else if let Some((what, then, now)) = machine_change(known, &hello.machine) {
            return Err(format!(
                "began the run with the {what} {then}, and now has {now}, so their trials can't be \
                 mixed; bring it back as it began, or start a new run"
            ));
        }
        self.nodes[host].boot_id = hello.boot_id;
        Ok(())
    }

    fn unlaunched(&self, host: usize, end: &str, is_missing: bool) -> String {
        let words = self.nodes[host].command.iter().map(|word| text::shell_word(word));
        let remedy = if is_missing {
            "copy ringlab there, or say where it is with --remote-binary"
        } else {
            "see that this command works, or give another --launcher"
        };
        format!("started no node: `{}` {end}; {remedy}", words.collect::<Vec<_>>().join(" "))
    }

    fn count_silence(&mut self, host: usize) {
        let Some(link) = &mut self.nodes[host].link else { return };
        link.silent_beats += 1;
        let (beats, has_terminal) = (link.silent_beats, link.has_terminal);
        let Some(launcher) = self.launcher.as_ref().filter(|_| link.outbox.is_none()) else {
            if beats >= PATIENCE_SECONDS {
                self.lose(host, &format!("did not answer for {PATIENCE_SECONDS} s"));
            }
            return;
        };
        let said = link.last_words();
        let limit = launcher.timeout.max(if has_terminal { TYPING_TIME } else { Duration::ZERO });
        // The first beat may come at any time.
        if Duration::from_secs(u64::from(beats - 1)) >= limit {
            let end = format!("gave no answer within the --launch-timeout of {limit:?}{said}");
            self.lose(host, &self.unlaunched(host, &end, false));
        } else if beats == SLOW_LAUNCH && !self.is_asking() {
            console::note(&format!("waiting for {}{said}", self.spell([host])));
        }
    }

    fn is_asking(&self) -> bool {
        let mut links = self.nodes.iter().filter_map(|node| node.link.as_ref());
        links.any(|link| link.has_terminal && link.outbox.is_none())
    }

    /// `cause` is worded to follow the host's name.
    fn lose(&mut self, host: usize, cause: &str) {
        self.nodes[host].link = None;
        let who = if self.is_remote() {
            self.spell([host])
        } else {
            "the node that ran the trial".into()
        };
        self.pending.push_back(News::Lost(host, format!("{who} {cause}")));
    }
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
