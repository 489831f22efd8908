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
mod erased;
mod hooks;
mod limits;
mod mail;
mod outbox;
mod recorder;
mod segments;
mod setup;
mod shared;
mod streams;
mod thread;
mod worker;

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

pub use context::Context;
pub(crate) use counters::{Count, Counters};
pub(crate) use datagrams::receive_capacity;
use drop_watch::DropWatch;
pub(crate) use erased::Erased;
pub(crate) use hooks::Hooks;
pub use limits::{Limits, Threading};
pub use mail::Mailer;
pub(crate) use outbox::{Outbox, Slot};
pub use recorder::Interval;
pub(crate) use recorder::Recorder;
pub(crate) use segments::{Batching, MOST_RECEIVED};
pub(crate) use setup::{Network, Opened};
pub use setup::{Setup, SharedPort, SocketId, UdpSocketInfo};
pub(crate) use shared::{Shared, Snapshot};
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
    state: TurnState,
}

/// What a reactor keeps from turn to turn.
struct TurnState {
    /// Whether the backend polls in place of sleeping.
    spins: bool,
    hooks: Box<dyn Hooks>,
    drops: DropWatch,
    datagram_size: usize,
    receive_capacity: usize,
    follows_reads: bool,
    phase: Option<Phase>,
    drained: bool,
    deadline: Nanos,
    /// When the sleep that was last allowed has to end.
    wakes_at: Nanos,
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
        let state = TurnState {
            spins: false,
            follows_reads: hooks.follows_reads(),
            hooks,
            drops: DropWatch::new(&sockets, limits.datagram_size),
            datagram_size: limits.datagram_size,
            receive_capacity: receive_capacity(limits),
            phase: None,
            drained: false,
            deadline: 0,
            wakes_at: 0,
            accepts_resume: 0,
            events: 0,
            events_before: 0,
            failures: 0,
            turn_start: 0,
            empty_since: None,
            coalesce: limits.coalesce,
            owes_wait: false,
            is_preparing: limits.prepares,
        };
        Ok(Self { worker, cx, state })
    }

    /// Says whether the backend polls in place of sleeping.
    pub fn set_spinning(&mut self, spins: bool) {
        self.state.spins = spins;
    }

    pub fn spins(&self) -> bool {
        self.state.spins
    }

    /// The time at which the last [`Pause::AtMost`] ends, if that was not zero.
    #[inline]
    pub fn wakes_at(&self) -> Nanos {
        self.state.wakes_at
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
        if self.state.is_preparing {
            return Ok(());
        }
        self.state.hooks.on_ready()?;
        let started = self.cx.shared.wait_for_start();
        started.ok_or_else(|| Error::Failed("another core failed".to_owned()))
    }

    /// Announces new phases and hands over the mail.
    #[inline]
    pub fn begin_turn(&mut self) {
        self.cx.shared.set_awake(self.cx.core);
        self.begin_own_turn();
        // Bounded, so that a busy sender can't keep this core from its sockets.
        for _ in 0..shared::MAILBOX {
            let Some(mail) = self.cx.shared.take_mail(self.cx.core()) else { break };
            self.state.events += 1;
            self.worker.on_mail(mail, &mut self.cx);
        }
    }

    /// The part of [`Self::begin_turn`] that needs no inbox, which a connection's thread lacks.
    #[inline]
    pub fn begin_own_turn(&mut self) {
        let now = self.cx.now();
        self.cx.counters.add(Count::Turns, 1);
        (self.state.turn_start, self.state.events_before) = (now, self.state.events);
        self.cx.known = self.cx.shared.snapshot();
        (self.cx.streams.is_wanted, self.cx.outbox.is_wanted) = (false, false);
        if now >= self.end_of_phase() {
            self.announce_phases(now);
        }
    }

    /// A window that was closed before it opened ends the warm-up too.
    #[inline]
    fn end_of_phase(&self) -> Nanos {
        match self.state.phase {
            None => 0,
            Some(Phase::Warmup) => self.cx.known.window_start.min(self.cx.known.window_end),
            Some(Phase::Measure) => self.cx.known.window_end,
            Some(Phase::Drain) => Nanos::MAX,
        }
    }

    #[cold]
    fn announce_phases(&mut self, now: Nanos) {
        for phase in [Phase::Warmup, Phase::Measure, Phase::Drain] {
            if Some(phase) > self.state.phase && now >= self.end_of_phase() {
                self.state.phase = Some(phase);
                self.state.hooks.on_phase(phase, &self.cx.counters);
                if phase == Phase::Drain {
                    self.state.drops.watch_all();
                }
                self.worker.on_phase(phase, &mut self.cx);
            }
        }
    }

    /// For an event that may reach the worker after its turn has ended.
    fn needs_turn(&mut self) {
        (self.state.deadline, self.state.drained) = (0, false);
    }

    /// Reports drops, and lets the worker do what is due.
    #[inline]
    pub fn end_turn(&mut self) -> Result<()> {
        self.end_own_turn()?;
        self.cx.retry_mail();
        self.cx.shared.report_progress(self.cx.core(), self.state.events - self.state.failures);
        Ok(())
    }

    /// The part of that which needs no inbox.
    #[inline]
    pub fn end_own_turn(&mut self) -> Result<()> {
        if self.state.turn_start >= self.state.drops.due {
            let began = self.cx.now();
            let (worker, cx) = (&mut self.worker, &mut self.cx);
            let report = |socket, count| {
                cx.counters.add(Count::SocketDrops, count);
                worker.on_dropped(socket, count, cx);
            };
            let probes = self.state.drops.check(&*self.state.hooks, report);
            self.state.drops.rest(began, self.cx.now());
            let probes = probes.map_err(Error::os("read a socket's count of drops"))?;
            self.cx.counters.add(Count::Syscalls, probes);
        }
        self.serve_notices();
        self.state.deadline = self.worker.end_turn(&mut self.cx).unwrap_or(Nanos::MAX);
        if self.state.is_preparing && self.worker.is_prepared() {
            self.state.is_preparing = false;
            self.state.hooks.on_ready()?;
        }
        if self.state.spins {
            self.count_idle_time();
        }
        self.state.drained = self.state.phase == Some(Phase::Drain)
            && !self.cx.is_held()
            && self.worker.is_drained();
        Ok(())
    }

    /// Only the time between two empty turns is idle, as any other poll has sent or received.
    fn count_idle_time(&mut self) {
        let has_output = !self.cx.outbox.queue.is_empty() || !self.cx.streams.changed.is_empty();
        let is_empty = self.state.events == self.state.events_before && !has_output;
        let empty_since = std::mem::replace(
            &mut self.state.empty_since,
            is_empty.then_some(self.state.turn_start),
        );
        if let Some(since) = empty_since.filter(|_| is_empty) {
            self.cx.counters.add(Count::SpinIdle, self.state.turn_start - since);
        }
    }

    /// Whether the end of a send is all that the next turn, or the stop, waits for.
    pub fn waits_for_sends(&self) -> bool {
        self.state.drained || self.cx.outbox.is_wanted
    }

    #[inline]
    fn is_done(&self) -> bool {
        let cx = &self.cx;
        cx.shared.is_aborted()
            || (self.state.drained && cx.outbox.is_idle() && cx.waiting_mail.is_empty())
    }

    /// Whether the worker has something to hear that no I/O will bring.
    #[inline]
    fn is_owed_a_turn(&self) -> bool {
        self.cx.streams.needs_turn() || (self.cx.outbox.is_wanted && self.cx.outbox.has_spare())
    }

    /// Decides how long the backend may sleep. If at all, other cores will ring from now on.
    #[inline]
    pub fn pause(&mut self) -> Pause {
        let accepts = if self.may_accept() { Nanos::MAX } else { self.state.accepts_resume };
        if self.is_done() {
            self.cx.shared.mark_stopped(self.cx.core());
            self.state.hooks.on_stop();
            return Pause::Stop;
        }
        if self.state.spins || self.is_owed_a_turn() {
            return Pause::AtMost(0);
        }
        if !self.state.coalesce.is_zero() && self.gathers() {
            return Pause::AtMost(0);
        }
        let cx = &self.cx;
        let deadline =
            self.state.deadline.min(accepts).min(self.state.drops.due).min(self.end_of_phase());
        let (now, longest) =
            (cx.now(), if cx.waiting_mail.is_empty() { LONGEST_SLEEP } else { mail::RETRY });
        self.state.wakes_at = deadline.min(now + longest);
        let timeout = self.state.wakes_at.saturating_sub(now);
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
        let had_events = self.state.events != self.state.events_before;
        let was_owed = std::mem::replace(&mut self.state.owes_wait, had_events);
        if was_owed && !had_events {
            self.count(Count::Syscalls, 1);
            std::thread::sleep(self.state.coalesce);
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
