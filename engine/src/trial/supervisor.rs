//! Starting the cores together, and seeing to it that a trial ends.
//!
//! Patience is counted in ticks and not read off a clock, so that a process that was stopped for a
//! while is not taken for one that is stuck.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use super::core_thread::{self, Event, Finished, Link};
use super::meter::{Meter, Window};
use super::plan::Plan;
use super::ready::{Control, HOST_LEAD};
use crate::reactor::{Recorder, Schedule, Shared};
use crate::sys::process;
use crate::{
    Error, Limits, Nanos, Ready, Report, Result, Role, WarningKind, Worker, Workload, host,
};

const TICK: Duration = Duration::from_millis(100);
const LONGEST_SETUP: Duration = Duration::from_secs(60);

/// A tick that is later than this was not merely waiting for a CPU.
const STANDSTILL: Nanos = 250_000_000;

pub(super) struct Ended<W> {
    pub workers: Vec<W>,
    pub recorders: Vec<Recorder>,
    pub elapsed: Nanos,
    pub window: Window,
}

struct Supervisor<'a, W: Workload> {
    shared: Arc<Shared<<W::Worker as Worker>::Mail>>,
    events: Receiver<Event<W::Worker>>,
    report: &'a mut Report,
    host: host::Sampler,
    host_at_start: Option<host::Sample>,
    host_at_end: Option<host::Sample>,
    ready: usize,
    start: Option<Nanos>,
    stopped: bool,
    ended: Vec<Option<Box<Finished<W::Worker>>>>,
    running: usize,
    /// The cores' progress, and for how long it has stood at that.
    progress: (u64, Duration),
    draining_for: Duration,
    stood_still: Nanos,
    /// Who wants the alerts, and how many they have had.
    listener: Option<(Sender<&'static str>, usize)>,
}

pub(super) fn supervise<W: Workload>(
    plan: &Arc<Plan<W>>,
    shared: Arc<Shared<<W::Worker as Worker>::Mail>>,
    mut ready: Ready,
    on_ready: impl FnOnce(Ready),
    report: &mut Report,
) -> Result<Ended<W::Worker>> {
    let cores = plan.seats.len();
    let meter = Arc::new(Meter::new(cores, plan.hardware_counters)?);
    let (sender, events) = mpsc::sync_channel(3 * cores + 16);
    let mut supervisor = Supervisor::<W> {
        shared,
        events,
        report,
        host: host::Sampler::new(&plan.cpus()),
        host_at_start: None,
        host_at_end: None,
        ready: 0,
        start: None,
        stopped: false,
        ended: (0..cores).map(|_| None).collect(),
        running: 0,
        progress: (0, Duration::ZERO),
        draining_for: Duration::ZERO,
        stood_still: 0,
        listener: None,
    };
    for core in 0..cores {
        let (plan, shared) = (Arc::clone(plan), Arc::clone(&supervisor.shared));
        let (meter, events) = (Arc::clone(&meter), sender.clone());
        core_thread::spawn(Link { core, plan, shared, meter, events })?;
        supervisor.running += 1;
    }
    supervisor.wait_until_ready()?;
    meter.warm_up();
    if plan.role == Role::Server {
        supervisor.shared.hold();
    }
    ready.control = Arc::new(move |control| core_thread::tell(&sender, Event::Control(control)));
    ready.addresses = plan.workload.addresses();
    ready.warnings.clone_from(&supervisor.report.warnings);
    on_ready(ready);
    let elapsed = supervisor.run(plan)?;
    if supervisor.shared.is_aborted() {
        return Err(Error::Failed("the trial was given up".to_owned()));
    }

    let finished = supervisor.ended.drain(..).flatten();
    let (work, (workers, recorders)) = finished
        .map(|core| ((core.recorder.operations, core.connections), (core.worker, core.recorder)))
        .unzip();
    let edges = supervisor.host_at_end.as_ref().zip(supervisor.host_at_start.as_ref());
    let host = edges.map(|(end, start)| end.since(start)).unwrap_or_default();
    let window = meter.window(&plan.seats, work, host);
    Ok(Ended { workers, recorders, elapsed, window })
}

impl<W: Workload> Supervisor<'_, W> {
    /// Gives the length of the window.
    fn run(&mut self, plan: &Plan<W>) -> Result<Nanos> {
        let start = loop {
            match self.start {
                Some(start) => break start,
                None if self.stopped => {
                    return Err(Error::Failed("stopped before the start".to_owned()));
                }
                None => self.listen(Duration::MAX)?,
            };
        };
        let schedule = Schedule::new(start, plan.warmup, plan.duration);
        let schedule = self.catch_up(schedule, plan.shares_window);
        self.shared.follow(schedule);

        let mut next_tick = process::now().max(start) + TICK.as_nanos() as Nanos;
        while self.running > 0 {
            let host_due = self.host_at_start.is_none().then_some(schedule.measure - HOST_LEAD);
            let wake = host_due.map_or(next_tick, |due| due.min(next_tick));
            self.listen(Duration::from_nanos(wake.saturating_sub(process::now())))?;
            let now = process::now();
            if host_due.is_some_and(|due| now >= due) {
                self.host_at_start = Some(self.host.sample());
            }
            if now >= next_tick {
                if now - next_tick > STANDSTILL && next_tick < self.shared.window_end() {
                    self.stood_still += now - next_tick;
                }
                next_tick = now + TICK.as_nanos() as Nanos;
                self.pass_on_alerts();
                self.watch(&plan.limits, plan.role != Role::Server || self.stopped)?;
            }
        }
        if self.stood_still > 0 {
            self.report.warn_as(WarningKind::Standstill, format!(
                "disturbed: the process stood still for at least {:.1} s; it was stopped, or the \
                 machine was paused or overloaded",
                self.stood_still as f64 / 1e9
            ));
        }
        Ok(self.shared.window_end().saturating_sub(schedule.measure))
    }

    /// A start that is heard of late only shortens the warm-up, unless the window has begun.
    fn catch_up(&mut self, schedule: Schedule, shares_window: bool) -> Schedule {
        let late = process::now().saturating_sub(schedule.measure);
        if late == 0 {
            return schedule;
        }
        if !shares_window {
            return schedule.postponed(late + 2 * HOST_LEAD);
        }
        self.report.late_ns = late;
        self.report.warn_as(
            WarningKind::LateStart,
            format!(
                "disturbed: the start came {:.0} ms into the window; the machine is busy, so use a \
             longer --warmup",
                late as f64 / 1e6
            ),
        );
        schedule
    }

    fn wait_until_ready(&mut self) -> Result<()> {
        let mut waited = Duration::ZERO;
        while self.ready < self.running {
            if !self.listen(TICK)? {
                waited += TICK;
            }
            if waited >= LONGEST_SETUP {
                let late = self.running - self.ready;
                return Err(Error::Failed(format!("{late} cores were not ready after {waited:?}")));
            }
        }
        Ok(())
    }

    /// Handles one event, and says whether there was one.
    fn listen(&mut self, timeout: Duration) -> Result<bool> {
        let Ok(event) = self.events.recv_timeout(timeout) else { return Ok(false) };
        match event {
            Event::Ready => self.ready += 1,
            Event::Draining if self.host_at_end.is_none() => {
                // A window that ends before the host was first read has no figures for it.
                let sample = self.host_at_start.is_some().then(|| self.host.sample());
                self.host_at_end = Some(sample.unwrap_or_default());
            }
            Event::Draining => {}
            Event::Control(Control::Start(time)) => self.start = self.start.or(Some(time)),
            Event::Control(Control::SendAlerts(sender)) => self.listener = Some((sender, 0)),
            Event::Control(Control::Stop) => {
                self.stopped = true;
                self.shared.close_window(process::now());
                self.shared.let_go();
            }
            Event::Ended(core, ended) => {
                self.running -= 1;
                self.ended[core] = Some(ended?);
            }
        }
        Ok(true)
    }

    fn pass_on_alerts(&mut self) {
        while let Some((sender, sent)) = &mut self.listener
            && let Some(alert) = self.shared.alerts.get(*sent)
            && sender.send(alert).is_ok()
        {
            *sent += 1;
        }
    }

    /// A trial without progress is first drained, so that its books can show what became of it.
    fn watch(&mut self, limits: &Limits, may_end: bool) -> Result<()> {
        let (progress, draining) =
            (self.shared.progress(), process::now() >= self.shared.window_end());
        let (last, still_for) = self.progress;
        self.progress =
            (progress, if progress == last { still_for + TICK } else { Duration::ZERO });
        self.draining_for += if draining && may_end { TICK } else { Duration::ZERO };

        let stalled = limits.patience.filter(|&patience| self.progress.1 >= patience);
        if let Some(patience) = stalled {
            self.report.fail(format!(
                "the trial stopped making progress: nothing arrived for {patience:?}; check that no \
                 firewall rule or queueing discipline drops its traffic"
            ));
        }
        if stalled.is_some() && !draining {
            self.shared.close_window(process::now());
            self.progress.1 = Duration::ZERO;
        } else if stalled.is_some() || self.draining_for >= limits.drain {
            let stuck = self.ended.iter().enumerate().filter(|(_, ended)| ended.is_none());
            let stuck = crate::cpu::spell_list(&stuck.map(|(core, _)| core).collect::<Vec<_>>());
            let cause = self.report.failure.as_deref().unwrap_or("the drain took too long");
            return Err(Error::Failed(format!("{cause} (core {stuck} did not finish its drain)")));
        }
        Ok(())
    }
}

impl<W: Workload> Drop for Supervisor<'_, W> {
    /// Stops the cores that still run, and gives them a moment to close their sockets.
    fn drop(&mut self) {
        self.shared.abort();
        while self.running > 0 {
            match self.events.recv_timeout(10 * TICK) {
                Ok(event) => self.running -= usize::from(matches!(event, Event::Ended(..))),
                Err(_) => break,
            }
        }
    }
}
