//! The processes of one trial: started in turn, given one start time, and ended together.

use std::net::SocketAddr;
use std::sync::mpsc::Sender;

use ringlab_engine::{Entry, Ready, Role, Site};
use rustix::process::Pid;

use super::member::{self, Fate, Member, News};
use super::protocol::{Cue, Job, Measurement, Outcome, ToTrial};
use super::server::Event;

/// Dropping it kills the processes that still run.
pub(super) struct Ensemble {
    workload: Entry,
    job: Job,
    roles: Vec<Role>,
    events: Sender<Event>,
    /// In the order of the roles. Each is started when the one before it is ready.
    members: Vec<Member>,
    has_started: bool,
}

impl Ensemble {
    pub(super) fn new(workload: Entry, job: Job, events: Sender<Event>) -> Self {
        let roles =
            workload.sites(&job.params, &[]).into_iter().flatten().map(|site| site.role).collect();
        Self { workload, job, roles, events, members: Vec::new(), has_started: false }
    }

    /// Starts the first process. Like [`Self::hear`], it gives the outcome once there is one.
    pub(super) fn begin(&mut self) -> Option<Outcome> {
        self.add_member(Vec::new())
    }

    pub(super) fn hear(&mut self, pid: Pid, news: News) -> Option<Outcome> {
        let member = self.members.iter_mut().find(|member| member.is_running_as(pid))?;
        match news {
            News::Ready(addresses) => return self.on_ready(addresses),
            News::Stopped => return Some(Outcome::Failed(member::stopped(member.role))),
            News::Closed(output) => member.conclude(output),
        }
        let has_gone_wrong = !member.fate.as_ref().is_some_and(Fate::is_good);
        let is_server = member.role == Role::Server;
        // A generator's failure may be the first sign of its server's, so the server is heard out.
        if is_server && has_gone_wrong || self.members.iter().all(|member| member.fate.is_some()) {
            return Some(self.outcome());
        }
        if !is_server {
            self.cue_all(Cue::Stop);
        }
        None
    }

    fn on_ready(&mut self, addresses: Vec<SocketAddr>) -> Option<Outcome> {
        if self.members.len() < self.roles.len() {
            return self.add_member(addresses);
        }
        self.has_started = true;
        self.cue_all(Cue::Start(Ready::start_time()));
        None
    }

    fn add_member(&mut self, peers: Vec<SocketAddr>) -> Option<Outcome> {
        let role = self.roles[self.members.len()];
        let order = ToTrial { job: self.job.clone(), role, peers, node_pid: std::process::id() };
        match Member::start(&order, &self.events) {
            Ok(member) => self.members.push(member),
            Err(error) => return Some(Outcome::Failed(error.to_string())),
        }
        None
    }

    fn cue_all(&mut self, cue: Cue) {
        self.members.iter_mut().for_each(|member| member.cue(cue));
    }

    fn outcome(&mut self) -> Outcome {
        let is_alone = self.roles.len() == 1;
        let mut fates: Vec<(Role, Fate)> = (self.members.iter_mut())
            .filter_map(|member| Some((member.role, member.fate.take()?)))
            .collect();
        // A server that was sent home unstarted says so, which is no fault of its own.
        if !self.has_started && matches!(fates[..], [(_, Fate::Failed(_)), _]) {
            fates.remove(0);
        }
        let (mut reports, mut causes) = (Vec::new(), Vec::new());
        for (role, fate) in fates {
            let by_role = |cause: &str| {
                if is_alone { cause.to_owned() } else { format!("{}: {cause}", member::name(role)) }
            };
            match fate {
                // Whatever its partner saw follows from this.
                Fate::Lost(cause) => return Outcome::Failed(cause),
                Fate::Skipped(cause) => return Outcome::Skipped(by_role(&cause)),
                Fate::Failed(cause) => causes.push(by_role(&cause)),
                Fate::Measured(report) => {
                    causes.extend(report.failure.as_deref().map(by_role));
                    reports.push(*report);
                }
            }
        }
        if reports.len() < self.roles.len() {
            return Outcome::Failed(causes.join("; "));
        }
        let sites = self.roles.iter().copied().map(Site::local);
        let report = self
            .workload
            .combine(&self.job.params, &sites.zip(reports.clone()).collect::<Vec<_>>());
        Outcome::Measured(Box::new(Measurement::new(report, &self.roles, reports)))
    }
}
