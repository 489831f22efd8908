//! What a worker can ask of its core.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::shared::Snapshot;
use super::{Batching, Count, Counters, Outbox, Recorder, Shared, SocketId, Streams};
use crate::sys::process;
use crate::{Address, Nanos};

/// A longer step of the clock means that something else had the CPU.
const LONGEST_STEP: Nanos = 3_000;

/// A worker's way to send, to mail, to tell the time and to record. Nothing here blocks.
pub struct Context<M> {
    pub(crate) outbox: Outbox,
    pub(crate) streams: Streams,
    pub(crate) counters: Counters,
    pub(crate) recorder: Recorder,
    pub(crate) shared: Arc<Shared<M>>,
    /// What has arrived on sockets with receive offload.
    pub(crate) joined: Batching,
    #[cfg(feature = "sim")]
    pub(crate) virtual_time: Option<Nanos>,
    pub(super) core: usize,
    /// Mail that found a full mailbox, with its destination.
    pub(super) waiting_mail: VecDeque<(usize, M)>,
    /// As of the start of this turn.
    pub(super) known: Snapshot,
}

impl<M> Context<M> {
    /// This core's number, from 0.
    #[inline]
    pub fn core(&self) -> usize {
        self.core
    }

    /// Reads the clock, which all cores of a host share.
    #[inline]
    pub fn now(&self) -> Nanos {
        #[cfg(feature = "sim")]
        if let Some(now) = self.virtual_time {
            return now;
        }
        process::now()
    }

    /// Queues a datagram of `len` bytes and returns them, with stale contents, to be filled in.
    /// `None` means that the pool is empty, which is counted as a refused send.
    ///
    /// # Panics
    ///
    /// If `len` is over [`Limits::datagram_size`](crate::Limits::datagram_size).
    #[inline]
    pub fn send(&mut self, socket: SocketId, to: &Address, len: usize) -> Option<&mut [u8]> {
        let Some(at) = self.outbox.push(socket, to, len) else {
            self.outbox.is_wanted = true;
            self.counters.add(Count::SendsRefused, 1);
            return None;
        };
        Some(self.outbox.bytes_mut(at, len))
    }

    /// Whether a [`send`](Self::send) would still leave room to answer every datagram that may
    /// arrive. Ask before sending of your own accord. If not, a turn follows as soon as it would.
    #[inline]
    pub fn can_send(&mut self) -> bool {
        let room = self.outbox.has_spare();
        if !room {
            self.outbox.is_wanted = true;
        }
        room
    }

    /// The measuring window. An edge that is not known yet is `Nanos::MAX`.
    #[inline]
    pub fn window(&self) -> Range<Nanos> {
        self.known.window_start..self.known.window_end
    }

    /// Whether a time lies in the measuring window, as far as its end is known.
    #[inline]
    pub fn is_in_window(&self, time: Nanos) -> bool {
        self.window().contains(&time)
    }

    /// Counts one operation, at a `time` in the window, with its latency if it has one.
    #[inline]
    pub fn record(&mut self, time: Nanos, latency: Option<Nanos>) {
        self.recorder.record(time.saturating_sub(self.known.window_start), latency);
    }

    /// Counts operations that have no time or latency of their own, as a server's don't.
    #[inline]
    pub fn count(&mut self, operations: u64) {
        self.recorder.operations += operations;
    }
}

#[doc(hidden)]
impl<M> Context<M> {
    /// Notes a reply at a `time` in the window, for a workload that records requests where they were due.
    #[inline]
    pub fn complete(&mut self, time: Nanos) {
        self.recorder.complete(time.saturating_sub(self.known.window_start));
    }

    /// Counts several operations at a `time` in the window, which have no latency.
    #[inline]
    pub fn record_many(&mut self, time: Nanos, operations: u64) {
        self.recorder.record_many(time.saturating_sub(self.known.window_start), operations);
    }

    /// Keeps the CPU busy for this long, not counting interruptions. A server that has been told to
    /// stop doesn't.
    pub fn spend_cpu(&mut self, time: Nanos) {
        #[cfg(feature = "sim")]
        if let Some(now) = &mut self.virtual_time {
            *now += time;
            return;
        }
        let (mut spent, mut last) = (0, self.now());
        while spent < time && !self.shared.is_stopping(last) {
            let now = self.now();
            spent += (now - std::mem::replace(&mut last, now)).min(LONGEST_STEP);
        }
    }

    /// Whether each drop that the worker is told of was one datagram. With receive offload the
    /// kernel drops, and counts, several as one.
    pub fn are_drops_exact(&self) -> bool {
        self.joined.datagrams == self.joined.packets
    }

    /// Makes `ringlab serve` print a warning at once, and only once, for each of up to 16 texts.
    /// A trial's record has only the warnings of its report.
    #[cold]
    pub fn alert(&self, text: &'static str) {
        self.shared.raise_alert(text);
    }

    /// Ends the window now, for all cores. The drain begins with their next turns.
    pub fn close_window(&mut self) {
        self.shared.close_window(self.now());
    }

    /// Whether this is a server that has yet to be told to stop. Its drain may begin before that,
    /// at the end of its clients' window, and a turn follows when it is told.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.known.held
    }
}
