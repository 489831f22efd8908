//! Whether the server kept up with an open loop, judged over all generators together.

use ringlab_engine::metric::{ELAPSED, LATENCIES};
use ringlab_engine::{Report, Warning, WarningKind};

use super::backlog::{Backlog, LATENCY_GROWTH, OVERLOADED, Trend};
use super::settings::Settings;
use super::stats::{OFFERED, TIMED_OUT};
use super::warnings::{TOLERANCE, rounded, time};

/// The name under which a report keeps the share of all waiting that was for the generator.
pub(super) const IN_GENERATOR: &str = "wait_in_generator";

/// Sets the backlog's metrics, and puts its warning ahead of any others.
pub(super) fn judge(backlog: &Backlog, settings: &Settings, report: &mut Report) {
    let window = settings.scheduled().or(report.count(&ELAPSED)).unwrap_or(0) as f64;
    backlog.set_metrics(settings.is_open_loop, window, report);
    if !settings.is_open_loop {
        return report.set(&OVERLOADED, None::<u64>);
    }
    let load = OpenLoop { backlog, settings, report, window };
    let trend = backlog.trend(settings, window);
    let overload = load.collapse().or_else(|| (trend == Trend::Overloaded).then(|| load.growth()));
    let is_overloaded = overload.is_some();
    let warning = overload.map(|how| load.overload_warning(&how));
    // The window of a count waits for every reply.
    let warning = warning.or_else(|| load.unsettled(trend).filter(|_| settings.count.is_none()));
    report.set(&OVERLOADED, u64::from(is_overloaded));
    if let (Some(warning), None) = (warning, &report.failure) {
        report.warnings.insert(0, warning);
    }
}

struct OpenLoop<'a> {
    backlog: &'a Backlog,
    settings: &'a Settings,
    report: &'a Report,
    /// Its length, in nanoseconds.
    window: f64,
}

impl OpenLoop<'_> {
    /// The good requests that were due in each second, and the good replies that came in one.
    fn rates(&self) -> [f64; 2] {
        [self.backlog.latencies().count, self.backlog.replies()]
            .map(|count| rounded(count * 1e9 / self.window))
    }

    /// Blames the generator if the queue was mostly its own.
    fn overload_warning(&self, how: &str) -> Warning {
        if self.report.fraction(IN_GENERATOR).is_some_and(|share| share > 0.5) {
            let message = format!("overloaded: the generator could not keep the rate, {how}");
            return Warning::new(WarningKind::GeneratorOverloaded, message);
        }
        Warning::new(WarningKind::ServerOverloaded, format!("overloaded: {how}"))
    }

    /// Whether good replies came in the window, and later requests met a longer queue and timed
    /// out. The backlog doesn't show that, as it counts only good ones.
    fn collapse(&self) -> Option<String> {
        // In a steady state, each half of the window has about this many good requests.
        let (steady, late) = (self.backlog.replies() / 2.0, self.backlog.halves()[1].count);
        let has_dried_up = late < steady / 2.0 && steady - late > 10.0;
        let has_slowed = self.report.get(&LATENCY_GROWTH).is_some_and(|growth| growth > TOLERANCE)
            && self.backlog.has_latency_moved(self.window);
        let are_many_lost = self.report.get(&TIMED_OUT)? > TOLERANCE * self.report.get(&OFFERED)?;
        (are_many_lost && (has_dried_up || has_slowed)).then(|| {
            "a queue outgrew --request-timeout during the trial, so ok_per_s counts replies from \
             before that, at a rate that may not last; use a lower --rate, or a longer --warmup to \
             see the end of it"
                .to_owned()
        })
    }

    fn growth(&self) -> String {
        let [due, sustained] = self.rates();
        let rest = if self.settings.count.is_some() {
            "so latency depends on the count"
        } else if self.settings.expects_overload {
            "so latency depends on --duration, and ok_per_s leaves out the later replies"
        } else {
            "which is replies_per_s; ok_per_s counts the later replies too, and latency depends on \
             --duration"
        };
        let doubt = if self.backlog.has_latency_moved(self.window) {
            ""
        } else {
            "; if some replies are merely slow, use a longer --warmup"
        };
        format!(
            "the backlog grew during the window, and only {sustained} of {due} good replies a \
             second came inside it, {rest}{doubt}"
        )
    }

    fn unsettled(&self, trend: Trend) -> Option<Warning> {
        let ([due, sustained], growth) = (self.rates(), self.backlog.growth());
        let figure = if self.settings.expects_overload { "ok_per_s" } else { "replies_per_s" };
        let found = format!("{figure} is {sustained} where {due} good requests a second were due");
        let kind = if trend == Trend::Filling {
            WarningKind::ShortWarmup
        } else {
            WarningKind::UnsteadyBacklog
        };
        let message = match trend {
            Trend::Level | Trend::Overloaded => None,
            Trend::Filling => Some(format!(
                "the warm-up was too short for replies that take up to {}, so {found}; use a longer \
                 --warmup than that, and if they then take longer still, lower --rate",
                time(self.report.get(&LATENCIES[LATENCIES.len() - 1].0)?)
            )),
            Trend::Uneven if growth > 0.0 => Some(format!(
                "the backlog was {growth} requests longer at the window's end than at its start, so \
                 {found}; a longer --duration shows whether that is overload or chance"
            )),
            Trend::Uneven => Some(format!(
                "the backlog was {} requests shorter at the window's end than at its start, so \
                 {found}; use a longer --duration",
                -growth
            )),
        };
        Some(Warning::new(kind, message?))
    }
}
