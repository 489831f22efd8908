//! Keeping one receive request on every socket.
//!
//! With a buffer ring the kernel picks a buffer for each datagram. Without one, each socket has a
//! buffer of its own, which is not offered again before its datagram has been delivered.
#![allow(unsafe_code)]

use std::io;

use io_uring::types::RecvMsgOut;
use io_uring::{cqueue, opcode, squeue};

use super::Config;
use super::buffers::{Buffers, GROUP};
use super::files::Files;
use super::message::Message;
use super::ring::{Completion, Op, Ring};
use crate::backend::Socket;
use crate::reactor::{Count, Reactor};
use crate::{Address, SocketId, Worker};

/// What a multishot `recvmsg` puts before the payload: a header, and the sender's address.
const PREAMBLE: usize = 16 + Address::CAPACITY;

pub(super) struct Receives {
    buffers: Buffers,
    /// Whether each socket wants its senders' addresses.
    sources: Box<[bool]>,
    /// One for each socket, if any of them does.
    messages: Box<[Message]>,
    /// Whether each socket's request has brought a datagram.
    served: Box<[bool]>,
    /// Served sockets whose requests have ended in this turn.
    ended: Vec<SocketId>,
    buffer_ring: bool,
    multishot: bool,
}

impl Receives {
    /// # Safety
    ///
    /// The result must not be dropped before `ring` has been quiesced.
    pub unsafe fn new(
        config: &Config,
        ring: &Ring,
        sockets: &[Socket],
        capacity: usize,
    ) -> io::Result<Self> {
        let (buffer_ring, multishot) = (config.modes.buffer_ring, config.modes.multishot);
        let sources: Box<[bool]> = sockets.iter().map(|socket| socket.sources).collect();
        let any_sources = sources.contains(&true);
        let size = capacity + if any_sources && multishot { PREAMBLE } else { 0 };
        let count = if buffer_ring { config.buffers } else { sockets.len() };
        let mut buffers = Buffers::new(count, size)?;
        if buffer_ring {
            // SAFETY: the caller's promise.
            unsafe { buffers.register(&ring.uring)? };
        }
        let messages = Message::many(if any_sources { sockets.len() } else { 0 });
        let (served, ended) =
            (vec![false; sockets.len()].into(), Vec::with_capacity(sockets.len()));
        Ok(Self { buffers, sources, messages, served, ended, buffer_ring, multishot })
    }

    /// Asks for datagrams on a socket that has no receive request.
    #[inline]
    pub fn arm(&mut self, ring: &mut Ring, files: &Files, socket: SocketId) -> io::Result<()> {
        let (fd, index, size) = (files.get(socket), socket.index(), self.buffers.size());
        let (buffer, select) = if self.buffer_ring {
            (std::ptr::null_mut(), squeue::Flags::BUFFER_SELECT)
        } else {
            (self.buffers.address(index), squeue::Flags::empty())
        };
        let message = self.sources[index].then(|| self.messages[index].for_receiving(buffer, size));
        let entry = match (message, self.multishot) {
            (None, true) => opcode::RecvMulti::new(fd, GROUP).build(),
            (None, false) => opcode::Recv::new(fd, buffer, size as u32).buf_group(GROUP).build(),
            (Some(message), true) => opcode::RecvMsgMulti::new(fd, message, GROUP).build(),
            (Some(message), false) => opcode::RecvMsg::new(fd, message).buf_group(GROUP).build(),
        };
        // SAFETY: the buffers and messages are boxed, and are kept until the ring is quiesced.
        unsafe { ring.push(entry.flags(files.flags | select), Op::Receive, socket.0) }
    }

    /// Arms the served sockets again. They come after those that went empty-handed, or else one
    /// busy socket could take all buffers in every turn.
    #[inline]
    pub fn arm_served(&mut self, ring: &mut Ring, files: &Files) -> io::Result<()> {
        for position in 0..self.ended.len() {
            self.arm(ring, files, self.ended[position])?;
        }
        self.ended.clear();
        Ok(())
    }

    /// Delivers a completion's datagram.
    #[inline]
    pub fn complete<W: Worker>(
        &mut self,
        completion: &Completion,
        ring: &mut Ring,
        files: &Files,
        reactor: &mut Reactor<W>,
    ) -> io::Result<()> {
        let socket = SocketId(completion.index);
        let selected = cqueue::buffer_select(completion.flags);
        if completion.result == -libc::ENOBUFS {
            reactor.cx.counters.add(Count::BufferExhaustions, 1);
        } else {
            let len = completion.outcome()?;
            self.served[socket.index()] = true;
            let own = (!self.buffer_ring).then_some(socket.index());
            // SAFETY: this completion hands the buffer over. An empty datagram may have taken none.
            let filled = |id| unsafe { self.buffers.filled(id, len) };
            let bytes = selected.map(usize::from).or(own).map_or(&[][..], filled);
            if self.sources[socket.index()] {
                self.deliver_with_source(socket, bytes, reactor)?;
            } else {
                reactor.deliver(socket, bytes, None);
            }
        }
        if let Some(id) = selected {
            self.buffers.provide(id);
        }
        if cqueue::more(completion.flags) {
            Ok(())
        } else if std::mem::take(&mut self.served[socket.index()]) {
            self.ended.push(socket);
            Ok(())
        } else {
            self.arm(ring, files, socket)
        }
    }

    fn deliver_with_source<W: Worker>(
        &self,
        socket: SocketId,
        bytes: &[u8],
        reactor: &mut Reactor<W>,
    ) -> io::Result<()> {
        let message = &self.messages[socket.index()];
        if self.multishot {
            let parts = RecvMsgOut::parse(bytes, &message.header)
                .map_err(|()| io::Error::other("a message is shorter than its header"))?;
            let source = Address::from_bytes(parts.name_data());
            reactor.deliver(socket, parts.payload_data(), Some(&source));
        } else {
            reactor.deliver(socket, bytes, Some(&message.source));
        }
        Ok(())
    }
}
