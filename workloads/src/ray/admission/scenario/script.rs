//! The worker that plays the scenario, one substep after another.

use std::convert::Infallible;
use std::io;
use std::ops::Range;

use ringlab_engine::{Nanos, Phase, Report, Result, StreamId, Worker};

use super::call::ScriptedCall;
use super::control::{Command, ControlRequest};
use super::steps::{Finding, Observation, Substep, Tally};
use super::{CallCounts, STEPS};
use crate::client::{Cx, stats};
use crate::connection::Output;
use crate::protocol::grpc::client::metrics;
use crate::protocol::grpc::http2::{Event, Next, Session};
use crate::protocol::grpc::wire::Code;
use crate::ray::endpoints::Occupancy;

/// How long the first calls must stay pending.
const LINGER: Nanos = 100_000_000;

/// The pause between two looks at the endpoint.
const POLL_INTERVAL: Nanos = 2_000_000;

/// The worker of the backpressure scenario.
pub struct Script {
    counts: CallCounts,
    timeout: Nanos,
    /// At each stream's index: those of the calls, and last the one for control requests.
    sessions: Vec<Session<()>>,
    outputs: Vec<Output>,
    /// The first calls, and then the burst.
    calls: Vec<ScriptedCall>,
    /// With its start, once the scenario has begun.
    substep: Option<(Substep, Nanos)>,
    control: Option<ControlRequest>,
    next_poll: Nanos,
    endpoint: Option<Occupancy>,
    error: Option<String>,
    /// How the scenario ended, once it has.
    result: Option<std::result::Result<(), String>>,
}

impl Script {
    pub(super) fn new(counts: CallCounts, timeout: Nanos, streams: &[StreamId]) -> Result<Self> {
        let first = (1..=counts.held).map(|num| ScriptedCall::new(&format!("hi-{num}"), num));
        let burst = (1..=counts.burst).map(|num| ScriptedCall::new("hi-err", num));
        Ok(Self {
            counts,
            timeout,
            sessions: streams.iter().map(|_| Session::new()).collect(),
            outputs: streams.iter().copied().map(Output::new).collect(),
            calls: first.chain(burst).collect::<Result<_>>()?,
            substep: None,
            control: None,
            next_poll: 0,
            endpoint: None,
            error: None,
            result: None,
        })
    }

    /// Moves a session's bytes, and lets its call or control go on.
    fn drive(&mut self, index: usize, cx: &mut Cx) {
        if let Some(call) = self.calls.get_mut(index) {
            call.advance(&mut self.sessions[index]);
        } else if let Some(control) = &mut self.control
            && let Some(answer) = control.advance(&mut self.sessions[index])
        {
            let command = control.command;
            self.control = None;
            self.error = self.on_answer(command, answer, cx.now()).err().or(self.error.take());
        }
        // A session that has ended shows in what was under way on it, or is sent next.
        drop(self.sessions[index].flush(&mut self.outputs[index].sink(Phase::Measure, cx)));
    }

    /// A session, and what takes the events of its one stream.
    fn parts(
        &mut self,
        index: usize,
    ) -> (&mut Session<()>, impl FnMut(&mut (), Event<'_>) -> Next) {
        let (mut call, control) = (self.calls.get_mut(index), &mut self.control);
        let on_event = move |(): &mut (), event: Event<'_>| match (&mut call, &mut *control) {
            (Some(call), _) => call.on_event(event),
            (None, Some(control)) => control.on_event(event),
            (None, None) => Next::Done,
        };
        (&mut self.sessions[index], on_event)
    }

    fn on_answer(
        &mut self,
        command: Command,
        answer: std::result::Result<Vec<u8>, String>,
        now: Nanos,
    ) -> std::result::Result<(), String> {
        let body = answer?;
        if command == Command::Inspect {
            let seen = serde_json::from_slice(&body);
            self.endpoint =
                Some(seen.map_err(|error| format!("the endpoint's occupancy: {error}"))?);
            self.next_poll = now + POLL_INTERVAL;
        }
        Ok(())
    }

    fn send(&mut self, command: Command, cx: &mut Cx) {
        self.control = Some(ControlRequest::new(command));
        self.drive(self.calls.len(), cx);
    }

    fn make(&mut self, calls: Range<usize>, cx: &mut Cx) {
        for index in calls {
            self.calls[index].make();
            self.drive(index, cx);
        }
    }

    fn enter(&mut self, substep: Substep, now: Nanos, cx: &mut Cx) {
        // The time for which the calls must linger is not the server's to answer for.
        let start = if substep == Substep::Lingering { now + LINGER } else { now };
        (self.substep, self.endpoint, self.next_poll) = (Some((substep, start)), None, start);
        match substep {
            Substep::Holding | Substep::Clearing => self.send(Command::Hold, cx),
            Substep::Blocking => self.make(0..self.counts.held, cx),
            Substep::Bursting => self.make(self.counts.held..self.calls.len(), cx),
            Substep::Releasing => self.send(Command::Release, cx),
            Substep::Lingering | Substep::Refusing => {}
        }
    }

    fn observe(&self) -> Observation {
        let (first, burst) = self.calls.split_at(self.counts.held);
        Observation { first: Tally::of(first), burst: Tally::of(burst), endpoint: self.endpoint }
    }

    fn failure(&self, substep: Substep, is_late: bool) -> String {
        let mut strays = self.calls.iter().filter(|call| !call.is_ok() && !call.is_refused());
        let stray = strays.find_map(ScriptedCall::end).map(ToString::to_string);
        let cause = self.error.clone().or(stray);
        format!(
            "step {} of the backpressure scenario failed: expected {}{}; saw {}{}",
            substep.step(),
            substep.expectation(self.counts),
            if is_late { ", within --request-timeout" } else { "" },
            self.observe(),
            cause.map(|cause| format!("; {cause}")).unwrap_or_default()
        )
    }

    fn finish(&mut self, result: std::result::Result<(), String>, cx: &mut Cx) {
        self.result = Some(result);
        cx.count(Tally::of(&self.calls).ok as u64);
        cx.close_window();
        // This frees whatever a failed step has left in the endpoint.
        self.sessions.clear();
        self.outputs.drain(..).for_each(|output| cx.reset(output.stream));
    }

    /// A call that a failed step left without an answer has failed, as `CANCELLED`.
    pub(in crate::ray::admission) fn report(&self, report: &mut Report) {
        let Tally { unsent, pending, ok, refused, failed } = Tally::of(&self.calls);
        let failed = failed + unsent + pending;
        for (metric, count) in [
            (stats::OFFERED, ok + refused + failed),
            (stats::OK, ok),
            (stats::REJECTED, refused),
            (stats::FAILED, failed),
            (stats::TIMED_OUT, 0),
        ] {
            report.set(&metric, count);
        }
        let offered = self.calls.iter().filter(|call| call.is_offered());
        let codes = offered.map(|call| call.end().map_or(Code::Cancelled, |end| end.code));
        for code in Code::all() {
            report.set(&metrics::count_of(code), codes.clone().filter(|&own| own == code).count());
        }
        let step = self.substep.map_or(1, |(substep, _)| substep.step());
        report.set(&STEPS, if self.result == Some(Ok(())) { step } else { step - 1 });
        match &self.result {
            Some(Ok(())) => {}
            Some(Err(cause)) => report.fail(cause),
            None => report.fail(format!("the backpressure scenario was stopped in step {step}")),
        }
    }
}

impl Worker for Script {
    type Mail = Infallible;

    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        let fed = {
            let (session, mut on_event) = self.parts(stream.index());
            session.feed(bytes, &mut on_event)
        };
        let taken = fed.unwrap_or_else(|other_protocol| {
            self.error = Some(other_protocol);
            bytes.len()
        });
        self.drive(stream.index(), cx);
        cx.resume(stream);
        taken
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        self.outputs[stream.index()].flush(cx);
        self.drive(stream.index(), cx);
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        {
            let (session, mut on_event) = self.parts(stream.index());
            session.hang_up(&mut on_event);
        }
        self.drive(stream.index(), cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, _: io::Error, cx: &mut Cx) {
        self.on_stream_end(stream, cx);
    }

    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let now = cx.now();
        while self.result.is_none() {
            let Some((substep, start)) = self.substep else {
                if now < cx.window().start {
                    return Some(cx.window().start);
                }
                // Every connection is greeted first, so that the burst goes out as one.
                (0..self.sessions.len()).for_each(|index| self.drive(index, cx));
                self.enter(Substep::Holding, now, cx);
                continue;
            };
            let (finding, deadline) =
                (substep.judge(self.counts, self.observe()), start + self.timeout);
            if finding == Finding::Broken || self.error.is_some() {
                self.finish(Err(self.failure(substep, false)), cx);
            } else if finding == Finding::Met && self.control.is_none() {
                match substep.next() {
                    Some(next) => self.enter(next, now, cx),
                    None => self.finish(Ok(()), cx),
                }
            } else if now >= deadline {
                self.finish(Err(self.failure(substep, true)), cx);
            } else if self.control.is_some() {
                return Some(deadline);
            } else if now < self.next_poll {
                return Some(deadline.min(self.next_poll));
            } else {
                self.send(Command::Inspect, cx);
            }
        }
        None
    }

    fn is_drained(&self) -> bool {
        true
    }
}
