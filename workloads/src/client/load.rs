//! One core's part of the load: which request is due on which channel, and how each one ended.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ringlab_engine::{Context, Nanos};

use super::Plan;
use super::backlog::Backlog;
use super::pacer::{Pacer, Share};
use super::requests::Requests;
use super::settings::Settings;
use super::stats::{self, RequestStats};
use crate::connection::{RequestId, RequestResult};

/// Beyond this many requests under way on a core, further ones wait at the pacer.
const MOST_UNLIMITED: usize = 1 << 20;

/// One of `--connections`: a UDP socket, or the TCP connections that replace each other.
#[derive(Debug, Clone, Copy)]
struct Channel {
    under_way: u32,
    /// How many more requests it may take before its connection is replaced.
    budget: u64,
    /// Whether it is among those that have room.
    listed: bool,
}

pub(crate) struct Load {
    pub stats: RequestStats,
    pub settings: Settings,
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
    channels: Vec<Channel>,
    /// The channels that may have room, in the order of their turns.
    with_room: VecDeque<u32>,
    pipeline: u32,
    timeout: Nanos,
    /// How many more requests this core is to offer.
    pub(super) quota: u64,
    /// With a count, until this core is among those that have finished.
    unfinished: Option<Arc<AtomicUsize>>,
    drained: bool,
}

impl Load {
    pub(super) fn new(plan: &Plan, core: usize, burst: usize) -> Self {
        let (settings, count) = (plan.settings, plan.split.connections_of(core).len());
        let share = plan.split.share_of(core);
        let quota = |all: u64| (all + share.of - 1).saturating_sub(share.rank) / share.of;
        let budget = settings.requests_per_connection.unwrap_or(u64::MAX);
        let most = settings.pipeline.map_or(MOST_UNLIMITED, |pipeline| count * pipeline as usize);
        Self {
            stats: RequestStats::default(),
            settings,
            share,
            rng: plan.split.rng(core),
            pacer: None,
            is_held_back: false,
            credit: burst,
            burst,
            has_had_reply: false,
            requests: Requests::new(most),
            channels: vec![Channel { under_way: 0, budget, listed: true }; count],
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
        self.pacer = self.settings.rate.filter(|_| !self.channels.is_empty()).map(|rate| {
            Pacer::new(rate, self.share, opens, warmup, poisson.then(|| self.rng.fork()))
        });
        let closes =
            self.settings.scheduled().map_or(cx.window().end, |all| opens.saturating_add(all));
        self.stats.backlog = Backlog::over(opens..closes);
    }

    /// More than the [slot](RequestId::slot) of any request.
    pub fn slots(&self) -> usize {
        self.requests.slots()
    }

    /// When the next request is due, if there is to be one.
    #[inline]
    fn next_due<M>(&self, now: Nanos, cx: &Context<M>) -> Option<Nanos> {
        let due = if self.settings.is_open_loop { self.pacer.as_ref()?.due() } else { now };
        (due < cx.window().end && self.stats.offered < self.quota).then_some(due)
    }

    /// Whether any more requests will be issued.
    pub fn has_more<M>(&self, now: Nanos, cx: &Context<M>) -> bool {
        self.next_due(now, cx).is_some()
    }

    /// The next request that is due and has room, with its channel and the time of its sending.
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
        let index = self.take_channel()?;
        self.stats.offered += u64::from(cx.is_in_window(due));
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
        let Some(index) = self.take_channel() else {
            self.is_held_back = true;
            return None;
        };
        self.pacer.as_mut()?.advance();
        self.credit -= 1;
        if cx.is_in_window(due) {
            self.stats.offered += 1;
            if !self.is_held_back {
                self.stats.paced += 1;
                self.stats.lag += u128::from(now - due);
                self.stats.late_sends += u64::from(now - due > stats::LATE);
            }
        }
        Some((self.requests.insert(due, index as u32), index, now))
    }

    /// Counts the requests whose time ran out before they could be sent.
    #[cold]
    fn skip_expired<M>(&mut self, now: Nanos, cx: &Context<M>) {
        let (Some(pacer), stats) = (&mut self.pacer, &mut self.stats) else { return };
        let Range { start, end } = cx.window();
        let first_alive = (now + 1).saturating_sub(self.timeout).min(end);
        pacer.skip_to(first_alive.min(start.saturating_sub(self.timeout)));
        if let carried @ 1.. = pacer.skip_to(first_alive.min(start)) {
            stats.carried_over.add(carried, now.saturating_sub(start).min(self.timeout));
        }
        if let due @ 1.. = pacer.skip_to(first_alive).min(self.quota - stats.offered) {
            stats.waits.add(due, self.timeout);
            stats.offered += due;
            stats.timed_out += due;
            stats.unsent += due;
            stats.overrun += if self.is_held_back { 0 } else { due };
        }
    }

    #[inline]
    fn take_channel(&mut self) -> Option<usize> {
        if !self.requests.has_room() {
            return None;
        }
        loop {
            let index = self.with_room.pop_front()? as usize;
            let channel = &mut self.channels[index];
            channel.listed = false;
            if channel.budget > 0 {
                (channel.under_way, channel.budget) = (channel.under_way + 1, channel.budget - 1);
                self.list(index);
                return Some(index);
            }
        }
    }

    #[inline]
    fn list(&mut self, index: usize) {
        let channel = &mut self.channels[index];
        if channel.under_way < self.pipeline && channel.budget > 0 && !channel.listed {
            channel.listed = true;
            self.with_room.push_back(index as u32);
        }
    }

    /// The channel of a request that is under way. Any id may be asked for.
    #[inline]
    pub fn channel_of(&self, id: RequestId) -> Option<usize> {
        self.requests.get(id).map(|request| request.channel as usize)
    }

    /// Whether an id may once have been a request's.
    pub fn was_issued(&self, id: RequestId) -> bool {
        self.requests.was_issued(id)
    }

    /// When a request that is under way was due.
    #[inline]
    pub fn due(&self, id: RequestId) -> Nanos {
        self.requests.get(id).expect("it is under way").due
    }

    /// When it times out.
    #[inline]
    pub fn deadline(&self, id: RequestId) -> Nanos {
        self.due(id) + self.timeout
    }

    /// Ends a request. Gives its latency, from when it was due, if that was in the window and the
    /// request has not timed out by now.
    #[inline]
    pub fn end<M>(
        &mut self,
        id: RequestId,
        result: RequestResult,
        now: Nanos,
        cx: &mut Context<M>,
    ) -> Option<Nanos> {
        let request = self.requests.remove(id);
        self.channels[request.channel as usize].under_way -= 1;
        self.list(request.channel as usize);

        let (latency, counted) = (now - request.due, u64::from(cx.is_in_window(request.due)));
        if result != RequestResult::TimedOut {
            (self.credit, self.has_had_reply) = (self.credit + 1, true);
        }
        self.stats.add_wait(request.due, now, &cx.window());
        // However late the generator looks, the result is the same.
        match if latency >= self.timeout { RequestResult::TimedOut } else { result } {
            RequestResult::TimedOut => {
                self.stats.timed_out += counted;
                let Range { start, end } = cx.window();
                self.stats.blocked +=
                    u128::from(now.min(end).saturating_sub(request.due.max(start)));
                // One from the warm-up is not among the offered, but has kept others from being sent.
                let reaches_in = (request.due..now).contains(&cx.window().start) && counted == 0;
                self.stats.carried_timeouts += u64::from(reaches_in);
                self.stats.stalled += u64::from(reaches_in && self.settings.pipeline.is_some());
            }
            RequestResult::Rejected => self.stats.rejected += counted,
            RequestResult::Failed => self.stats.failed += counted,
            RequestResult::Good => {
                self.stats.backlog.add(request.due, now);
                if cx.is_in_window(now) {
                    self.stats.replies += 1;
                    cx.complete(now);
                }
                if counted > 0 {
                    cx.record(request.due, Some(latency));
                }
            }
        }
        (counted > 0 && latency < self.timeout).then_some(latency)
    }

    /// The oldest request, if its time is up. The caller must end it.
    #[inline]
    pub fn next_expired<M>(&mut self, now: Nanos, cx: &Context<M>) -> Option<RequestId> {
        if let Some(oldest) = self.requests.oldest().filter(|own| own.due + self.timeout <= now) {
            return Some(oldest.id);
        }
        if self.next_due(now, cx).is_some_and(|due| due + self.timeout <= now) {
            self.skip_expired(now, cx);
        }
        None
    }

    /// Whether a channel has had all its requests, and they have ended.
    #[inline]
    pub fn is_spent(&self, channel: usize) -> bool {
        matches!(self.channels[channel], Channel { under_way: 0, budget: 0, .. })
    }

    /// Gives a channel no further requests, until it is opened again.
    pub fn close(&mut self, channel: usize) {
        self.channels[channel].budget = 0;
    }

    /// A channel has a new connection, for which `queued` requests are waiting already.
    pub fn open(&mut self, channel: usize, queued: usize) {
        let budget = self.settings.requests_per_connection.unwrap_or(u64::MAX);
        self.channels[channel].budget = budget.saturating_sub(queued as u64);
        self.list(channel);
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
            let RequestStats { rejected, failed, timed_out, also_operations, .. } = &mut self.stats;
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
