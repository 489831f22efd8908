//! TCP listeners and streams.
//!
//! A stream has at most one send under way, as two would interleave their bytes, and always asks
//! for its completion, as a short send counts as a success. Its socket is closed only when no
//! request names it, and its place is freed only when the kernel holds none of its bytes.
#![allow(unsafe_code)]

use std::io;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};

use io_uring::types::Fd;
use io_uring::{cqueue, opcode};
use rustix::net::{self, Shutdown};

use super::Config;
use super::buffers::Buffers;
use super::files::Files;
use super::loans::Loans;
use super::refusal::check_zero_copy;
use super::ring::{Completion, Op, Ring};
use crate::Worker;
use crate::reactor::{Connection, Count, Demand, Reactor};
use crate::sys::tcp;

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
}

/// What the streams work with.
pub(super) struct Core<'a, W: Worker> {
    pub reactor: &'a mut Reactor<W>,
    pub ring: &'a mut Ring,
    pub files: &'a mut Files,
}

pub(super) struct Streams {
    listeners: Vec<TcpListener>,
    /// Listeners without an accept request. After a shortage they wait here for a while.
    unarmed: Vec<usize>,
    table: Box<[Stream]>,
    /// One for each stream, if sends are zero-copy.
    loans: Box<[Loans]>,
    buffers: Buffers,
    multishot: bool,
    /// After how many bytes a multishot receive ends, or 0 if the kernel can't be told.
    receive_limit: u32,
}

impl Streams {
    /// # Safety
    ///
    /// The result must not be dropped before `ring` has been quiesced.
    pub unsafe fn new(
        config: &Config,
        ring: &Ring,
        listeners: Vec<TcpListener>,
        count: usize,
        [read_size, buffer_size]: [usize; 2],
    ) -> io::Result<Self> {
        Ok(Self {
            unarmed: (0..listeners.len()).collect(),
            listeners,
            table: (0..count).map(|_| Stream::default()).collect(),
            loans: vec![Loans::default(); if config.modes.zero_copy { count } else { 0 }].into(),
            // SAFETY: the caller's promise.
            buffers: unsafe {
                Buffers::new(&ring.uring, GROUP, config.buffer_ring(), count, read_size)?
            },
            multishot: config.modes.multishot,
            receive_limit: if config.limits_receives { buffer_size as u32 } else { 0 },
        })
    }

    pub fn start<W: Worker>(
        &mut self,
        core: &mut Core<'_, W>,
        connections: Vec<OwnedFd>,
    ) -> io::Result<()> {
        for (index, fd) in connections.into_iter().enumerate() {
            self.install(core, index, fd)?;
            self.meet_demand(core, index)?;
        }
        self.arm_listeners(core.ring)
    }

    fn arm_listeners(&mut self, ring: &mut Ring) -> io::Result<()> {
        while let Some(listener) = self.unarmed.pop() {
            self.arm_listener(ring, listener)?;
        }
        Ok(())
    }

    fn arm_listener(&self, ring: &mut Ring, listener: usize) -> io::Result<()> {
        let (fd, flags) = (Fd(self.listeners[listener].as_raw_fd()), libc::SOCK_CLOEXEC);
        // Plain descriptors, since a connection may have to move to another core's ring.
        let accept = if self.multishot {
            opcode::AcceptMulti::new(fd).flags(flags).build()
        } else {
            opcode::Accept::new(fd, std::ptr::null_mut(), std::ptr::null_mut()).flags(flags).build()
        };
        // SAFETY: it points at nothing.
        unsafe { ring.push(accept, Op::Accept, listener as u32) }
    }

    fn install<W: Worker>(
        &mut self,
        core: &mut Core<'_, W>,
        index: usize,
        fd: OwnedFd,
    ) -> io::Result<()> {
        core.files.set_stream(core.ring, index, Some(self.table[index].fd.insert(fd)))
    }

    /// Takes the connections that other cores have handed over.
    #[inline]
    pub fn adopt<W: Worker>(&mut self, core: &mut Core<'_, W>) -> io::Result<()> {
        while let Some((index, connection)) = core.reactor.adopt() {
            self.install(core, index, connection.into_fd())?;
        }
        Ok(())
    }

    pub fn accepted<W: Worker>(
        &mut self,
        core: &mut Core<'_, W>,
        completion: &Completion,
        outcome: io::Result<OwnedFd>,
    ) -> io::Result<()> {
        match outcome {
            Ok(fd) => {
                if let Some((index, connection)) = core.reactor.accepted(Connection::Real(fd)) {
                    self.install(core, index, connection.into_fd())?;
                }
            }
            Err(error) => core.reactor.accept_failed(error)?,
        }
        if !cqueue::more(completion.flags) {
            self.unarmed.push(completion.index as usize);
        }
        Ok(())
    }

    #[inline]
    pub fn received<W: Worker>(
        &mut self,
        core: &mut Core<'_, W>,
        completion: &Completion,
    ) -> io::Result<()> {
        let (index, reactor) = (completion.index as usize, &mut *core.reactor);
        self.buffers.consume(completion, |received| match received {
            Ok(bytes) => reactor.received(index, bytes),
            Err(_) if completion.result == -libc::ENOBUFS => {
                reactor.cx.counters.add(Count::BufferExhaustions, 1);
            }
            Err(error) => fail(reactor, index, error),
        });
        let stream = &mut self.table[index];
        stream.served |= completion.result >= 0;
        if !cqueue::more(completion.flags) {
            stream.receiving = false;
            // One that went empty-handed is armed before the others, so that it doesn't starve.
            if !std::mem::take(&mut stream.served) {
                return self.meet_demand(core, index);
            }
            reactor.cx.streams.mark_changed(index);
        }
        Ok(())
    }

    #[inline]
    pub fn sent<W: Worker>(
        &mut self,
        reactor: &mut Reactor<W>,
        completion: &Completion,
    ) -> io::Result<()> {
        let (index, cx) = (completion.index as usize, &mut reactor.cx);
        cx.streams.mark_changed(index);
        if cqueue::notif(completion.flags) {
            cx.streams.release(index, self.loans[index].repay(completion.tag));
            return Ok(());
        }
        let offered = self.table[index].sending.take().expect("a send was under way");
        let len = *completion.outcome().as_ref().unwrap_or(&0);
        cx.counters.add(Count::SendsBlocked, (len < offered).into());
        cx.streams.mark_sent(index, len);
        let free = match self.loans.get_mut(index) {
            Some(loans) => loans.lend(len, cqueue::more(completion.flags)),
            None => len,
        };
        cx.streams.release(index, free);
        if !self.loans.is_empty() {
            check_zero_copy(completion.result)?;
        }
        if let Err(error) = completion.outcome() {
            fail(reactor, index, error);
        }
        Ok(())
    }

    pub fn connected<W: Worker>(&mut self, reactor: &mut Reactor<W>, completion: &Completion) {
        let index = completion.index as usize;
        let (stream, peer) = (&mut self.table[index], *reactor.cx.streams.peer(index));
        stream.connecting = false;
        let fd = stream.fd.as_ref().expect("a request keeps its socket open");
        reactor.cx.counters.add(Count::Syscalls, 1);
        match completion.outcome().and_then(|_| tcp::check_peer(fd, peer.into())) {
            Ok(()) => reactor.connected(index),
            Err(error) => fail(reactor, index, error),
        }
    }

    /// A cancel misses a request that is between two attempts, and is then made again.
    pub fn cancelled<W: Worker>(&mut self, reactor: &mut Reactor<W>, completion: &Completion) {
        self.table[completion.index as usize].cancels -= 1;
        reactor.cx.streams.mark_changed(completion.index as usize);
    }

    #[inline]
    pub fn flush<W: Worker>(&mut self, core: &mut Core<'_, W>) -> io::Result<()> {
        while let Some(index) = core.reactor.cx.streams.take_changed() {
            self.meet_demand(core, index)?;
        }
        if !self.unarmed.is_empty() && core.reactor.may_accept() {
            self.arm_listeners(core.ring)?;
        }
        Ok(())
    }

    #[inline]
    fn meet_demand<W: Worker>(&mut self, core: &mut Core<'_, W>, index: usize) -> io::Result<()> {
        match core.reactor.cx.streams.demand(index) {
            Demand::Connect if self.table[index].fd.is_none() => self.connect(core, index),
            Demand::Nothing | Demand::Connect => Ok(()),
            Demand::Transfer { read, write, shut } => {
                if write && self.table[index].sending.is_none() {
                    self.send(core, index)?;
                }
                if shut {
                    self.shut_down(core, index);
                }
                self.set_receiving(core, index, read)
            }
            Demand::Close { reset } => self.close(core, index, reset),
        }
    }

    fn connect<W: Worker>(&mut self, core: &mut Core<'_, W>, index: usize) -> io::Result<()> {
        core.ring.counts.syscalls += tcp::CALLS_TO_OPEN;
        let socket = tcp::open((*core.reactor.cx.streams.peer(index)).into(), false)?;
        self.install(core, index, socket.into())?;
        self.table[index].connecting = true;
        let peer = core.reactor.cx.streams.peer(index);
        let connect = opcode::Connect::new(core.files.stream(index), peer.as_ptr(), peer.len());
        // SAFETY: the address stays as it is until the stream is freed.
        unsafe {
            core.ring.push(connect.build().flags(core.files.flags), Op::Connect, index as u32)
        }
    }

    #[inline]
    fn send<W: Worker>(&mut self, core: &mut Core<'_, W>, index: usize) -> io::Result<()> {
        let (fd, unsent) = (core.files.stream(index), core.reactor.cx.streams.unsent(index));
        let (bytes, len, flags) = (unsent.as_ptr(), unsent.len() as u32, libc::MSG_NOSIGNAL);
        let (send, tag) = match self.loans.get(index).map(Loans::next_tag) {
            None => (opcode::Send::new(fd, bytes, len).flags(flags).build(), 0),
            Some(Some(tag)) => (opcode::SendZc::new(fd, bytes, len).flags(flags).build(), tag),
            // The next repayment comes back here.
            Some(None) => return Ok(()),
        };
        self.table[index].sending = Some(unsent.len());
        // SAFETY: the bytes stay as they are until they are released.
        unsafe { core.ring.push_tagged(send.flags(core.files.flags), Op::Write, index as u32, tag) }
    }

    fn shut_down<W: Worker>(&mut self, core: &mut Core<'_, W>, index: usize) {
        let fd = self.table[index].fd.as_ref().expect("an open stream has its socket");
        // The ring would give this to a worker thread.
        core.ring.counts.syscalls += 1;
        core.reactor.cx.streams.mark_shut(index);
        if let Err(error) = net::shutdown(fd, Shutdown::Write) {
            core.reactor.stream_failed(index, error.into());
        }
    }

    #[inline]
    fn set_receiving<W: Worker>(
        &mut self,
        core: &mut Core<'_, W>,
        index: usize,
        wanted: bool,
    ) -> io::Result<()> {
        let stream = &mut self.table[index];
        if wanted && !stream.receiving {
            stream.receiving = true;
            let receive = self.buffers.request(
                core.files.stream(index),
                index,
                self.multishot.then_some(self.receive_limit),
                0,
            );
            // SAFETY: the buffers don't move, and are kept until the ring is quiesced.
            unsafe { core.ring.push(receive.flags(core.files.flags), Op::Read, index as u32)? };
        } else if !wanted && stream.receiving && self.multishot && stream.cancels == 0 {
            stream.cancels += 1;
            core.ring.cancel(Op::Read, index as u32, 0)?;
        }
        Ok(())
    }

    fn close<W: Worker>(
        &mut self,
        core: &mut Core<'_, W>,
        index: usize,
        reset: bool,
    ) -> io::Result<()> {
        if self.table[index].cancels > 0 {
            return Ok(());
        }
        for (op, tag) in self.requests(index) {
            self.table[index].cancels += 1;
            core.ring.cancel(op, index as u32, tag)?;
        }
        if self.table[index].cancels > 0 {
            return Ok(());
        }
        if let Some(fd) = self.table[index].fd.take() {
            core.files.close_stream(core.ring, index, fd, reset)?;
        }
        if self.loans.get(index).is_none_or(Loans::is_empty) {
            core.reactor.free(index);
        }
        Ok(())
    }

    /// What is under way on a stream, each with its tag.
    fn requests(&self, index: usize) -> impl Iterator<Item = (Op, u8)> + use<> {
        let stream = &self.table[index];
        let tag = self.loans.get(index).and_then(Loans::next_tag).unwrap_or(0);
        let connect = stream.connecting.then_some((Op::Connect, 0));
        let read = stream.receiving.then_some((Op::Read, 0));
        [connect, read, stream.sending.map(|_| (Op::Write, tag))].into_iter().flatten()
    }

    /// Adds the requests that are left to cancel. Every request must have been submitted.
    pub fn abandon<W: Worker>(
        &mut self,
        core: &mut Core<'_, W>,
        requests: &mut Vec<(Op, u32, u8)>,
    ) -> io::Result<()> {
        let accepts = (0..self.listeners.len() as u32).map(|listener| (Op::Accept, listener, 0));
        requests.extend(accepts);
        for index in 0..self.table.len() {
            requests.extend(self.requests(index).map(|(op, tag)| (op, index as u32, tag)));
            let stream = &mut self.table[index];
            // Zero-copy bytes that a peer never takes come back only through a reset.
            let lends = self
                .loans
                .get(index)
                .is_some_and(|loans| stream.sending.is_some() || !loans.is_empty());
            if let Some(fd) = stream.fd.take_if(|_| lends) {
                core.files.close_stream(core.ring, index, fd, true)?;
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
