//! The simulated backend, for tests: all cores on one thread, in virtual time, with seeded faults.
//!
//! It takes every freedom that the contract on [`Worker`] leaves. One seed replays one run exactly.

mod core;
mod faults;
mod hosts;
mod network;
mod streams;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

pub use faults::{Cut, Faults, Standstill};
pub use hosts::{Cluster, ClusterRun, Host, run_hosts};
pub use network::Traffic;
use network::{World, lock};

use self::core::{Core, Turns};
use crate::options::{CLIENT_CORES, CORES, DURATION, WARMUP};
use crate::param::Params;
use crate::reactor::{Schedule, Shared};
use crate::{
    CoreFigures, Error, Mailer, Nanos, PeerGroup, Report, Result, Role, Site, Trial, Worker,
    Workload, trial,
};

const START: Nanos = 1_000_000_000;

/// One process's workload, on its cores.
struct Side<W: Workload> {
    workload: W,
    shared: Arc<Shared<<W::Worker as Worker>::Mail>>,
    cores: Vec<Core<W::Worker>>,
    peer_group: Arc<PeerGroup>,
    /// On its host's clock.
    schedule: Schedule,
    /// The cores' progress, and since when it has stood at that.
    progress: (u64, Nanos),
    report: Report,
}

/// Runs one trial, and returns its report with what the network really carried.
pub fn run<W: Workload>(point: &Params, seed: u64, faults: Faults) -> Result<(Report, Traffic)> {
    let world = Arc::new(Mutex::new(World::new(faults, seed)));
    let mut side = Side::<W>::new(point, Role::Main, seed, &[], &world)?;
    side.run(&mut [], &world)?;
    let traffic = lock(&world).traffic;
    Ok((side.into_report(), traffic))
}

/// Runs a load generator against any server, and returns the reports of the server and then of it.
pub fn run_pair<S: Workload, C: Workload>(
    point: &Params,
    seed: u64,
    faults: Faults,
) -> Result<[Report; 2]> {
    let world = Arc::new(Mutex::new(World::new(faults, seed)));
    let mut server = Side::<S>::new(point, Role::Server, seed, &[], &world)?;
    server.shared.hold();
    let mut client =
        Side::<C>::new(point, Role::Client, seed, &server.workload.addresses(), &world)?;
    let mut others: Vec<_> = server.cores.iter_mut().map(|core| core as &mut dyn Turns).collect();
    client.run(&mut others, &world)?;
    server.shared.close_window(lock(&world).now);
    server.shared.let_go();
    server.run(&mut [], &world)?;
    Ok([server.into_report(), client.into_report()])
}

impl<W: Workload> Side<W> {
    fn new(
        point: &Params,
        role: Role,
        seed: u64,
        peers: &[SocketAddr],
        world: &Arc<Mutex<World>>,
    ) -> Result<Self> {
        let cores = if role == Role::Client { &CLIENT_CORES } else { &CORES };
        let cores = point.required(cores, Params::number)? as usize;
        let host = Host { cores, ..Host::default() };
        Self::on_host(point, Site::local(role), &host, seed, peers, world)
    }

    fn on_host(
        point: &Params,
        site: Site,
        host: &Host,
        seed: u64,
        peers: &[SocketAddr],
        world: &Arc<Mutex<World>>,
    ) -> Result<Self> {
        let (cores, peer_group, start) =
            (host.cores, Arc::default(), START + host.clock + host.lag);
        let mut workload = W::new(&Trial {
            params: point,
            cores,
            seed,
            peers,
            site,
            peer_group: &peer_group,
            files_left: 1024,
        })?;
        let shared = Arc::new(Shared::new(cores, workload.limits().streams)?);
        workload.start(Mailer(Arc::clone(&shared)))?;
        let warmup = point.required(&WARMUP, Params::duration)?;
        let schedule = Schedule::new(start, warmup, point.duration(&DURATION));
        shared.follow(schedule);
        let cores = (0..cores)
            .map(|core| Core::new(&workload, core, &shared, world, host))
            .collect::<Result<_>>()?;
        let progress = (0, START + host.clock);
        Ok(Self {
            workload,
            shared,
            cores,
            peer_group,
            schedule,
            progress,
            report: Report::default(),
        })
    }

    /// Runs its cores, beside `others`, until they have all stopped.
    fn run(&mut self, others: &mut [&mut dyn Turns], world: &Mutex<World>) -> Result<()> {
        self.progress = (0, lock(world).now);
        loop {
            let locked = lock(world);
            let Some(own) = self.next_turn(&locked) else { return Ok(()) };
            let due =
                |(place, core): (usize, &&mut dyn Turns)| Some((core.wake_time(&locked)?, place));
            let other = others.iter().enumerate().filter_map(due).min();
            drop(locked);
            let (now, core): (_, &mut dyn Turns) = match other.filter(|other| other.0 < own.0) {
                Some((now, place)) => (now, &mut *others[place]),
                None => (own.0, &mut self.cores[own.1]),
            };
            lock(world).now = now;
            core.turn(now)?;
            self.watch(now)?;
        }
    }

    /// When the next turn is due and whose it is, unless all its cores have stopped.
    fn next_turn(&self, world: &World) -> Option<(Nanos, usize)> {
        let cores = self.cores.iter().enumerate();
        cores.filter_map(|(place, core)| Some((core.wake_time(world)?, place))).min()
    }

    /// Holds it to its limits, as a supervisor would. `now` is on its host's clock.
    fn watch(&mut self, now: Nanos) -> Result<()> {
        let limits = self.workload.limits();
        let drained_for = now.saturating_sub(self.shared.window_end());
        if self.shared.progress() != self.progress.0 {
            self.progress = (self.shared.progress(), now);
        } else if limits
            .patience
            .is_some_and(|patience| now - self.progress.1 >= patience.as_nanos() as Nanos)
        {
            let stalled = "the trial stopped making progress";
            if drained_for > 0 {
                return Err(Error::Failed(stalled.to_owned()));
            }
            self.report.fail(stalled);
            self.shared.close_window(now);
            self.progress.1 = now;
        }
        if drained_for > limits.drain.as_nanos() as Nanos {
            return Err(Error::Failed("the drain took too long".to_owned()));
        }
        Ok(())
    }

    fn into_report(mut self) -> Report {
        let elapsed = self.shared.window_end().saturating_sub(self.schedule.measure);
        let figures = |core: &Core<_>| CoreFigures {
            connections: core.reactor.cx.streams.opened,
            ..CoreFigures::default()
        };
        self.report.cores = self.cores.iter().map(figures).collect();
        let ended =
            self.cores.into_iter().map(|core| (core.reactor.worker, core.reactor.cx.recorder));
        let (workers, recorders): (Vec<_>, Vec<_>) = ended.unzip();
        let outcome = trial::report_operations(recorders.into_iter(), elapsed, &mut self.report);
        self.workload.report(&workers, &outcome, &mut self.report);
        self.report
    }
}
