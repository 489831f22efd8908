//! What became of the requests that were due in the window, and the metrics of that.

use ringlab_engine::metric::{Better, ELAPSED, LATENCIES, Merge, Metric, Metrics, Unit};
use ringlab_engine::{Nanos, Outcome, Report};

use super::plan;
use super::settings::Settings;

/// A send that is later than this was not merely waiting for a timer's tick.
pub(super) const LATE: Nanos = 2_000_000;

/// The share of replies or of time that may go astray without a warning.
const TOLERANCE: f64 = 0.05;

/// The share of a closed loop that may stand still without one. The rate falls by up to as much.
const MISSING_LOAD: f64 = 0.01;

/// The names under which a report keeps the mean latency of each half of its window.
const HALVES: [&str; 2] = ["early_latency", "late_latency"];

const NONE_DUE: &str = "no request was due in the window; use a longer --duration, a higher --rate or a shorter --request-timeout";

const fn count(name: &'static str, label: &'static str, better: Better) -> Metric {
    Metric::new(name, label, Unit::Count, better).merged(Merge::Sum)
}

pub(crate) const OK_RATE: Metric =
    Metric::new("ok_per_s", "ok", Unit::PerS, Better::Higher).shown().merged(Merge::Rate);
pub(crate) const OFFERED: Metric = count("offered", "offered", Better::Neither);
pub(crate) const OK: Metric = count("ok", "good replies", Better::Neither);
pub(crate) const REJECTED: Metric = count("rejected", "rejected", Better::Lower).shown();
pub(crate) const FAILED: Metric = count("failed", "failed", Better::Lower).shown();
pub(crate) const TIMED_OUT: Metric = count("timed_out", "timed out", Better::Lower).shown();
pub(crate) const STALLED: Metric = count("stalled", "stalled", Better::Lower);
pub(crate) const FAILURES: Metric =
    Metric::new("failure_share", "failures", Unit::Share, Better::Lower)
        .shown()
        .vetoes()
        .merged(Merge::Ratio);
pub(crate) const OFFERED_RATE: Metric =
    Metric::new("offered_per_s", "offered", Unit::PerS, Better::Neither).merged(Merge::Rate);
pub(crate) const REPLY_RATE: Metric =
    Metric::new("replies_per_s", "sustained", Unit::PerS, Better::Higher).merged(Merge::Rate);
pub(crate) const MISMATCHED: Metric = count("mismatched", "mismatched", Better::Lower);
pub(crate) const LATE_REPLIES: Metric = count("late_replies", "late replies", Better::Lower);
pub(crate) const LAG: Metric =
    Metric::new("generator_lag_ns", "generator lag", Unit::Ns, Better::Neither)
        .shown()
        .merged(Merge::Ratio);
pub(crate) const GROWTH: Metric =
    Metric::new("latency_growth_share", "latency growth", Unit::Share, Better::Neither)
        .merged(Merge::Afterwards);

/// The requests that were not good, and the rates of requests and replies.
pub(crate) const FATES: &[Metric] =
    &[REJECTED, FAILED, TIMED_OUT, STALLED, FAILURES, OFFERED_RATE, REPLY_RATE];
/// Whether the load was offered as it was meant.
pub(crate) const STEADINESS: &[Metric] = &[LAG, GROWTH, plan::OPENED, plan::SPREAD];

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Mean {
    sum: f64,
    count: f64,
}

impl Mean {
    #[inline]
    pub fn add(&mut self, latency: Nanos) {
        (self.sum, self.count) = (self.sum + latency as f64, self.count + 1.0);
    }

    fn join(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, count: self.count + other.count }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Accounts {
    /// The latencies of good requests that were due in each half of the window.
    pub(super) halves: [Mean; 2],
    /// The time of the window for which requests that timed out held their places.
    pub(super) blocked: u128,
    pub(super) offered: u64,
    pub(super) rejected: u64,
    pub(super) failed: u64,
    pub(super) timed_out: u64,
    /// How many of those three were counted as operations too.
    pub(super) also_operations: u64,
    /// Requests of the warm-up that held their places into the window, and then timed out.
    pub(super) stalled: u64,
    /// Good replies that came inside the window, whenever they were due.
    pub(super) replies: u64,
    /// Sends that nothing held back, their total lateness, and those that were [`LATE`].
    pub(super) paced: u64,
    pub(super) lag: Nanos,
    pub(super) late_sends: u64,
    /// These two cover the warm-up too.
    pub mismatched: u64,
    pub late_replies: u64,
    /// The first of each: what fails the trial, and what only explains failed requests.
    pub fatal: Option<String>,
    pub trouble: Option<String>,
}

impl Accounts {
    /// The trial goes on, so that its figures show how much was wrong.
    #[cold]
    pub fn mismatch(&mut self, how: &str) {
        self.mismatched += 1;
        self.fatal.get_or_insert_with(|| {
            format!("a reply was a mismatch: {how}; check that the server sends back what it gets")
        });
    }

    pub fn add(self, other: &Self) -> Self {
        Self {
            halves: [0, 1].map(|half| self.halves[half].join(other.halves[half])),
            blocked: self.blocked + other.blocked,
            offered: self.offered + other.offered,
            rejected: self.rejected + other.rejected,
            failed: self.failed + other.failed,
            timed_out: self.timed_out + other.timed_out,
            also_operations: self.also_operations + other.also_operations,
            stalled: self.stalled + other.stalled,
            replies: self.replies + other.replies,
            paced: self.paced + other.paced,
            lag: self.lag + other.lag,
            late_sends: self.late_sends + other.late_sends,
            mismatched: self.mismatched + other.mismatched,
            late_replies: self.late_replies + other.late_replies,
            fatal: self.fatal.or_else(|| other.fatal.clone()),
            trouble: self.trouble.or_else(|| other.trouble.clone()),
        }
    }

    /// Reports the accounts of all cores together. The good replies are the recorded operations.
    pub fn report(&self, settings: &Settings, outcome: &Outcome, report: &mut Report) {
        let Self { offered, rejected, failed, timed_out, replies, .. } = *self;
        let (ok, failures) =
            (outcome.operations - self.also_operations, rejected + failed + timed_out);
        let (good, expected) =
            if settings.expects_overload { (replies, rejected) } else { (ok, 0) };
        for (metric, count) in [(OK_RATE, good), (OFFERED_RATE, offered), (REPLY_RATE, replies)] {
            report.set(&metric, outcome.rate_of(count));
        }
        let requests = [
            (OFFERED, offered),
            (OK, ok),
            (REJECTED, rejected),
            (FAILED, failed),
            (TIMED_OUT, timed_out),
        ];
        for (metric, count) in requests
            .into_iter()
            .chain([(MISMATCHED, self.mismatched), (LATE_REPLIES, self.late_replies)])
        {
            report.set(&metric, count);
        }
        report.set(&STALLED, self.stalled);
        let unexpected = failures - expected + self.stalled;
        report.set_ratio(&FAILURES, unexpected as f64, (offered + self.stalled) as f64);
        for (name, half) in HALVES.into_iter().zip(self.halves) {
            report.keep_fraction(name, half.sum, half.count);
        }
        set_growth(outcome.elapsed, report);
        report.keep_fraction(LAG.name, self.lag as f64, self.paced as f64);
        report.set(&LAG, self.lag.checked_div(self.paced));

        if let Some(cause) = &self.fatal {
            report.fail(cause);
        }
        if offered != ok + failures {
            report.fail(format!(
                "the books don't balance: {offered} requests were offered, {ok} were good and {failures} were not"
            ));
        }
        if report.failure.is_none() {
            self.warn(settings, outcome, report);
        }
    }

    /// Whether good replies came in the window, and later calls met a longer queue and timed out.
    /// Those that are left for the drain don't show that, as few of them or none are good.
    fn has_outgrown_timeout(&self, metrics: &Metrics) -> bool {
        // In a steady state, each half of the window has about this many good calls.
        let (steady, late) = (self.replies as f64 / 2.0, self.halves[1].count);
        let has_dried_up = late < steady / 2.0 && steady - late > 10.0;
        self.timed_out as f64 > TOLERANCE * self.offered as f64
            && (has_dried_up || GROWTH.among(metrics).is_some_and(|growth| growth > TOLERANCE))
    }

    fn warn(&self, settings: &Settings, outcome: &Outcome, report: &mut Report) {
        let sustained = outcome.rate_of(self.replies).unwrap_or(0.0);
        let places = settings.connections * settings.depth();
        let blocked = self.blocked as f64 / places as f64 / outcome.elapsed as f64;
        if !settings.is_open_loop && blocked > MISSING_LOAD {
            report.warn(format!(
                "{:.0}% of the closed loop's load was missing, as requests that timed out blocked \
                 their places, so failures look rarer, and latency and the rate may be too low; use \
                 --rate, or a shorter --request-timeout",
                100.0 * blocked
            ));
        }
        // Each place's last request is cut by the window's end, and they may all go in step.
        let all = self.halves[0].join(self.halves[1]);
        let round_trips = outcome.elapsed as f64 * all.count / all.sum;
        if !settings.is_open_loop && settings.count.is_none() && round_trips < 1.0 / TOLERANCE {
            report.warn(format!(
                "the window is only {round_trips:.1} round trips long, so the closed loop's rate may \
                 be off by over 5%; use a longer --duration, or fewer --connections"
            ));
        }
        if self.offered == 0 && settings.generators == 1 {
            report.warn(NONE_DUE);
        }
        if self.stalled > 0 {
            report.warn(format!(
                "{} requests of the warm-up never got a reply, and stalled their connections until \
                 they timed out; check the server, and use a shorter --request-timeout",
                self.stalled
            ));
        }
        if let Some(trouble) = &self.trouble {
            report.warn(format!("some requests met an error, such as: {trouble}"));
        }
        let may_collapse = settings.is_open_loop && settings.expects_overload;
        if may_collapse && self.has_outgrown_timeout(&report.metrics) {
            report.warn(
                "overloaded: a queue outgrew --request-timeout during the trial, so ok_per_s counts \
                 replies from before that, at a rate that may not last; use a longer --warmup or a \
                 shorter --request-timeout",
            );
        } else if settings.is_open_loop && is_backlogged(&report.metrics) {
            report.warn(if settings.expects_overload {
                "overloaded: a queue grew throughout the window, so latency and timeouts depend on \
                 --duration, and many good replies came after it, which ok_per_s leaves out"
                    .to_owned()
            } else {
                format!(
                    "overloaded: many good replies came after the window, and ok_per_s counts them; \
                     only {sustained:.0} a second came inside it (replies_per_s)"
                )
            });
        }
        if self.late_sends > self.paced / 100 {
            report.warn(format!(
                "the generator sent {:.1}% of its requests over {} ms late, which counts as \
                 latency; give it more --client-cores, or a quieter CPU",
                100.0 * self.late_sends as f64 / self.paced as f64,
                LATE / 1_000_000
            ));
        } else if is_lagging(&report.metrics) {
            report.warn(format!(
                "the generator sent {} µs late on average, which is much of the latency; use a \
                 --client-backend with finer timers, or let it spin",
                self.lag / self.paced / 1000
            ));
        }
    }
}

fn set_growth(elapsed: Nanos, report: &mut Report) {
    let [early, late] = HALVES.map(|half| report.fraction(half));
    let growth = early.zip(late).map(|(early, late)| 2.0 * (late - early) / elapsed as f64);
    report.set(&GROWTH, growth);
}

/// Completes the merged accounts of several generators.
pub(crate) fn conclude(report: &mut Report) {
    let (elapsed, offered) = (report.count(&ELAPSED), report.count(&OFFERED));
    set_growth(elapsed.unwrap_or(0), report);
    if offered == Some(0) && report.failure.is_none() {
        report.warn(NONE_DUE);
    }
}

/// Whether the generator's lateness is half of a trial's latency, and more than a wake-up takes.
pub(super) fn is_lagging(metrics: &Metrics) -> bool {
    LAG.among(metrics)
        .zip(LATENCIES[0].0.among(metrics))
        .is_some_and(|(lag, median)| lag > (median / 2.0).max(200_000.0))
}

/// Whether a queue grew during the window. Replies that are left for the drain don't show that on
/// their own, as a slow server that keeps up leaves some too.
pub(super) fn is_backlogged(metrics: &Metrics) -> bool {
    let Some(((ok, elapsed), sustained)) =
        OK.among(metrics).zip(ELAPSED.among(metrics)).zip(REPLY_RATE.among(metrics))
    else {
        return false;
    };
    let left = 1.0 - sustained * elapsed / 1e9 / ok;
    left > TOLERANCE
        && left * ok > 10.0
        && GROWTH.among(metrics).is_none_or(|growth| growth > TOLERANCE)
}
