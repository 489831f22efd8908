//! A core's pool of datagrams to send.
//!
//! A slot is free, then queued by the worker, then taken by the backend, which releases it once
//! the kernel is done with it. The pool never grows, so a slot's bytes and address never move.
//! No reference spans more than one slot, as the kernel may be reading the others at any time.

use std::collections::VecDeque;
use std::io;

use crate::sys::packet_info::PacketInfo;
use crate::sys::pages::Pages;
use crate::{Address, Limits, SocketId};

/// The index of one datagram in the pool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot(pub u32);

#[derive(Debug, Clone, Copy, Default)]
struct Envelope {
    to: Address,
    socket: SocketId,
    len: u32,
    in_use: bool,
    has_packet_info: bool,
}

pub(crate) struct Outbox {
    memory: Pages,
    envelopes: Box<[Envelope]>,
    /// Apart from the envelopes, as few sockets need them.
    packet_infos: Box<[PacketInfo]>,
    /// A stack, so that the slot used next is the one that is most likely in the cache.
    pub(super) free: Vec<Slot>,
    pub(super) queue: VecDeque<Slot>,
    datagram_size: usize,
    stride: usize,
    /// Slots that are kept for answers to datagrams.
    reserve: usize,
    /// Whether the worker has lacked room in this turn.
    pub(super) is_wanted: bool,
}

impl Outbox {
    pub fn new(limits: &Limits, reserve: usize) -> io::Result<Self> {
        let (slots, datagram_size) = (reserve + limits.datagrams_per_turn, limits.datagram_size);
        let stride = datagram_size.next_multiple_of(64);
        Ok(Self {
            memory: Pages::new(slots * stride)?,
            packet_infos: vec![PacketInfo::EMPTY; slots].into(),
            envelopes: vec![Envelope::default(); slots].into(),
            free: (0..slots as u32).rev().map(Slot).collect(),
            queue: VecDeque::with_capacity(slots),
            datagram_size,
            stride,
            reserve,
            is_wanted: false,
        })
    }

    pub fn slots(&self) -> usize {
        self.envelopes.len()
    }

    pub fn slots_in_use(&self) -> impl Iterator<Item = Slot> {
        (0..self.slots() as u32).map(Slot).filter(|slot| self.envelopes[slot.0 as usize].in_use)
    }

    /// Queues a datagram, and returns its bytes for the worker to fill.
    #[inline]
    pub(super) fn push(&mut self, socket: SocketId, to: &Address, len: usize) -> Option<&mut [u8]> {
        assert!(len <= self.datagram_size, "a datagram is longer than the workload's limit");
        let slot = self.free.pop()?;
        let index = slot.0 as usize;
        self.envelopes[index] =
            Envelope { to: *to, socket, len: len as u32, in_use: true, has_packet_info: false };
        self.queue.push_back(slot);
        Some(self.memory.get_mut(index * self.stride, len))
    }

    /// Sets the local address of the datagrams from `socket` to `to` that were queued after the
    /// first `earlier`.
    pub(super) fn set_packet_info(
        &mut self,
        earlier: usize,
        socket: SocketId,
        to: &Address,
        from: PacketInfo,
    ) {
        for slot in self.queue.range(earlier..) {
            let envelope = &mut self.envelopes[slot.0 as usize];
            if envelope.socket == socket && envelope.to == *to {
                envelope.has_packet_info = true;
                self.packet_infos[slot.0 as usize] = from;
            }
        }
    }

    /// Takes the oldest queued datagram.
    #[inline]
    pub fn take(&mut self) -> Option<Slot> {
        self.queue.pop_front()
    }

    /// Takes the oldest queued datagram if it is to leave from `socket`.
    #[inline]
    pub fn take_from(&mut self, socket: SocketId) -> Option<Slot> {
        let next = *self.queue.front()?;
        (self.socket(next) == socket).then(|| self.take())?
    }

    #[inline]
    pub fn release(&mut self, slot: Slot) {
        let in_use = std::mem::take(&mut self.envelopes[slot.0 as usize].in_use);
        assert!(in_use, "a send slot was released twice");
        self.free.push(slot);
    }

    #[inline]
    pub fn socket(&self, slot: Slot) -> SocketId {
        self.envelopes[slot.0 as usize].socket
    }

    #[inline]
    pub fn datagram(&self, slot: Slot) -> (&[u8], &Address) {
        let envelope = &self.envelopes[slot.0 as usize];
        (self.memory.get(slot.0 as usize * self.stride, envelope.len as usize), &envelope.to)
    }

    /// The local address that a datagram must leave from, if its socket has several.
    #[inline]
    pub fn packet_info(&self, slot: Slot) -> Option<&PacketInfo> {
        let index = slot.0 as usize;
        self.envelopes[index].has_packet_info.then(|| &self.packet_infos[index])
    }

    #[inline]
    pub(super) fn has_spare(&self) -> bool {
        self.free.len() > self.reserve
    }

    /// Whether nothing is queued or with the kernel.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.free.len() == self.envelopes.len()
    }
}
