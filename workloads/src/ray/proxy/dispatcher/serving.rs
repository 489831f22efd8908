//! A call at its endpoint: in the queue, being served, and held.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ringlab_engine::{Context, Nanos};

use super::{Dispatcher, Progress, Timer};
use crate::ray::endpoints::DeploymentConfig;
use crate::ray::endpoints::deployment::{Distribution, Work};
use crate::ray::proxy::call::{Call, CallState, Step};
use crate::ray::proxy::control::{Event, Mail};
use crate::ray::proxy::gate::{Admission, CallRef, Decision};
use crate::ray::proxy::refusal::Refusal;
use crate::ray::proxy::reply::Reply;
use crate::ray::proxy::table::Entry;

/// The longest that a core burns before it looks at its sockets again.
const BURN_SLICE: Nanos = 100_000;

/// The most timers and notices to handle before the sockets get their turn.
const MOST_AT_ONCE: usize = 1024;

/// How soon mail that was handed back is tried again.
const MAIL_RETRY: Nanos = 100_000;

impl Dispatcher {
    /// Handles the notices, and the timers that are due.
    #[inline]
    pub fn catch_up(&mut self, now: Nanos) {
        for _ in 0..MOST_AT_ONCE {
            if let Some((caller, decision)) = self.notices.pop_front() {
                if caller.core == self.core {
                    self.on_notice(caller.call, decision, now);
                } else {
                    self.unsent.push_back((caller, decision));
                }
            } else if let Some(&(time, timer, index)) = self.timers.first()
                && time <= now
            {
                self.timers.pop_first();
                self.with_call(index, now, |dispatcher, call| match timer {
                    Timer::Deadline => Err(Refusal::TimedOut(time - call.arrival)),
                    Timer::Alarm if matches!(call.state, CallState::Reading(_)) => {
                        Err(Refusal::Unfinished)
                    }
                    Timer::Alarm => Ok(dispatcher.on_alarm(index, call, time)),
                });
            } else {
                break;
            }
        }
    }

    /// Sends the notices for calls on other cores, as far as the mail takes them.
    #[inline]
    pub fn mail_notices(&mut self, cx: &mut Context<Mail>) {
        while let Some(&notice) = self.unsent.front()
            && cx.mail(notice.0.core, Mail(Event::Notice(notice))).is_ok()
        {
            self.unsent.pop_front();
        }
    }

    /// Gives one slice of CPU to the calls that burn it, in turn.
    pub fn burn(&mut self, cx: &Context<Mail>) {
        let mut slice = BURN_SLICE;
        while slice > 0
            && let Some(id) = self.burners.pop_front()
        {
            let Some(index) = self.calls.find(id) else { continue };
            self.with_call(index, cx.now(), |dispatcher, call| {
                let CallState::AtGate { step: Step::Burning(left), .. } = &mut call.state else {
                    unreachable!("a call burns until it is finished")
                };
                let burnt = slice.min(*left);
                spin(burnt);
                (slice, *left) = (slice - burnt, *left - burnt);
                if *left == 0 {
                    return Ok(dispatcher.finish(index, call, cx.now()));
                }
                dispatcher.burners.push_back(id);
                Ok(None)
            });
        }
    }

    /// When there is next something to do.
    pub fn next_turn(&self, now: Nanos) -> Option<Nanos> {
        if !self.notices.is_empty() || !self.burners.is_empty() {
            return Some(now);
        }
        let retry = (!self.unsent.is_empty()).then_some(now + MAIL_RETRY);
        self.timers.first().map(|&(time, ..)| time).into_iter().chain(retry).min()
    }

    /// Whether other cores may still be owed a notice.
    pub fn has_notices(&self) -> bool {
        !self.notices.is_empty() || !self.unsent.is_empty()
    }

    pub(super) fn enter(
        &mut self,
        index: usize,
        call: &mut Call,
        entry: Arc<Entry>,
        reply: Reply,
        now: Nanos,
    ) -> Progress {
        let step = Step::Queued;
        match entry.gate.enter(self.caller(index), now, &mut self.notices) {
            Admission::Refused { queued, limit } => Err(Refusal::QueueFull { queued, limit }),
            Admission::Queued(ticket, drop_time) => {
                call.state = CallState::AtGate { entry, ticket, reply, step };
                self.set_alarm(index, call, drop_time);
                Ok(None)
            }
            Admission::Running(ticket, deployment) => {
                call.state = CallState::AtGate { entry, ticket, reply, step };
                Ok(self.run(index, call, now, &deployment))
            }
        }
    }

    fn caller(&self, index: usize) -> CallRef {
        CallRef { core: self.core, call: self.calls.id(index) }
    }

    /// A call that has ended since took its ticket out of the gate, so nothing is left to undo.
    fn on_notice(&mut self, id: u64, decision: Decision, now: Nanos) {
        let Some(index) = self.calls.find(id) else { return };
        self.with_call(index, now, |dispatcher, call| match (decision, &call.state) {
            (Decision::Run(start, deployment), _) => {
                Ok(dispatcher.run(index, call, start, &deployment))
            }
            (Decision::Released, _) => Ok(Some(take_reply(call))),
            (Decision::Sweep(time), CallState::AtGate { step: Step::Queued, .. }) => {
                dispatcher.set_alarm(index, call, Some(time));
                Ok(None)
            }
            // The news of its permit came first, from another thread.
            (Decision::Sweep(_), _) => Ok(None),
            (Decision::Dropped(waited), _) => Err(Refusal::Dropped(waited)),
            (Decision::Deleted, CallState::AtGate { entry, .. }) => {
                Err(Refusal::UnknownApplication(entry.name.to_string()))
            }
            (Decision::Deleted, _) => unreachable!("a gate speaks only of its calls"),
        });
    }

    fn run(
        &mut self,
        index: usize,
        call: &mut Call,
        start: Nanos,
        deployment: &DeploymentConfig,
    ) -> Option<Reply> {
        let CallState::AtGate { step, .. } = &mut call.state else {
            unreachable!("only a call at a gate gets a permit")
        };
        let mean = deployment.service_time_ns;
        let time = match deployment.service_distribution {
            Distribution::Fixed => mean,
            Distribution::Exponential => (-(1.0 - self.rng.f64()).ln() * mean as f64) as Nanos,
        };
        let alarm = match deployment.service_work {
            _ if time == 0 => return self.finish(index, call, start),
            Work::Wait => {
                *step = Step::Sleeping;
                Some(start + time)
            }
            Work::Burn => {
                *step = Step::Burning(time);
                self.burners.push_back(self.calls.id(index));
                None
            }
        };
        self.set_alarm(index, call, alarm);
        None
    }

    fn on_alarm(&mut self, index: usize, call: &mut Call, time: Nanos) -> Option<Reply> {
        call.alarm = None;
        let CallState::AtGate { entry, ticket, step: Step::Queued, .. } = &call.state else {
            return self.finish(index, call, time);
        };
        let drop_time = entry.gate.sweep(*ticket, time, &mut self.notices);
        self.set_alarm(index, call, drop_time);
        None
    }

    /// Gives the reply, unless the endpoint is held.
    fn finish(&mut self, index: usize, call: &mut Call, end: Nanos) -> Option<Reply> {
        self.set_alarm(index, call, None);
        let CallState::AtGate { entry, ticket, step, .. } = &mut call.state else {
            unreachable!("only a call at a gate is served")
        };
        *step = Step::Held;
        let has_left = entry.gate.finish(*ticket, self.caller(index), end, &mut self.notices);
        has_left.then(|| take_reply(call))
    }
}

/// Of a call that has left its gate.
fn take_reply(call: &mut Call) -> Reply {
    match std::mem::replace(&mut call.state, CallState::Over) {
        CallState::AtGate { reply, .. } => reply,
        _ => unreachable!("a call leaves its gate once"),
    }
}

/// By the real clock, as the simulator's stands still within a turn.
fn spin(time: Nanos) {
    let end = Instant::now() + Duration::from_nanos(time);
    while Instant::now() < end {}
}
