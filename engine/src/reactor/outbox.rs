//! A core's pool of datagrams to send.
//!
//! A slot is free, then queued by the worker, then taken by the backend, which releases it once
//! the kernel is done with it. The pool never grows, so a slot's bytes and address never move.
//! No reference spans more than one slot, as the kernel may be reading the others at any time.
//! With segmentation offload a slot holds a run of datagrams, which a backend sends as if it were one.

use std::collections::VecDeque;
use std::io;

use super::segments::{Batching, Segments};
use crate::sys::control::SendControl;
use crate::sys::pages::Pages;
use crate::{Address, Limits, SocketId};

/// The index of one send in the pool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot(pub u32);

#[derive(Debug, Clone, Copy, Default)]
struct Envelope {
    to: Address,
    socket: SocketId,
    len: u32,
    in_use: bool,
    has_control: bool,
}

pub(crate) struct Outbox {
    memory: Pages,
    envelopes: Box<[Envelope]>,
    /// Apart from the envelopes, as few sockets need them.
    controls: Box<[SendControl]>,
    segments: Option<Segments>,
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
    pub fn new(limits: &Limits, reserve: usize, sockets: usize) -> io::Result<Self> {
        let (gso, datagram_size) = (limits.offload.gso, limits.datagram_size);
        // A run that has begun is filled, which may take one slot too many.
        let reserve = reserve + usize::from(gso);
        let slots = reserve + limits.datagrams_per_turn;
        let size = if gso { Segments::slot_size(datagram_size) } else { datagram_size };
        let stride = size.next_multiple_of(64);
        Ok(Self {
            memory: Pages::new(slots * stride)?,
            controls: vec![SendControl::EMPTY; slots].into(),
            segments: gso.then(|| Segments::new(slots, sockets, datagram_size)),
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

    /// Where the bytes of all slots lie.
    pub fn memory(&self) -> *const [u8] {
        self.memory.span()
    }

    pub fn slots_in_use(&self) -> impl Iterator<Item = Slot> {
        (0..self.slots() as u32).map(Slot).filter(|slot| self.envelopes[slot.0 as usize].in_use)
    }

    /// Queues a datagram, and says where its [bytes](Self::bytes_mut) are.
    #[inline]
    pub(super) fn push(&mut self, socket: SocketId, to: &Address, len: usize) -> Option<usize> {
        assert!(len <= self.datagram_size, "a datagram is longer than the workload's limit");
        if let Some(segments) = &mut self.segments
            && let Some(slot) = segments.open_slot(socket)
            && let envelope = &mut self.envelopes[slot.0 as usize]
            && envelope.to == *to
            && segments.extend(socket, slot, len)
        {
            envelope.len += len as u32;
            return Some(slot.0 as usize * self.stride + envelope.len as usize - len);
        }
        let slot = self.free.pop()?;
        let index = slot.0 as usize;
        self.envelopes[index] =
            Envelope { to: *to, socket, len: len as u32, in_use: true, has_control: false };
        self.queue.push_back(slot);
        if let Some(segments) = &mut self.segments {
            segments.begin(socket, slot, len);
        }
        Some(index * self.stride)
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self, at: usize, len: usize) -> &mut [u8] {
        self.memory.get_mut(at, len)
    }

    /// Call it before a worker may answer from `local`. It gives the `earlier` of
    /// [`Self::end_answers`].
    pub(super) fn begin_answers(&mut self, socket: SocketId, local: &SendControl) -> usize {
        let open = self.segments.as_ref().and_then(|segments| segments.open_slot(socket));
        if open.is_some_and(|slot| self.control(slot) != Some(local))
            && let Some(segments) = &mut self.segments
        {
            segments.close(socket);
        }
        self.queue.len()
    }

    /// Sets the local address of the datagrams from `socket` to `to` that were queued after the
    /// first `earlier`.
    pub(super) fn end_answers(
        &mut self,
        earlier: usize,
        socket: SocketId,
        to: &Address,
        local: SendControl,
    ) {
        for slot in self.queue.range(earlier..) {
            let envelope = &mut self.envelopes[slot.0 as usize];
            if envelope.socket == socket && envelope.to == *to {
                envelope.has_control = true;
                self.controls[slot.0 as usize] = local;
            }
        }
    }

    /// Takes the oldest queued datagram.
    #[inline]
    pub fn take(&mut self) -> Option<Slot> {
        let slot = self.queue.pop_front()?;
        if let Some(segments) = &mut self.segments {
            let index = slot.0 as usize;
            let run = segments.finish(self.envelopes[index].socket, slot);
            if run.count > 1 {
                let others = self.control(slot).unwrap_or(&SendControl::EMPTY);
                self.controls[index] = others.with_segment_size(run.size);
                self.envelopes[index].has_control = true;
            }
        }
        Some(slot)
    }

    /// How many datagrams a slot holds.
    pub(super) fn datagrams_in(&self, slot: Slot) -> u16 {
        self.segments.as_ref().map_or(1, |segments| segments.run(slot).count)
    }

    /// What was sent, if that was with segmentation offload.
    pub fn batching(&self) -> Option<Batching> {
        self.segments.as_ref().map(|segments| segments.sent)
    }

    /// Adds the oldest queued datagram to `batch`, with those behind it that are to leave from the
    /// same socket, and gives that socket.
    #[inline]
    pub fn take_batch(&mut self, batch: &mut Vec<Slot>) -> Option<SocketId> {
        let socket = self.socket(*self.queue.front()?);
        while self.queue.front().is_some_and(|&next| self.socket(next) == socket) {
            batch.extend(self.take());
        }
        Some(socket)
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

    /// The control messages of a send that needs any.
    #[inline]
    pub fn control(&self, slot: Slot) -> Option<&SendControl> {
        let index = slot.0 as usize;
        self.envelopes[index].has_control.then(|| &self.controls[index])
    }

    #[inline]
    pub(super) fn has_spare(&self) -> bool {
        let is_open = |slot: &Slot| {
            let socket = self.socket(*slot);
            self.segments.as_ref().is_some_and(|own| own.open_slot(socket) == Some(*slot))
        };
        self.free.len() > self.reserve
            || (self.free.len() == self.reserve && self.queue.back().is_some_and(is_open))
    }

    /// Whether some of the slots that are kept for answers are in use.
    pub fn is_in_reserve(&self) -> bool {
        self.free.len() + usize::from(self.segments.is_some()) < self.reserve
    }

    /// Whether nothing is queued or with the kernel.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.free.len() == self.envelopes.len()
    }
}
