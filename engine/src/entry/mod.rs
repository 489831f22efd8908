//! A workload with its type erased, which is all that the harness knows of it.

mod calibration;
mod command;
mod party;
mod point;
mod roles;
mod shape;
mod site;

use std::net::{IpAddr, SocketAddr};
use std::sync::mpsc;
use std::thread;

pub use calibration::{Calibrate, Calibration, Decision, Effort};
pub use command::{Command, Console, Verb};
pub use party::{Party, Tallies};
pub(crate) use roles::{Cue, Cues};
pub use roles::{Ready, Role};
pub use shape::{Shape, Use};
pub use site::Site;

use crate::metric::{self, Metric};
use crate::options::TARGET;
use crate::param::{Param, Params};
use crate::trial::{self, Part};
use crate::{Client, Error, Info, Report, Result, Workload};

type OnReady<'a> = Box<dyn FnOnce(Ready) + 'a>;

/// One process's workload.
#[derive(Debug, Clone, Copy)]
struct Player {
    info: &'static Info,
    spans_hosts: bool,
    check: fn(&Part<'_>) -> Result<()>,
    run: fn(&Part<'_>, OnReady<'_>) -> Result<Report>,
    conclude: fn(&Params, &[Report], &mut Report),
}

impl Player {
    const fn of<W: Workload>() -> Self {
        Self {
            info: &W::INFO,
            spans_hosts: W::SPANS_HOSTS,
            check: trial::check::<W>,
            run: trial::run::<W>,
            conclude: W::conclude,
        }
    }
}

/// What only a client-and-server workload has.
#[derive(Debug, Clone, Copy)]
struct Pair {
    server: Player,
    stands_alone: bool,
    judge: fn(&mut Report, &Report, Option<&Report>),
    check_split: fn(&Params, usize) -> Result<()>,
    calibrate: fn(&Params, &Params, &mut Calibrate<'_>) -> Result<Decision>,
    effort: fn(&Params) -> Effort,
}

/// One process that stands in for the pair, unless a parameter has a certain value.
#[derive(Debug, Clone, Copy)]
struct Alone {
    player: Player,
    mode: &'static Param,
    paired: &'static str,
}

type Dump = fn(&Params) -> Result<Vec<u8>>;

/// A workload that can be checked and run from its parameters alone.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    /// The only process, or the client.
    main: Player,
    pair: Option<Pair>,
    alone: Option<Alone>,
    dump: Option<Dump>,
    commands: &'static [Command],
    shape: Option<Shape>,
}

impl Entry {
    /// The entry for a workload that is one process.
    pub const fn of<W: Workload>() -> Self {
        Self {
            main: Player::of::<W>(),
            pair: None,
            alone: None,
            dump: None,
            commands: &[],
            shape: None,
        }
    }

    /// The entry for a load generator and its server.
    pub const fn of_pair<C: Client>() -> Self {
        let (server, judge) = (Player::of::<C::Server>(), C::judge);
        let pair = Pair {
            server,
            stands_alone: C::STANDS_ALONE,
            judge,
            check_split: C::check_split,
            calibrate: C::calibrate,
            effort: C::calibration_effort,
        };
        Self { pair: Some(pair), ..Self::of::<C>() }
    }

    /// Lets `W` run in place of the pair unless `mode` is `paired`. It opens no socket, and so has
    /// no backend. Its parameters and metrics must be among the pair's.
    pub const fn or_alone<W: Workload>(self, mode: &'static Param, paired: &'static str) -> Self {
        Self { alone: Some(Alone { player: Player::of::<W>(), mode, paired }), ..self }
    }

    /// Gives it `--dump`, which writes what `dump` makes of a point.
    pub const fn with_dump(self, dump: fn(&Params) -> Result<Vec<u8>>) -> Self {
        Self { dump: Some(dump), ..self }
    }

    /// Gives it subcommands of its own.
    pub const fn with_commands(self, commands: &'static [Command]) -> Self {
        Self { commands, ..self }
    }

    /// The subcommands that it adds to the command line.
    pub fn commands(&self) -> &'static [Command] {
        self.commands
    }

    /// Lets its parameters and tables depend on the point.
    pub const fn with_shape(self, shape: Shape) -> Self {
        Self { shape: Some(shape), ..self }
    }

    /// What makes the bytes of `--dump`, if it has that.
    pub fn dump(&self) -> Option<impl Fn(&Params) -> Result<Vec<u8>> + use<>> {
        self.dump
    }

    /// The parameter that decides whether it has a backend and a client, and its value that does.
    pub fn mode(&self) -> Option<(&'static Param, &'static str)> {
        self.alone.map(|alone| (alone.mode, alone.paired))
    }

    /// What runs in place of the pair, given these parameters.
    fn alone(&self, given: &Params) -> Option<Player> {
        let is_chosen =
            |alone: &Alone| given.text(alone.mode).or(alone.mode.default) != Some(alone.paired);
        self.alone.filter(is_chosen).map(|alone| alone.player)
    }

    /// The pair, unless this point has none.
    fn pair(&self, point: &Params) -> Option<Pair> {
        self.pair.filter(|_| self.alone(point).is_none())
    }

    /// The workload's name, and its own parameters and metrics.
    pub fn info(&self) -> &Info {
        self.main.info
    }

    /// The same of its server, as `ringlab serve` offers that.
    pub fn server_info(&self) -> Option<&Info> {
        self.pair.as_ref().filter(|pair| pair.stands_alone).map(|pair| pair.server.info)
    }

    /// Every metric of its trials, the headline first.
    pub fn metrics(&self) -> impl Iterator<Item = Metric> + use<> {
        let of_pair = self.pair.map(|_| metric::OF_PAIR).into_iter().flatten();
        self.info().metrics.iter().copied().chain(metric::common()).chain(of_pair)
    }

    /// Whether the default tables have a metric for a point.
    pub fn shows(&self, point: &Params, metric: &Metric) -> bool {
        if let Some(shape) = self.shape {
            return (shape.shows)(metric, point);
        }
        let is_headline = self.metrics().next().is_some_and(|first| first.name == metric.name);
        is_headline || (metric.shown && self.measures(point, metric))
    }

    /// Whether a metric says anything of a point.
    fn measures(&self, point: &Params, metric: &Metric) -> bool {
        let Some(alone) = self.alone(point) else { return true };
        let of_loop = [metric::SYSCALLS.each, metric::OPS_PER_TURN, metric::IDLE];
        let common =
            metric::common().filter(|own| of_loop.iter().all(|other| other.name != own.name));
        alone.info.metrics.iter().copied().chain(common).any(|own| own.name == metric.name)
    }

    /// The processes of a point, on hosts with these addresses. With one host or none, they all
    /// share it and talk over loopback. A server comes first, and its clients start once it is ready.
    pub fn sites(&self, point: &Params, hosts: &[IpAddr]) -> Result<Vec<Site>> {
        let roles: &[Role] = match self.pair(point) {
            None => &[Role::Main],
            Some(_) if point.get(TARGET.name).is_some() => &[Role::Client],
            Some(_) => &[Role::Server, Role::Client],
        };
        if hosts.len() < 2 {
            return Ok(roles.iter().copied().map(Site::local).collect());
        }
        if roles == [Role::Main] && !self.player(point, Role::Main)?.spans_hosts {
            let name = self.info().name;
            return Err(Error::Usage(format!("here {name} is a single process; give one host")));
        }
        let servers = roles.len() - 1;
        let site = |(host, &address): (usize, &IpAddr)| {
            let (place, of) =
                if host < servers { (0, 1) } else { (host - servers, hosts.len() - servers) };
            Site { role: roles[host.min(servers)], host, place, of, address: Some(address) }
        };
        Ok(hosts.iter().enumerate().map(site).collect())
    }

    fn player(&self, point: &Params, role: Role) -> Result<Player> {
        match (role, self.pair(point)) {
            (Role::Server, Some(pair)) => Ok(pair.server),
            (Role::Client, Some(_)) | (Role::Main, None) => {
                Ok(self.alone(point).unwrap_or(self.main))
            }
            _ => Err(Error::Usage(format!("{} has no role {role:?}", self.info().name))),
        }
    }

    /// Says whether these processes of a point can run here, without running it. It opens no network socket.
    ///
    /// Call it from a thread that is not pinned.
    pub fn check(&self, point: &Params, sites: &[Site]) -> Result<()> {
        let check = |&site: &Site| {
            if let Some(pair) = self.pair(point).filter(|_| site.of > 1) {
                (pair.check_split)(point, site.of)?;
            }
            (self.player(point, site.role)?.check)(&Part { point, site, seed: 0, peers: &[] })
        };
        let errors = sites.iter().map(check).filter_map(Result::err);
        // Wrong usage comes first, as no other machine would mend it.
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
            Some(pair) => (pair.calibrate)(point, baseline, run),
            None => Ok(Decision::Run(point.clone())),
        }
    }

    /// About how many trials [`Self::calibrate`] will ask for.
    pub fn calibration_effort(&self, point: &Params) -> Effort {
        self.pair(point).map(|pair| (pair.effort)(point)).unwrap_or_default()
    }

    /// Plays one role of a trial. CPU time and memory are the process's, so give it a fresh one.
    ///
    /// `on_ready` is called once on this thread, unless the set-up fails, and must not block. The
    /// trial then waits to be started, and a server also to be stopped.
    ///
    /// An error means that there are no figures. A role that has figures and went wrong comes back
    /// as a report with a [`failure`](Report::failure).
    pub fn play(
        &self,
        point: &Params,
        seed: u64,
        site: Site,
        peers: &[SocketAddr],
        on_ready: impl FnOnce(Ready),
    ) -> Result<Report> {
        (self.player(point, site.role)?.run)(&Part { point, site, seed, peers }, Box::new(on_ready))
    }

    /// The report of a whole trial, from that of each of its [sites](Self::sites), in their order.
    /// Set each one's [`host`](Report::host) first, and messages will name it.
    pub fn combine(&self, point: &Params, reports: &[(Site, Report)]) -> Report {
        let failed = |cause| Report { failure: Some(cause), ..Report::default() };
        if let Some(cause) = trial::partition(reports) {
            return failed(cause);
        }
        let of_role = |role| {
            let own = reports.iter().filter(|(site, _)| site.role == role);
            let parts: Vec<_> = own.map(|(site, report)| trial::label(site, report)).collect();
            let player = self.player(point, role).ok().filter(|_| !parts.is_empty())?;
            let metrics = player.info.metrics.iter().copied().chain(metric::common());
            let mut report = trial::merge(&parts, metrics);
            if parts.len() > 1 {
                (player.conclude)(point, &parts, &mut report);
            }
            Some(report)
        };
        let Some(client) = &of_role(Role::Main).or_else(|| of_role(Role::Client)) else {
            return failed("no process of the trial had figures".to_owned());
        };
        let Some(pair) = self.pair(point) else { return client.clone() };
        let server = of_role(Role::Server);
        let server = server.as_ref();
        let generators = reports.iter().filter(|(site, _)| site.role == Role::Client);
        let generators: Vec<_> = generators.map(|(_, report)| report).collect();
        let mut report = trial::combine(client, &generators, server);
        (pair.judge)(&mut report, client, server);
        report
    }

    /// Runs a whole trial in this process, which is all that a single role needs. Of two roles,
    /// each is charged the other's CPU time and memory.
    pub fn run(&self, point: &Params, seed: u64) -> Result<Report> {
        let start = |ready: Ready| ready.start_at(Ready::start_time());
        if let [site] = self.sites(point, &[])?[..] {
            return Ok(self.combine(point, &[(site, self.play(point, seed, site, &[], start)?)]));
        }
        let sites = [Role::Server, Role::Client].map(Site::local);
        thread::scope(|scope| {
            let (tell, hear) = mpsc::channel();
            let announce = move |ready| drop(tell.send(ready));
            let server = scope.spawn(|| self.play(point, seed, sites[0], &[], announce));
            let client = hear.recv().map(|server: Ready| {
                let client = self.play(point, seed, sites[1], &server.addresses, |client| {
                    let time = Ready::start_time();
                    client.start_at(time);
                    server.start_at(time);
                });
                server.stop();
                client
            });
            let server = server.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause));
            match client {
                Ok(client) => client.and_then(|client| {
                    Ok(self.combine(point, &[(sites[0], server?), (sites[1], client)]))
                }),
                Err(mpsc::RecvError) => server,
            }
        })
    }
}
