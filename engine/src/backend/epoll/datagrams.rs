//! UDP sockets, read and written in batches.

use std::io::ErrorKind;
use std::os::fd::AsFd;

use rustix::event::epoll::EventFlags;

use super::Config;
use super::event_loop::{Core, Source};
use crate::backend::Socket;
use crate::reactor::{Count, Slot};
use crate::sys::datagrams::{Receiver, Sender};
use crate::sys::socket::is_bounce;
use crate::{Error, Result, SocketId, Worker};

struct Watched {
    socket: Socket,
    /// Whether it is on the list of sockets to read.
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
    pub fn new<W: Worker>(
        core: &Core<'_, W>,
        sockets: Vec<Socket>,
        config: &Config,
    ) -> Result<Self> {
        let &Config { batch: batch_size, scan, .. } = config;
        let mut readable = Vec::with_capacity(sockets.len());
        for (index, socket) in sockets.iter().enumerate() {
            if scan {
                readable.push(SocketId(index as u32));
                continue;
            }
            let watched = core.epoll.add(&socket.udp, Source::Socket.token(index), core.readable());
            watched.map_err(Error::os("watch a socket"))?;
        }
        let slots = core.reactor.cx.outbox.slots();
        let watched = |socket| Watched { socket, listed: scan, full: false };
        Ok(Self {
            batch_size,
            scan,
            readable,
            writable: Vec::with_capacity(sockets.len()),
            sockets: sockets.into_iter().map(watched).collect(),
            receiver: Receiver::new(batch_size, core.reactor.receive_capacity()),
            sender: Sender::new(batch_size),
            batch: Vec::with_capacity(slots),
            blocked: Vec::with_capacity(slots),
        })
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

    /// Reads each listed socket once, so that a busy one can't starve the others.
    #[inline]
    pub fn serve<W: Worker>(&mut self, core: &mut Core<'_, W>) -> Result<()> {
        while let Some(socket) = self.writable.pop() {
            self.unblock(core, socket)?;
        }
        let mut kept = 0;
        for position in 0..self.readable.len() {
            let id = self.readable[position];
            // No further edge will come for what a read has left behind.
            let again = (self.read(core, id)? && core.edge) || self.scan;
            self.sockets[id.index()].listed = again;
            self.readable[kept] = id;
            kept += usize::from(again);
            self.flush(core)?;
        }
        self.readable.truncate(kept);
        Ok(())
    }

    /// Says whether the socket may have more.
    #[inline]
    fn read<W: Worker>(&mut self, core: &mut Core<'_, W>, id: SocketId) -> Result<bool> {
        let socket = &self.sockets[id.index()].socket;
        core.count_syscalls(1);
        let received = if socket.packet_info {
            self.receiver.receive_with_packet_info(socket.udp.as_fd())
        } else {
            self.receiver.receive(socket.udp.as_fd(), socket.sources)
        };
        let count = match received {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Err(error) if is_bounce(&error) => {
                core.reactor.bounced(id, error);
                return Ok(true);
            }
            result => result.map_err(Error::os("receive a datagram"))?,
        };
        if socket.packet_info {
            self.deliver_with_packet_info(core, id, count);
        } else {
            for index in 0..count {
                let (bytes, source) = self.receiver.get(index);
                core.reactor.deliver(id, bytes, source);
            }
        }
        Ok(count == self.batch_size)
    }

    #[inline(never)]
    fn deliver_with_packet_info<W: Worker>(
        &self,
        core: &mut Core<'_, W>,
        id: SocketId,
        count: usize,
    ) {
        for index in 0..count {
            let ((bytes, source), local) =
                (self.receiver.get(index), self.receiver.packet_info(index));
            core.reactor.deliver_with_packet_info(id, bytes, source, local);
        }
    }

    /// Sends all that is queued, with neighbours from one socket in one call.
    #[inline]
    pub fn flush<W: Worker>(&mut self, core: &mut Core<'_, W>) -> Result<()> {
        while let Some(first) = core.reactor.cx.outbox.take() {
            let outbox = &mut core.reactor.cx.outbox;
            let id = outbox.socket(first);
            self.batch.push(first);
            self.batch.extend(std::iter::from_fn(|| outbox.take_from(id)));
            let waiting = self.send_batch(core, id)?;
            core.reactor.cx.counters.add(Count::SendsBlocked, waiting as u64);
        }
        Ok(())
    }

    /// Empties `batch`, and says how many of its sends have to wait for room.
    fn send_batch<W: Worker>(&mut self, core: &mut Core<'_, W>, id: SocketId) -> Result<usize> {
        let mut done = 0;
        while done < self.batch.len() && !self.sockets[id.index()].full {
            core.count_syscalls(1);
            let (outbox, rest) = (&mut core.reactor.cx.outbox, &self.batch[done..]);
            let socket = &self.sockets[id.index()].socket;
            let sent = if socket.packet_info {
                let datagrams =
                    rest.iter().map(|&slot| (outbox.datagram(slot), outbox.packet_info(slot)));
                self.sender.send_with_packet_info(socket.udp.as_fd(), datagrams)
            } else {
                self.sender.send(socket.udp.as_fd(), rest.iter().map(|&slot| outbox.datagram(slot)))
            };
            match sent {
                Ok(sent) => {
                    rest[..sent].iter().for_each(|&slot| outbox.release(slot));
                    done += sent;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.set_full(core, id, true)?;
                }
                Err(error) => {
                    core.reactor.send_failed(rest[0], error);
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
    fn unblock<W: Worker>(&mut self, core: &mut Core<'_, W>, id: SocketId) -> Result<()> {
        let outbox = &core.reactor.cx.outbox;
        self.batch.extend(self.blocked.extract_if(.., |slot| outbox.socket(*slot) == id));
        self.set_full(core, id, false)?;
        self.send_batch(core, id).map(drop)
    }

    /// Room is watched for only while it is wanted, as it would else be reported after every send.
    #[cold]
    fn set_full<W: Worker>(
        &mut self,
        core: &mut Core<'_, W>,
        id: SocketId,
        full: bool,
    ) -> Result<()> {
        let watched = &mut self.sockets[id.index()];
        watched.full = full;
        let (udp, token) = (&watched.socket.udp, Source::Socket.token(id.index()));
        core.count_syscalls(1);
        let changed = match (self.scan, full) {
            (false, true) => core.epoll.modify(udp, token, core.readable() | EventFlags::OUT),
            (false, false) => core.epoll.modify(udp, token, core.readable()),
            (true, true) => core.epoll.add(udp, token, EventFlags::OUT),
            (true, false) => core.epoll.delete(udp),
        };
        changed.map_err(Error::os("watch a socket for room"))
    }
}
