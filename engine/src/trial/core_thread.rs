//! The life of one core's thread.

use std::os::fd::{AsRawFd, RawFd};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::{io, thread};

use super::meter::{CoreReading, Edge, Meter};
use super::plan::Plan;
use super::ready::Control;
use super::sockets::Connections;
use crate::backend::Resources;
use crate::host::{self, TaskClock};
use crate::reactor::{Counters, Hooks, MOST_RECEIVED, Reactor, Shared};
use crate::sys::socket;
use crate::{Error, Phase, Result, Role, Setup, SocketId, Worker, Workload, cpu};

/// What a core tells the supervisor. It sends each at most once.
pub(super) enum Event<W: Worker> {
    Ready,
    /// With what the core used during the window.
    Draining(usize, CoreReading),
    Ended(usize, Result<Box<Reactor<W>>>),
    /// From the harness.
    Control(Control),
}

/// What the cores' threads have in common with the supervisor.
pub(super) struct Common<W: Workload> {
    pub plan: Arc<Plan<W>>,
    pub shared: Arc<Shared<<W::Worker as Worker>::Mail>>,
    pub meter: Meter,
    pub events: SyncSender<Event<W::Worker>>,
}

/// The thread is not joined, as a stuck one must not keep the trial from ending.
pub(super) fn spawn<W: Workload>(common: Arc<Common<W>>, core: usize) -> Result<()> {
    // `perf` and `top` show 15 bytes of a name, which leaves four digits for the core.
    let role = match common.plan.site.role {
        Role::Main => "",
        Role::Server => "srv",
        Role::Client => "gen",
    };
    let spawned = thread::Builder::new().name(format!("ringlab-{role}{core}")).spawn(move || {
        let ended = panic::catch_unwind(AssertUnwindSafe(|| run(&common, core)));
        let ended = ended.unwrap_or_else(|cause| {
            let text = cause.downcast_ref::<String>().map(String::as_str);
            let text = text.or(cause.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(Error::Failed(format!("core {core} panicked, which is a bug: {text}")))
        });
        // Were this thread the last to hold the workload, its drop would race the process's exit.
        let events = common.events.clone();
        drop(common);
        tell(&events, Event::Ended(core, ended.map(Box::new)));
    });
    spawned.map(drop).map_err(|error| {
        Error::Unavailable(format!(
            "could not start a thread: {error}; raise ulimit -u or the cgroup's pids.max, or use \
             fewer --cores"
        ))
    })
}

/// Pins first, so that all memory is taken from this core's own NUMA node.
fn run<W: Workload>(common: &Arc<Common<W>>, core: usize) -> Result<Reactor<W::Worker>> {
    let (plan, cpus) = (&common.plan, common.plan.core_cpus[core]);
    cpu::pin(cpus.worker.id)?;
    // The default lets epoll's timed waits run 50 µs over.
    rustix::thread::set_current_timer_slack(1.try_into().ok())
        .map_err(Error::os("remove the timer slack"))?;

    let (poller_cpu, stream_read) = (cpus.poller.map(|cpu| cpu.id), plan.limits.stream_read);
    let stream_sockets = plan.sockets.for_streams();
    let mut resources =
        Resources { stream_sockets, stream_read, poller_cpu, ..Resources::default() };
    let mut setup = Setup::new(core, plan.core_cpus.len(), &plan.limits, &mut resources);
    let worker = plan.workload.worker(&mut setup)?;
    let (opened, sockets) = (setup.opened, &resources.sockets);
    let bound = sockets.iter().zip(&opened.sockets).map(|(own, info)| (&own.udp, info.address));
    socket::forbid_needless_fragments(bound, plan.limits.datagram_size)
        .map_err(Error::os("forbid fragments on a socket"))?;
    if let Some(first) = sockets.first() {
        plan.sockets.note_udp(&first.udp).map_err(Error::os("read a socket's options"))?;
    }

    let hooks = Box::new(CoreHooks {
        common: Arc::clone(common),
        core,
        sockets: sockets.iter().map(|socket| socket.udp.as_raw_fd()).collect(),
        connections: Connections::new(&plan.sockets, opened.streams),
        worker: TaskClock::of(Path::new("/proc/thread-self")),
        poller: None,
        at_start: CoreReading::default(),
    });
    let reserve = plan.backend.as_ref().map_or(0, |backend| backend.most_unanswered(sockets.len()));
    let reserve = reserve * if plan.limits.offload.gro { MOST_RECEIVED } else { 1 };
    let mut reactor = Reactor::new(worker, opened, &common.shared, &plan.limits, reserve, hooks)?;
    reactor.cx.recorder.prepare(plan.pilot_interval, plan.duration);
    let reactor = match &plan.backend {
        Some(backend) => backend.run(reactor, resources)?,
        None => reactor.run_without_io()?,
    };
    cpu::check_pinned(cpus.worker.id).map(|()| reactor)
}

pub(super) fn tell<W: Worker>(events: &SyncSender<Event<W>>, event: Event<W>) {
    // A supervisor that is gone has ended the trial already.
    drop(events.send(event));
}

struct CoreHooks<W: Workload> {
    common: Arc<Common<W>>,
    core: usize,
    /// Backends keep their sockets open for as long as they run turns.
    sockets: Vec<RawFd>,
    connections: Connections,
    worker: TaskClock,
    poller: Option<TaskClock>,
    at_start: CoreReading,
}

impl<W: Workload> Hooks for CoreHooks<W> {
    fn socket_drops(&self, socket: SocketId) -> io::Result<u32> {
        socket::drops(self.sockets[socket.index()])
    }

    fn on_ready(&mut self) -> Result<()> {
        let cpu = self.common.plan.core_cpus[self.core].poller;
        self.poller = cpu.map(|cpu| host::find_poller(cpu.id)).transpose()?;
        // The first reading is slow, and would take its time from the window.
        Meter::read_core(&self.worker, self.poller.as_ref(), &Counters::default());
        tell(&self.common.events, Event::Ready);
        Ok(())
    }

    fn on_phase(&mut self, phase: Phase, counters: &Counters) {
        let Common { meter, events, .. } = &*self.common;
        let read = |edge| meter.read(edge, &self.worker, self.poller.as_ref(), counters);
        match phase {
            Phase::Warmup => {}
            Phase::Measure => self.at_start = read(Edge::Start),
            Phase::Drain => {
                tell(events, Event::Draining(self.core, read(Edge::End).since(&self.at_start)));
                self.connections.end_window();
            }
        }
    }

    fn on_established(&mut self, index: usize, fd: RawFd, is_accepted: bool) -> io::Result<u64> {
        self.connections.add(index, fd, is_accepted)
    }

    fn follows_reads(&self) -> bool {
        self.connections.follows_reads()
    }

    fn on_read(&mut self, index: usize) -> io::Result<u64> {
        self.connections.after_read(index)
    }

    fn on_closing(&mut self, index: usize) -> u64 {
        self.connections.remove(index)
    }

    fn on_stop(&mut self) {
        self.connections.finish();
    }
}
