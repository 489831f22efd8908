//! One trial over its nodes: its processes started in turn, given one start, and ended together.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ringlab_engine::{Announcement, Entry, Error, PeerCounters, Role, Site};

use super::outcome::Ending;
use super::start::{self, Readings};
use super::{Fleet, Going, Halt, News};
use crate::exec::protocol::{Cue, Fate, FromNode, FromTrial, Job, Order, ToNode};
use crate::model::Outcome;

/// A signal sent to all of a run's processes, as by a job scheduler, may end the trial a moment
/// before it arrives here. That is an interruption, and no failure of the trial.
const SIGNAL_SKEW: Duration = Duration::from_millis(50);
/// Processes that fail at the end of their window do so together, and their figures tell why.
const GRACE: Duration = Duration::from_millis(500);
/// When this many trials in a row have lost a node, the rest would too.
const MOST_LOSSES: u32 = 3;

impl Fleet {
    /// Runs one trial, and calls `on_beat` once a second. Gives `None` if the trial must be run
    /// again, because this process was suspended, as by Ctrl-Z.
    pub(crate) fn run(
        &mut self,
        workload: &Entry,
        job: &Job,
        on_beat: impl FnMut(),
    ) -> Going<Option<Outcome>> {
        if self.losses >= MOST_LOSSES {
            let cause = format!("{MOST_LOSSES} trials in a row lost a node, so the run ends here");
            return Err(Halt::Broken(Error::Failed(cause)));
        }
        let sites = self.sites(workload, &job.params)?;
        let job = &Job { params: self.for_nodes(workload, &job.params), ..job.clone() };
        self.muster()?;
        let stood_before = self.was_suspended.swap(false, Ordering::Relaxed);
        let ending = Conductor::new(self, job, &sites).conduct(on_beat)?;
        let stood_during = self.was_suspended.swap(false, Ordering::Relaxed);
        // While this process stood still, no tally was passed on, and nodes may have given up.
        if stood_during && self.is_remote()
            || (stood_before || stood_during) && ending.loss.is_some()
        {
            return Ok(None);
        }
        self.losses = if ending.loss.is_some() { self.losses + 1 } else { 0 };
        let outcome = ending.outcome(self, workload, &job.params);
        if matches!(outcome, Outcome::Failed(_)) {
            self.rest_until(Instant::now() + SIGNAL_SKEW, || {})?;
        }
        Ok(Some(outcome))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unborn,
    Running,
    Over,
}

struct Process {
    site: Site,
    state: State,
    /// They are there once it is ready.
    announcement: Option<Announcement>,
    tallies: PeerCounters,
    /// One that was ended from here has none.
    fate: Option<Fate>,
}

struct Conductor<'a> {
    fleet: &'a mut Fleet,
    job: &'a Job,
    /// In the order of the sites, so a server comes first.
    processes: Vec<Process>,
    /// By host, once all processes are ready.
    clocks: Vec<Readings>,
    /// How many of its [`ToNode::Clear`] each host has yet to answer.
    clearing: Vec<u32>,
    has_started: bool,
    skew: Option<Duration>,
    /// When the partners of a process that went wrong are ended.
    dismissal: Option<Instant>,
    has_gone_wrong: bool,
    is_closing: bool,
    loss: Option<String>,
}

impl<'a> Conductor<'a> {
    fn new(fleet: &'a mut Fleet, job: &'a Job, sites: &[Site]) -> Self {
        let process = |&site| Process {
            site,
            state: State::Unborn,
            announcement: None,
            tallies: PeerCounters::default(),
            fate: None,
        };
        Self {
            job,
            processes: sites.iter().map(process).collect(),
            clocks: Vec::new(),
            clearing: vec![0; fleet.hosts().len()],
            has_started: false,
            skew: None,
            dismissal: None,
            has_gone_wrong: false,
            is_closing: false,
            loss: None,
            fleet,
        }
    }

    /// When it returns, no process of the trial is left on any host that still answers.
    fn conduct(mut self, mut on_beat: impl FnMut()) -> Going<Ending> {
        self.begin(self.processes[0].site.role, None);
        while !self.is_closing || self.clearing.iter().any(|&left| left > 0) {
            match self.fleet.next(self.dismissal)? {
                News::Said(_, FromNode::Process(index, news), _) => self.hear(index, news),
                News::Said(host, FromNode::Clock(time), arrived) => self.read(host, time, arrived),
                News::Said(host, FromNode::Cleared, _) => self.clearing[host] -= 1,
                News::Lost(host, cause) => self.on_loss(host, cause),
                News::Deadline => self.dismiss(),
                News::Beat => on_beat(),
                _ => {}
            }
        }
        let fates = self.processes.into_iter().map(|process| (process.site, process.fate));
        let Self { has_started, skew, loss, .. } = self;
        Ok(Ending { fates: fates.collect(), has_started, skew, loss })
    }

    fn begin(&mut self, role: Role, server: Option<&Announcement>) {
        let is_alone = self.processes.len() == 1;
        for (index, process) in self.processes.iter_mut().enumerate() {
            let site = process.site;
            if site.role == role {
                process.state = State::Running;
                let order =
                    Order { job: self.job.clone(), site, server: server.cloned(), is_alone };
                self.fleet.send(site.host, &ToNode::Begin(index, order));
            }
        }
    }

    fn hear(&mut self, index: usize, news: FromTrial) {
        match news {
            FromTrial::Ended(fate) => self.on_end(index, fate),
            _ if self.has_gone_wrong && !self.has_started => {}
            FromTrial::Ready(announcement) => self.on_ready(index, announcement),
            FromTrial::Tallies(tallies) => self.on_tallies(index, tallies),
        }
    }

    fn on_ready(&mut self, index: usize, announcement: Announcement) {
        if self.processes[index].site.role == Role::Server {
            self.begin(Role::Client, Some(&announcement));
        }
        self.processes[index].announcement = Some(announcement);
        if self.processes.iter().all(|process| process.announcement.is_some()) {
            let hosts = self.clearing.len();
            for host in 0..hosts {
                self.clocks.push(Readings::new(Instant::now(), hosts));
                self.fleet.send(host, &ToNode::ReadClock);
            }
        }
    }

    fn read(&mut self, host: usize, time: u64, arrived: Instant) {
        if self.has_gone_wrong {
            return;
        }
        self.clocks[host].take(time, arrived, Instant::now());
        if !self.clocks[host].is_done() {
            self.fleet.send(host, &ToNode::ReadClock);
        } else if self.clocks.iter().all(Readings::is_done) {
            let (times, skew) = start::agree(&self.clocks, Instant::now());
            (self.has_started, self.skew) = (true, skew);
            for (index, Process { site, .. }) in self.processes.iter().enumerate() {
                let party = self.of_role(site.role).filter_map(|(_, own)| own.announcement.clone());
                let cue = Cue::Start(times[site.host], party.collect());
                self.fleet.send(site.host, &ToNode::Cue(index, cue));
            }
        }
    }

    fn on_tallies(&mut self, index: usize, tallies: PeerCounters) {
        self.processes[index].tallies = tallies;
        let party = || self.of_role(self.processes[index].site.role);
        let sums = std::array::from_fn(|tally| party().map(|(_, own)| own.tallies[tally]).sum());
        for (index, process) in party().filter(|(_, own)| own.state == State::Running) {
            if let Some(outbox) = self.fleet.outbox(process.site.host) {
                outbox.update(index, &ToNode::Cue(index, Cue::Sums(sums)));
            }
        }
    }

    fn on_end(&mut self, index: usize, fate: Fate) {
        let process = &mut self.processes[index];
        let is_server = process.site.role == Role::Server;
        let (is_good, is_lost) = (fate.is_good(), matches!(fate, Fate::Lost(_)));
        let grace = if matches!(fate, Fate::Measured(_)) { GRACE } else { Duration::ZERO };
        (process.state, process.fate) = (State::Over, Some(fate));
        self.has_gone_wrong |= !is_good;
        if is_lost || is_server && !is_good {
            return self.close();
        }
        if !is_good && !self.is_closing {
            self.dismissal.get_or_insert(Instant::now() + grace);
        }
        self.wind_down();
    }

    fn on_loss(&mut self, host: usize, cause: String) {
        self.clearing[host] = 0;
        // A host that has handed in all its figures is not missed before the next trial.
        if self.processes.iter().any(|own| own.site.host == host && own.fate.is_none()) {
            self.has_gone_wrong = true;
            self.loss.get_or_insert(cause);
            self.close();
        }
    }

    /// Ends the partners of a process that went wrong. Each has a host to itself.
    fn dismiss(&mut self) {
        self.dismissal = None;
        for index in 0..self.processes.len() {
            let Process { site, state, .. } = self.processes[index];
            if site.role != Role::Server && state == State::Running {
                self.processes[index].state = State::Over;
                self.clear(site.host);
            }
        }
        self.wind_down();
    }

    /// A generator's failure may be the first sign of its server's, so the server is heard out.
    fn wind_down(&mut self) {
        let mut running = self.processes.iter().filter(|own| own.state == State::Running);
        match (running.next(), running.next()) {
            (None, _) => self.close(),
            (Some(Process { site, .. }), None) if site.role == Role::Server => {
                self.fleet.send(site.host, &ToNode::Cue(0, Cue::Stop));
            }
            _ => {}
        }
    }

    /// After a failure every host must answer, as one that is cut off is the likely cause of it.
    fn close(&mut self) {
        if !self.is_closing && self.has_gone_wrong {
            (0..self.clearing.len()).for_each(|host| self.clear(host));
        }
        (self.is_closing, self.dismissal) = (true, None);
    }

    fn clear(&mut self, host: usize) {
        if let Some(outbox) = self.fleet.outbox(host) {
            outbox.send(&ToNode::Clear);
            self.clearing[host] += 1;
        }
    }

    fn of_role(&self, role: Role) -> impl Iterator<Item = (usize, &Process)> {
        self.processes.iter().enumerate().filter(move |(_, own)| own.site.role == role)
    }
}
