//! What a backend reports of UDP sockets, and the worker's events that follow from it.

use std::io;

use super::segments::LONGEST_RECEIVE;
use super::{Count, Datagram, Limits, Reactor, Slot, SocketId, Worker};
use crate::Address;
use crate::sys::control::{self, SendControl};

/// At least one byte more than any datagram should have, so that a longer one shows.
pub(crate) fn receive_capacity(limits: &Limits) -> usize {
    if limits.offload.gro { LONGEST_RECEIVE } else { limits.datagram_size + 1 }
}

impl<W: Worker> Reactor<W> {
    pub fn receive_capacity(&self) -> usize {
        self.state.receive_capacity
    }

    /// Hands over a datagram that was read into [`Self::receive_capacity`] bytes or more.
    #[inline]
    pub fn deliver(&mut self, socket: SocketId, bytes: &[u8], source: Option<&Address>) {
        self.state.events += 1;
        self.state.drops.note_arrival(socket);
        let truncated = bytes.len() > self.state.datagram_size;
        let bytes = &bytes[..bytes.len().min(self.state.datagram_size)];
        self.worker.on_datagram(Datagram { socket, bytes, truncated, source }, &mut self.cx);
    }

    /// The same with control messages. They may say that the bytes are several datagrams, and from
    /// which address answers to the sender must leave.
    pub fn deliver_with_control(
        &mut self,
        socket: SocketId,
        bytes: &[u8],
        source: Option<&Address>,
        control: &[u8],
    ) {
        let answers = source.zip(SendControl::for_answering(control));
        let earlier = answers.map(|(_, local)| self.cx.outbox.begin_answers(socket, &local));
        if let Some(size) = control::segment_size(control) {
            self.cx.joined.add(bytes.len().div_ceil(size));
            bytes.chunks(size).for_each(|datagram| self.deliver(socket, datagram, source));
        } else {
            self.cx.joined.add(1);
            self.deliver(socket, bytes, source);
        }
        if let Some(((source, local), earlier)) = answers.zip(earlier) {
            self.cx.outbox.end_answers(earlier, socket, source, local);
        }
    }

    /// Ends a send that the kernel refused.
    #[cold]
    pub fn send_failed(&mut self, slot: Slot, error: io::Error) {
        // Its envelope stays as it is until the worker sends again.
        self.cx.outbox.release(slot);
        self.report_send_error(slot, error);
    }

    /// Tells the worker of each datagram of a refused send.
    #[cold]
    pub fn report_send_error(&mut self, slot: Slot, error: io::Error) {
        let (socket, count) = (self.cx.outbox.socket(slot), self.cx.outbox.datagrams_in(slot));
        if let Some(code) = error.raw_os_error().filter(|_| count > 1) {
            let is_of_offload = matches!(code, libc::EINVAL | libc::EMSGSIZE | libc::EIO);
            self.count(Count::SegmentationRefused, is_of_offload.into());
            (1..count).for_each(|_| self.bounced(socket, io::Error::from_raw_os_error(code)));
        }
        self.bounced(socket, error);
    }

    /// Reports that a datagram didn't get through.
    #[cold]
    pub fn bounced(&mut self, socket: SocketId, error: io::Error) {
        self.needs_turn();
        self.worker.on_send_error(socket, error, &mut self.cx);
    }
}
