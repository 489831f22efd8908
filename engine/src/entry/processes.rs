//! A point's processes: which there are, checking and running them, and joining their reports.

use std::net::IpAddr;
use std::sync::mpsc;
use std::thread;

use super::ErasedWorkload;
use crate::options::socket;
use crate::param::Params;
use crate::trial::{self, Job};
use crate::{
    Announcement, Calibrate, CalibrationCount, Decision, Entry, Error, OutsidePlan, Ready, Report,
    Result, Role, ServerKind, Site, metric,
};

#[doc(hidden)]
impl Entry {
    /// The processes of a point, on hosts with these addresses. With one host or none, they all
    /// share it and talk over loopback. A server comes first, and its clients start once it is ready.
    pub fn sites(&self, point: &Params, hosts: &[IpAddr]) -> Result<Vec<Site>> {
        let roles: &[Role] = match self.server_kind(point) {
            None => &[Role::Main],
            Some(ServerKind::Target) => &[Role::Client],
            Some(_) => &[Role::Server, Role::Client],
        };
        if hosts.len() < 2 {
            return Ok(roles.iter().copied().map(Site::local).collect());
        }
        if roles == [Role::Main] && !self.workload(point, Role::Main)?.spans_hosts {
            let name = self.info().name;
            return Err(Error::Usage(format!("here {name} is a single process; give one host")));
        }
        let servers = roles.len() - 1;
        let site = |(host, &address): (usize, &IpAddr)| {
            let (rank, group_size) =
                if host < servers { (0, 1) } else { (host - servers, hosts.len() - servers) };
            Site { role: roles[host.min(servers)], host, rank, group_size, address: Some(address) }
        };
        Ok(hosts.iter().enumerate().map(site).collect())
    }

    fn workload(&self, point: &Params, role: Role) -> Result<ErasedWorkload> {
        match (role, self.pair(point)) {
            (Role::Server, Some(pair)) => Ok(pair.server),
            (Role::Client, Some(_)) | (Role::Main, None) => {
                Ok(self.alone(point).unwrap_or(self.main))
            }
            _ => Err(Error::Usage(format!("{} has no role {role:?}", self.info().name))),
        }
    }

    fn job<'a>(&self, point: &'a Params, site: Site) -> Job<'a> {
        let (server_kind, server_timeout) = (self.server_kind(point), self.server_timeout(point));
        let sockets = socket::read(point, site.role, |param| self.offers(param));
        let backend = self.backend_values(point, site.role);
        Job { point, site, seed: 0, server: None, server_kind, server_timeout, sockets, backend }
    }

    /// Whether a site is that of an outside server, which has a [plan](Self::outside_plan) and no
    /// [role to run](Self::run_role).
    pub fn is_outside(&self, point: &Params, site: Site) -> bool {
        site.role == Role::Server && self.server_kind(point).is_some_and(ServerKind::is_outside)
    }

    /// Where an outside server is to run and listen, and how to meter it.
    pub fn outside_plan(&self, point: &Params, site: Site) -> Result<OutsidePlan> {
        let pair = self.pair(point).expect("only a pair has an outside server");
        OutsidePlan::new(&self.job(point, site), (pair.hooks.transport)(point))
    }

    /// Says whether these processes of a point can run here. It opens no network socket.
    ///
    /// Call it from a thread that is not pinned.
    pub fn check(&self, point: &Params, sites: &[Site]) -> Result<()> {
        let check = |&site: &Site| {
            if let Some(pair) = self.pair(point).filter(|_| site.group_size > 1) {
                (pair.hooks.check_split)(point, site.group_size)?;
            }
            if self.is_outside(point, site) {
                return self.outside_plan(point, site).map(drop);
            }
            (self.workload(point, site.role)?.check)(&self.job(point, site))
        };
        let errors = sites.iter().map(check).filter_map(Result::err);
        // Wrong usage comes first, as it would be wrong on any machine.
        errors.min_by_key(|error| !matches!(error, Error::Usage(_))).map_or(Ok(()), Err)
    }

    /// Decides what stands as the trial of `point`, and asks for the calibrations that this takes.
    /// `baseline` is the point that it is compared with, or itself.
    pub fn calibrate(
        &self,
        point: &Params,
        baseline: &Params,
        run: &mut Calibrate<'_>,
    ) -> Result<Decision> {
        match self.pair(point) {
            Some(pair) => (pair.hooks.calibrate)(point, baseline, run),
            None => Ok(Decision::Run(point.clone())),
        }
    }

    /// About how many trials [`Self::calibrate`] will ask for.
    pub fn calibration_count(&self, point: &Params) -> CalibrationCount {
        self.pair(point).map(|pair| (pair.hooks.calibration_count)(point)).unwrap_or_default()
    }

    /// Runs one role of a trial. CPU time and memory are the process's, so give it a fresh one.
    ///
    /// `on_ready` is called once on this thread, unless the set-up fails, and must not block. The
    /// trial then waits to be started, and a server also to be stopped.
    ///
    /// An error means that there are no figures. A role that has figures and went wrong comes back
    /// as a report with a [`failure`](Report::failure).
    pub fn run_role(
        &self,
        point: &Params,
        seed: u64,
        site: Site,
        server: Option<&Announcement>,
        on_ready: impl FnOnce(Ready),
    ) -> Result<Report> {
        if self.is_outside(point, site) {
            return Err(Error::Usage("only `ringlab run` supervises an outside server".to_owned()));
        }
        let run = self.workload(point, site.role)?.run;
        run(&Job { seed, server, ..self.job(point, site) }, Box::new(on_ready))
    }

    /// The report of a whole trial, from that of each of its [sites](Self::sites), in their order.
    /// Set each one's [`host`](Report::host) first, and messages will name it.
    pub fn combine(&self, point: &Params, reports: &[(Site, Report)]) -> Report {
        let failed = |cause| Report { failure: Some(cause), ..Report::default() };
        if let Some(cause) = trial::describe_partition(reports) {
            return failed(cause);
        }
        let of_role = |role| {
            let own = reports.iter().filter(|(site, _)| site.role == role);
            let parts: Vec<_> = own.map(|(site, report)| trial::label(site, report)).collect();
            let workload = self.workload(point, role).ok().filter(|_| !parts.is_empty())?;
            let metrics = workload.info.metrics.iter().copied().chain(metric::common());
            let mut report = trial::merge(&parts, metrics);
            if parts.len() > 1 {
                (workload.conclude)(point, &parts, &mut report);
            }
            Some(report)
        };
        let Some(client) = &of_role(Role::Main).or_else(|| of_role(Role::Client)) else {
            return failed("no process of the trial had figures".to_owned());
        };
        let with_sockets = |mut report: Report| {
            let parts = reports.iter().map(|(_, part)| part);
            trial::report_sockets(&parts, self.socket_metrics(), &mut report);
            report.with_threads_in_effect()
        };
        let Some(pair) = self.pair(point) else { return with_sockets(client.clone()) };
        let mut server = of_role(Role::Server);
        if let Some(server) = &mut server
            && let Some(kind) = self.server_kind(point).filter(|kind| kind.is_outside())
        {
            trial::report_for_each_operation(server, kind, client);
        }
        let generators = reports.iter().filter(|(site, _)| site.role == Role::Client);
        let generators: Vec<_> = generators.map(|(_, report)| report).collect();
        let mut report = with_sockets(trial::combine(client, &generators, server.as_ref()));
        (pair.judge)(&mut report, client, server.as_ref());
        report
    }

    /// Runs a whole trial in this process, which is all that a single role needs. Of two roles,
    /// each is charged the other's CPU time and memory.
    pub fn run(&self, point: &Params, seed: u64) -> Result<Report> {
        let start = |ready: Ready| ready.start_alone();
        if let [site] = self.sites(point, &[])?[..] {
            let report = self.run_role(point, seed, site, None, start)?;
            return Ok(self.combine(point, &[(site, report)]));
        }
        let sites = [Role::Server, Role::Client].map(Site::local);
        thread::scope(|scope| {
            let (tell, hear) = mpsc::channel();
            let announce = move |ready| drop(tell.send(ready));
            let server = scope.spawn(|| self.run_role(point, seed, sites[0], None, announce));
            let client = hear.recv().map(|server: Ready| {
                let announced = server.announcement();
                let client = self.run_role(point, seed, sites[1], Some(&announced), |client| {
                    let time = Ready::start_time();
                    client.start_at(time);
                    server.start_at(time);
                });
                server.stop();
                client
            });
            let server = server.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause));
            // A server that never got ready has the cause.
            let Ok(client) = client else { return server };
            let (client, server) = (client?, server?);
            Ok(self.combine(point, &[(sites[0], server), (sites[1], client)]))
        })
    }
}
