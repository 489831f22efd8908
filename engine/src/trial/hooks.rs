//! What a trial does at a reactor's phases, and with its sockets.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::sync::{Arc, PoisonError};

use super::core_thread::{Common, Event, tell};
use super::meter::{CoreReading, Edge, Meter};
use super::sockets::Connections;
use crate::backend::{Scope, Socket};
use crate::host::{self, TaskClock};
use crate::reactor::{Counters, Hooks};
use crate::sys::{process, socket};
use crate::{Phase, Result, SocketId, Workload};

pub(super) struct CoreHooks<W: Workload> {
    common: Arc<Common<W>>,
    core: usize,
    /// Backends keep their sockets open for as long as they run turns.
    sockets: Vec<RawFd>,
    connections: Connections,
    /// `None` on a connection's thread, for which its core speaks.
    worker: Option<TaskClock>,
    poller: Option<TaskClock>,
    /// `None` until the window opens, and for a thread that has slept through it.
    at_start: Option<CoreReading>,
    /// What a connection's thread used in the window.
    used: CoreReading,
}

impl<W: Workload> CoreHooks<W> {
    /// Call it on the core's own thread.
    pub fn new(
        common: &Arc<Common<W>>,
        core: usize,
        scope: Scope,
        sockets: &[Socket],
        streams: usize,
    ) -> Self {
        // A thread that starts in the window has used nothing before that.
        let is_late =
            scope != Scope::Core && process::now() >= common.shared.snapshot().window_start;
        Self {
            common: Arc::clone(common),
            core,
            sockets: sockets.iter().map(|socket| socket.udp.as_raw_fd()).collect(),
            connections: Connections::new(&common.plan.sockets, streams),
            worker: (scope == Scope::Core).then(|| TaskClock::of(Path::new("/proc/thread-self"))),
            poller: None,
            at_start: is_late.then(CoreReading::default),
            used: CoreReading::default(),
        }
    }

    fn read(&self, edge: Edge, counters: &Counters) -> CoreReading {
        self.common.meter.read(edge, self.worker.as_ref(), self.poller.as_ref(), counters)
    }
}

impl<W: Workload> Hooks for CoreHooks<W> {
    fn socket_drops(&self, socket: SocketId) -> io::Result<u32> {
        socket::drops(self.sockets[socket.index()])
    }

    fn on_ready(&mut self) -> Result<()> {
        let cpu = self.common.plan.core_cpus[self.core].poller;
        self.poller = cpu.map(|cpu| host::find_poller(cpu.id)).transpose()?;
        // The first reading is slow, and would take its time from the window.
        Meter::read_core(self.worker.as_ref(), self.poller.as_ref(), &Counters::default());
        if self.worker.is_some() {
            tell(&self.common.events, Event::Ready);
        }
        Ok(())
    }

    fn on_phase(&mut self, phase: Phase, counters: &Counters) {
        match phase {
            Phase::Warmup => {}
            Phase::Measure => {
                if self.worker.is_some() || process::now() < self.common.shared.window_end() {
                    self.at_start =
                        self.at_start.or_else(|| Some(self.read(Edge::Start, counters)));
                } else {
                    self.at_start = None;
                }
            }
            Phase::Drain => {
                if let Some(start) = &self.at_start {
                    self.used = self.read(Edge::End, counters).since(start);
                }
                if self.worker.is_some() {
                    tell(&self.common.events, Event::Draining(self.core, self.used));
                }
                self.connections.end_window();
            }
        }
    }

    fn on_established(&mut self, index: usize, fd: RawFd, is_accepted: bool) -> io::Result<u64> {
        self.connections.add(index, fd, is_accepted)
    }

    fn needs_descriptor(&mut self) -> bool {
        self.connections.needs_descriptor()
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
        if self.worker.is_none() {
            let all = self.common.of_threads[self.core].lock();
            all.unwrap_or_else(PoisonError::into_inner)
                .get_or_insert_default()
                .add_thread(&self.used);
        }
    }
}
