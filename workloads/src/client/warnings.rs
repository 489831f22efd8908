//! Why the figures of a load may mislead.

use ringlab_engine::metric::{LATENCIES, Metrics};
use ringlab_engine::{Outcome, Report, Warning, WarningKind};

use super::backlog::OVERLOADED;
use super::settings::Settings;
use super::stats::{LAG, LATE, OFFERED, RequestStats};

/// The share of replies or of time that may go astray without a warning.
pub(super) const TOLERANCE: f64 = 0.05;

/// A healthy machine holds a thread up for this long now and then, which in a short window is
/// beyond the tolerance.
pub(super) const STALL: f64 = 5e6;

/// The share of a closed loop that may stand still without one. The rate falls by up to as much.
const MISSING_LOAD: f64 = 0.01;

/// How far a closed loop may be from Little's law. A window of 20 round trips stats for half.
const LITTLE_TOLERANCE: f64 = 0.1;

/// With fewer in a window, one more or less moves a rate by over 5%, and a percentile says nothing.
pub(crate) const FEWEST_REQUESTS: u64 = 20;

/// Adds the warnings of one generator.
pub(super) fn add(
    stats: &RequestStats,
    settings: &Settings,
    outcome: &Outcome,
    report: &mut Report,
) {
    let trial = Evidence { stats, settings, elapsed: outcome.elapsed as f64 };
    let of_loop = if settings.is_open_loop {
        // Under overload they are only one more sign of it.
        let hidden_waits = trial.hidden_waits().filter(|_| report.count(&OVERLOADED) != Some(1));
        vec![(WarningKind::HiddenLatency, hidden_waits)]
    } else {
        let littles_law = || trial.littles_law().or_else(|| trial.hidden_waits());
        vec![
            (WarningKind::HiddenLatency, trial.blocked().or_else(littles_law)),
            (WarningKind::ShortWindow, trial.few_round_trips()),
        ]
    };
    let error = stats.first_error.as_ref();
    let others = [
        (WarningKind::RequestErrors, trial.no_good_reply()),
        (WarningKind::RequestErrors, trial.stalled()),
        (
            WarningKind::RequestErrors,
            error.map(|error| format!("some requests met an error, such as: {error}")),
        ),
        (WarningKind::GeneratorLate, trial.lateness(&report.metrics)),
    ];
    let all = of_loop.into_iter().chain(others);
    report.warnings.extend(all.filter_map(|(kind, message)| Some(Warning::new(kind, message?))));
}

/// Adds the warnings that only the whole load can show.
pub(super) fn add_of_all_generators(settings: &Settings, report: &mut Report) {
    match report.count(&OFFERED) {
        Some(0) => report.warn_as(
            WarningKind::ShortWindow,
            "no request was due in the window; use a longer --duration, a higher --rate or a \
             shorter --request-timeout",
        ),
        Some(offered @ ..FEWEST_REQUESTS) if settings.is_open_loop => report.warn_as(
            WarningKind::ShortWindow,
            format!(
                "too few requests: only {offered} in the window, so rates may be far off and \
             percentiles say little; measure for longer, or use a higher --rate"
            ),
        ),
        _ => {}
    }
}

struct Evidence<'a> {
    stats: &'a RequestStats,
    settings: &'a Settings,
    elapsed: f64,
}

impl Evidence<'_> {
    fn slots(&self) -> f64 {
        (self.settings.connections * self.settings.depth()) as f64
    }

    fn blocked(&self) -> Option<String> {
        let blocked = self.stats.blocked as f64 / self.slots() / self.elapsed;
        (blocked > MISSING_LOAD).then(|| {
            format!(
                "{:.0}% of the closed loop's load was missing, as requests that timed out blocked \
                 their slots, so failures look rarer, and latency and the rate may be too low; use \
                 --rate, or a shorter --request-timeout",
                100.0 * blocked
            )
        })
    }

    /// Each slot's last request is cut by the window's end, and they may all go in step.
    fn few_round_trips(&self) -> Option<String> {
        let waits = self.stats.waits;
        let round_trips = self.elapsed / self.stats.backlog.latencies().mean();
        (waits.count > 0 && self.settings.count.is_none() && round_trips < 1.0 / TOLERANCE).then(|| {
            format!(
                "the window is only {round_trips:.1} round trips long, so the closed loop's rate may \
                 be off by over 5%; use a longer --duration, or fewer --connections"
            )
        })
    }

    /// The requests under way, which a closed loop fixes, are its rate times its mean latency.
    fn littles_law(&self) -> Option<String> {
        let RequestStats { waits, carried_over, in_drain, .. } = *self.stats;
        let Settings { count, requests_per_connection, .. } = *self.settings;
        // A count that runs out leaves slots empty, and so does a connection's last request.
        let is_full =
            count.is_none() && (requests_per_connection.is_none() || self.settings.depth() == 1);
        let filled = (waits.total + carried_over.total - in_drain) as f64;
        let demanded = if is_full { self.slots() * self.elapsed } else { filled };
        let share = waits.total as f64 / demanded;
        if waits.count == 0 || (share - 1.0).abs() <= LITTLE_TOLERANCE {
            return None;
        }
        let cause = if share > 1.0 {
            "slow requests ended after the window; use a longer --duration, or --rate".to_owned()
        } else if filled < (1.0 - TOLERANCE) * demanded {
            format!(
                "no request was under way in {:.0}% of its slots, as connections were down or the \
                 generator was busy; check the server, or use a longer --warmup or --rate",
                100.0 * (1.0 - filled / demanded)
            )
        } else if self.settings.count.is_some() {
            // Every slot begins such a window with a request of the warm-up.
            return None;
        } else {
            self.carried_over()
        };
        let [measured, demanded] =
            [waits.total as f64, demanded].map(|all| time(all / waits.count as f64));
        Some(format!(
            "mean latency was {measured}, where Little's law demands {demanded} of this closed loop: {cause}"
        ))
    }

    /// Whether a request of the warm-up waited far longer in the window than any that was measured.
    fn hidden_waits(&self) -> Option<String> {
        let RequestStats { waits, carried_over, stalled, .. } = *self.stats;
        let is_long = carried_over.longest as f64 > (TOLERANCE * self.elapsed).max(STALL);
        (is_long && carried_over.longest > 2 * waits.longest && stalled == 0)
            .then(|| self.carried_over())
    }

    fn carried_over(&self) -> String {
        if let lost @ 1.. = self.stats.carried_timeouts {
            return format!(
                "{lost} requests of the warm-up were lost or never answered, and timed out after the \
                 window opened, which timed_out leaves out; check the server and the path"
            );
        }
        format!(
            "requests of the warm-up were still waiting up to {} after the window opened, which no \
             latency includes; the server starves some connections or requests, or needs a longer \
             --warmup",
            time(self.stats.carried_over.longest as f64)
        )
    }

    fn stalled(&self) -> Option<String> {
        (self.stats.stalled > 0).then(|| {
            format!(
                "{} requests of the warm-up never got a reply, and stalled their connections until \
                 they timed out; check the server, and use a shorter --request-timeout",
                self.stats.stalled
            )
        })
    }

    fn no_good_reply(&self) -> Option<String> {
        let RequestStats { offered, rejected, failed, timed_out, replies, .. } = *self.stats;
        // Who expects refusals quotes them.
        let were_all_refused = self.settings.expects_overload && rejected == offered;
        if offered == 0 || rejected + failed + timed_out < offered || were_all_refused {
            return None;
        }
        if timed_out < offered {
            return Some(format!(
                "no request got a good reply: {rejected} were refused, {failed} failed and \
                 {timed_out} timed out; check the server"
            ));
        }
        let remedy = if self.stats.late_replies + replies > 0 {
            "replies came too late, so lower the load or raise --request-timeout"
        } else {
            "check that the server is running and not overloaded, and any firewall"
        };
        Some(format!("nothing was answered in time: all {offered} requests timed out; {remedy}"))
    }

    fn lateness(&self, metrics: &Metrics) -> Option<String> {
        let RequestStats { paced, late_sends, overrun, .. } = *self.stats;
        if overrun > 0 {
            Some(format!(
                "the generator fell so far behind that {overrun} requests expired unsent, and count \
                 as timeouts; give it more --client-cores, or lower --rate"
            ))
        } else if late_sends > paced / 100 {
            Some(format!(
                "the generator sent {:.1}% of its requests over {} ms late, which counts as \
                 latency; give it more --client-cores, or a quieter CPU",
                100.0 * late_sends as f64 / paced as f64,
                LATE / 1_000_000
            ))
        } else if is_lagging(metrics) {
            Some(format!(
                "the generator sent {} µs late on average, which is much of the latency; use a \
                 --client-backend with finer timers, or let it spin",
                self.stats.mean_lag()? / 1000
            ))
        } else {
            None
        }
    }
}

/// Whether the generator's lateness is half of a trial's latency, and more than a wake-up takes.
pub(super) fn is_lagging(metrics: &Metrics) -> bool {
    LAG.among(metrics)
        .zip(LATENCIES[0].0.among(metrics))
        .is_some_and(|(lag, median)| lag > (median / 2.0).max(200_000.0))
}

/// To a whole number, or to three significant digits if that has fewer.
pub(crate) fn rounded(number: f64) -> f64 {
    let scale = 10_f64.powf((2.0 - number.log10().floor()).clamp(0.0, 9.0));
    (number * scale).round() / scale
}

pub(super) fn time(nanos: f64) -> String {
    let (scale, unit) = match nanos {
        1e9.. => (1e9, "s"),
        1e6.. => (1e6, "ms"),
        _ => (1e3, "µs"),
    };
    format!("{} {unit}", rounded(nanos / scale))
}
