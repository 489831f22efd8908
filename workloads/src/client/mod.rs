//! The load generator of every request-response workload: pacing, timeouts and accounts.
//!
//! It knows no protocol. A worker asks it which request to send next and on which connection, asks
//! which have expired, and tells it how the others ended.
//!
//! An open loop avoids coordinated omission: its requests are due at set times whatever the server
//! does, and latency runs from then.

pub(crate) mod accounts;
mod backlog;
mod bottleneck;
pub(crate) mod calibration;
mod overload;
mod pacer;
pub(crate) mod pipelines;
pub(crate) mod plan;
mod requests;
pub(crate) mod settings;
mod warnings;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use accounts::Accounts;
use backlog::Backlog;
use pacer::{Pacer, Share};
pub(crate) use plan::Plan;
pub(crate) use requests::RequestId;
use requests::Requests;
use ringlab_engine::{Context, GeneratorHooks, Nanos};
use settings::Settings;

/// Every generator finds a capacity, and shares its load among hosts, in this way.
pub(crate) const HOOKS: GeneratorHooks = GeneratorHooks {
    stands_alone: true,
    check_split: |point, generators| plan::check_split(point, None, generators),
    calibrate: calibration::calibrate,
    calibration_count: calibration::effort,
};

/// Bounds the work of a turn at a rate that can't be kept.
pub(crate) const MOST_PER_TURN: usize = 1024;

/// Beyond this many requests under way on a core, further ones wait at the pacer.
const MOST_UNLIMITED: usize = 1 << 20;

/// How a request ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Good,
    /// The server turned it away.
    Rejected,
    Failed,
    TimedOut,
}

#[derive(Debug, Clone, Copy)]
struct Connection {
    under_way: u32,
    /// How many more requests it may take before it is replaced.
    budget: u64,
    /// Whether it is among those that have room.
    listed: bool,
}

/// One core's part of the load.
pub(crate) struct Load {
    pub accounts: Accounts,
    settings: Settings,
    share: Share,
    rng: fastrand::Rng,
    /// Only in an open loop, from its start.
    pacer: Option<Pacer>,
    /// Whether the pacer is behind for lack of room, and not through any fault of the generator.
    is_held_back: bool,
    /// How many more requests an open loop may send. Each reply earns one, and a turn without any
    /// earns a `burst`, as no reply can be waiting then. So a generator that is behind never sends
    /// faster than it reads, and a silent server doesn't slow it down.
    credit: usize,
    burst: usize,
    has_had_reply: bool,
    requests: Requests,
    connections: Vec<Connection>,
    /// The connections that may have room, in the order of their turns.
    with_room: VecDeque<u32>,
    pipeline: u32,
    timeout: Nanos,
    /// How many more requests this core is to offer.
    quota: u64,
    /// With a count, until this core is among those that have finished.
    unfinished: Option<Arc<AtomicUsize>>,
    drained: bool,
}

impl Load {
    fn new(plan: &Plan, core: usize, burst: usize) -> Self {
        let (settings, count) = (plan.settings, plan.connections_of(core).len());
        let share = plan.share_of(core);
        let quota = |all: u64| (all + share.of - 1).saturating_sub(share.place) / share.of;
        let budget = settings.requests_per_connection.unwrap_or(u64::MAX);
        let most = settings.pipeline.map_or(MOST_UNLIMITED, |pipeline| count * pipeline as usize);
        let mut seeds = fastrand::Rng::with_seed(plan.seed);
        Self {
            accounts: Accounts::default(),
            settings,
            share,
            rng: std::iter::repeat_with(|| seeds.fork()).nth(core).expect("it never ends"),
            pacer: None,
            is_held_back: false,
            credit: burst,
            burst,
            has_had_reply: false,
            requests: Requests::new(most),
            connections: vec![Connection { under_way: 0, budget, listed: true }; count],
            with_room: (0..count as u32).collect(),
            pipeline: settings.pipeline.unwrap_or(u32::MAX),
            timeout: settings.timeout.as_nanos() as Nanos,
            quota: if count == 0 { 0 } else { settings.count.map_or(u64::MAX, quota) },
            unfinished: settings.count.map(|_| Arc::clone(&plan.unfinished)),
            drained: false,
        }
    }

    /// Call it as the warm-up begins.
    pub fn start<M>(&mut self, cx: &Context<M>) {
        let (Settings { warmup, poisson, .. }, opens) = (self.settings, cx.window().start);
        self.pacer = self.settings.rate.filter(|_| !self.connections.is_empty()).map(|rate| {
            if poisson {
                Pacer::poisson(rate, self.share, opens - warmup, self.rng.fork())
            } else {
                Pacer::constant(rate, self.share, opens, warmup)
            }
        });
        let closes =
            self.settings.scheduled().map_or(cx.window().end, |all| opens.saturating_add(all));
        self.accounts.backlog = Backlog::over(opens..closes);
    }

    pub fn is_open_loop(&self) -> bool {
        self.settings.is_open_loop
    }

    /// More than the [place](RequestId::place) of any request.
    pub fn places(&self) -> usize {
        self.requests.places()
    }

    /// When the next request is due, if there is to be one.
    #[inline]
    fn next_due<M>(&self, now: Nanos, cx: &Context<M>) -> Option<Nanos> {
        let due = if self.settings.is_open_loop { self.pacer.as_ref()?.due() } else { now };
        (due < cx.window().end && self.accounts.offered < self.quota).then_some(due)
    }

    /// Whether any more requests will be issued.
    pub fn has_more<M>(&self, now: Nanos, cx: &Context<M>) -> bool {
        self.next_due(now, cx).is_some()
    }

    /// The next request that is due and has room, with its connection and the time of its sending.
    ///
    /// In a closed loop it is due `now`. Pass the time at which the last one ended, so that no time
    /// passes between the two that is in neither's latency.
    #[inline]
    pub fn issue<M>(&mut self, now: Nanos, cx: &Context<M>) -> Option<(RequestId, usize, Nanos)> {
        let Some(due) = self.next_due(now, cx).filter(|&due| due <= now) else {
            self.is_held_back = false;
            return None;
        };
        if self.settings.is_open_loop {
            return self.issue_paced(due, cx);
        }
        let index = self.take_connection()?;
        self.accounts.offered += u64::from(cx.is_in_window(due));
        Some((self.requests.insert(due, index as u32), index, now))
    }

    #[inline]
    fn issue_paced<M>(
        &mut self,
        mut due: Nanos,
        cx: &Context<M>,
    ) -> Option<(RequestId, usize, Nanos)> {
        if self.credit == 0 {
            return None;
        }
        // Read for each request, as the time that the others took is a part of its lag.
        let now = cx.now();
        if due + self.timeout <= now {
            self.skip_expired(now, cx);
            due = self.next_due(now, cx).filter(|&due| due <= now)?;
        }
        let Some(index) = self.take_connection() else {
            self.is_held_back = true;
            return None;
        };
        self.pacer.as_mut()?.advance();
        self.credit -= 1;
        if cx.is_in_window(due) {
            self.accounts.offered += 1;
            if !self.is_held_back {
                self.accounts.paced += 1;
                self.accounts.lag += u128::from(now - due);
                self.accounts.late_sends += u64::from(now - due > accounts::LATE);
            }
        }
        Some((self.requests.insert(due, index as u32), index, now))
    }

    /// Counts the requests whose time ran out before they could be sent.
    #[cold]
    fn skip_expired<M>(&mut self, now: Nanos, cx: &Context<M>) {
        let (Some(pacer), accounts) = (&mut self.pacer, &mut self.accounts) else { return };
        let Range { start, end } = cx.window();
        let first_alive = (now + 1).saturating_sub(self.timeout).min(end);
        pacer.skip_to(first_alive.min(start.saturating_sub(self.timeout)));
        if let carried @ 1.. = pacer.skip_to(first_alive.min(start)) {
            accounts.carried_over.add(carried, now.saturating_sub(start).min(self.timeout));
        }
        if let due @ 1.. = pacer.skip_to(first_alive).min(self.quota - accounts.offered) {
            accounts.waits.add(due, self.timeout);
            accounts.offered += due;
            accounts.timed_out += due;
            accounts.unsent += due;
            accounts.overrun += if self.is_held_back { 0 } else { due };
        }
    }

    #[inline]
    fn take_connection(&mut self) -> Option<usize> {
        if !self.requests.has_room() {
            return None;
        }
        loop {
            let index = self.with_room.pop_front()? as usize;
            let connection = &mut self.connections[index];
            connection.listed = false;
            if connection.budget > 0 {
                (connection.under_way, connection.budget) =
                    (connection.under_way + 1, connection.budget - 1);
                self.list(index);
                return Some(index);
            }
        }
    }

    #[inline]
    fn list(&mut self, index: usize) {
        let connection = &mut self.connections[index];
        if connection.under_way < self.pipeline && connection.budget > 0 && !connection.listed {
            connection.listed = true;
            self.with_room.push_back(index as u32);
        }
    }

    /// The connection of a request that is under way. Any id may be asked for.
    #[inline]
    pub fn connection_of(&self, id: RequestId) -> Option<usize> {
        self.requests.get(id).map(|request| request.connection as usize)
    }

    /// Whether an id may once have been a request's.
    pub fn was_issued(&self, id: RequestId) -> bool {
        self.requests.was_issued(id)
    }

    /// When a request that is under way was due.
    #[inline]
    pub fn due(&self, id: RequestId) -> Option<Nanos> {
        self.requests.get(id).map(|request| request.due)
    }

    /// Ends a request. Its latency runs from when it was due.
    #[inline]
    pub fn end<M>(&mut self, id: RequestId, verdict: Verdict, now: Nanos, cx: &mut Context<M>) {
        let request = self.requests.remove(id);
        self.connections[request.connection as usize].under_way -= 1;
        self.list(request.connection as usize);

        let (latency, counted) = (now - request.due, u64::from(cx.is_in_window(request.due)));
        if verdict != Verdict::TimedOut {
            (self.credit, self.has_had_reply) = (self.credit + 1, true);
        }
        self.accounts.add_wait(request.due, now, &cx.window());
        // However late the generator looks, the verdict is the same.
        match if latency >= self.timeout { Verdict::TimedOut } else { verdict } {
            Verdict::TimedOut => {
                self.accounts.timed_out += counted;
                let Range { start, end } = cx.window();
                self.accounts.blocked +=
                    u128::from(now.min(end).saturating_sub(request.due.max(start)));
                // One from the warm-up is not among the offered, but has kept others from being sent.
                let reaches_in = (request.due..now).contains(&cx.window().start) && counted == 0;
                self.accounts.carried_timeouts += u64::from(reaches_in);
                self.accounts.stalled += u64::from(reaches_in && self.settings.pipeline.is_some());
            }
            Verdict::Rejected => self.accounts.rejected += counted,
            Verdict::Failed => self.accounts.failed += counted,
            Verdict::Good => {
                self.accounts.backlog.add(request.due, now);
                if cx.is_in_window(now) {
                    self.accounts.replies += 1;
                    cx.complete(now);
                }
                if counted > 0 {
                    cx.record(request.due, Some(latency));
                }
            }
        }
    }

    /// Ends the oldest request if its time is up, and gives it with its connection.
    #[inline]
    pub fn expire<M>(&mut self, now: Nanos, cx: &mut Context<M>) -> Option<(RequestId, usize)> {
        if let Some(&oldest) =
            self.requests.oldest().filter(|oldest| oldest.due + self.timeout <= now)
        {
            self.end(oldest.id, Verdict::TimedOut, now, cx);
            return Some((oldest.id, oldest.connection as usize));
        }
        if self.next_due(now, cx).is_some_and(|due| due + self.timeout <= now) {
            self.skip_expired(now, cx);
        }
        None
    }

    /// Whether a connection has had all its requests, and they have ended.
    #[inline]
    pub fn is_spent(&self, connection: usize) -> bool {
        matches!(self.connections[connection], Connection { under_way: 0, budget: 0, .. })
    }

    /// Gives a connection no further requests, until it is opened again.
    pub fn close(&mut self, connection: usize) {
        self.connections[connection].budget = 0;
    }

    pub fn open(&mut self, connection: usize) {
        self.connections[connection].budget =
            self.settings.requests_per_connection.unwrap_or(u64::MAX);
        self.list(connection);
    }

    /// Says when something is next due. `can_send` is whether the worker could send a request now.
    #[inline]
    pub fn end_turn<M>(
        &mut self,
        can_send: bool,
        now: Nanos,
        cx: &mut Context<M>,
    ) -> Option<Nanos> {
        if self.settings.expects_overload {
            let Accounts { rejected, failed, timed_out, also_operations, .. } = &mut self.accounts;
            let all = *rejected + *failed + *timed_out;
            cx.count(all - std::mem::replace(also_operations, all));
        }
        if !std::mem::take(&mut self.has_had_reply) {
            self.credit = self.burst;
        }
        self.drained = self.requests.oldest().is_none() && !self.has_more(now, cx);
        let unfinished = self.unfinished.take_if(|_| self.drained);
        if unfinished.is_some_and(|cores| cores.fetch_sub(1, Ordering::AcqRel) == 1) {
            cx.close_window();
        }
        let has_room = can_send && !self.with_room.is_empty() && self.requests.has_room();
        // One that is not due yet gets its turn even so, which shows that it had to wait.
        let wait = |due| if has_room || due > now { due } else { due + self.timeout };
        let expiry = self.requests.oldest().map(|oldest| oldest.due + self.timeout);
        self.next_due(now, cx).map(wait).into_iter().chain(expiry).min()
    }

    /// Whether every request had ended at the end of the last turn, with no more to come.
    pub fn is_drained(&self) -> bool {
        self.drained
    }
}
