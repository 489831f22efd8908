//! UDP sockets, read and written in batches.

use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd};

use rustix::event::epoll::EventFlags;

use super::zero_copy::HeldSlots;
use super::{Config, EventLoop, Source};
use crate::backend::Socket;
use crate::backend::batches::Batches;
use crate::reactor::{Count, Slot};
use crate::sys::socket::is_bounce;
use crate::{Error, Result, SocketId, Worker};

pub(super) struct Watched {
    pub socket: Socket,
    /// What epoll reports of it while it has room.
    interest: Option<EventFlags>,
    /// Whether it is on the list of sockets to read, or never will be.
    listed: bool,
    /// Whether its send buffer is full, so that it is watched for room.
    full: bool,
}

pub(super) struct Datagrams {
    pub sockets: Vec<Watched>,
    /// Whether every socket stays listed, and epoll hears of one only while it is full.
    scan: bool,
    readable: Vec<SocketId>,
    writable: Vec<SocketId>,
    batches: Batches,
    /// The sends in hand, all from one socket.
    batch: Vec<Slot>,
    /// Sends that wait for room in their sockets, oldest first.
    blocked: Vec<Slot>,
    /// One for each socket, if sends are zero-copy.
    pub held: Vec<HeldSlots>,
    /// Those whose error queues have something.
    with_notices: Vec<SocketId>,
}

/// How a socket is watched, if at all. Its error queue is reported whatever is asked for.
pub(super) fn interest(config: &Config, socket: &Socket, input: EventFlags) -> Option<EventFlags> {
    let is_watched = !config.scan && !socket.only_sends;
    if is_watched { Some(input) } else { config.zero_copy.then_some(EventFlags::ET) }
}

impl Datagrams {
    pub fn new(
        config: &Config,
        sockets: Vec<Socket>,
        input: EventFlags,
        slots: usize,
        capacity: usize,
    ) -> Self {
        let (scan, count) = (config.scan, sockets.len());
        let is_scanned = |id: &SocketId| scan && !sockets[id.index()].only_sends;
        let mut readable = Vec::with_capacity(count);
        readable.extend((0..count as u32).map(SocketId).filter(is_scanned));
        let watched = |socket: Socket| Watched {
            interest: interest(config, &socket, input),
            listed: scan || socket.only_sends,
            socket,
            full: false,
        };
        let mut batches = Batches::new(config.batch, capacity);
        batches.sender.flags |= if config.zero_copy { libc::MSG_ZEROCOPY } else { 0 };
        Self {
            scan,
            readable,
            writable: Vec::with_capacity(count),
            sockets: sockets.into_iter().map(watched).collect(),
            batches,
            batch: Vec::with_capacity(slots),
            blocked: Vec::with_capacity(slots),
            held: vec![HeldSlots::default(); if config.zero_copy { count } else { 0 }],
            with_notices: Vec::with_capacity(count),
        }
    }

    #[inline]
    pub fn note(&mut self, index: usize, events: EventFlags) {
        let id = SocketId(index as u32);
        if events.contains(EventFlags::OUT) {
            self.writable.push(id);
        }
        if events.contains(EventFlags::ERR) && !self.held.is_empty() {
            self.with_notices.push(id);
        }
        if events != EventFlags::OUT && !std::mem::replace(&mut self.sockets[index].listed, true) {
            self.readable.push(id);
        }
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !self.readable.is_empty()
    }
}

impl<W: Worker> EventLoop<'_, W> {
    /// Reads each listed socket once, so that a busy one can't starve the others.
    #[inline]
    pub fn serve_sockets(&mut self) -> Result<()> {
        while let Some(socket) = self.udp.with_notices.pop() {
            self.take_back_slots(socket)?;
        }
        while let Some(socket) = self.udp.writable.pop() {
            self.unblock(socket)?;
        }
        let mut kept = 0;
        for position in 0..self.udp.readable.len() {
            let id = self.udp.readable[position];
            // No further edge will come for what a read has left behind.
            let again = (self.receive_batch(id)? && self.edge) || self.udp.scan;
            self.udp.sockets[id.index()].listed = again;
            self.udp.readable[kept] = id;
            kept += usize::from(again);
            self.flush_outbox()?;
        }
        self.udp.readable.truncate(kept);
        Ok(())
    }

    /// Says whether the socket may have more.
    #[inline]
    fn receive_batch(&mut self, id: SocketId) -> Result<bool> {
        // The answers need slots, which the kernel has yet to give back.
        if !self.udp.held.is_empty() && self.reactor.cx.outbox.is_in_reserve() {
            return Ok(true);
        }
        let Socket { udp, details, .. } = &self.udp.sockets[id.index()].socket;
        self.reactor.count(Count::Syscalls, 1);
        let count = match self.udp.batches.receive(udp.as_fd(), *details) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) if is_bounce(&error) => {
                self.reactor.bounced(id, error);
                return Ok(true);
            }
            result => result.map_err(Error::os("receive a datagram"))?,
        };
        self.udp.batches.deliver((id, *details), count, self.reactor);
        if self.napi_search.goes_on() {
            self.search_for_queue(udp.as_raw_fd())?;
        }
        Ok(count == self.udp.batches.size)
    }

    /// Sends all that is queued, with neighbours from one socket in one call.
    #[inline]
    pub fn flush_outbox(&mut self) -> Result<()> {
        while let Some(id) = self.reactor.cx.outbox.take_batch(&mut self.udp.batch) {
            let waiting = self.send_batch(id)?;
            self.reactor.count(Count::SendsBlocked, waiting as u64);
        }
        Ok(())
    }

    /// Empties `batch`, and says how many of its sends have to wait for room.
    fn send_batch(&mut self, id: SocketId) -> Result<usize> {
        let mut done = 0;
        while done < self.udp.batch.len() && !self.udp.sockets[id.index()].full {
            self.reactor.count(Count::Syscalls, 1);
            let (outbox, mut rest) = (&mut self.reactor.cx.outbox, &self.udp.batch[done..]);
            let held = self.udp.held.get_mut(id.index());
            if held.is_some() {
                // A batch would hide an error after its first send, which may have used a number.
                rest = &rest[..1];
            }
            let socket = &self.udp.sockets[id.index()].socket;
            let from = (socket.udp.as_fd(), socket.sends_control);
            match (self.udp.batches.send(from, rest, outbox), held) {
                (Ok(sent), None) => {
                    rest[..sent].iter().for_each(|&slot| outbox.release(slot));
                    done += sent;
                }
                (Ok(_), Some(held)) => {
                    held.add(rest[0]);
                    done += 1;
                }
                (Err(error), _) if error.kind() == ErrorKind::WouldBlock => {
                    self.set_full(id, true)?;
                }
                (Err(error), held) => {
                    let slot = rest[0];
                    if held.is_some() {
                        self.after_refused_send(id, &error)?;
                    }
                    self.reactor.send_failed(slot, error);
                    done += 1;
                }
            }
        }
        let waiting = self.udp.batch.len() - done;
        self.udp.blocked.extend_from_slice(&self.udp.batch[done..]);
        self.udp.batch.clear();
        Ok(waiting)
    }

    #[cold]
    fn unblock(&mut self, id: SocketId) -> Result<()> {
        let outbox = &self.reactor.cx.outbox;
        self.udp.batch.extend(self.udp.blocked.extract_if(.., |slot| outbox.socket(*slot) == id));
        self.set_full(id, false)?;
        self.send_batch(id).map(drop)
    }

    /// Room is watched for only while it is wanted, as it would else be reported after every send.
    #[cold]
    fn set_full(&mut self, id: SocketId, full: bool) -> Result<()> {
        let watched = &mut self.udp.sockets[id.index()];
        watched.full = full;
        let (udp, token) = (&watched.socket.udp, Source::Socket.token(id.index()));
        self.reactor.count(Count::Syscalls, 1);
        let changed = match (watched.interest, full) {
            (Some(flags), true) => self.epoll.modify(udp, token, flags | EventFlags::OUT),
            (Some(flags), false) => self.epoll.modify(udp, token, flags),
            (None, true) => self.epoll.add(udp, token, EventFlags::OUT),
            (None, false) => self.epoll.delete(udp),
        };
        changed.map_err(Error::os("watch a socket for room"))
    }
}
