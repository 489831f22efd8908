//! One core's calls, from their headers to their replies.
//!
//! Every event takes its call out of the table, moves it on, and either puts it back or ends it.
//! There is one way to end, which gives back all that a call has.

mod serving;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use ringlab_engine::Nanos;

use super::call::{Call, CallState, Calls};
use super::control::Update;
use super::gate::Notices;
use super::memory::{Account, Charge};
use super::refusal::Refusal;
use super::reply::{Ids, Payload, Reply, ReplySender};
use super::request::{self, Method, Request};
use super::services::{Answer, Services};
use super::settings::Settings;
use super::stats::{CallResult, ServerStats};
use super::table::Table;
use crate::protocol::grpc::server::NewCall;

/// A call's reply, `None` if it goes on, or why it has none.
type Progress = Result<Option<Reply>, Refusal>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Alarm,
    Deadline,
}

pub(super) struct Dispatcher {
    core: usize,
    services: Services,
    calls: Calls,
    /// Each with the slot of its call, and gone with that call.
    timers: BTreeSet<(Nanos, Timer, usize)>,
    /// The ids of calls that take turns to burn CPU, and of some that have ended.
    burners: VecDeque<u64>,
    /// What gates have said, of calls on any core.
    pub notices: Notices,
    /// Notices for other cores that found no room in the mail.
    unsent: Notices,
    /// Connections that have something to send. One may be listed more than once.
    pub touched: Vec<usize>,
    woken: Vec<usize>,
    ids: Ids,
    rng: fastrand::Rng,
    pub stats: ServerStats,
}

impl Dispatcher {
    pub fn new(core: usize, settings: &Settings, table: Table) -> Self {
        Self {
            core,
            services: Services::new(table, settings.is_steered),
            calls: Calls::default(),
            timers: BTreeSet::new(),
            burners: VecDeque::new(),
            notices: Notices::new(),
            unsent: Notices::new(),
            touched: Vec::new(),
            woken: Vec::new(),
            ids: Ids::new(),
            // Inverted, so that service times don't follow a generator's gaps between arrivals.
            rng: fastrand::Rng::with_seed(!settings.seed ^ (core as u64) << 32),
            stats: ServerStats::default(),
        }
    }

    #[inline]
    pub fn begin(
        &mut self,
        (request, respond): NewCall<Payload>,
        connection: usize,
        account: &Arc<Account>,
        now: Nanos,
    ) {
        let (head, body) = request.into_parts();
        let is_grpc = request::is_grpc(&head);
        let mut call = Call {
            connection,
            sender: ReplySender::new(&head, is_grpc, respond, Charge::new(account)),
            arrival: now,
            deadline: None,
            alarm: None,
            counts: true,
            state: CallState::Over,
        };
        let index = self.calls.claim();
        let progress =
            Request::new(&head, is_grpc, self.services.is_steered, body).and_then(|request| {
                let timeout = request.timeout;
                call.state = CallState::Reading(request);
                if timeout == Some(0) {
                    return Err(Refusal::TimedOut(0));
                }
                let reply = self.advance(index, &mut call, now)?;
                // Most calls are over by now, and need no timer.
                call.deadline =
                    timeout.filter(|_| reply.is_none()).map(|time| now.saturating_add(time));
                self.timers
                    .extend(call.deadline.map(|deadline| (deadline, Timer::Deadline, index)));
                Ok(reply)
            });
        drop(head);
        self.settle(index, call, progress, now);
    }

    /// Looks at the calls that `h2` has news for: more of a body, a reset, or a lost connection.
    #[inline]
    pub fn poll_woken(&mut self, now: Nanos) {
        let mut woken = std::mem::take(&mut self.woken);
        self.calls.wakeups.take(&mut woken);
        for &index in &woken {
            self.with_call(index, now, |dispatcher, call| dispatcher.advance(index, call, now));
        }
        self.woken = woken;
    }

    pub fn update(&mut self, update: &Update, now: Nanos) {
        let health = self.services.health();
        self.services.update(update);
        if self.services.health() != health {
            self.advance_all(now);
        }
    }

    /// Ends the streams that would never end by themselves.
    pub fn begin_drain(&mut self, now: Nanos) {
        self.services.is_draining = true;
        self.advance_all(now);
    }

    pub fn end_drain(&mut self, now: Nanos) {
        for index in 0..self.calls.slots() {
            self.with_call(index, now, |dispatcher, _| {
                dispatcher.stats.cut_short += 1;
                Err(Refusal::Draining)
            });
        }
    }

    fn advance_all(&mut self, now: Nanos) {
        for index in 0..self.calls.slots() {
            self.with_call(index, now, |dispatcher, call| dispatcher.advance(index, call, now));
        }
    }

    /// Moves on the call in a slot, if there is one.
    #[inline]
    fn with_call(
        &mut self,
        index: usize,
        now: Nanos,
        act: impl FnOnce(&mut Self, &mut Call) -> Progress,
    ) {
        if let Some(mut call) = self.calls.take(index) {
            let progress = act(self, &mut call);
            self.settle(index, call, progress, now);
        }
    }

    /// Does what the call's stream allows, and leaves it to be woken.
    #[inline]
    fn advance(&mut self, index: usize, call: &mut Call, now: Nanos) -> Progress {
        let task = &mut Context::from_waker(self.calls.waker(index));
        match &mut call.state {
            CallState::Reading(request) if request.method == Method::Reflection => {
                while let Poll::Ready(message) = request.poll_message(task) {
                    let Some(message) = message? else { return Ok(Some(Reply::End)) };
                    call.sender.send_message(Services::reflect(&message)?)?;
                }
                call.sender.keep(request.held())?;
                if self.services.is_draining { Err(Refusal::Draining) } else { Ok(None) }
            }
            CallState::Reading(request) => match request.poll_whole(task)? {
                Poll::Pending => call.sender.keep(request.held()).map(|()| None),
                Poll::Ready(message) => {
                    let (method, target) = (request.method, std::mem::take(&mut request.target));
                    self.answer(index, call, (method, &target, &message), now)
                }
            },
            CallState::Watching { service, told } => {
                let health = self.services.health_of(service);
                if std::mem::replace(told, health.clone()) != health {
                    call.sender.send_message(health)?;
                }
                call.sender.watch(task)?;
                if self.services.is_draining { Err(Refusal::Draining) } else { Ok(None) }
            }
            CallState::AtGate { .. } | CallState::Over => call.sender.watch(task).map(|()| None),
        }
    }

    #[inline]
    fn answer(
        &mut self,
        index: usize,
        call: &mut Call,
        (method, target, message): (Method, &[u8], &[u8]),
        now: Nanos,
    ) -> Progress {
        if method == Method::Plain
            && self.services.is_steered
            && let Some(reply) = self.services.steer(target, now, &mut self.notices)
        {
            call.counts = false;
            return call.sender.keep(reply.len()).map(|()| Some(reply));
        }
        match self.services.answer(method, target, message)? {
            Answer::After(entry, reply) if !entry.gate.is_open() => {
                let entry = Arc::clone(entry);
                call.sender.keep(reply.len())?;
                // One that is cancelled already must not take another's permit.
                call.sender.watch(&mut Context::from_waker(self.calls.waker(index)))?;
                self.enter(index, call, entry, reply, now)
            }
            Answer::Now(reply) | Answer::After(_, reply) => {
                call.sender.keep(reply.len()).map(|()| Some(reply))
            }
            Answer::Watch(service) => {
                call.sender.keep(service.len())?;
                call.state = CallState::Watching { service, told: Bytes::new() };
                self.advance(index, call, now)
            }
        }
    }

    #[inline]
    fn settle(&mut self, index: usize, mut call: Call, progress: Progress, now: Nanos) {
        if self.touched.last() != Some(&call.connection) {
            self.touched.push(call.connection);
        }
        let Some(result) = progress.transpose() else {
            let alarm = match &mut call.state {
                CallState::Reading(request) => request.expiry(now),
                CallState::Watching { .. } => None,
                CallState::AtGate { .. } | CallState::Over => call.alarm,
            };
            if alarm != call.alarm {
                self.set_alarm(index, &mut call, alarm);
            }
            return self.calls.put(index, call);
        };
        self.set_alarm(index, &mut call, None);
        if let Some(deadline) = call.deadline {
            self.timers.remove(&(deadline, Timer::Deadline, index));
        }
        if let CallState::AtGate { entry, ticket, .. } = &call.state {
            entry.gate.withdraw(*ticket, now, &mut self.notices);
        }
        self.calls.release(index);

        let sent = match result {
            Ok(reply) => call.sender.reply(reply, &mut self.ids).map(|()| CallResult::Ok),
            Err(Refusal::Cancelled) => Ok(CallResult::Cancelled),
            Err(refusal) => {
                self.stats.out_of_memory += u64::from(refusal == Refusal::OutOfMemory);
                call.sender.refuse(&refusal, &mut self.ids).map(|()| refusal.result())
            }
        };
        if call.counts {
            // `h2` takes no reply for a stream that is reset.
            self.stats.note(sent.unwrap_or(CallResult::Cancelled));
        }
    }

    #[inline]
    fn set_alarm(&mut self, index: usize, call: &mut Call, alarm: Option<Nanos>) {
        if let Some(old) = std::mem::replace(&mut call.alarm, alarm) {
            self.timers.remove(&(old, Timer::Alarm, index));
        }
        self.timers.extend(alarm.map(|time| (time, Timer::Alarm, index)));
    }
}
