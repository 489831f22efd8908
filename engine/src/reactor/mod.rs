//! What all backends share: turns, phases, the outbox, mail and counters.
//!
//! A backend owns the loop, and calls the [`Reactor`] in this order:
//!
//! ```text
//! wait_for_start
//! loop { begin_turn; deliver, …; end_turn; hand the outbox and the changed streams to the kernel; pause }
//! ```

mod context;
mod counters;
mod drop_watch;
mod limits;
mod mail;
mod outbox;
mod recorder;
mod setup;
mod shared;
mod streams;
mod worker;

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

pub use context::Context;
pub(crate) use counters::{Count, Counters};
use drop_watch::DropWatch;
pub use limits::Limits;
pub use mail::Mailer;
pub(crate) use outbox::{Outbox, Slot};
pub use recorder::Interval;
pub(crate) use recorder::Recorder;
pub(crate) use setup::{Network, Opened};
pub use setup::{Setup, SharedPort, SocketId, UdpSocketInfo};
pub(crate) use shared::Shared;
pub use streams::StreamId;
pub(crate) use streams::{Assigned, Balancer, Connection, Demand, Streams};
pub use worker::{Datagram, Worker};

use crate::sys::packet_info::PacketInfo;
use crate::{Address, Error, Nanos, Result};

/// Far enough off to cost nothing, and near enough for every timer to take.
const LONGEST_SLEEP: Nanos = 3_600_000_000_000;

/// The phases of a trial, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Phase {
    /// Every socket is open. The load runs and nothing is recorded.
    Warmup,
    /// The window, which all cores share.
    Measure,
    /// No new load; what is under way comes to its end.
    Drain,
}

/// What a backend does after a turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pause {
    Stop,
    /// Wait for sockets or the doorbell, at most this long. Zero means only to look.
    AtMost(Nanos),
}

/// What a reactor needs from the code that runs its core. Each is called on the core's own thread.
pub(crate) trait Hooks: Send {
    /// Reads a socket's count of drops, which wraps.
    fn socket_drops(&self, socket: SocketId) -> io::Result<u32>;

    /// The backend has all that it needs.
    fn on_ready(&mut self) -> Result<()> {
        Ok(())
    }

    /// A phase is about to be announced.
    fn on_phase(&mut self, _: Phase, _: &Counters) {}
}

/// One core's worker, with all that it needs but I/O.
pub(crate) struct Reactor<W: Worker> {
    pub worker: W,
    pub cx: Context<W::Mail>,
    /// Whether the backend polls in place of sleeping.
    pub spins: bool,
    hooks: Box<dyn Hooks>,
    drops: DropWatch,
    datagram_size: usize,
    phase: Option<Phase>,
    drained: bool,
    deadline: Nanos,
    /// When `accept` may be tried again, after a shortage.
    accepts_resume: Nanos,
    /// What the worker has been given so far, and as of the start of this turn.
    events: u64,
    events_before: u64,
    /// Those of them that are no progress, as they may come without any word from a peer.
    failures: u64,
    turn_start: Nanos,
    /// When the last turn began, if it was empty and the backend spins.
    empty_since: Option<Nanos>,
}

impl<W: Worker> Reactor<W> {
    /// `reserve` is the most datagrams that the backend delivers before an answer to them has left.
    pub fn new(
        worker: W,
        Opened { core, streams, sockets, connections }: Opened,
        shared: &Arc<Shared<W::Mail>>,
        limits: &Limits,
        reserve: usize,
        hooks: Box<dyn Hooks>,
    ) -> Result<Self> {
        let unmapped = |what, remedy| {
            move |error| Error::Unavailable(format!("could not map {what}: {error}; {remedy}"))
        };
        let cx = Context {
            outbox: Outbox::new(limits, reserve)
                .map_err(unmapped("the pool of sends", "raise ulimit -v"))?,
            streams: Streams::new(streams, limits.stream_buffer, connections).map_err(unmapped(
                "the streams' buffers",
                "use fewer connections, or raise ulimit -v",
            ))?,
            counters: Counters::default(),
            recorder: Recorder::new(),
            shared: Arc::clone(shared),
            #[cfg(feature = "sim")]
            virtual_time: None,
            core,
            waiting_mail: VecDeque::with_capacity(mail::MOST_WAITING),
            known: shared.snapshot(),
        };
        Ok(Self {
            worker,
            cx,
            spins: false,
            hooks,
            drops: DropWatch::new(&sockets, limits.datagram_size),
            datagram_size: limits.datagram_size,
            phase: None,
            drained: false,
            deadline: 0,
            accepts_resume: 0,
            events: 0,
            events_before: 0,
            failures: 0,
            turn_start: 0,
            empty_since: None,
        })
    }

    #[inline]
    pub fn count(&mut self, count: Count, more: u64) {
        self.cx.counters.add(count, more);
    }

    /// One byte more than any datagram should have, so that a longer one shows.
    pub fn receive_capacity(&self) -> usize {
        self.datagram_size + 1
    }

    /// A blocking eventfd that is written to end this core's sleep.
    pub fn doorbell(&self) -> BorrowedFd<'_> {
        self.cx.shared.doorbell(self.cx.core())
    }

    /// Says that this core is ready, and returns when all are and the trial starts.
    pub fn wait_for_start(&mut self) -> Result<()> {
        self.hooks.on_ready()?;
        let started = self.cx.shared.wait_for_start();
        started.ok_or_else(|| Error::Failed("another core failed".to_owned()))
    }

    /// Announces new phases and hands over the mail.
    #[inline]
    pub fn begin_turn(&mut self) {
        let now = self.cx.now();
        self.cx.counters.add(Count::Turns, 1);
        (self.turn_start, self.events_before) = (now, self.events);
        self.cx.shared.set_awake(self.cx.core);
        self.cx.known = self.cx.shared.snapshot();
        (self.cx.streams.is_wanted, self.cx.outbox.is_wanted) = (false, false);
        if now >= self.end_of_phase() {
            self.announce_phases(now);
        }
        // Bounded, so that a busy sender can't keep this core from its sockets.
        for _ in 0..shared::MAILBOX {
            let Some(mail) = self.cx.shared.take_mail(self.cx.core()) else { break };
            self.events += 1;
            self.worker.on_mail(mail, &mut self.cx);
        }
    }

    /// A window that was closed before it opened ends the warm-up too.
    #[inline]
    fn end_of_phase(&self) -> Nanos {
        match self.phase {
            None => 0,
            Some(Phase::Warmup) => self.cx.known.window_start.min(self.cx.known.window_end),
            Some(Phase::Measure) => self.cx.known.window_end,
            Some(Phase::Drain) => Nanos::MAX,
        }
    }

    #[cold]
    fn announce_phases(&mut self, now: Nanos) {
        for phase in [Phase::Warmup, Phase::Measure, Phase::Drain] {
            if Some(phase) > self.phase && now >= self.end_of_phase() {
                self.phase = Some(phase);
                self.hooks.on_phase(phase, &self.cx.counters);
                if phase == Phase::Drain {
                    self.drops.watch_all();
                }
                self.worker.on_phase(phase, &mut self.cx);
            }
        }
    }

    /// Hands over a datagram that was read into [`Self::receive_capacity`] bytes or more.
    #[inline]
    pub fn deliver(&mut self, socket: SocketId, bytes: &[u8], source: Option<&Address>) {
        self.events += 1;
        self.drops.note_arrival(socket);
        let truncated = bytes.len() > self.datagram_size;
        let bytes = &bytes[..bytes.len().min(self.datagram_size)];
        self.worker.on_datagram(Datagram { socket, bytes, truncated, source }, &mut self.cx);
    }

    /// The same for a socket with several addresses. Answers to the sender leave from `local`.
    pub fn deliver_with_packet_info(
        &mut self,
        socket: SocketId,
        bytes: &[u8],
        source: Option<&Address>,
        local: Option<PacketInfo>,
    ) {
        let earlier = self.cx.outbox.queue.len();
        self.deliver(socket, bytes, source);
        if let Some((source, local)) = source.zip(local) {
            self.cx.outbox.set_packet_info(earlier, socket, source, local);
        }
    }

    /// Ends a send that the kernel refused.
    #[cold]
    pub fn send_failed(&mut self, slot: Slot, error: io::Error) {
        let socket = self.cx.outbox.socket(slot);
        self.cx.outbox.release(slot);
        self.bounced(socket, error);
    }

    /// Reports that a datagram didn't get through.
    #[cold]
    pub fn bounced(&mut self, socket: SocketId, error: io::Error) {
        self.needs_turn();
        self.worker.on_send_error(socket, error, &mut self.cx);
    }

    /// For an event that may reach the worker after its turn has ended.
    fn needs_turn(&mut self) {
        (self.deadline, self.drained) = (0, false);
    }

    /// Reports drops, and lets the worker do what is due.
    #[inline]
    pub fn end_turn(&mut self) -> Result<()> {
        if self.turn_start >= self.drops.due {
            let began = self.cx.now();
            let (worker, cx) = (&mut self.worker, &mut self.cx);
            let report = |socket, count| {
                cx.counters.add(Count::SocketDrops, count);
                worker.on_dropped(socket, count, cx);
            };
            let probes = self.drops.check(&*self.hooks, report);
            self.drops.rest(began, self.cx.now());
            let probes = probes.map_err(Error::os("read a socket's count of drops"))?;
            self.cx.counters.add(Count::Syscalls, probes);
        }
        self.serve_notices();
        self.deadline = self.worker.end_turn(&mut self.cx).unwrap_or(Nanos::MAX);
        if self.spins {
            self.count_idle_time();
        }
        self.cx.retry_mail();
        self.drained =
            self.phase == Some(Phase::Drain) && !self.cx.is_held() && self.worker.is_drained();
        self.cx.shared.report_progress(self.cx.core(), self.events - self.failures);
        Ok(())
    }

    /// Only the time between two empty turns is idle, as any other poll has sent or received.
    fn count_idle_time(&mut self) {
        let has_output = !self.cx.outbox.queue.is_empty() || !self.cx.streams.changed.is_empty();
        let is_empty = self.events == self.events_before && !has_output;
        let empty_since =
            std::mem::replace(&mut self.empty_since, is_empty.then_some(self.turn_start));
        if let Some(since) = empty_since.filter(|_| is_empty) {
            self.cx.counters.add(Count::SpinIdle, self.turn_start - since);
        }
    }

    /// Whether the end of a send is all that the next turn, or the stop, waits for.
    pub fn waits_for_sends(&self) -> bool {
        self.drained || self.cx.outbox.is_wanted
    }

    /// Decides how long the backend may sleep. If at all, other cores will ring from now on.
    #[inline]
    pub fn pause(&mut self) -> Pause {
        let accepts = if self.may_accept() { Nanos::MAX } else { self.accepts_resume };
        let cx = &self.cx;
        let settled = self.drained && cx.outbox.is_idle();
        if cx.shared.is_aborted() || (settled && cx.waiting_mail.is_empty()) {
            cx.shared.mark_stopped(cx.core());
            return Pause::Stop;
        }
        if self.spins || cx.streams.needs_turn() || (cx.outbox.is_wanted && cx.outbox.has_spare()) {
            return Pause::AtMost(0);
        }
        let deadline = self.deadline.min(accepts).min(self.drops.due).min(self.end_of_phase());
        let mut timeout = deadline.saturating_sub(cx.now()).min(LONGEST_SLEEP);
        if !cx.waiting_mail.is_empty() {
            timeout = timeout.min(mail::RETRY);
        }
        Pause::AtMost(if timeout > 0 && cx.shared.may_sleep(cx.core, cx.known) {
            timeout
        } else {
            0
        })
    }

    /// The whole loop, for a worker that has no sockets.
    pub fn run_without_io(mut self) -> Result<Self> {
        self.wait_for_start()?;
        loop {
            self.begin_turn();
            self.end_turn()?;
            match self.pause() {
                Pause::Stop => return Ok(self),
                Pause::AtMost(0) => {}
                // Short, as nothing listens to the doorbell.
                Pause::AtMost(timeout) => {
                    std::thread::sleep(std::time::Duration::from_nanos(timeout.min(200_000)));
                }
            }
        }
    }
}
