//! The life of one core's thread.

use std::os::fd::{AsRawFd, RawFd};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::{io, thread};

use super::meter::{Clocks, Edge, Meter};
use super::plan::Plan;
use super::ready::Control;
use crate::backend::Resources;
use crate::host::{self, TaskClock};
use crate::reactor::{Counters, Hooks, Reactor, Recorder, Shared};
use crate::sys::{files, process, socket};
use crate::{Error, Limits, Phase, Result, Role, Setup, SocketId, Worker, Workload, cpu};

/// What a core tells the supervisor. It sends each at most once.
pub(super) enum Event<W> {
    Ready,
    Draining,
    Ended(usize, Result<Box<Finished<W>>>),
    /// From the harness.
    Control(Control),
}

pub(super) struct Finished<W> {
    pub worker: W,
    pub recorder: Recorder,
    /// The streams that it ever had.
    pub connections: u64,
}

/// All that a core's thread holds in common with the supervisor.
pub(super) struct CoreThread<W: Workload> {
    pub core: usize,
    pub plan: Arc<Plan<W>>,
    pub shared: Arc<Shared<<W::Worker as Worker>::Mail>>,
    pub meter: Arc<Meter>,
    pub events: SyncSender<Event<W::Worker>>,
}

/// The thread is not joined, as a stuck one must not keep the trial from ending.
pub(super) fn spawn<W: Workload>(own: CoreThread<W>) -> Result<()> {
    if own.core == 0 {
        reserve_files(&own)?;
    }
    // `perf` and `top` show 15 bytes of a name, which leaves four digits for the core.
    let role = match own.plan.role {
        Role::Main => "",
        Role::Server => "srv",
        Role::Client => "gen",
    };
    let builder = thread::Builder::new().name(format!("ringlab-{role}{}", own.core));
    let spawned = builder.spawn(move || {
        let ended = panic::catch_unwind(AssertUnwindSafe(|| run(&own))).unwrap_or_else(|cause| {
            let text = cause.downcast_ref::<String>().map(String::as_str);
            let text =
                text.or_else(|| cause.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(Error::Failed(format!("core {} panicked, which is a bug: {text}", own.core)))
        });
        // Were this thread the last to hold the workload, its drop would race the process's exit.
        let (core, events) = (own.core, own.events.clone());
        drop(own);
        tell(&events, Event::Ended(core, ended));
    });
    spawned.map(drop).map_err(|error| {
        Error::Unavailable(format!(
            "could not start a thread: {error}; raise ulimit -u or the cgroup's pids.max, or use \
             fewer --cores"
        ))
    })
}

/// Before the first core starts, so that none of them ever waits for the table of files to grow.
fn reserve_files<W: Workload>(CoreThread { plan, shared, .. }: &CoreThread<W>) -> Result<()> {
    let Limits { sockets, streams, .. } = plan.limits;
    // For connections between their accept and their refusal, and for each thread's own files.
    let spare = streams / 8 + 128 + 16 * plan.core_cpus.len();
    files::reserve(shared.doorbell(0), sockets + streams + spare)
        .map_err(Error::os("grow the table of open files"))
}

/// Pins first, so that all memory is taken from this core's own NUMA node.
fn run<W: Workload>(own: &CoreThread<W>) -> Result<Box<Finished<W::Worker>>> {
    let (plan, cpus) = (&own.plan, own.plan.core_cpus[own.core]);
    cpu::pin(cpus.worker.id)?;
    process::remove_timer_slack().map_err(Error::os("remove the timer slack"))?;

    let poller_cpu = cpus.poller.map(|cpu| cpu.id);
    let mut resources =
        Resources { poller_cpu, stream_read: plan.limits.stream_read, ..Resources::default() };
    let mut setup = Setup::new(own.core, plan.core_cpus.len(), &plan.limits, &mut resources);
    let worker = plan.workload.worker(&mut setup)?;
    let (opened, sockets) = (setup.opened, &resources.sockets);
    let bound =
        sockets.iter().zip(&opened.sockets).map(|(socket, info)| (&socket.udp, info.address));
    socket::forbid_needless_fragments(bound, plan.limits.datagram_size)
        .map_err(Error::os("forbid fragments on a socket"))?;

    let hooks = Box::new(CoreHooks {
        core: own.core,
        poller_cpu,
        sockets: sockets.iter().map(|socket| socket.udp.as_raw_fd()).collect(),
        clocks: Clocks { worker: TaskClock::of(Path::new("/proc/thread-self")), poller: None },
        meter: Arc::clone(&own.meter),
        events: own.events.clone(),
    });
    let reserve = plan.backend.as_ref().map_or(0, |backend| backend.most_unanswered(sockets.len()));
    let reactor = Reactor::new(worker, opened, &own.shared, &plan.limits, reserve, hooks)?;
    let Reactor { worker, cx, .. } = match &plan.backend {
        Some(backend) => backend.run(reactor, resources)?,
        None => reactor.run_without_io()?,
    };
    cpu::check_pinned(cpus.worker.id)?;
    Ok(Box::new(Finished { worker, connections: cx.streams.opened, recorder: cx.recorder }))
}

pub(super) fn tell<W>(events: &SyncSender<Event<W>>, event: Event<W>) {
    // A supervisor that is gone has ended the trial already.
    drop(events.send(event));
}

struct CoreHooks<W> {
    core: usize,
    poller_cpu: Option<usize>,
    /// Backends keep their sockets open for as long as they run turns.
    sockets: Vec<RawFd>,
    clocks: Clocks,
    meter: Arc<Meter>,
    events: SyncSender<Event<W>>,
}

impl<W: Send> Hooks for CoreHooks<W> {
    fn socket_drops(&self, socket: SocketId) -> io::Result<u32> {
        socket::drops(self.sockets[socket.index()])
    }

    fn on_ready(&mut self) -> Result<()> {
        self.clocks.poller = self.poller_cpu.map(host::find_poller).transpose()?;
        tell(&self.events, Event::Ready);
        Ok(())
    }

    fn on_phase(&mut self, phase: Phase, counters: &Counters) {
        match phase {
            Phase::Warmup => {}
            Phase::Measure => self.meter.read(self.core, Edge::Start, &self.clocks, counters),
            Phase::Drain => {
                self.meter.read(self.core, Edge::End, &self.clocks, counters);
                tell(&self.events, Event::Draining);
            }
        }
    }
}
