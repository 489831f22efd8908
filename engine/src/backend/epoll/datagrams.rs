//! UDP sockets, read and written in batches.

use std::io::ErrorKind;
use std::os::fd::AsFd;

use rustix::event::epoll::EventFlags;

use super::{Config, EventLoop, Source};
use crate::backend::Socket;
use crate::reactor::{Count, Slot};
use crate::sys::datagrams::{Receiver, Sender};
use crate::sys::socket::{Details, is_bounce};
use crate::{Error, Result, SocketId, Worker};

struct Watched {
    socket: Socket,
    /// Whether it is on the list of sockets to read, or never will be.
    listed: bool,
    /// Whether its send buffer is full, so that it is watched for room.
    full: bool,
}

pub(super) struct Datagrams {
    sockets: Vec<Watched>,
    batch_size: usize,
    /// Whether every socket stays listed, and epoll hears of one only while it is full.
    scan: bool,
    readable: Vec<SocketId>,
    writable: Vec<SocketId>,
    receiver: Receiver,
    sender: Sender,
    /// The sends in hand, all from one socket.
    batch: Vec<Slot>,
    /// Sends that wait for room in their sockets, oldest first.
    blocked: Vec<Slot>,
}

impl Datagrams {
    pub fn new(config: &Config, sockets: Vec<Socket>, slots: usize, capacity: usize) -> Self {
        let &Config { batch: batch_size, scan, .. } = config;
        let is_scanned = |id: &SocketId| scan && !sockets[id.index()].only_sends;
        let mut readable = Vec::with_capacity(sockets.len());
        readable.extend((0..sockets.len() as u32).map(SocketId).filter(is_scanned));
        let watched =
            |socket: Socket| Watched { listed: scan || socket.only_sends, socket, full: false };
        Self {
            batch_size,
            scan,
            readable,
            writable: Vec::with_capacity(sockets.len()),
            sockets: sockets.into_iter().map(watched).collect(),
            receiver: Receiver::new(batch_size, capacity),
            sender: Sender::new(batch_size),
            batch: Vec::with_capacity(slots),
            blocked: Vec::with_capacity(slots),
        }
    }

    #[inline]
    pub fn note(&mut self, index: usize, events: EventFlags) {
        let id = SocketId(index as u32);
        if events.contains(EventFlags::OUT) {
            self.writable.push(id);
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
        let socket = &self.udp.sockets[id.index()].socket;
        self.reactor.count(Count::Syscalls, 1);
        let received = if socket.details == Details::Control {
            self.udp.receiver.receive_with_control(socket.udp.as_fd())
        } else {
            self.udp.receiver.receive(socket.udp.as_fd(), socket.details == Details::Source)
        };
        let count = match received {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Err(error) if is_bounce(&error) => {
                self.reactor.bounced(id, error);
                return Ok(true);
            }
            result => result.map_err(Error::os("receive a datagram"))?,
        };
        if socket.details == Details::Control {
            self.deliver_with_control(id, count);
        } else {
            for index in 0..count {
                let (bytes, source) = self.udp.receiver.get(index);
                self.reactor.deliver(id, bytes, source);
            }
        }
        Ok(count == self.udp.batch_size)
    }

    #[inline(never)]
    fn deliver_with_control(&mut self, id: SocketId, count: usize) {
        for index in 0..count {
            let (bytes, source) = self.udp.receiver.get(index);
            self.reactor.deliver_with_control(id, bytes, source, self.udp.receiver.control(index));
        }
    }

    /// Sends all that is queued, with neighbours from one socket in one call.
    #[inline]
    pub fn flush_outbox(&mut self) -> Result<()> {
        while let Some(first) = self.reactor.cx.outbox.take() {
            let outbox = &mut self.reactor.cx.outbox;
            let id = outbox.socket(first);
            self.udp.batch.push(first);
            self.udp.batch.extend(std::iter::from_fn(|| outbox.take_from(id)));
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
            let (outbox, rest) = (&mut self.reactor.cx.outbox, &self.udp.batch[done..]);
            let socket = &self.udp.sockets[id.index()].socket;
            let sent = if socket.sends_control {
                let datagrams =
                    rest.iter().map(|&slot| (outbox.datagram(slot), outbox.control(slot)));
                self.udp.sender.send_with_control(socket.udp.as_fd(), datagrams)
            } else {
                let datagrams = rest.iter().map(|&slot| outbox.datagram(slot));
                self.udp.sender.send(socket.udp.as_fd(), datagrams)
            };
            match sent {
                Ok(sent) => {
                    rest[..sent].iter().for_each(|&slot| outbox.release(slot));
                    done += sent;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.set_full(id, true)?,
                Err(error) => {
                    self.reactor.send_failed(rest[0], error);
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
        let changed = match (self.udp.scan || watched.socket.only_sends, full) {
            (false, true) => self.epoll.modify(udp, token, self.input_flags | EventFlags::OUT),
            (false, false) => self.epoll.modify(udp, token, self.input_flags),
            (true, true) => self.epoll.add(udp, token, EventFlags::OUT),
            (true, false) => self.epoll.delete(udp),
        };
        changed.map_err(Error::os("watch a socket for room"))
    }
}
