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
use std::time::Duration;

pub use faults::{Cut, Faults, Standstill};
pub use hosts::{Cluster, ClusterRun, Host, run_hosts};
pub use network::Traffic;
use network::{World, lock};

use self::core::SimCore;
use crate::options::{CLIENT_CORES, CORES, DURATION, WARMUP};
use crate::param::Params;
use crate::reactor::Shared;
use crate::trial::{self, Watchdog};
use crate::{Mailer, Nanos, PeerGroup, Report, Result, Role, Site, Trial, Worker, Workload};

const START: Nanos = 1_000_000_000;

/// One process's workload, on its cores.
struct Side<W: Workload> {
    workload: W,
    shared: Arc<Shared<<W::Worker as Worker>::Mail>>,
    cores: Vec<SimCore<W::Worker>>,
    peer_group: Arc<PeerGroup>,
    watchdog: Watchdog,
    /// When the watchdog last checked, on its host's clock.
    watched: Nanos,
    report: Report,
}

/// Runs one trial, and returns its report with what the network really carried.
pub fn run<W: Workload>(point: &Params, seed: u64, faults: Faults) -> Result<(Report, Traffic)> {
    let world = Arc::new(Mutex::new(World::new(faults, seed)));
    let mut side = Side::<W>::new(point, Site::local(Role::Main), None, seed, &[], &world)?;
    side.run::<W>(None, &world)?;
    let traffic = lock(&world).traffic;
    Ok((side.into_report(), traffic))
}

/// Runs a load generator against any server, and returns the reports of the server and then of it.
pub fn run_pair<S: Workload, C: Workload>(
    point: &Params,
    seed: u64,
    faults: Faults,
) -> Result<[Report; 2]> {
    run_pair_with_traffic::<S, C>(point, seed, faults).map(|(reports, _)| reports)
}

/// The same, with what the network really carried.
pub fn run_pair_with_traffic<S: Workload, C: Workload>(
    point: &Params,
    seed: u64,
    faults: Faults,
) -> Result<([Report; 2], Traffic)> {
    let world = Arc::new(Mutex::new(World::new(faults, seed)));
    let mut server = Side::<S>::new(point, Site::local(Role::Server), None, seed, &[], &world)?;
    server.shared.hold();
    let peers = server.workload.addresses();
    let mut client = Side::<C>::new(point, Site::local(Role::Client), None, seed, &peers, &world)?;
    client.run(Some(&mut server), &world)?;
    server.shared.close_window(lock(&world).now);
    server.shared.release();
    server.run::<C>(None, &world)?;
    let traffic = lock(&world).traffic;
    Ok(([server.into_report(), client.into_report()], traffic))
}

impl<W: Workload> Side<W> {
    /// Without a `host`, it is the only one, and has the cores that the point says.
    fn new(
        point: &Params,
        site: Site,
        host: Option<Host>,
        seed: u64,
        peers: &[SocketAddr],
        world: &Arc<Mutex<World>>,
    ) -> Result<Self> {
        let cores = if site.role == Role::Client { &CLIENT_CORES } else { &CORES };
        let host = &match host {
            Some(host) => host,
            None => {
                Host { cores: point.required(cores, Params::number)? as usize, ..Host::default() }
            }
        };
        let (params, cores, peer_group) = (point, host.cores, Arc::default());
        let trial = Trial {
            params,
            cores,
            seed,
            peers,
            site,
            peer_group: &peer_group,
            files_left: 1024,
            ip_version: None,
            unix_peer: None,
        };
        let mut workload = W::new(&trial)?;
        let shared = Arc::new(Shared::new(cores, workload.limits().streams)?);
        workload.start(Mailer(Arc::clone(&shared)))?;
        let warmup = point.required(&WARMUP, Params::duration)?;
        let start = START + host.clock + host.lag;
        shared.set_schedule(start, start + warmup.as_nanos() as Nanos, point.duration(&DURATION));
        let cores = (0..cores)
            .map(|core| SimCore::new(&workload, core, &shared, world, host))
            .collect::<Result<_>>()?;
        let (watchdog, watched, report) =
            (Watchdog::default(), START + host.clock, Report::default());
        Ok(Self { workload, shared, cores, peer_group, watchdog, watched, report })
    }

    /// Runs its cores, beside those of a partner, until they have all stopped.
    fn run<P: Workload>(
        &mut self,
        mut partner: Option<&mut Side<P>>,
        world: &Mutex<World>,
    ) -> Result<()> {
        self.watched = lock(world).now;
        loop {
            let Some(own) = self.next_turn(&lock(world)) else { return Ok(()) };
            let other = partner.as_ref().and_then(|side| side.next_turn(&lock(world)));
            let earlier = other.filter(|other| other.0 < own.0);
            let (now, core) = earlier.unwrap_or(own);
            lock(world).now = now;
            match partner.as_mut().filter(|_| earlier.is_some()) {
                Some(partner) => partner.cores[core].turn(now)?,
                None => self.cores[core].turn(now)?,
            }
            self.watch(now)?;
        }
    }

    /// When the next turn is due and whose it is, unless all its cores have stopped.
    fn next_turn(&self, world: &World) -> Option<(Nanos, usize)> {
        let cores = self.cores.iter().enumerate();
        cores.filter_map(|(id, core)| Some((core.wake_time(world)?, id))).min()
    }

    /// Holds it to its limits, as a supervisor would. `now` is on its host's clock.
    fn watch(&mut self, now: Nanos) -> Result<()> {
        let passed = Duration::from_nanos(now - std::mem::replace(&mut self.watched, now));
        self.watchdog.check(&self.shared, &self.workload.limits(), now, passed, &mut self.report)
    }

    fn into_report(mut self) -> Report {
        let elapsed = self.shared.window_end().saturating_sub(self.shared.snapshot().window_start);
        let cores = self.cores.into_iter().map(|core| vec![core.reactor]).collect();
        trial::report_cores(&self.workload, cores, elapsed, &mut self.report);
        self.report
    }
}
