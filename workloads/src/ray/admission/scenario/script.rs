//! The worker that plays the scenario, one stage after another.

use std::convert::Infallible;
use std::io;
use std::ops::Range;
use std::task::Poll;

use ringlab_engine::{Nanos, Report, Result, StreamId, Worker};

use super::control::{Errand, Order};
use super::line::Line;
use super::steps::{Finding, Sight, Stage, Tally};
use super::{Cast, STEPS};
use crate::client::accounts;
use crate::client::pipelines::Cx;
use crate::protocol::grpc::client::{Link, metrics};
use crate::protocol::grpc::wire::Code;
use crate::ray::endpoints::Occupancy;

/// How long the first calls must stay pending.
const LINGER: Nanos = 100_000_000;

/// The pause between two looks at the endpoint.
const GLANCE: Nanos = 2_000_000;

/// The worker of the backpressure scenario.
pub struct Script {
    cast: Cast,
    patience: Nanos,
    /// At each stream's index: those of the lines, and last the one for errands.
    links: Vec<Link>,
    /// The first calls, and then the burst.
    lines: Vec<Line>,
    /// With its start, once the scenario has begun.
    stage: Option<(Stage, Nanos)>,
    errand: Option<Errand>,
    next_look: Nanos,
    endpoint: Option<Occupancy>,
    mishap: Option<String>,
    /// How the scenario ended, once it has.
    result: Option<std::result::Result<(), String>>,
}

impl Script {
    pub(super) fn new(cast: Cast, patience: Nanos, streams: &[StreamId]) -> Result<Self> {
        let first = (1..=cast.held).map(|num| Line::new(&format!("hi-{num}"), num));
        let burst = (1..=cast.burst).map(|num| Line::new("hi-err", num));
        Ok(Self {
            cast,
            patience,
            links: streams.iter().copied().map(Link::new).collect(),
            lines: first.chain(burst).collect::<Result<_>>()?,
            stage: None,
            errand: None,
            next_look: 0,
            endpoint: None,
            mishap: None,
            result: None,
        })
    }

    /// Moves a link's bytes, and lets its call or errand go on.
    fn attend(&mut self, index: usize, cx: &mut Cx) {
        // A link that has ended shows in what was under way on it, or is sent next.
        drop(self.links[index].drive(cx));
        if let Some(line) = self.lines.get_mut(index) {
            line.advance(&mut self.links[index]);
        } else if let Some(errand) = &mut self.errand
            && let Poll::Ready(answer) = errand.advance(&mut self.links[index])
        {
            let order = errand.order;
            self.errand = None;
            self.mishap = self.take_in(order, answer, cx.now()).err().or(self.mishap.take());
        }
        drop(self.links[index].drive(cx));
    }

    fn take_in(
        &mut self,
        order: Order,
        answer: std::result::Result<Vec<u8>, String>,
        now: Nanos,
    ) -> std::result::Result<(), String> {
        let body = answer?;
        if order == Order::Look {
            let seen = serde_json::from_slice(&body);
            self.endpoint =
                Some(seen.map_err(|error| format!("the endpoint's occupancy: {error}"))?);
            self.next_look = now + GLANCE;
        }
        Ok(())
    }

    fn send(&mut self, order: Order, cx: &mut Cx) {
        self.errand = Some(Errand::new(order));
        self.attend(self.lines.len(), cx);
    }

    fn dial(&mut self, lines: Range<usize>, cx: &mut Cx) {
        for index in lines {
            self.lines[index].dial();
            self.attend(index, cx);
        }
    }

    fn enter(&mut self, stage: Stage, now: Nanos, cx: &mut Cx) {
        // The time for which the calls must linger is not the server's to answer for.
        let start = if stage == Stage::Lingering { now + LINGER } else { now };
        (self.stage, self.endpoint, self.next_look) = (Some((stage, start)), None, start);
        match stage {
            Stage::Holding | Stage::Clearing => self.send(Order::Hold, cx),
            Stage::Blocking => self.dial(0..self.cast.held, cx),
            Stage::Bursting => self.dial(self.cast.held..self.lines.len(), cx),
            Stage::Releasing => self.send(Order::Release, cx),
            Stage::Lingering | Stage::Refusing => {}
        }
    }

    fn sight(&self) -> Sight {
        let (first, burst) = self.lines.split_at(self.cast.held);
        Sight { first: Tally::of(first), burst: Tally::of(burst), endpoint: self.endpoint }
    }

    fn failure(&self, stage: Stage, is_late: bool) -> String {
        let mut strays = self.lines.iter().filter(|line| !line.is_ok() && !line.is_refused());
        let stray = strays.find_map(Line::ending).map(ToString::to_string);
        let cause = self.mishap.clone().or(stray);
        format!(
            "step {} of the backpressure scenario failed: expected {}{}; saw {}{}",
            stage.step(),
            stage.expectation(self.cast),
            if is_late { ", within --request-timeout" } else { "" },
            self.sight(),
            cause.map(|cause| format!("; {cause}")).unwrap_or_default()
        )
    }

    fn finish(&mut self, result: std::result::Result<(), String>, cx: &mut Cx) {
        self.result = Some(result);
        cx.count(Tally::of(&self.lines).ok as u64);
        cx.close_window();
        // This frees whatever a failed step has left in the endpoint.
        self.links.drain(..).for_each(|link| cx.reset(link.stream));
    }

    /// A call that a failed step left without an answer has failed, as `CANCELLED`.
    pub(in crate::ray::admission) fn report(&self, report: &mut Report) {
        let Tally { unsent, pending, ok, refused, failed } = Tally::of(&self.lines);
        let failed = failed + unsent + pending;
        for (metric, count) in [
            (accounts::OFFERED, ok + refused + failed),
            (accounts::OK, ok),
            (accounts::REJECTED, refused),
            (accounts::FAILED, failed),
            (accounts::TIMED_OUT, 0),
        ] {
            report.set(&metric, count);
        }
        let offered = self.lines.iter().filter(|line| line.is_offered());
        let codes = offered.map(|line| line.ending().map_or(Code::Cancelled, |ending| ending.code));
        for code in Code::all() {
            report.set(&metrics::count_of(code), codes.clone().filter(|&own| own == code).count());
        }
        let step = self.stage.map_or(1, |(stage, _)| stage.step());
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
        let taken = self.links[stream.index()].feed(bytes).unwrap_or_else(|stranger| {
            self.mishap = Some(stranger);
            bytes.len()
        });
        self.attend(stream.index(), cx);
        taken
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        self.attend(stream.index(), cx);
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        self.links[stream.index()].hang_up();
        self.attend(stream.index(), cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, _: io::Error, cx: &mut Cx) {
        self.on_stream_end(stream, cx);
    }

    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let now = cx.now();
        while self.result.is_none() {
            let Some((stage, start)) = self.stage else {
                if now < cx.window().start {
                    return Some(cx.window().start);
                }
                // Every connection is greeted first, so that the burst goes out as one.
                (0..self.links.len()).for_each(|index| self.attend(index, cx));
                self.enter(Stage::Holding, now, cx);
                continue;
            };
            let (finding, deadline) = (stage.judge(self.cast, self.sight()), start + self.patience);
            if finding == Finding::Broken || self.mishap.is_some() {
                self.finish(Err(self.failure(stage, false)), cx);
            } else if finding == Finding::Met && self.errand.is_none() {
                match stage.next() {
                    Some(next) => self.enter(next, now, cx),
                    None => self.finish(Ok(()), cx),
                }
            } else if now >= deadline {
                self.finish(Err(self.failure(stage, true)), cx);
            } else if self.errand.is_some() {
                return Some(deadline);
            } else if now < self.next_look {
                return Some(deadline.min(self.next_look));
            } else {
                self.send(Order::Look, cx);
            }
        }
        None
    }

    fn is_drained(&self) -> bool {
        true
    }
}
