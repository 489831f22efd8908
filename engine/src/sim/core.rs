//! One simulated core: the backend's part of a turn.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, mem};

use super::Host;
use super::network::{World, lock};
use crate::reactor::{Assigned, Connection, Demand, Hooks, Network, Pause, Reactor, Shared};
use crate::sys::socket::Sharing;
use crate::{Error, Nanos, Result, Setup, SocketId, UdpOptions, UnixPath, Worker, Workload};

/// The most datagrams that a turn delivers.
const TURN: usize = 32;

/// What one event costs in virtual time.
const WORK: Nanos = 2_000;

pub(super) struct SimCore<W: Worker> {
    pub reactor: Reactor<W>,
    /// Its number among the cores of all workloads.
    id: usize,
    world: Arc<Mutex<World>>,
    rng: fastrand::Rng,
    /// Each stream's end of its connection.
    ends: Vec<Option<usize>>,
    read_size: usize,
    /// How far its host's clock is ahead of the world's.
    clock: Nanos,
    /// Until when it is working or stalled.
    busy_until: Nanos,
    /// When its timed wait ends, or `None` once it has stopped.
    timeout: Option<Nanos>,
}

/// A core's way into the simulated network.
struct Kernel {
    world: Arc<Mutex<World>>,
    id: usize,
    /// The connections of the set-up.
    ends: Vec<Option<usize>>,
}

impl Hooks for Kernel {
    fn socket_drops(&self, socket: SocketId) -> io::Result<u32> {
        Ok(lock(&self.world).cores[self.id].sockets[socket.index()].drops)
    }
}

impl Network for Kernel {
    fn bind_udp(&mut self, options: &UdpOptions, _: Sharing) -> Result<(SocketAddr, usize)> {
        Ok(lock(&self.world).bind(self.id, options))
    }

    fn listen(&mut self, address: SocketAddr, _: Sharing) -> Result<SocketAddr> {
        Ok(lock(&self.world).wires.listen(self.id, address))
    }

    fn connect(&mut self, to: SocketAddr, count: usize, _: usize, _: Duration) -> io::Result<()> {
        let mut world = lock(&self.world);
        (0..count).try_for_each(|_| world.connect(to).map(|end| self.ends.push(Some(end))))
    }

    fn listen_unix(&mut self, _: &UnixPath) -> Result<()> {
        Err(Error::Unavailable("the simulator has no Unix sockets".to_owned()))
    }

    fn connect_unix(&mut self, _: &UnixPath, _: usize, _: Duration) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl<W: Worker> SimCore<W> {
    pub fn new(
        workload: &impl Workload<Worker = W>,
        core: usize,
        shared: &Arc<Shared<W::Mail>>,
        world: &Arc<Mutex<World>>,
        host: &Host,
    ) -> Result<Self> {
        let (limits, (id, mut rng)) = (workload.limits(), lock(world).add_core());
        let mut kernel = Kernel { world: Arc::clone(world), id, ends: Vec::new() };
        let mut setup = Setup::new(core, shared.cores(), &limits, &mut kernel);
        let (worker, opened) = (workload.worker(&mut setup)?, setup.opened);
        let mut ends = mem::take(&mut kernel.ends);
        ends.resize(opened.streams, None);
        Ok(Self {
            reactor: Reactor::new(worker, opened, shared, &limits, TURN, Box::new(kernel))?,
            id,
            world: Arc::clone(world),
            ends,
            read_size: limits.stream_read,
            clock: host.clock,
            busy_until: super::START + host.lag + rng.u64(..50_000),
            timeout: Some(0),
            rng,
        })
    }

    /// Says how many events there were.
    fn receive(&mut self, world: &mut World) -> u64 {
        let mut events = 0;
        for _ in 0..self.rng.usize(..=TURN) {
            let Some(datagram) = world.receive(self.id) else { break };
            self.reactor.deliver(datagram.socket, &datagram.bytes, datagram.source.as_ref());
            events += 1;
        }
        while let Some(end) = world.wires.accept(self.id) {
            match self.reactor.assign() {
                Assigned::Here(index) => self.ends[index] = Some(end),
                Assigned::Elsewhere(core) => {
                    self.reactor.hand_over(core, Connection::Simulated(end));
                }
                Assigned::Refused => world.wires.close(end, false),
            }
        }
        let mut refuse = |connection| {
            if let Connection::Simulated(end) = connection {
                world.wires.close(end, false);
            }
        };
        while let Some((index, Connection::Simulated(end))) = self.reactor.adopt(&mut refuse) {
            self.ends[index] = Some(end);
        }
        for index in 0..self.ends.len() {
            let Demand::Transfer { read: true, .. } = self.reactor.cx.streams.demand(index) else {
                continue;
            };
            let Some(end) = self.ends[index] else { continue };
            // Like a multishot receive, it may read on after the worker has paused.
            for _ in 0..self.rng.usize(1..4) {
                if world.wires.readable_at(end).is_none_or(|time| time > world.now) {
                    break;
                }
                events += 1;
                let most = world.portion(self.read_size);
                match world.wires.read(end, most) {
                    Ok(bytes) if bytes.is_empty() => self.reactor.received(index, &[]),
                    Ok(bytes) => {
                        self.reactor.received(index, &bytes);
                        continue;
                    }
                    Err(error) => self.reactor.stream_failed(index, error),
                }
                break;
            }
        }
        events
    }

    fn send(&mut self, world: &mut World) {
        while let Some(slot) = self.reactor.cx.outbox.take() {
            let outbox = &mut self.reactor.cx.outbox;
            let (socket, (bytes, to)) = (outbox.socket(slot), outbox.datagram(slot));
            match world.send(self.id, socket, bytes, *to) {
                Ok(()) => outbox.release(slot),
                Err(error) => self.reactor.send_failed(slot, error),
            }
        }
        while self.reactor.cx.streams.take_changed().is_some() {}
        for index in 0..self.ends.len() {
            if let Err(error) = self.meet_demand(world, index) {
                self.reactor.stream_failed(index, error);
            }
        }
    }

    fn meet_demand(&mut self, world: &mut World, index: usize) -> io::Result<()> {
        let streams = &mut self.reactor.cx.streams;
        match (streams.demand(index), self.ends[index]) {
            (Demand::Connect, None) => {
                self.ends[index] = Some(world.connect((*streams.peer(index)).into())?);
            }
            (Demand::Transfer { write: true, .. }, Some(end)) => {
                let len = world.write(end, streams.unsent(index))?;
                streams.mark_written(index, len);
            }
            (Demand::Transfer { shut: true, .. }, Some(end)) => {
                world.wires.shut(end);
                streams.mark_shut(index);
            }
            (Demand::Close { reset }, _) => {
                if let Some(end) = mem::take(&mut self.ends[index]) {
                    world.wires.close(end, reset);
                }
                self.reactor.free(index);
            }
            _ => {}
        }
        Ok(())
    }

    /// When a stream can next be served.
    fn stream_time(&self, world: &World, index: usize) -> Option<Nanos> {
        match (self.reactor.cx.streams.demand(index), self.ends[index]) {
            (Demand::Nothing, _) => None,
            (Demand::Transfer { read, write, shut }, Some(end)) => {
                let can_write = shut || (write && world.wires.is_writable(end));
                if can_write { Some(0) } else { world.wires.readable_at(end).filter(|_| read) }
            }
            _ => Some(0),
        }
    }

    /// When its next turn is due, unless it has stopped.
    pub fn wake_time(&self, world: &World) -> Option<Nanos> {
        let (shared, core) = (&self.reactor.cx.shared, self.reactor.cx.core());
        let streams = (0..self.ends.len()).filter_map(|index| self.stream_time(world, index));
        let at_once = (!shared.is_sleeping(core) || world.wires.has_backlog(self.id)).then_some(0);
        let wake = streams
            .chain(at_once)
            .chain(world.next_arrival(self.id))
            .fold(self.timeout?, Nanos::min);
        Some(world.faults.after_pause(self.id, wake.max(self.busy_until).max(world.now)))
    }

    pub fn turn(&mut self, now: Nanos) -> Result<()> {
        let world = Arc::clone(&self.world);
        self.reactor.cx.virtual_time = Some(now + self.clock);
        self.reactor.begin_turn();
        for index in (0..self.ends.len()).filter(|&index| self.ends[index].is_some()) {
            if self.reactor.cx.streams.demand(index) == Demand::Connect {
                self.reactor.connected(index);
            }
        }
        let events = self.receive(&mut lock(&world));
        self.reactor.end_turn()?;

        let faults = lock(&world).faults;
        let blocked = self.rng.f64() < faults.blocked_sends;
        if !blocked {
            self.send(&mut lock(&world));
        }
        // A core may also be woken for no reason.
        let early = blocked || self.rng.u8(..16) == 0;
        self.timeout = match self.reactor.pause() {
            Pause::Stop => None,
            Pause::AtMost(timeout) => Some(now + if early { timeout.min(50_000) } else { timeout }),
        };
        if self.timeout.is_none() {
            self.ends.drain(..).flatten().for_each(|end| lock(&world).wires.close(end, false));
        }
        let stall = if self.rng.f64() < faults.stall { self.rng.u64(..20_000_000) } else { 0 };
        self.busy_until = self.reactor.cx.now() - self.clock + (1 + events) * WORK + stall;
        Ok(())
    }
}
