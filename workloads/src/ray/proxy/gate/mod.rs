//! One endpoint's admission, exact across cores.
//!
//! Who runs and who waits is settled here, under one short lock. A caller then hears of it by a
//! [`Notice`], which only informs: the permits stay in the gate, under their tickets. So a notice
//! that crosses a cancellation can be ignored, and no permit is ever on its way between cores.

mod codel;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use codel::Codel;
use ringlab_engine::Nanos;

use crate::ray::endpoints::deployment::QueuePolicy;
use crate::ray::endpoints::{DeploymentConfig, Occupancy};

/// Where a call lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CallRef {
    pub core: usize,
    pub call: u64,
}

/// A call's name at one gate. Later calls have greater ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Running(Ticket, DeploymentConfig),
    /// With the time at which to [`sweep`](Gate::sweep), if the policy drops calls.
    Queued(Ticket, Option<Nanos>),
    Refused {
        queued: usize,
        limit: usize,
    },
}

/// What has become of a call that waited.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    /// It has had a permit since that time.
    Run(Nanos, DeploymentConfig),
    /// It was held, and has now left.
    Released,
    /// It waits on, under a policy that now drops calls, and is to `sweep` at that time.
    Sweep(Nanos),
    /// CoDel has dropped it, after this long.
    Dropped(Nanos),
    Deleted,
}

pub(crate) type Notice = (CallRef, Decision);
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
    deployment: DeploymentConfig,
    is_held: bool,
    tickets: u64,
    /// Each with its caller, once it only waits for the release.
    ongoing: BTreeMap<Ticket, Option<CallRef>>,
    /// Each with its arrival. Empty while a permit is free.
    queue: BTreeMap<Ticket, (CallRef, Nanos)>,
    codel: Codel,
}

impl Gate {
    pub fn new(deployment: DeploymentConfig, peaks: Arc<Peaks>) -> Self {
        let state = State {
            deployment,
            is_held: false,
            tickets: 0,
            ongoing: BTreeMap::new(),
            queue: BTreeMap::new(),
            codel: Codel::default(),
        };
        Self { state: Mutex::new(state), is_open: AtomicBool::new(false), peaks }
    }

    /// Whether a call would get a permit and leave it in the same instant, so that it needn't enter.
    /// This writes nothing that cores share.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// A call that isn't refused has to leave by [`finish`](Self::finish), by
    /// [`withdraw`](Self::withdraw), or by a decision other than `Run` and `Sweep`.
    pub fn enter(&self, caller: CallRef, now: Nanos, notices: &mut Notices) -> Admission {
        self.change(now, notices, |state, notices| {
            state.drop_overdue(now, notices);
            state.tickets += 1;
            let (ticket, queued) = (Ticket(state.tickets), state.queue.len());
            if state.has_free_permit() {
                state.ongoing.insert(ticket, None);
                return Admission::Running(ticket, state.deployment);
            }
            match usize::try_from(state.deployment.max_queued_requests) {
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
    /// The next call has the permit from `end` on, so a timer that fires late costs no capacity.
    pub fn finish(
        &self,
        ticket: Ticket,
        caller: CallRef,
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
    pub fn set_terms(&self, deployment: DeploymentConfig, now: Nanos, notices: &mut Notices) {
        self.change(now, notices, |state, notices| {
            let old = std::mem::replace(&mut state.deployment, deployment);
            if old.queue_policy != deployment.queue_policy {
                state.drop_overdue(now, notices);
                notices.extend(state.queue.values().map_while(|&(caller, arrival)| {
                    Some((caller, Decision::Sweep(state.drop_time(arrival)?)))
                }));
            }
        });
    }

    pub fn hold(&self, is_held: bool, now: Nanos, notices: &mut Notices) {
        self.change(now, notices, |state, notices| {
            state.is_held = is_held;
            if !is_held {
                state.ongoing.retain(|_, waiting| {
                    notices.extend(waiting.map(|caller| (caller, Decision::Released)));
                    waiting.is_none()
                });
            }
        });
    }

    /// Sends the queue away and lets running calls end. No call may enter after this.
    pub fn close(&self, now: Nanos, notices: &mut Notices) {
        let queue = std::mem::take(&mut self.state().queue);
        notices.extend(queue.into_values().map(|(caller, _)| (caller, Decision::Deleted)));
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

    /// Makes a change, and gives away the permits that it leaves free.
    fn change<T>(
        &self,
        time: Nanos,
        notices: &mut Notices,
        change: impl FnOnce(&mut State, &mut Notices) -> T,
    ) -> T {
        let state = &mut *self.state();
        let result = change(state, notices);
        state.drop_overdue(time, notices);
        state.fill_permits(time, notices);

        let most_ongoing = raise(&self.peaks.ongoing, state.ongoing.len());
        raise(&self.peaks.queued, state.queue.len());
        let is_instant = state.deployment.service_time_ns == 0 && !state.is_held;
        // A call that would set a new peak has to enter, to be counted.
        let is_open = is_instant && state.has_free_permit() && state.ongoing.len() < most_ongoing;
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
    fn has_free_permit(&self) -> bool {
        self.ongoing.len() < self.deployment.max_ongoing_requests as usize
    }

    fn fill_permits(&mut self, time: Nanos, notices: &mut Notices) {
        while self.has_free_permit() {
            let next = match self.deployment.queue_policy {
                QueuePolicy::Lifo => self.queue.pop_last(),
                QueuePolicy::Fifo | QueuePolicy::Codel => self.queue.pop_first(),
            };
            let Some((ticket, (caller, arrival))) = next else { break };
            self.ongoing.insert(ticket, None);
            notices.push_back((caller, Decision::Run(time.max(arrival), self.deployment)));
        }
    }

    fn drop_time(&self, arrival: Nanos) -> Option<Nanos> {
        (self.deployment.queue_policy == QueuePolicy::Codel).then(|| self.codel.drop_time(arrival))
    }

    fn drop_overdue(&mut self, time: Nanos, notices: &mut Notices) {
        while let Some((_, &(caller, arrival))) = self.queue.first_key_value()
            && self.drop_time(arrival).is_some_and(|due| due <= time)
        {
            self.queue.pop_first();
            self.codel.note_drop(time);
            notices.push_back((caller, Decision::Dropped(time - arrival)));
        }
    }
}
