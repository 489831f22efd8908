//! What a worker can ask of its core.

use std::ops::Range;
use std::sync::Arc;

use super::mail::Backlog;
use super::shared::News;
use super::{Count, Counters, Nanos, Outbox, Phase, Recorder, Shared, SocketId, StreamId, Streams};
use crate::Address;
use crate::sys::process;

/// A worker's way to send, to mail, to tell the time and to record. Nothing here blocks.
pub struct Context<M> {
    pub(crate) outbox: Outbox,
    pub(crate) streams: Streams,
    pub(crate) counters: Counters,
    pub(crate) recorder: Recorder,
    pub(super) shared: Arc<Shared<M>>,
    #[cfg(feature = "sim")]
    pub(crate) virtual_time: Option<Nanos>,
    core: usize,
    backlog: Backlog<M>,
    /// As of the start of this turn.
    news: News,
}

impl<M> Context<M> {
    pub(crate) fn new(
        core: usize,
        shared: Arc<Shared<M>>,
        outbox: Outbox,
        streams: Streams,
    ) -> Self {
        Self {
            outbox,
            streams,
            news: shared.news(),
            counters: Counters::default(),
            recorder: Recorder::new(),
            shared,
            #[cfg(feature = "sim")]
            virtual_time: None,
            core,
            backlog: Backlog::new(),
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
    ///
    /// # Panics
    ///
    /// If `len` is over [`Limits::datagram_size`](crate::Limits::datagram_size).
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

    /// Begins to connect. Bytes may be written at once. `None` means that this core has all the
    /// streams that it may have, and a turn follows as soon as one has closed.
    pub fn connect(&mut self, to: &Address) -> Option<StreamId> {
        self.streams.connect(to)
    }

    /// Queues as many of `bytes` as the stream has room for, and says how many. If that is not
    /// all, [`on_writable`](crate::Worker::on_writable) follows.
    #[inline]
    pub fn write(&mut self, stream: StreamId, bytes: &[u8]) -> usize {
        self.streams.write(stream, bytes)
    }

    /// Whether the kernel has yet to take some of what was written. No event says when it has.
    pub fn has_output(&self, stream: StreamId) -> bool {
        self.streams.has_output(stream)
    }

    /// Asks for the bytes that [`on_stream_data`](crate::Worker::on_stream_data) left, and for more.
    #[inline]
    pub fn resume(&mut self, stream: StreamId) {
        self.streams.resume(stream);
    }

    /// Ends the output after what is queued. The input goes on.
    pub fn shut_down(&mut self, stream: StreamId) {
        self.streams.shut_down(stream);
    }

    /// Closes a stream once what is queued has left. It has no further events.
    pub fn close(&mut self, stream: StreamId) {
        self.streams.close(stream, false);
    }

    /// Closes a stream at once, with a reset. It has no further events.
    pub fn reset(&mut self, stream: StreamId) {
        self.streams.close(stream, true);
    }

    /// Sends mail to a core, which may be this one. If its queue is full the mail waits here, and
    /// only if thousands wait already is it handed back.
    #[inline]
    pub fn mail(&mut self, core: usize, mail: M) -> Result<(), M> {
        self.backlog.post(&self.shared, &mut self.counters, core, mail)
    }

    /// The measuring window. An edge that is not known yet is `Nanos::MAX`.
    #[inline]
    pub fn window(&self) -> Range<Nanos> {
        self.news.window_start..self.news.window_end
    }

    /// Whether a time lies in the measuring window, as far as its end is known.
    #[inline]
    pub fn is_in_window(&self, time: Nanos) -> bool {
        self.window().contains(&time)
    }

    /// Counts one operation, at a `time` in the window, with its latency if it has one.
    #[inline]
    pub fn record(&mut self, time: Nanos, latency: Option<Nanos>) {
        self.recorder.record(time.saturating_sub(self.news.window_start), latency);
    }

    /// Notes a reply at a `time` in the window, for a workload that records requests where they were due.
    #[inline]
    #[doc(hidden)]
    pub fn complete(&mut self, time: Nanos) {
        self.recorder.complete(time.saturating_sub(self.news.window_start));
    }

    /// Counts operations that have no time or latency of their own, as a server's don't.
    #[inline]
    pub fn count(&mut self, operations: u64) {
        self.recorder.operations += operations;
    }

    /// Tells whoever runs `ringlab serve` of a trouble that has begun, once for each of up to 16
    /// texts. A trial's record has only the warnings of its report.
    #[cold]
    #[doc(hidden)]
    pub fn alert(&self, text: &'static str) {
        self.shared.alerts.raise(text);
    }

    /// Ends the window now, for all cores. The drain begins with their next turns.
    #[doc(hidden)]
    pub fn close_window(&mut self) {
        self.shared.close_window(self.now());
    }

    /// Whether this is a server that has yet to be told to stop. Its drain may begin before that,
    /// at the end of its clients' window, and a turn follows when it is told.
    #[inline]
    #[doc(hidden)]
    pub fn is_held(&self) -> bool {
        self.news.held
    }

    /// Starts a turn.
    #[inline]
    pub(super) fn wake(&mut self) {
        self.shared.set_awake(self.core);
        self.news = self.shared.news();
        self.streams.begin_turn();
        self.outbox.set_wanted(false);
    }

    #[inline]
    pub(super) fn may_sleep(&self) -> bool {
        self.shared.may_sleep(self.core, self.news)
    }

    #[inline]
    pub(super) fn phase_at(&self, now: Nanos) -> Phase {
        if now >= self.news.window_end {
            Phase::Drain
        } else if now >= self.news.window_start {
            Phase::Measure
        } else {
            Phase::Warmup
        }
    }

    #[inline]
    pub(super) fn end_of(&self, phase: Option<Phase>) -> Nanos {
        match phase {
            None => 0,
            Some(Phase::Warmup) => self.news.window_start.min(self.news.window_end),
            Some(Phase::Measure) => self.news.window_end,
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
