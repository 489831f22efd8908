//! The life of one core's thread.

use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::Duration;
use std::{io, thread};

use super::meter::{Clocks, Edge, Meter};
use super::plan::Plan;
use crate::backend::{Equipment, Socket};
use crate::host::{self, TaskClock};
use crate::reactor::{
    Context, Counters, Network, Observer, Outbox, Reactor, Recorder, Shared, Streams,
};
use crate::sys::{file_table, process, socket, tcp};
use crate::trial::ready::Control;
use crate::{
    Error, Limits, Phase, Result, Role, Setup, SocketId, UdpOptions, Worker, Workload, cpu,
};

/// What a core tells the supervisor. It sends each at most once.
pub(super) enum Event<W> {
    Ready,
    Draining,
    Ended(usize, Result<Box<Finished<W>>>),
    /// From whoever runs the trial.
    Control(Control),
}

pub(super) struct Finished<W> {
    pub worker: W,
    pub recorder: Recorder,
    /// The streams that it ever had.
    pub connections: u64,
}

/// All that a core's thread holds in common with the supervisor.
pub(super) struct Link<W: Workload> {
    pub core: usize,
    pub plan: Arc<Plan<W>>,
    pub shared: Arc<Shared<<W::Worker as Worker>::Mail>>,
    pub meter: Arc<Meter>,
    pub events: SyncSender<Event<W::Worker>>,
}

/// The thread is not joined, as a stuck one must not keep the trial from ending.
pub(super) fn spawn<W: Workload>(link: Link<W>) -> Result<()> {
    if link.core == 0 {
        reserve_files(&link)?;
    }
    // `perf` and `top` show 15 bytes of a name, which leaves four digits for the core.
    let role = match link.plan.role {
        Role::Main => "",
        Role::Server => "srv",
        Role::Client => "gen",
    };
    let builder = thread::Builder::new().name(format!("ringlab-{role}{}", link.core));
    let spawned = builder.spawn(move || {
        let ended = panic::catch_unwind(AssertUnwindSafe(|| run(&link))).unwrap_or_else(|cause| {
            let text = cause.downcast_ref::<String>().map(String::as_str);
            let text =
                text.or_else(|| cause.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(Error::Failed(format!("core {} panicked, which is a bug: {text}", link.core)))
        });
        // Were this thread the last to hold the workload, its drop would race the process's exit.
        let (core, events) = (link.core, link.events.clone());
        drop(link);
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
fn reserve_files<W: Workload>(Link { plan, shared, .. }: &Link<W>) -> Result<()> {
    let Limits { sockets, streams, .. } = plan.limits;
    // For connections between their accept and their refusal, and for each thread's own files.
    let spare = streams / 8 + 128 + 16 * plan.seats.len();
    file_table::reserve(shared.doorbell(0), sockets + streams + spare)
        .map_err(Error::os("grow the table of open files"))
}

/// Pins first, so that all memory is taken from this core's own NUMA node.
fn run<W: Workload>(link: &Link<W>) -> Result<Box<Finished<W::Worker>>> {
    let (plan, seat) = (&link.plan, link.plan.seats[link.core]);
    cpu::pin(seat.cpu.id)?;
    process::remove_timer_slack().map_err(Error::os("remove the timer slack"))?;

    let poller_cpu = seat.poller.map(|cpu| cpu.id);
    let mut equipment =
        Equipment { poller_cpu, stream_read: plan.limits.stream_read, ..Equipment::default() };
    let streams = plan.limits.streams.div_ceil(plan.seats.len());
    let mut setup = Setup::new(link.core, plan.seats.len(), streams, &mut equipment);
    let worker = plan.workload.worker(&mut setup)?;
    let (opened, sockets) = (setup.opened, &equipment.sockets);
    let bound = sockets.iter().zip(&opened.sockets).map(|(own, info)| (&own.udp, info.address));
    socket::forbid_needless_fragments(bound, plan.limits.datagram_size)
        .map_err(Error::os("forbid fragments on a socket"))?;

    // Backends keep their sockets open for as long as they run turns.
    let descriptors: Vec<RawFd> = sockets.iter().map(|socket| socket.udp.as_raw_fd()).collect();
    let probe = Box::new(move |id: SocketId| socket::drops(descriptors[id.index()]));
    let observer = Box::new(CoreObserver {
        core: link.core,
        poller_cpu,
        clocks: Clocks { worker: TaskClock::of_this_thread(), poller: None },
        meter: Arc::clone(&link.meter),
        events: link.events.clone(),
    });
    let outbox = Outbox::new(
        &plan.limits,
        plan.backend.as_ref().map_or(0, |backend| backend.most_unanswered(sockets.len())),
    );
    let outbox = outbox.map_err(|error| {
        Error::Unavailable(format!("could not map the pool of sends: {error}; raise ulimit -v"))
    })?;
    let streams = Streams::new(streams, plan.limits.stream_buffer, opened.connections).map_err(|error| {
        Error::Unavailable(format!("could not map the streams' buffers: {error}; use fewer connections, or raise ulimit -v"))
    })?;
    let cx = Context::new(link.core, Arc::clone(&link.shared), outbox, streams);
    let reactor = Reactor::new(worker, cx, &opened.sockets, &plan.limits, probe, observer);

    let Reactor { worker, cx, .. } = match &plan.backend {
        Some(backend) => backend.run(reactor, equipment)?,
        None => reactor.run_without_io()?,
    };
    cpu::check_pinned(seat.cpu.id)?;
    Ok(Box::new(Finished { worker, connections: cx.streams.opened, recorder: cx.recorder }))
}

impl Network for Equipment {
    fn bind_udp(
        &mut self,
        options: &UdpOptions,
        joins: Option<bool>,
    ) -> Result<(SocketAddr, usize)> {
        let (udp, address, buffer) = socket::bind_udp(options, joins)?;
        self.sockets.push(Socket {
            udp,
            sources: options.sources,
            packet_info: options.needs_packet_info(),
        });
        Ok((address, buffer))
    }

    fn listen(&mut self, address: SocketAddr, joins: bool) -> Result<SocketAddr> {
        let (listener, address) = tcp::listen(address, joins)?;
        self.listeners.push(listener);
        Ok(address)
    }

    fn connect(
        &mut self,
        to: SocketAddr,
        count: usize,
        window: usize,
        timeout: Duration,
    ) -> io::Result<()> {
        self.connections.extend(tcp::connect_all(to, count, window, timeout)?);
        Ok(())
    }
}

pub(super) fn tell<W>(events: &SyncSender<Event<W>>, event: Event<W>) {
    // A supervisor that is gone has ended the trial already.
    drop(events.send(event));
}

struct CoreObserver<W> {
    core: usize,
    poller_cpu: Option<usize>,
    clocks: Clocks,
    meter: Arc<Meter>,
    events: SyncSender<Event<W>>,
}

impl<W: Send> Observer for CoreObserver<W> {
    fn ready(&mut self) -> Result<()> {
        self.clocks.poller = self.poller_cpu.map(host::find_poller).transpose()?;
        tell(&self.events, Event::Ready);
        Ok(())
    }

    fn phase(&mut self, phase: Phase, counters: &Counters) {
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
