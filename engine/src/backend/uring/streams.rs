//! Listeners and streams.
//!
//! A stream has at most one send under way, as two would interleave their bytes, and always asks
//! for its completion, as a short send counts as a success. Its socket is closed only when no
//! request names it, and its slot is freed only when the kernel holds none of its bytes.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::ptr::null_mut;

use io_uring::types::Fd;
use io_uring::{cqueue, opcode};
use rustix::net::{self, Shutdown};
use socket2::Socket;

use super::buffers::Buffers;
use super::refusal::check_zero_copy;
use super::ring::{Completion, Op, Ring};
use super::zero_copy::ZeroCopyInFlight;
use super::{Config, EventLoop};
use crate::Worker;
use crate::reactor::{Connection, Count, Demand, Reactor};
use crate::sys::stream::{StreamSockets, check_peer};

const GROUP: u16 = 1;

#[derive(Default)]
struct Stream {
    fd: Option<OwnedFd>,
    connecting: bool,
    receiving: bool,
    /// The length of the send that is under way.
    sending: Option<usize>,
    /// Cancels that have yet to complete.
    cancels: u8,
    /// Whether its receive request has brought bytes.
    served: bool,
    /// Whether its multishot receive last stopped short of bytes that were there.
    may_be_stalled: bool,
}

pub(super) struct Streams {
    listeners: Vec<Socket>,
    sockets: StreamSockets,
    /// Listeners without an accept request. After a shortage they wait here for a while.
    unarmed: Vec<usize>,
    table: Box<[Stream]>,
    /// One for each stream, if sends are zero-copy.
    zero_copy: Box<[ZeroCopyInFlight]>,
    buffers: Buffers,
    multishot: bool,
    /// After how many bytes a multishot receive ends, or 0 if the kernel can't be told.
    receive_limit: u32,
    /// Unless task work is deferred, it looks like a signal, and a read at a TCP urgent byte then
    /// gives `EAGAIN`. A multishot receive waits for new bytes after that, but a single one retries.
    can_stall: bool,
}

impl Streams {
    /// # Safety
    ///
    /// The result must not be dropped before `ring` has been quiesced.
    pub unsafe fn new(
        config: &Config,
        ring: &Ring,
        listeners: Vec<Socket>,
        sockets: StreamSockets,
        count: usize,
        read_size: usize,
    ) -> io::Result<Self> {
        let zero_copy_streams = if config.modes.zero_copy { count } else { 0 };
        Ok(Self {
            unarmed: (0..listeners.len()).collect(),
            listeners,
            sockets,
            table: (0..count).map(|_| Stream::default()).collect(),
            zero_copy: vec![ZeroCopyInFlight::default(); zero_copy_streams].into(),
            // SAFETY: the caller's promise.
            buffers: unsafe {
                Buffers::new(&ring.uring, GROUP, config.buffer_ring(), count, read_size)?
            },
            multishot: config.modes.multishot,
            receive_limit: config.receive_limit,
            can_stall: !config.modes.defer_taskrun,
        })
    }

    /// What is under way on a stream, each with its tag.
    fn requests(&self, index: usize) -> impl Iterator<Item = (Op, u8)> + use<> {
        let stream = &self.table[index];
        let tag = self.zero_copy.get(index).and_then(ZeroCopyInFlight::next_tag).unwrap_or(0);
        let connect = stream.connecting.then_some((Op::Connect, 0));
        let read = stream.receiving.then_some((Op::Read, 0));
        [connect, read, stream.sending.map(|_| (Op::Write, tag))].into_iter().flatten()
    }
}

impl<W: Worker> EventLoop<'_, W> {
    pub fn start_streams(&mut self, connections: Vec<OwnedFd>) -> io::Result<()> {
        for (index, fd) in connections.into_iter().enumerate() {
            self.install_connected(index, fd)?;
            self.meet_demand(index)?;
        }
        self.arm_listeners()
    }

    fn arm_listeners(&mut self) -> io::Result<()> {
        while let Some(listener) = self.streams.unarmed.pop() {
            let (fd, flags) =
                (Fd(self.streams.listeners[listener].as_raw_fd()), libc::SOCK_CLOEXEC);
            // Plain descriptors, since a connection may have to move to another core's ring.
            let accept = if self.streams.multishot {
                opcode::AcceptMulti::new(fd).flags(flags).build()
            } else {
                opcode::Accept::new(fd, null_mut(), null_mut()).flags(flags).build()
            };
            // SAFETY: it points at nothing.
            unsafe { self.ring.push(accept, Op::Accept, listener as u32)? };
        }
        Ok(())
    }

    fn install_connected(&mut self, index: usize, fd: OwnedFd) -> io::Result<()> {
        self.reactor.established(index, fd.as_fd())?;
        self.install(index, fd)
    }

    fn install(&mut self, index: usize, fd: OwnedFd) -> io::Result<()> {
        let fd = self.streams.table[index].fd.insert(fd).as_raw_fd();
        self.files.set_stream(&mut self.ring, index, fd)
    }

    /// Takes the connections that other cores have handed over.
    #[inline]
    pub fn adopt_streams(&mut self) -> io::Result<()> {
        while let Some((index, connection)) = self.reactor.adopt(drop) {
            self.install_connected(index, connection.into_fd())?;
        }
        Ok(())
    }

    pub fn on_accept(
        &mut self,
        completion: &Completion,
        fd: io::Result<OwnedFd>,
    ) -> io::Result<()> {
        match fd {
            Ok(fd) => {
                if let Some((index, connection)) = self.reactor.accepted(Connection::Real(fd)) {
                    self.install_connected(index, connection.into_fd())?;
                }
            }
            Err(error) => self.reactor.accept_failed(error)?,
        }
        if !cqueue::more(completion.flags) {
            self.streams.unarmed.push(completion.index as usize);
        }
        Ok(())
    }

    #[inline]
    pub fn on_read(&mut self, completion: &Completion) -> io::Result<()> {
        let (index, reactor) = (completion.index as usize, &mut *self.reactor);
        self.streams.buffers.consume(completion, |received| match received {
            Ok(bytes) => reactor.received(index, bytes),
            Err(_) if completion.result == -libc::ENOBUFS => {
                reactor.count(Count::BufferExhaustions, 1);
            }
            Err(error) => fail(reactor, index, error),
        });
        let stream = &mut self.streams.table[index];
        stream.served |= completion.result >= 0;
        if self.streams.can_stall && completion.result > 0 {
            stream.may_be_stalled = cqueue::more(completion.flags)
                && cqueue::sock_nonempty(completion.flags)
                && (completion.result as usize) < self.streams.buffers.size;
            if stream.may_be_stalled {
                reactor.cx.streams.mark_changed(index);
            }
        }
        if !cqueue::more(completion.flags) {
            stream.receiving = false;
            // One that got no buffer is armed before the others, so that it doesn't starve.
            if !std::mem::take(&mut stream.served) {
                return self.meet_demand(index);
            }
            reactor.cx.streams.mark_changed(index);
        }
        Ok(())
    }

    #[inline]
    pub fn on_write(&mut self, completion: &Completion) -> io::Result<()> {
        let (index, cx) = (completion.index as usize, &mut self.reactor.cx);
        cx.streams.mark_changed(index);
        if cqueue::notif(completion.flags) {
            cx.streams.release(index, self.streams.zero_copy[index].on_notice(completion.tag));
            return Ok(());
        }
        let offered = self.streams.table[index].sending.take().expect("a send was under way");
        let len = *completion.outcome().as_ref().unwrap_or(&0);
        cx.counters.add(Count::SendsBlocked, (len < offered).into());
        cx.streams.mark_sent(index, len);
        let free = match self.streams.zero_copy.get_mut(index) {
            Some(in_flight) => in_flight.on_sent(len, cqueue::more(completion.flags)),
            None => len,
        };
        cx.streams.release(index, free);
        if !self.streams.zero_copy.is_empty() {
            check_zero_copy(completion.result)?;
        }
        if let Err(error) = completion.outcome() {
            fail(self.reactor, index, error);
        }
        Ok(())
    }

    pub fn on_connect(&mut self, completion: &Completion) {
        let index = completion.index as usize;
        let peer = self.streams.sockets.peer(self.reactor.cx.streams.peer(index));
        let stream = &mut self.streams.table[index];
        stream.connecting = false;
        let fd = stream.fd.as_ref().expect("a request keeps its socket open");
        self.reactor.count(Count::Syscalls, 1);
        let outcome = completion.outcome().and_then(|_| check_peer(fd, &peer));
        match outcome.and_then(|()| self.reactor.established(index, fd.as_fd())) {
            Ok(()) => self.reactor.connected(index),
            Err(error) => fail(self.reactor, index, error),
        }
    }

    /// A cancel misses a request that is between two attempts, and is then made again.
    pub fn on_cancel(&mut self, completion: &Completion) {
        self.streams.table[completion.index as usize].cancels -= 1;
        self.reactor.cx.streams.mark_changed(completion.index as usize);
    }

    #[inline]
    pub fn flush_streams(&mut self) -> io::Result<()> {
        while let Some(index) = self.reactor.cx.streams.take_changed() {
            self.meet_demand(index)?;
        }
        if !self.streams.unarmed.is_empty() && self.reactor.may_accept() {
            self.arm_listeners()?;
        }
        Ok(())
    }

    #[inline]
    fn meet_demand(&mut self, index: usize) -> io::Result<()> {
        match self.reactor.cx.streams.demand(index) {
            Demand::Connect if self.streams.table[index].fd.is_none() => self.connect(index),
            Demand::Nothing | Demand::Connect => Ok(()),
            Demand::Transfer { read, write, shut } => {
                if write && self.streams.table[index].sending.is_none() {
                    self.send(index)?;
                }
                if shut {
                    self.shut_down(index);
                }
                self.set_receiving(index, read)
            }
            Demand::Close { reset } => self.close(index, reset),
        }
    }

    fn connect(&mut self, index: usize) -> io::Result<()> {
        let peer = self.streams.sockets.peer(self.reactor.cx.streams.peer(index));
        let (socket, calls) = self.streams.sockets.open(&peer, false)?;
        self.ring.counts.syscalls += calls;
        self.install(index, socket.into())?;
        self.streams.table[index].connecting = true;
        let peer = self.reactor.cx.streams.peer(index);
        let (address, len) = match &self.streams.sockets.unix_peer {
            Some(path) => (path.as_ptr().cast(), path.len()),
            None => (peer.as_ptr(), peer.len()),
        };
        let connect = opcode::Connect::new(self.files.stream(index), address, len).build();
        // SAFETY: either address stays in place until the stream is freed, as the loop doesn't move.
        unsafe { self.ring.push(connect.flags(self.files.flags), Op::Connect, index as u32) }
    }

    #[inline]
    fn send(&mut self, index: usize) -> io::Result<()> {
        let (fd, unsent) = (self.files.stream(index), self.reactor.cx.streams.unsent(index));
        let (bytes, len, flags) = (unsent.as_ptr(), unsent.len() as u32, libc::MSG_NOSIGNAL);
        let (send, tag) = match self.streams.zero_copy.get(index).map(ZeroCopyInFlight::next_tag) {
            None => (opcode::Send::new(fd, bytes, len).flags(flags).build(), 0),
            Some(Some(tag)) => (opcode::SendZc::new(fd, bytes, len).flags(flags).build(), tag),
            // The next notice marks the stream as changed.
            Some(None) => return Ok(()),
        };
        self.streams.table[index].sending = Some(unsent.len());
        // SAFETY: the bytes stay as they are until they are released.
        unsafe { self.ring.push_tagged(send.flags(self.files.flags), Op::Write, index as u32, tag) }
    }

    fn shut_down(&mut self, index: usize) {
        let fd = self.streams.table[index].fd.as_ref().expect("an open stream has its socket");
        // The ring would give this to a worker thread.
        self.ring.counts.syscalls += 1;
        self.reactor.cx.streams.mark_shut(index);
        if let Err(error) = net::shutdown(fd, Shutdown::Write) {
            self.reactor.stream_failed(index, error.into());
        }
    }

    #[inline]
    fn set_receiving(&mut self, index: usize, wanted: bool) -> io::Result<()> {
        let stream = &mut self.streams.table[index];
        if wanted && !stream.receiving {
            stream.receiving = true;
            let is_multishot =
                self.streams.multishot && !std::mem::take(&mut stream.may_be_stalled);
            let multishot = is_multishot.then_some(self.streams.receive_limit);
            let receive =
                self.streams.buffers.request(self.files.stream(index), index, multishot, 0);
            // SAFETY: the buffers don't move, and are kept until the ring is quiesced.
            unsafe { self.ring.push(receive.flags(self.files.flags), Op::Read, index as u32)? };
        } else if (!wanted || stream.may_be_stalled)
            && stream.receiving
            && self.streams.multishot
            && stream.cancels == 0
        {
            stream.cancels += 1;
            self.ring.cancel(Op::Read, index as u32, 0)?;
        }
        Ok(())
    }

    fn close(&mut self, index: usize, reset: bool) -> io::Result<()> {
        if self.streams.table[index].cancels > 0 {
            return Ok(());
        }
        for (op, tag) in self.streams.requests(index) {
            self.streams.table[index].cancels += 1;
            self.ring.cancel(op, index as u32, tag)?;
        }
        if self.streams.table[index].cancels > 0 {
            return Ok(());
        }
        if let Some(fd) = self.streams.table[index].fd.take() {
            self.reactor.closing(index);
            self.files.close_stream(&mut self.ring, index, fd, reset)?;
        }
        if self.streams.zero_copy.get(index).is_none_or(ZeroCopyInFlight::is_empty) {
            self.reactor.free(index);
        }
        Ok(())
    }

    /// Adds the requests that are left to cancel. Every request must have been submitted.
    pub fn abandon_streams(&mut self, requests: &mut Vec<(Op, u32, u8)>) -> io::Result<()> {
        let accepts =
            (0..self.streams.listeners.len() as u32).map(|listener| (Op::Accept, listener, 0));
        requests.extend(accepts);
        for index in 0..self.streams.table.len() {
            requests.extend(self.streams.requests(index).map(|(op, tag)| (op, index as u32, tag)));
            let stream = &mut self.streams.table[index];
            // Zero-copy bytes that a peer never takes come back only through a reset.
            let in_flight = self.streams.zero_copy.get(index);
            let lends = in_flight.is_some_and(|own| stream.sending.is_some() || !own.is_empty());
            if let Some(fd) = stream.fd.take_if(|_| lends) {
                self.files.close_stream(&mut self.ring, index, fd, true)?;
            }
        }
        Ok(())
    }
}

/// A request that was cancelled has done what was asked of it.
fn fail<W: Worker>(reactor: &mut Reactor<W>, index: usize, error: io::Error) {
    reactor.cx.streams.mark_changed(index);
    if error.raw_os_error() != Some(libc::ECANCELED) {
        reactor.stream_failed(index, error);
    }
}
