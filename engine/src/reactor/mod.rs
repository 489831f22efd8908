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
mod datagrams;
mod drop_watch;
mod hooks;
mod limits;
mod mail;
mod outbox;
mod recorder;
mod segments;
mod setup;
mod shared;
mod streams;
mod worker;

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

pub use context::Context;
pub(crate) use counters::{Count, Counters};
use drop_watch::DropWatch;
pub(crate) use hooks::Hooks;
pub use limits::Limits;
pub use mail::Mailer;
pub(crate) use outbox::{Outbox, Slot};
pub use recorder::Interval;
pub(crate) use recorder::Recorder;
pub(crate) use segments::{Batching, MOST_RECEIVED};
pub(crate) use setup::{Network, Opened};
pub use setup::{Setup, SharedPort, SocketId, UdpSocketInfo};
pub(crate) use shared::Shared;
pub(crate) use streams::{Assigned, Balancer, Connection, Demand, Streams};
pub use streams::{Pattern, StreamId};
pub use worker::{Datagram, Worker};

use crate::{Error, Nanos, Result};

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

/// One core's worker, with all that it needs but I/O.
pub(crate) struct Reactor<W: Worker> {
    pub worker: W,
    pub cx: Context<W::Mail>,
    /// Whether the backend polls in place of sleeping.
    pub spins: bool,
    hooks: Box<dyn Hooks>,
    drops: DropWatch,
    datagram_size: usize,
    has_gro: bool,
    follows_reads: bool,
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
    /// See [`Limits::coalesce`]. The wait is owed once a turn has had events.
    coalesce: Duration,
    owes_wait: bool,
    /// See [`Limits::prepares`].
    is_preparing: bool,
}

impl<W: Worker> Reactor<W> {
    /// `reserve` is the most datagrams that the backend delivers before an answer to them has left.
    pub fn new(
        worker: W,
        Opened { core, streams, sockets, connections, pattern }: Opened,
        shared: &Arc<Shared<W::Mail>>,
        limits: &Limits,
        reserve: usize,
        hooks: Box<dyn Hooks>,
    ) -> Result<Self> {
        let unmapped = |what, remedy| {
            move |error| Error::Unavailable(format!("could not map {what}: {error}; {remedy}"))
        };
        let cx = Context {
            outbox: Outbox::new(limits, reserve, sockets.len())
                .map_err(unmapped("the pool of sends", "raise ulimit -v"))?,
            streams: Streams::new(streams, limits.stream_buffer, connections, pattern).map_err(
                unmapped("the streams' buffers", "use fewer connections, or raise ulimit -v"),
            )?,
            counters: Counters::default(),
            recorder: Recorder::new(),
            shared: Arc::clone(shared),
            joined: Batching::default(),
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
            follows_reads: hooks.follows_reads(),
            hooks,
            drops: DropWatch::new(&sockets, limits.datagram_size),
            datagram_size: limits.datagram_size,
            has_gro: limits.offload.gro,
            phase: None,
            drained: false,
            deadline: 0,
            accepts_resume: 0,
            events: 0,
            events_before: 0,
            failures: 0,
            turn_start: 0,
            empty_since: None,
            coalesce: limits.coalesce,
            owes_wait: false,
            is_preparing: limits.prepares,
        })
    }

    #[inline]
    pub fn count(&mut self, count: Count, more: u64) {
        self.cx.counters.add(count, more);
    }

    /// A blocking eventfd that is written to end this core's sleep.
    pub fn doorbell(&self) -> BorrowedFd<'_> {
        self.cx.shared.doorbell(self.cx.core())
    }

    /// Says that this core is ready, and returns when all are and the trial starts.
    pub fn wait_for_start(&mut self) -> Result<()> {
        if self.is_preparing {
            return Ok(());
        }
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
        if self.is_preparing && self.worker.is_prepared() {
            self.is_preparing = false;
            self.hooks.on_ready()?;
        }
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
            self.hooks.on_stop();
            return Pause::Stop;
        }
        if self.spins || cx.streams.needs_turn() || (cx.outbox.is_wanted && cx.outbox.has_spare()) {
            return Pause::AtMost(0);
        }
        if !self.coalesce.is_zero() && self.gathers() {
            return Pause::AtMost(0);
        }
        let cx = &self.cx;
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

    /// Says whether to look again without sleeping. A core that waits for a timer, and not for its
    /// sockets, costs their senders no wake-up.
    fn gathers(&mut self) -> bool {
        #[cfg(feature = "sim")]
        if self.cx.virtual_time.is_some() {
            return false;
        }
        let had_events = self.events != self.events_before;
        let was_owed = std::mem::replace(&mut self.owes_wait, had_events);
        if was_owed && !had_events {
            self.count(Count::Syscalls, 1);
            std::thread::sleep(self.coalesce);
        }
        had_events || was_owed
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
                    std::thread::sleep(Duration::from_nanos(timeout.min(200_000)));
                }
            }
        }
    }
}
