//! Settling a rate that is given as a share of a capacity, or as an objective to keep.

use ringlab_engine::metric::{Metric, Metrics};
use ringlab_engine::options::DURATION;
use ringlab_engine::param::{Params, Value};
use ringlab_engine::{
    Calibrate, Calibration, CalibrationCount, Decision, Error, Result, Warning, WarningKind,
};

use super::backlog;
use super::bottleneck::is_generator_bound;
use super::settings::{ARRIVALS, HIGHEST_RATE, LOWEST_RATE, RATE, SLO, objective, percent};
use super::stats::{FAILURES, OFFERED_RATE, REJECTED, REPLY_RATE};
use super::warnings::{FEWEST_REQUESTS, rounded};

/// A capacity is the median of this many closed loops.
const CAPACITY_TRIALS: u32 = 3;

/// A search ends when a rate that fails is within this factor of one that passes.
const PRECISION: f64 = 1.05;

/// How far a rate may be above any that was really offered or sustained, and still pass.
const CHANCE: f64 = 1.03;

pub(crate) fn count(point: &Params) -> CalibrationCount {
    match (point.text(&RATE), point.text(&SLO)) {
        (Some(_), _) => CalibrationCount { shared: CAPACITY_TRIALS, each_round: 0 },
        (_, Some(_)) => CalibrationCount { shared: 0, each_round: 7 },
        _ => CalibrationCount::default(),
    }
}

pub(crate) fn calibrate(
    point: &Params,
    baseline: &Params,
    run: &mut Calibrate<'_>,
) -> Result<Decision> {
    let requests = Capacity {
        metric: REPLY_RATE,
        highest: HIGHEST_RATE,
        if_none: "a closed loop got no good reply",
    };
    let Some(asked) = point.text(&SLO) else { return requests.settle_share(point, baseline, run) };
    let (latency, limit, _) =
        objective(asked).ok_or_else(|| Error::Usage(format!("'{asked}' is no objective")))?;
    let (mut most_sustained, mut has_met_capacity) = (0.0_f64, false);
    let passes = |rate: f64, capacity: f64, metrics: &Metrics| {
        let is_quick =
            latency.among(metrics).is_some_and(|latency| latency <= limit.as_nanos() as f64);
        // Refusals may be no failures, but a server that refuses enough is quick at any rate.
        let serves_all =
            FAILURES.among(metrics) == Some(0.0) && REJECTED.among(metrics).unwrap_or(0.0) == 0.0;
        let has_grown = backlog::has_grown(metrics);
        most_sustained = most_sustained.max(capacity).max(REPLY_RATE.among(metrics).unwrap_or(0.0));
        has_met_capacity |= has_grown;
        // Poisson arrivals may by chance be so few that a server keeps a rate above its capacity.
        let was_lucky = has_met_capacity
            && rate > CHANCE * most_sustained
            && OFFERED_RATE.among(metrics).is_some_and(|offered| rate > CHANCE * offered);
        is_quick && serves_all && !has_grown && !was_lucky
    };
    requests.search(point, &format!("{asked} without failures or a growing backlog"), run, passes)
}

/// What a load manages when it has no rate.
pub(crate) struct Capacity {
    pub metric: Metric,
    /// The highest `--rate` there is.
    pub highest: f64,
    /// What it means if that metric is zero.
    pub if_none: &'static str,
}

impl Capacity {
    /// Settles a `--rate` that is a share of the baseline's capacity.
    pub fn settle_share(
        &self,
        point: &Params,
        baseline: &Params,
        run: &mut Calibrate<'_>,
    ) -> Result<Decision> {
        let Some(percent) = point.text(&RATE).and_then(percent) else {
            return Ok(Decision::Run(point.clone()));
        };
        let trials = (0..CAPACITY_TRIALS).map(|nth| self.measure(baseline, nth, true, run));
        let mut capacities = trials.collect::<Result<Vec<_>>>()?;
        capacities.sort_by(f64::total_cmp);
        let rate = capacities[capacities.len() / 2] * percent / 100.0;
        Ok(Decision::Run(self.at_rate(point, Some(rate))))
    }

    /// The point as an open loop, or as a closed one.
    fn at_rate(&self, point: &Params, rate: Option<f64>) -> Params {
        let mut point = point.clone();
        point.remove(SLO.name);
        if let Some(rate) = rate {
            point.set(RATE.name, Value::from_rate(rounded(rate).clamp(LOWEST_RATE, self.highest)));
        } else {
            point.remove(RATE.name);
            if point.get(ARRIVALS.name).is_some() {
                point.set(ARRIVALS.name, "constant".into());
            }
        }
        point
    }

    fn measure(
        &self,
        point: &Params,
        nth: u32,
        shared: bool,
        run: &mut Calibrate<'_>,
    ) -> Result<f64> {
        let metrics = run(&Calibration { point: self.at_rate(point, None), nth, shared })?;
        self.metric.among(&metrics).filter(|&rate| rate > 0.0).ok_or_else(|| {
            let cause = self.if_none;
            Error::Failed(format!(
                "{cause}, so there is no capacity to start from; check the server"
            ))
        })
    }

    /// Steps from the capacity until the highest rate that passes is bracketed, and then bisects.
    /// An open loop can pass that capacity, as it batches more. `is_met` gets the rate, the capacity
    /// and the trial's metrics, and `wanted` says what it asks of them.
    pub fn search(
        &self,
        point: &Params,
        wanted: &str,
        run: &mut Calibrate<'_>,
        mut is_met: impl FnMut(f64, f64, &Metrics) -> bool,
    ) -> Result<Decision> {
        let window = point.required(&DURATION, Params::duration)?.as_secs_f64();
        let lowest = (FEWEST_REQUESTS as f64 / window).max(LOWEST_RATE);
        let capacity = self.measure(point, 0, false, run)?;
        let (mut passed, mut failed) = (None::<(f64, Calibration)>, None::<f64>);
        let (mut rate, mut warning) = (capacity, None);
        for nth in 1.. {
            let probe = Calibration { point: self.at_rate(point, Some(rate)), nth, shared: false };
            let metrics = run(&probe)?;
            if is_met(rate, capacity, &metrics) {
                passed = Some((rate, probe));
            } else {
                failed = Some(rate);
                warning = is_generator_bound(&metrics).then(|| {
                    let message = format!(
                        "at {} a second, where the search ended, the generator was a bottleneck, \
                         so the server may manage more; give the generator more --client-cores",
                        rounded(rate)
                    );
                    Warning::new(WarningKind::GeneratorSaturated, message)
                });
            }
            rate = match (passed.as_ref().map(|&(rate, _)| rate), failed) {
                (Some(low), Some(high)) if high > low * PRECISION => (low * high).sqrt(),
                (Some(low), None) if low < self.highest => 2.0 * low,
                (None, Some(high)) if high > lowest => (high / 4.0).max(lowest),
                _ => break,
            };
        }
        passed.map(|(_, probe)| Decision::Adopt(probe, warning)).ok_or_else(|| {
            let rate = rounded(rate);
            Error::Failed(format!("no rate down to {rate} a second meets {wanted}; loosen --slo"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::stats::OK;
    use super::*;

    fn point(name: &str, value: &str) -> Params {
        let mut point = Params::default();
        point.set(DURATION.name, "1s".into());
        point.set(name, value.into());
        point
    }

    /// A closed loop gets 10,000 a second. `model` gives an open one's p99, failures and replies.
    fn settle(point: &Params, model: impl Fn(f64) -> [f64; 3]) -> Result<f64> {
        let mut run = |calibration: &Calibration| {
            assert_eq!(count(&calibration.point), CalibrationCount::default());
            assert!(calibration.nth < 20);
            let rate = calibration.point.rate(&RATE);
            let [p99, failures, replies] = rate.map_or([1e5, 0.0, 10_000.0], &model);
            let figures =
                [("latency_p99_ns", p99), (FAILURES.name, failures), (REPLY_RATE.name, replies)];
            let figures = figures
                .into_iter()
                .chain([(OK.name, rate.unwrap_or(replies)), ("elapsed_ns", 1e9)]);
            Ok(figures.map(|(name, figure)| (name.to_owned(), figure.into())).collect())
        };
        let (Decision::Run(settled) | Decision::Adopt(Calibration { point: settled, .. }, _)) =
            calibrate(point, point, &mut run)?;
        Ok(settled.rate(&RATE).unwrap())
    }

    #[test]
    fn a_share_is_of_the_closed_loops_capacity() {
        assert_eq!(settle(&point("rate", "12.5%"), |_| unreachable!()), Ok(1250.0));
        assert_eq!(settle(&point("rate", "0.025%"), |_| unreachable!()), Ok(2.5));
    }

    #[test]
    fn the_search_finds_the_knee_wherever_it_lies() {
        for knee in [30.0, 777.0, 9_000.0, 123_456.0] {
            let slow = |rate| [if rate > knee { 2e6 } else { 1e5 }, 0.0, rate];
            let failing = |rate| [1e5, if rate > knee { 0.001 } else { 0.0 }, rate];
            for found in
                [settle(&point("slo", "p99=1ms"), slow), settle(&point("slo", "p99=1ms"), failing)]
            {
                assert!(
                    (knee / 1.06..=knee).contains(&found.clone().unwrap()),
                    "{knee}: {found:?}"
                );
            }
        }
    }

    #[test]
    fn a_loose_objective_is_not_met_by_a_growing_queue() {
        let found = settle(&point("slo", "p99=1h"), |rate| [1e9, 0.0, rate.min(20_000.0)]).unwrap();
        assert!((19_000.0..21_100.0).contains(&found), "{found}");
    }

    #[test]
    fn a_search_that_the_generator_ended_says_so() {
        let point = point("slo", "p99=1ms");
        let warning = |idle_when_slow: f64| {
            let mut run = |probe: &Calibration| {
                let is_slow = probe.point.rate(&RATE) > Some(50.0);
                let [p99, idle] = if is_slow { [2e6, idle_when_slow] } else { [1e5, 0.5] };
                let names = [
                    "latency_p99_ns",
                    "client_idle_share",
                    FAILURES.name,
                    REPLY_RATE.name,
                    OK.name,
                ];
                let figures = [p99, idle, 0.0, 40.0, 40.0].map(Into::into);
                Ok(names.map(str::to_owned).into_iter().zip(figures).collect())
            };
            matches!(calibrate(&point, &point, &mut run), Ok(Decision::Adopt(_, Some(_))))
        };
        assert!(warning(0.01) && !warning(0.3));
    }

    #[test]
    fn an_objective_that_no_rate_meets_is_an_error() {
        let error = settle(&point("slo", "p99=1us"), |rate| [1e5, 0.0, rate]).unwrap_err();
        assert!(error.to_string().contains("no rate down to 20 a second meets p99=1us"), "{error}");
    }
}
