//! The loop: wait, read one batch from each ready socket, and answer it while it is in the cache.

use std::io::ErrorKind;
use std::os::fd::AsFd;

use rustix::event::epoll::EventFlags;

use super::Config;
use crate::backend::Socket;
use crate::reactor::{Count, Pause, Reactor, Slot};
use crate::sys::datagrams::{Receiver, Sender};
use crate::sys::epoll::Epoll;
use crate::{Error, Result, SocketId, Worker};

const DOORBELL: u64 = u64::MAX;

struct Watched {
    socket: Socket,
    /// Whether it is on the list of sockets to read.
    listed: bool,
    /// Whether its send buffer is full, so that it is watched for room.
    full: bool,
}

struct EventLoop<'a, W: Worker> {
    config: &'a Config,
    reactor: &'a mut Reactor<W>,
    epoll: Epoll,
    sockets: Vec<Watched>,
    /// The flags with which a socket is watched for datagrams.
    interest: EventFlags,
    readable: Vec<SocketId>,
    writable: Vec<SocketId>,
    receiver: Receiver,
    sender: Sender,
    /// The sends in hand, all from one socket.
    batch: Vec<Slot>,
    /// Sends that wait for room in their sockets, oldest first.
    blocked: Vec<Slot>,
}

pub(super) fn run<W: Worker>(
    config: &Config,
    reactor: &mut Reactor<W>,
    sockets: Vec<Socket>,
) -> Result<()> {
    let epoll = Epoll::new(config.precise_timers).map_err(Error::os("make an epoll instance"))?;
    let edge = EventFlags::IN | EventFlags::ET;
    let interest = if config.edge { edge } else { EventFlags::IN };
    // Each write to an eventfd is an edge, so the doorbell never needs reading.
    epoll.add(reactor.doorbell(), DOORBELL, edge).map_err(Error::os("watch an eventfd"))?;
    for (index, socket) in sockets.iter().enumerate() {
        epoll.add(&socket.udp, index as u64, interest).map_err(Error::os("watch a socket"))?;
    }
    let slots = reactor.cx.outbox.slots();
    let watched = |socket| Watched { socket, listed: false, full: false };
    EventLoop {
        config,
        epoll,
        interest,
        readable: Vec::with_capacity(sockets.len()),
        writable: Vec::with_capacity(sockets.len()),
        sockets: sockets.into_iter().map(watched).collect(),
        receiver: Receiver::new(config.batch, reactor.receive_capacity()),
        sender: Sender::new(config.batch),
        batch: Vec::with_capacity(slots),
        blocked: Vec::with_capacity(slots),
        reactor,
    }
    .run()
}

impl<W: Worker> EventLoop<'_, W> {
    fn run(&mut self) -> Result<()> {
        self.reactor.wait_for_start()?;
        loop {
            self.reactor.begin_turn();
            while let Some(socket) = self.writable.pop() {
                self.unblock(socket)?;
            }
            self.read_listed()?;
            self.reactor.end_turn()?;
            self.flush()?;
            let Pause::AtMost(timeout) = self.reactor.pause() else { return Ok(()) };
            self.wait(if self.readable.is_empty() { timeout } else { 0 })?;
        }
    }

    fn wait(&mut self, timeout: u64) -> Result<()> {
        self.reactor.cx.counters.add(Count::Syscalls, 1);
        self.epoll.wait(timeout).map_err(Error::os("wait on epoll"))?;
        for (token, events) in self.epoll.ready().filter(|&(token, _)| token != DOORBELL) {
            let (id, watched) = (SocketId(token as u32), &mut self.sockets[token as usize]);
            if events.contains(EventFlags::OUT) {
                self.writable.push(id);
            }
            if events != EventFlags::OUT && !std::mem::replace(&mut watched.listed, true) {
                self.readable.push(id);
            }
        }
        Ok(())
    }

    /// Reads each listed socket once, so that a busy one can't starve the others.
    fn read_listed(&mut self) -> Result<()> {
        let mut kept = 0;
        for position in 0..self.readable.len() {
            let id = self.readable[position];
            // No further edge will come for what a full batch has left behind.
            let again = self.read(id)? == self.config.batch && self.config.edge;
            self.sockets[id.index()].listed = again;
            self.readable[kept] = id;
            kept += usize::from(again);
            self.flush()?;
        }
        self.readable.truncate(kept);
        Ok(())
    }

    fn read(&mut self, id: SocketId) -> Result<usize> {
        let socket = &self.sockets[id.index()].socket;
        self.reactor.cx.counters.add(Count::Syscalls, 1);
        let count = match self.receiver.receive(socket.udp.as_fd(), socket.sources) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            result => result.map_err(Error::os("receive a datagram"))?,
        };
        for index in 0..count {
            let (bytes, source) = self.receiver.get(index);
            self.reactor.deliver(id, bytes, source);
        }
        Ok(count)
    }

    /// Sends all that is queued, with neighbours from one socket in one call.
    fn flush(&mut self) -> Result<()> {
        while let Some(first) = self.reactor.cx.outbox.take() {
            let outbox = &mut self.reactor.cx.outbox;
            let id = outbox.socket(first);
            self.batch.push(first);
            self.batch.extend(std::iter::from_fn(|| outbox.take_from(id)));
            let waiting = self.send_batch(id)?;
            self.reactor.cx.counters.add(Count::SendsBlocked, waiting as u64);
        }
        Ok(())
    }

    /// Empties `batch`, and says how many of its sends have to wait for room.
    fn send_batch(&mut self, id: SocketId) -> Result<usize> {
        let mut done = 0;
        while done < self.batch.len() && !self.sockets[id.index()].full {
            let (cx, rest) = (&mut self.reactor.cx, &self.batch[done..]);
            cx.counters.add(Count::Syscalls, 1);
            let datagrams = rest.iter().map(|&slot| cx.outbox.datagram(slot));
            match self.sender.send(self.sockets[id.index()].socket.udp.as_fd(), datagrams) {
                Ok(sent) => {
                    rest[..sent].iter().for_each(|&slot| cx.outbox.release(slot));
                    done += sent;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.set_full(id, true)?,
                Err(error) => {
                    self.reactor.send_failed(rest[0], error);
                    done += 1;
                }
            }
        }
        let waiting = self.batch.len() - done;
        self.blocked.extend_from_slice(&self.batch[done..]);
        self.batch.clear();
        Ok(waiting)
    }

    #[cold]
    fn unblock(&mut self, id: SocketId) -> Result<()> {
        let outbox = &self.reactor.cx.outbox;
        self.batch.extend(self.blocked.extract_if(.., |slot| outbox.socket(*slot) == id));
        self.set_full(id, false)?;
        self.send_batch(id).map(drop)
    }

    /// Room is watched for only while it is wanted, as it would else be reported after every send.
    #[cold]
    fn set_full(&mut self, id: SocketId, full: bool) -> Result<()> {
        let watched = &mut self.sockets[id.index()];
        watched.full = full;
        let interest = if full { self.interest | EventFlags::OUT } else { self.interest };
        self.reactor.cx.counters.add(Count::Syscalls, 1);
        let changed = self.epoll.modify(&watched.socket.udp, id.0.into(), interest);
        changed.map_err(Error::os("watch a socket for room"))
    }
}
