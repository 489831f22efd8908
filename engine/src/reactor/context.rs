//! What a worker can ask of its core.

use std::sync::Arc;

use super::mail::Backlog;
use super::{Count, Counters, Nanos, Outbox, Phase, Recorder, Schedule, Shared, SocketId};
use crate::Address;
use crate::sys::process;

/// A worker's way to send, to mail, to tell the time and to record. Nothing here blocks.
pub struct Context<M> {
    pub(crate) outbox: Outbox,
    pub(crate) counters: Counters,
    pub(crate) recorder: Recorder,
    pub(super) shared: Arc<Shared<M>>,
    #[cfg(feature = "sim")]
    pub(crate) virtual_time: Option<Nanos>,
    core: usize,
    backlog: Backlog<M>,
    window_start: Nanos,
    /// As of the start of this turn.
    window_end: Nanos,
}

impl<M> Context<M> {
    pub(crate) fn new(core: usize, shared: Arc<Shared<M>>, outbox: Outbox) -> Self {
        Self {
            outbox,
            counters: Counters::default(),
            recorder: Recorder::new(),
            shared,
            #[cfg(feature = "sim")]
            virtual_time: None,
            core,
            backlog: Backlog::new(),
            window_start: Nanos::MAX,
            window_end: Nanos::MAX,
        }
    }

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
    #[inline]
    pub fn send(&mut self, socket: SocketId, to: &Address, len: usize) -> Option<&mut [u8]> {
        if !self.outbox.has_room() {
            self.outbox.set_wanted(true);
            self.counters.add(Count::SendsRefused, 1);
        }
        self.outbox.push(socket, to, len)
    }

    /// Whether a [`send`](Self::send) would still leave room to answer every datagram that may
    /// arrive. Ask before sending of your own accord. If not, a turn follows as soon as it would.
    #[inline]
    pub fn can_send(&mut self) -> bool {
        let room = self.outbox.has_spare();
        if !room {
            self.outbox.set_wanted(true);
        }
        room
    }

    /// Sends mail to a core, which may be this one. If its queue is full the mail waits here, and
    /// only if thousands wait already is it handed back.
    #[inline]
    pub fn mail(&mut self, core: usize, mail: M) -> Result<(), M> {
        self.backlog.post(&self.shared, &mut self.counters, core, mail)
    }

    /// Whether a time lies in the measuring window, as far as its end is known.
    #[inline]
    pub fn is_in_window(&self, time: Nanos) -> bool {
        (self.window_start..self.window_end).contains(&time)
    }

    /// Counts one operation that ended at `time`, in the window, with its latency if it has one.
    #[inline]
    pub fn record(&mut self, time: Nanos, latency: Option<Nanos>) {
        self.recorder.record(time.saturating_sub(self.window_start), latency);
    }

    /// Ends the window now, for all cores. The drain begins with their next turns.
    pub fn close_window(&mut self) {
        self.shared.close_window(self.now());
    }

    pub(crate) fn follow(&mut self, schedule: Schedule) {
        self.window_start = schedule.measure;
    }

    /// Starts a turn.
    #[inline]
    pub(super) fn wake(&mut self) {
        self.shared.set_awake(self.core);
        self.window_end = self.shared.window_end();
        self.outbox.set_wanted(false);
    }

    #[inline]
    pub(super) fn may_sleep(&self) -> bool {
        self.shared.may_sleep(self.core, self.window_end)
    }

    #[inline]
    pub(super) fn phase_at(&self, now: Nanos) -> Phase {
        if now >= self.window_end {
            Phase::Drain
        } else if now >= self.window_start {
            Phase::Measure
        } else {
            Phase::Warmup
        }
    }

    #[inline]
    pub(super) fn end_of(&self, phase: Option<Phase>) -> Nanos {
        match phase {
            None => 0,
            Some(Phase::Warmup) => self.window_start.min(self.window_end),
            Some(Phase::Measure) => self.window_end,
            Some(Phase::Drain) => Nanos::MAX,
        }
    }

    #[inline]
    pub(super) fn retry_mail(&mut self) {
        self.backlog.retry(&self.shared, &mut self.counters);
    }

    #[inline]
    pub(super) fn has_mail_waiting(&self) -> bool {
        !self.backlog.is_empty()
    }
}
