//! Encoding or decoding on the pinned cores, with no network.

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ringlab_engine::param::Params;
use ringlab_engine::{
    Context, Error, Info, Limits, Nanos, Outcome, Phase, Report, Result, Setup, Trial, WarningKind,
    Worker, Workload,
};

use super::metrics;
use super::settings::{self, BATCHES, MODE, Settings};
use super::stopwatch::{Call, Stopwatch, Times, clock_cost};
use crate::ray::codec::{Codec, Record};

/// As in Ray's benchmark, whatever `--warmup` adds.
const DISCARDED_CALLS: usize = 100;

/// How long a turn goes on before the engine may look at the phase.
const TURN: Nanos = 200_000;

pub(super) struct Alone {
    settings: Settings,
    call: Call,
    cores: usize,
    /// The cores that have yet to do their part of a count.
    unfinished: Arc<AtomicUsize>,
}

impl Workload for Alone {
    type Worker = Caller;

    const INFO: Info = Info::new(super::NAME, super::ABOUT)
        .params(settings::ALONE)
        .count(&BATCHES)
        .metrics(metrics::ALONE);

    fn new(&Trial { params, cores, .. }: &Trial<'_>) -> Result<Self> {
        let decodes = params.required(&MODE, Params::text)? == "decode";
        let call = if decodes { Call::Decode } else { Call::Encode };
        Ok(Self {
            settings: Settings::read(params)?,
            call,
            cores,
            unfinished: Arc::new(cores.into()),
        })
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.patience = None;
        limits
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Caller> {
        let (core, cores) = (setup.core() as u64, self.cores as u64);
        let mut work = Work {
            codec: self.settings.codec()?,
            batch: self.settings.batch(),
            bytes: self.settings.encoded()?,
            decoded: Vec::new(),
        };
        for _ in 0..DISCARDED_CALLS {
            work.run(self.call).map_err(Error::Failed)?;
        }
        Ok(Caller {
            work,
            call: self.call,
            left: self.settings.batches.map_or(u64::MAX, |all| (all + cores - 1 - core) / cores),
            unfinished: Some(Arc::clone(&self.unfinished)),
            stopwatch: Stopwatch::new(self.settings.traces, setup.core(), self.cores),
            clock_cost: 0,
            failure: None,
        })
    }

    fn report(&self, callers: &[Caller], outcome: &Outcome, report: &mut Report) {
        metrics::summarise(outcome, report);
        let times = Times::gather(callers.iter().map(|caller| &caller.stopwatch), report);
        times.report_allocations(report);
        report.set(&metrics::BYTES, callers[0].work.bytes.len());
        report.set(&metrics::CLOCK, callers[0].clock_cost);
        if let Some(cause) = callers.iter().find_map(|caller| caller.failure.as_ref()) {
            report.fail(cause);
        }
        if self.settings.batches.is_none() && metrics::is_short(report) {
            report.warn_as(WarningKind::ShortWindow, "under 20 batches fit in the window, and the last counts in full, so the rate is too high; use a longer --duration");
        }
        if outcome.operations == 0 {
            report.fail("no batch began in the window; use a longer --duration");
        }
    }
}

struct Work {
    codec: Codec,
    batch: Vec<Record>,
    bytes: Vec<u8>,
    decoded: Vec<Record>,
}

impl Work {
    /// The optimiser may assume nothing of the input, and must produce the output.
    #[inline]
    fn run(&mut self, call: Call) -> std::result::Result<(), String> {
        match call {
            Call::Encode => {
                self.bytes.clear();
                self.codec.encode(black_box(&self.batch), &mut self.bytes);
                black_box(&self.bytes);
            }
            Call::Decode => {
                let decoded = self.codec.decode(black_box(&self.bytes), &mut self.decoded);
                decoded.map_err(|error| format!("a batch could not be decoded: {error}"))?;
                black_box(&self.decoded);
            }
        }
        Ok(())
    }

    /// Checks what the last call left behind.
    fn check(&mut self, call: Call) -> std::result::Result<(), String> {
        if let Call::Encode = call {
            self.run(Call::Decode)?;
        }
        (self.decoded == self.batch)
            .then_some(())
            .ok_or_else(|| "a batch came back with other values".to_owned())
    }
}

pub(super) struct Caller {
    work: Work,
    call: Call,
    /// What is left of this core's part of a count.
    left: u64,
    /// Until this core is among those that have finished.
    unfinished: Option<Arc<AtomicUsize>>,
    stopwatch: Stopwatch,
    clock_cost: Nanos,
    failure: Option<String>,
}

impl Worker for Caller {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Context<Infallible>) {
        if phase == Phase::Drain {
            self.left = 0;
            self.clock_cost = clock_cost(cx);
            self.failure = self.failure.take().or_else(|| self.work.check(self.call).err());
        }
    }

    fn end_turn(&mut self, cx: &mut Context<Infallible>) -> Option<Nanos> {
        let turn_end = cx.now() + TURN;
        while self.left > 0 {
            let (done, start, length) =
                self.stopwatch.time(self.call, cx, || self.work.run(self.call));
            if cx.is_in_window(start) {
                cx.record(start, Some(length));
                self.left -= 1;
            }
            if let Err(cause) = done {
                (self.failure, self.left) = (Some(cause), 0);
                cx.close_window();
            } else if start + length >= turn_end {
                return Some(0);
            }
        }
        if self.unfinished.take().is_some_and(|cores| cores.fetch_sub(1, Ordering::AcqRel) == 1) {
            cx.close_window();
        }
        None
    }

    fn is_drained(&self) -> bool {
        true
    }
}
