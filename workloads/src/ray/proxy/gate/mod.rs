//! One endpoint's admission, exact across cores.
//!
//! Who runs and who waits is settled here, under one short lock. A caller then hears of it by a
//! [`Notice`], which only informs: the places stay in the gate, under their tickets. So a notice
//! that crosses a cancellation can be ignored, and no place is ever on its way between cores.

mod codel;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use codel::Codel;
use ringlab_engine::Nanos;

use crate::ray::endpoints::terms::QueuePolicy;
use crate::ray::endpoints::{Occupancy, Terms};

/// Where a call lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Caller {
    pub core: usize,
    pub call: u64,
}

/// A call's name at one gate. Later calls have greater ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Running(Ticket, Terms),
    /// With the time at which to [`sweep`](Gate::sweep), if the policy drops calls.
    Queued(Ticket, Option<Nanos>),
    Refused {
        queued: usize,
        limit: usize,
    },
}

/// What has become of a call that waited.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// It has had a place since that time.
    Run(Nanos, Terms),
    /// It was held, and has now left.
    Released,
    /// It waits on, under a policy that now drops calls, and is to `sweep` at that time.
    Sweep(Nanos),
    /// CoDel has dropped it, after this long.
    Dropped(Nanos),
    Deleted,
}

pub(crate) type Notice = (Caller, Verdict);
pub(crate) type Notices = VecDeque<Notice>;

/// The most calls that any of several gates has had at once.
#[derive(Debug, Default)]
pub(crate) struct Peaks {
    pub ongoing: AtomicUsize,
    pub queued: AtomicUsize,
}

pub(crate) struct Gate {
    state: Mutex<State>,
    is_open: AtomicBool,
    peaks: Arc<Peaks>,
}

struct State {
    terms: Terms,
    is_held: bool,
    tickets: u64,
    /// Each with its caller, once it only waits for the release.
    ongoing: BTreeMap<Ticket, Option<Caller>>,
    /// Each with its arrival. Empty while a place is free.
    queue: BTreeMap<Ticket, (Caller, Nanos)>,
    codel: Codel,
}

impl Gate {
    pub fn new(terms: Terms, peaks: Arc<Peaks>) -> Self {
        let state = State {
            terms,
            is_held: false,
            tickets: 0,
            ongoing: BTreeMap::new(),
            queue: BTreeMap::new(),
            codel: Codel::default(),
        };
        Self { state: Mutex::new(state), is_open: AtomicBool::new(false), peaks }
    }

    /// Whether a call would get a place and leave it in the same instant, so that it needn't enter.
    /// This writes nothing that cores share.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// A call that isn't refused has to leave by [`finish`](Self::finish), by
    /// [`withdraw`](Self::withdraw), or by a verdict other than `Run` and `Sweep`.
    pub fn enter(&self, caller: Caller, now: Nanos, notices: &mut Notices) -> Admission {
        self.change(now, notices, |state, notices| {
            state.drop_overdue(now, notices);
            state.tickets += 1;
            let (ticket, queued) = (Ticket(state.tickets), state.queue.len());
            if state.has_free_place() {
                state.ongoing.insert(ticket, None);
                return Admission::Running(ticket, state.terms);
            }
            match usize::try_from(state.terms.max_queued_requests) {
                Ok(limit) if queued >= limit => return Admission::Refused { queued, limit },
                _ if queued == 0 => state.codel.note_first_waiter(now),
                _ => {}
            }
            state.queue.insert(ticket, (caller, now));
            Admission::Queued(ticket, state.drop_time(now))
        })
    }

    /// Ends a running call, unless the gate is held: then this says no, and `Released` follows.
    ///
    /// The next call has the place from `end` on, so a timer that fires late costs no capacity.
    pub fn finish(
        &self,
        ticket: Ticket,
        caller: Caller,
        end: Nanos,
        notices: &mut Notices,
    ) -> bool {
        self.change(end, notices, |state, _| {
            if state.is_held {
                state.ongoing.insert(ticket, Some(caller));
            } else {
                state.ongoing.remove(&ticket);
            }
            !state.is_held
        })
    }

    /// Frees whatever a call has, if anything.
    pub fn withdraw(&self, ticket: Ticket, now: Nanos, notices: &mut Notices) {
        self.change(now, notices, |state, _| {
            state.queue.remove(&ticket);
            state.ongoing.remove(&ticket);
        });
    }

    /// Drops the calls that have waited too long, and says when this one will have.
    pub fn sweep(&self, ticket: Ticket, now: Nanos, notices: &mut Notices) -> Option<Nanos> {
        self.change(now, notices, |state, notices| {
            state.drop_overdue(now, notices);
            // Cores read the clock before they lock, so the first in line may have come later.
            let (own, first) = (state.queue.get(&ticket)?.1, state.queue.first_key_value()?.1.1);
            state.drop_time(own.max(first))
        })
    }

    /// Calls that run or wait beyond a lowered limit stay.
    pub fn set_terms(&self, terms: Terms, now: Nanos, notices: &mut Notices) {
        self.change(now, notices, |state, notices| {
            let old = std::mem::replace(&mut state.terms, terms);
            if old.queue_policy != terms.queue_policy {
                state.drop_overdue(now, notices);
                notices.extend(state.queue.values().map_while(|&(caller, arrival)| {
                    Some((caller, Verdict::Sweep(state.drop_time(arrival)?)))
                }));
            }
        });
    }

    pub fn hold(&self, is_held: bool, now: Nanos, notices: &mut Notices) {
        self.change(now, notices, |state, notices| {
            state.is_held = is_held;
            if !is_held {
                state.ongoing.retain(|_, waiting| {
                    notices.extend(waiting.map(|caller| (caller, Verdict::Released)));
                    waiting.is_none()
                });
            }
        });
    }

    /// Sends the queue away and lets running calls end. No call may enter after this.
    pub fn close(&self, now: Nanos, notices: &mut Notices) {
        let queue = std::mem::take(&mut self.state().queue);
        notices.extend(queue.into_values().map(|(caller, _)| (caller, Verdict::Deleted)));
        self.hold(false, now, notices);
    }

    pub fn occupancy(&self) -> Occupancy {
        let state = self.state();
        let (ongoing, queued) = (state.ongoing.len() as u64, state.queue.len() as u64);
        Occupancy { ongoing, queued, held: state.is_held }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a change, and gives away the places that it leaves free.
    fn change<T>(
        &self,
        time: Nanos,
        notices: &mut Notices,
        change: impl FnOnce(&mut State, &mut Notices) -> T,
    ) -> T {
        let state = &mut *self.state();
        let result = change(state, notices);
        state.drop_overdue(time, notices);
        state.fill_places(time, notices);

        let most_ongoing = raise(&self.peaks.ongoing, state.ongoing.len());
        raise(&self.peaks.queued, state.queue.len());
        let is_instant = state.terms.service_time_ns == 0 && !state.is_held;
        // A call that would set a new peak has to enter, to be counted.
        let is_open = is_instant && state.has_free_place() && state.ongoing.len() < most_ongoing;
        self.is_open.store(is_open, Relaxed);
        result
    }
}

/// Gives the new peak. It writes seldom, as all gates share the peak.
fn raise(peak: &AtomicUsize, count: usize) -> usize {
    let known = peak.load(Relaxed);
    if count > known {
        peak.fetch_max(count, Relaxed);
    }
    known.max(count)
}

impl State {
    fn has_free_place(&self) -> bool {
        self.ongoing.len() < self.terms.max_ongoing_requests as usize
    }

    fn fill_places(&mut self, time: Nanos, notices: &mut Notices) {
        while self.has_free_place() {
            let next = match self.terms.queue_policy {
                QueuePolicy::Lifo => self.queue.pop_last(),
                QueuePolicy::Fifo | QueuePolicy::Codel => self.queue.pop_first(),
            };
            let Some((ticket, (caller, arrival))) = next else { break };
            self.ongoing.insert(ticket, None);
            notices.push_back((caller, Verdict::Run(time.max(arrival), self.terms)));
        }
    }

    fn drop_time(&self, arrival: Nanos) -> Option<Nanos> {
        (self.terms.queue_policy == QueuePolicy::Codel).then(|| self.codel.drop_time(arrival))
    }

    fn drop_overdue(&mut self, time: Nanos, notices: &mut Notices) {
        while let Some((_, &(caller, arrival))) = self.queue.first_key_value()
            && self.drop_time(arrival).is_some_and(|due| due <= time)
        {
            self.queue.pop_first();
            self.codel.note_drop(time);
            notices.push_back((caller, Verdict::Dropped(time - arrival)));
        }
    }
}
