//! The simulated backend, for tests: all cores on one thread, in virtual time, with seeded faults.
//!
//! It takes every freedom that the contract on [`Worker`] leaves. One seed replays one run exactly.

mod network;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use network::Network;
pub use network::Traffic;

use crate::options::{CORES, DURATION, WARMUP};
use crate::param::Params;
use crate::reactor::{Context, Counters, Observer, Outbox, Pause, Reactor, Schedule, Shared};
use crate::{
    Error, Nanos, Phase, Report, Result, Setup, Trial, UdpOptions, Worker, Workload, trial,
};

const START: Nanos = 1_000_000_000;

/// The most datagrams that a turn delivers.
const TURN: usize = 32;

/// What goes wrong. Each figure is a probability.
#[derive(Debug, Clone, Copy, Default)]
pub struct Faults {
    /// A datagram vanishes, and no counter shows it.
    pub loss: f64,
    /// A datagram finds its socket's buffer full, whatever is in it.
    pub drop: f64,
    /// A datagram arrives twice.
    pub duplication: f64,
    /// A datagram is held up, so that later ones overtake it.
    pub reordering: f64,
    /// One bit of a datagram flips.
    pub corruption: f64,
    /// A datagram loses its last byte.
    pub truncation: f64,
    /// The kernel refuses a send.
    pub send_error: f64,
    /// The kernel takes no sends from a core in this turn.
    pub blocked_sends: f64,
    /// A core stands still for up to 20 ms after a turn.
    pub stall: f64,
}

struct Unobserved;

impl Observer for Unobserved {
    fn ready(&mut self) -> Result<()> {
        Ok(())
    }

    fn phase(&mut self, _: Phase, _: &Counters) {}
}

struct Core<W: Worker> {
    reactor: Reactor<W>,
    /// Until when it is working or stalled.
    busy_until: Nanos,
    /// When its timed wait ends, or `None` once it has stopped.
    timeout: Option<Nanos>,
}

struct Simulation<W: Worker> {
    cores: Vec<Core<W>>,
    shared: Arc<Shared<W::Mail>>,
    network: Arc<Mutex<Network>>,
    faults: Faults,
    rng: fastrand::Rng,
    now: Nanos,
}

/// Runs one trial, and returns its report with what the network really carried.
pub fn run<W: Workload>(point: &Params, seed: u64, faults: Faults) -> Result<(Report, Traffic)> {
    let cores = point.required(&CORES, Params::number)? as usize;
    let workload = W::new(&Trial { params: point, cores, seed })?;
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut simulation = Simulation {
        cores: Vec::new(),
        shared: Arc::new(Shared::new(cores)?),
        network: Arc::new(Mutex::new(Network::new(cores, faults, rng.fork()))),
        faults,
        rng,
        now: START,
    };
    let warmup = point.required(&WARMUP, Params::duration)?;
    let schedule = Schedule::new(START, warmup, point.duration(&DURATION));
    for _ in 0..cores {
        simulation.add_core(&workload, schedule)?;
    }
    simulation.shared.start(schedule);
    let mut report = Report::default();
    simulation.run(W::PATIENCE, &mut report)?;

    let elapsed = simulation.shared.window_end().saturating_sub(schedule.measure);
    let ended =
        simulation.cores.into_iter().map(|core| (core.reactor.worker, core.reactor.cx.recorder));
    let (workers, recorders): (Vec<_>, Vec<_>) = ended.unzip();
    let outcome = trial::report_operations(recorders.into_iter(), elapsed, &mut report);
    workload.report(&workers, &outcome, &mut report);
    let traffic = lock(&simulation.network).traffic;
    Ok((report, traffic))
}

fn lock(network: &Mutex<Network>) -> MutexGuard<'_, Network> {
    network.lock().expect("there is only one thread")
}

impl<W: Worker> Simulation<W> {
    fn add_core(&mut self, workload: &impl Workload<Worker = W>, schedule: Schedule) -> Result<()> {
        let (core, limits) = (self.cores.len(), workload.limits());
        let mut bind = |options: &UdpOptions| Ok(lock(&self.network).bind(core, options));
        let mut setup = Setup::new(core, &mut bind);
        let worker = workload.worker(&mut setup)?;
        let mut cx = Context::new(core, Arc::clone(&self.shared), Outbox::new(&limits, TURN));
        cx.follow(schedule);
        let network = Arc::clone(&self.network);
        let probe = Box::new(move |socket| Ok(lock(&network).drops(core, socket)));
        let reactor =
            Reactor::new(worker, cx, &setup.sockets, &limits, probe, Box::new(Unobserved));
        let busy_until = START + self.rng.u64(..50_000);
        self.cores.push(Core { reactor, busy_until, timeout: Some(0) });
        Ok(())
    }

    fn run(&mut self, patience: Duration, report: &mut Report) -> Result<()> {
        let mut progress = (0, self.now);
        let next =
            |sim: &Self| (0..sim.cores.len()).filter_map(|c| Some((sim.wake_time(c)?, c))).min();
        while let Some((time, core)) = next(self) {
            self.now = time;
            self.turn(core)?;
            if self.shared.progress() != progress.0 {
                progress = (self.shared.progress(), self.now);
            } else if self.now - progress.1 >= patience.as_nanos() as Nanos {
                let stalled = "the trial stopped making progress";
                if self.now >= self.shared.window_end() {
                    return Err(Error::Failed(stalled.to_owned()));
                }
                report.fail(stalled);
                self.shared.close_window(self.now);
                progress.1 = self.now;
            }
        }
        Ok(())
    }

    fn wake_time(&self, index: usize) -> Option<Nanos> {
        let core = &self.cores[index];
        let timeout = core.timeout?;
        let arrival = lock(&self.network).next_arrival(index).unwrap_or(Nanos::MAX);
        let wake = if self.shared.is_sleeping(index) { timeout.min(arrival) } else { 0 };
        Some(wake.max(core.busy_until).max(self.now))
    }

    fn turn(&mut self, index: usize) -> Result<()> {
        let (core, now) = (&mut self.cores[index], self.now);
        let reactor = &mut core.reactor;
        reactor.cx.virtual_time = Some(now);
        reactor.begin_turn();
        let mut work = 1;
        for _ in 0..self.rng.usize(..=TURN) {
            let Some(datagram) = lock(&self.network).receive(index, now) else { break };
            reactor.deliver(datagram.socket, &datagram.bytes, datagram.source.as_ref());
            work += 1;
        }
        reactor.end_turn()?;

        let blocked = self.rng.f64() < self.faults.blocked_sends;
        while let Some(slot) = (!blocked).then(|| reactor.cx.outbox.take()).flatten() {
            let (socket, (bytes, to)) =
                (reactor.cx.outbox.socket(slot), reactor.cx.outbox.datagram(slot));
            let sent: io::Result<()> = lock(&self.network).send(index, socket, bytes, *to, now);
            match sent {
                Ok(()) => reactor.cx.outbox.release(slot),
                Err(error) => reactor.send_failed(slot, error),
            }
        }
        // A core may also be woken for no reason.
        let early = blocked || self.rng.u8(..16) == 0;
        core.timeout = match reactor.pause() {
            Pause::Stop => None,
            Pause::AtMost(timeout) => Some(now + if early { timeout.min(50_000) } else { timeout }),
        };
        let stalls = self.rng.f64() < self.faults.stall;
        core.busy_until = now + work * 2_000 + if stalls { self.rng.u64(..20_000_000) } else { 0 };
        Ok(())
    }
}
