//! The life of one core's thread.

use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::thread;

use super::hooks::CoreHooks;
use super::meter::{CoreReading, Meter};
use super::plan::Plan;
use super::ready::Control;
use crate::backend::{CoreBuilder, Resources, Scope};
use crate::reactor::{MOST_RECEIVED, Reactor, Shared};
use crate::sys::socket;
use crate::{Error, Limits, Result, Role, Setup, Threading, Worker, Workload, cpu};

type Mail<W> = <<W as Workload>::Worker as Worker>::Mail;

/// What a core tells the supervisor. It sends each at most once.
#[allow(clippy::large_enum_variant, reason = "a core allocates nothing as its window ends")]
pub(super) enum Event<W: Worker> {
    Ready,
    /// With what the core used during the window.
    Draining(usize, CoreReading),
    Ended(usize, Result<Vec<Reactor<W>>>),
    /// From the harness.
    Control(Control),
}

/// What the cores' threads have in common with the supervisor.
pub(super) struct Common<W: Workload> {
    pub plan: Arc<Plan<W>>,
    pub shared: Arc<Shared<Mail<W>>>,
    pub meter: Meter,
    pub events: SyncSender<Event<W::Worker>>,
    /// For each core, what the threads of its connections used in the window. Each adds its own as
    /// it stops.
    pub of_threads: Box<[Mutex<Option<CoreReading>>]>,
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
        let ended = Error::catch_panic(format_args!("core {core}"), || run(&common, core));
        // Were this thread the last to hold the workload, its drop would race the process's exit.
        let events = common.events.clone();
        drop(common);
        tell(&events, Event::Ended(core, ended));
    });
    spawned.map(drop).map_err(|error| {
        Error::Unavailable(format!(
            "could not start a thread: {error}; raise ulimit -u or the cgroup's pids.max, or use \
             fewer --cores"
        ))
    })
}

/// Pins first, so that all memory is taken from this core's own NUMA node.
fn run<W: Workload>(common: &Arc<Common<W>>, core: usize) -> Result<Vec<Reactor<W::Worker>>> {
    let cpu = common.plan.core_cpus[core].worker.id;
    cpu::pin(cpu)?;
    // The default lets epoll's timed waits run 50 µs over.
    rustix::thread::set_current_timer_slack(1.try_into().ok())
        .map_err(Error::os("remove the timer slack"))?;
    let builder = Builder { common, core };
    let reactors = match &common.plan.backend {
        Some(backend) => backend.run(&builder)?,
        None => vec![builder.build(Scope::Core)?.0.run_without_io()?],
    };
    cpu::check_pinned(cpu).map(|()| reactors)
}

struct Builder<'a, W: Workload> {
    common: &'a Arc<Common<W>>,
    core: usize,
}

impl<W: Workload> CoreBuilder for Builder<'_, W> {
    type Worker = W::Worker;

    fn build(&self, scope: Scope) -> Result<(Reactor<W::Worker>, Resources)> {
        let Common { plan, shared, .. } = &**self.common;
        let (number, workers) = match (scope, plan.limits.threading) {
            (Scope::Worker(number), Threading::Workers(workers)) => (number, workers),
            _ => (self.core, plan.core_cpus.len()),
        };
        let mut resources = Resources {
            stream_sockets: plan.sockets.for_streams(),
            stream_read: plan.limits.stream_read,
            poller_cpu: plan.core_cpus[self.core].poller.map(|cpu| cpu.id),
            is_listening: scope == Scope::Connection { listens: false },
            ..Resources::default()
        };
        let mut setup = Setup::new(number, workers, &plan.limits, &mut resources);
        let is_connection = matches!(scope, Scope::Connection { .. });
        if is_connection {
            setup.opened.streams = 1;
        }
        let worker = plan.workload.worker(&mut setup)?;
        let (opened, sockets) = (setup.opened, &resources.sockets);
        let bound = sockets.iter().zip(&opened.sockets).map(|(own, info)| (&own.udp, info.address));
        socket::forbid_needless_fragments(bound, plan.limits.datagram_size)
            .map_err(Error::os("forbid fragments on a socket"))?;
        if let Some(first) = sockets.first() {
            plan.sockets.note_udp(&first.udp).map_err(Error::os("read a socket's options"))?;
        }

        let hooks = CoreHooks::new(self.common, self.core, scope, sockets, opened.streams);
        let reserve = plan.backend.as_ref().map_or(0, |own| own.most_unanswered(sockets.len()));
        let reserve = reserve * if plan.limits.offload.gro { MOST_RECEIVED } else { 1 };
        let reserve = if sockets.is_empty() { 0 } else { reserve };
        let mut reactor =
            Reactor::new(worker, opened, shared, &plan.limits, reserve, Box::new(hooks))?;
        if is_connection {
            reactor.cx.recorder.set_narrowest(plan.pilot_interval);
        } else {
            reactor.cx.recorder.prepare(plan.pilot_interval, plan.duration);
        }
        Ok((reactor, resources))
    }

    fn build_bare<V: Worker<Mail = Mail<W>>>(&self, worker: V) -> Result<Reactor<V>> {
        let limits = Limits { prepares: true, ..Limits::default() };
        let opened = Setup::new(self.core, 1, &limits, &mut Resources::default()).opened;
        let hooks = CoreHooks::new(self.common, self.core, Scope::Core, &[], 0);
        Reactor::new(worker, opened, &self.common.shared, &limits, 0, Box::new(hooks))
    }
}

pub(super) fn tell<W: Worker>(events: &SyncSender<Event<W>>, event: Event<W>) {
    // A supervisor that is gone has ended the trial already.
    drop(events.send(event));
}
