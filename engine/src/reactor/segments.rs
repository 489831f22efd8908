//! Segmentation offload: which datagrams can leave as one send, for the kernel or the card to cut.
//!
//! They must go from one socket to one address, and have one length, but for a shorter last one.

use super::Slot;
use crate::SocketId;

/// What any kernel with `UDP_SEGMENT` takes in one send.
const MOST_SENT: usize = 64;
/// With its headers, the send still fits a device's usual limit of 64 KiB.
const LONGEST_SEND: usize = 65_400;

/// What one receive can bring, if it was sent as one on a later kernel.
pub(crate) const MOST_RECEIVED: usize = 128;
pub(super) const LONGEST_RECEIVE: usize = 65_536;

/// How many datagrams there were, and in how many sends or receives.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Batching {
    pub datagrams: u64,
    pub packets: u64,
}

impl Batching {
    #[inline]
    pub fn add(&mut self, datagrams: usize) {
        self.datagrams += datagrams as u64;
        self.packets += 1;
    }
}

/// The datagrams in one slot.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Run {
    pub size: u16,
    pub count: u16,
}

pub(super) struct Segments {
    runs: Box<[Run]>,
    /// Each socket's last slot, while that is queued and may take more.
    open: Box<[Option<Slot>]>,
    capacity: usize,
    pub sent: Batching,
}

impl Segments {
    pub fn new(slots: usize, sockets: usize, datagram_size: usize) -> Self {
        Self {
            runs: vec![Run::default(); slots].into(),
            open: vec![None; sockets].into(),
            capacity: Self::slot_size(datagram_size),
            sent: Batching::default(),
        }
    }

    pub fn slot_size(datagram_size: usize) -> usize {
        (MOST_SENT * datagram_size).min(LONGEST_SEND).max(datagram_size)
    }

    #[inline]
    pub fn open_slot(&self, socket: SocketId) -> Option<Slot> {
        self.open[socket.index()]
    }

    #[inline]
    pub fn run(&self, slot: Slot) -> Run {
        self.runs[slot.0 as usize]
    }

    /// A slot has got its first datagram.
    #[inline]
    pub fn begin(&mut self, socket: SocketId, slot: Slot, len: usize) {
        self.runs[slot.0 as usize] = Run { size: len as u16, count: 1 };
        self.open[socket.index()] = (len > 0 && 2 * len <= self.capacity).then_some(slot);
    }

    /// Adds a datagram to a socket's open slot, if it can follow those that are there.
    #[inline]
    pub fn extend(&mut self, socket: SocketId, slot: Slot, len: usize) -> bool {
        let run = &mut self.runs[slot.0 as usize];
        let size = usize::from(run.size);
        if !(1..=size).contains(&len) {
            return false;
        }
        run.count += 1;
        let count = usize::from(run.count);
        if len < size || count == MOST_SENT || (count + 1) * size > self.capacity {
            self.close(socket);
        }
        true
    }

    #[inline]
    pub fn close(&mut self, socket: SocketId) {
        self.open[socket.index()] = None;
    }

    /// A slot leaves the queue.
    #[inline]
    pub fn finish(&mut self, socket: SocketId, slot: Slot) -> Run {
        if self.open_slot(socket) == Some(slot) {
            self.close(socket);
        }
        self.sent.add(self.run(slot).count.into());
        self.run(slot)
    }
}
