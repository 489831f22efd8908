//! Timing the calls of a codec, with their allocations, and keeping the first of them for a trace.

use std::hint::black_box;

use ringlab_engine::{Nanos, Report, Span, allocations};

use super::metrics;
use crate::connection::Clock;

/// The calls of a process that go into a trace, which then has about 2 MB.
const MOST_SPANS: usize = 20_000;

#[derive(Debug, Clone, Copy)]
pub(super) enum Call {
    Encode,
    Decode,
}

/// The calls of one kind that began in the window.
#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    calls: u64,
    time: Nanos,
    allocations: u64,
}

pub(super) struct Stopwatch {
    core: usize,
    tallies: [Tally; 2],
    /// Never grows beyond its capacity.
    spans: Vec<Span>,
}

impl Stopwatch {
    pub fn new(traces: bool, core: usize, cores: usize) -> Self {
        let spans = Vec::with_capacity(if traces { MOST_SPANS / cores } else { 0 });
        Self { core, tallies: Default::default(), spans }
    }

    /// Gives the call's result, its start and its length. The optimiser must take the result as used.
    #[inline]
    pub fn time<T>(
        &mut self,
        call: Call,
        clock: &impl Clock,
        work: impl FnOnce() -> T,
    ) -> (T, Nanos, Nanos) {
        let before = allocations();
        let start = clock.now();
        let result = black_box(work());
        let length = clock.now() - start;
        if clock.window().contains(&start) {
            let tally = &mut self.tallies[call as usize];
            tally.calls += 1;
            tally.time += length;
            tally.allocations += allocations().zip(before).map_or(0, |(now, before)| now - before);
            if self.spans.len() < self.spans.capacity() {
                let name = ["encode", "decode"][call as usize];
                self.spans.push(Span::new(name, self.core, start - clock.window().start, length));
            }
        }
        (result, start, length)
    }
}

/// The stopwatches of all cores together.
pub(super) struct Times([Tally; 2]);

impl Times {
    /// Also puts their spans in the report.
    pub fn gather<'a>(
        stopwatches: impl Iterator<Item = &'a Stopwatch>,
        report: &mut Report,
    ) -> Self {
        let mut all = [Tally::default(); 2];
        for stopwatch in stopwatches {
            report.trace.extend_from_slice(&stopwatch.spans);
            for (all, tally) in all.iter_mut().zip(stopwatch.tallies) {
                all.calls += tally.calls;
                all.time += tally.time;
                all.allocations += tally.allocations;
            }
        }
        Self(all)
    }

    /// Sets the mean time of each kind of call, and their allocations.
    pub fn report(&self, report: &mut Report) {
        for (metric, tally) in [metrics::ENCODE, metrics::DECODE].iter().zip(self.0) {
            report.set_ratio(metric, tally.time as f64, tally.calls as f64);
        }
        self.report_allocations(report);
    }

    /// They are null in a program that doesn't count them.
    pub fn report_allocations(&self, report: &mut Report) {
        if allocations().is_some() {
            for (name, tally) in metrics::ALLOCATIONS_BY_CALL.into_iter().zip(self.0) {
                report.keep_fraction(name, tally.allocations as f64, tally.calls as f64);
            }
        }
        metrics::set_allocations(report);
    }
}

/// What timing nothing at all gives, which every timed call includes.
pub(super) fn clock_cost(clock: &impl Clock) -> Nanos {
    let mut costs = [0; 101].map(|_| {
        let start = clock.now();
        clock.now() - start
    });
    *costs.select_nth_unstable(50).1
}
