//! Closed loops that show how many good replies a server can give.
//!
//! The point's own would not. Against a bounded queue it spins on refusals, which take the server's
//! CPU, and with fewer connections than the server has permits it leaves some of those empty.

use ringlab_engine::metric::{Metric, Metrics};
use ringlab_engine::options::CORES;
use ringlab_engine::param::{Params, Value};
use ringlab_engine::{Calibrate, Calibration, Decision, Result};

use crate::client::calibration;
use crate::client::settings::{CONNECTIONS, PIPELINE, RATE, REQUEST_TIMEOUT};
use crate::client::stats::{REJECTED, REPLY_RATE};
use crate::protocol::inputs::is_foreign;
use crate::ray::endpoints::DeploymentConfig;
use crate::ray::endpoints::deployment::{MAX_QUEUED, QUEUE_POLICY, Work};

/// Fewer calls under way are tried until they give less than this share of the best rate.
const NO_WORSE: f64 = 0.9;

pub(super) fn calibrate(
    point: &Params,
    baseline: &Params,
    run: &mut Calibrate<'_>,
) -> Result<Decision> {
    let mut found: Option<Params> = None;
    calibration::calibrate(point, baseline, &mut |wanted| {
        if wanted.point.get(RATE.name).is_some() {
            return run(wanted);
        }
        let mut run_as = |point: &Params| run(&Calibration { point: point.clone(), ..*wanted });
        if let Some(point) = &found {
            run_as(point)
        } else if is_foreign(&wanted.point) {
            let (point, metrics) = ease_off(&wanted.point, run_as)?;
            found = Some(point);
            Ok(metrics)
        } else {
            run_as(&saturating(&wanted.point)?)
        }
    })
}

fn under_way(point: &Params) -> Result<u64> {
    Ok(point.required(&CONNECTIONS, Params::number)? * point.number(&PIPELINE).unwrap_or(1))
}

/// The point with about this many calls under way, on no more connections than it has.
fn with_under_way(point: &Params, calls: u64) -> Result<Params> {
    let connections = point.required(&CONNECTIONS, Params::number)?.min(calls);
    let mut point = point.clone();
    point.set(CONNECTIONS.name, Value::Number(connections));
    point.set(PIPELINE.name, Value::Number(calls.div_ceil(connections)));
    Ok(point)
}

/// Our own server refuses nothing, and has a call waiting for each of its permits.
fn saturating(point: &Params) -> Result<Params> {
    let deployment = DeploymentConfig::read(point)?;
    let permits = u64::from(deployment.max_ongoing_requests);
    let at_once = match deployment.service_work {
        Work::Wait => permits,
        Work::Burn => permits.min(point.number(&CORES).unwrap_or(permits)),
    };
    // More than this would spend over a quarter of their timeout in the queue.
    let timeout = point.required(&REQUEST_TIMEOUT, Params::duration)?.as_nanos() as u64;
    let most = (timeout / 4)
        .checked_div(deployment.service_time_ns)
        .map_or(u64::MAX, |turns| turns.saturating_mul(at_once));
    let fewest = if deployment.service_time_ns == 0 { 1 } else { 2 * at_once };
    let mut point = with_under_way(point, under_way(point)?.min(most).max(fewest))?;
    point.set(MAX_QUEUED.name, Value::Negative(-1));
    point.set(QUEUE_POLICY.name, "fifo".into());
    Ok(point)
}

/// A target's limits are unknown, so the calls under way are halved for as long as it refuses some.
fn ease_off(
    point: &Params,
    mut run: impl FnMut(&Params) -> Result<Metrics>,
) -> Result<(Params, Metrics)> {
    let figure = |metrics: &Metrics, metric: Metric| metric.among(metrics).unwrap_or(0.0);
    let (mut calls, mut best) = (under_way(point)?, (point.clone(), run(point)?));
    let mut refuses = figure(&best.1, REJECTED) > 0.0;
    while refuses && calls > 1 {
        calls /= 2;
        let point = with_under_way(point, calls)?;
        let metrics = run(&point)?;
        let [rate, most] = [&metrics, &best.1].map(|metrics| figure(metrics, REPLY_RATE));
        refuses = figure(&metrics, REJECTED) > 0.0 && rate >= NO_WORSE * most;
        if rate >= most {
            best = (point, metrics);
        }
    }
    Ok(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(given: &[(&str, &str)]) -> Params {
        super::super::ENTRY.parse_point(given).unwrap()
    }

    #[test]
    fn our_own_server_gets_enough_calls_to_be_busy_and_too_few_to_time_out() {
        let calls = |given: &[_]| under_way(&saturating(&point(given)).unwrap()).unwrap();
        assert_eq!(calls(&[("service_time", "5ms")]), 64);
        assert_eq!(calls(&[("service_time", "5ms"), ("max_ongoing_requests", "320")]), 640);
        assert_eq!(calls(&[("service_time", "1s")]), 10);
    }

    #[test]
    fn a_target_is_eased_off_until_refusals_no_longer_slow_it() {
        let point = point(&[("target", "127.0.0.1:1"), ("rate", "300%")]);
        let mut tried = Vec::new();
        let decision = calibrate(&point, &point, &mut |wanted| {
            let calls = under_way(&wanted.point)?;
            tried.push(calls);
            let refused = calls.saturating_sub(10);
            let figures = [(REJECTED, refused), (REPLY_RATE, 1000 - 10 * refused)];
            Ok(figures.iter().map(|(metric, n)| (metric.name.to_owned(), (*n).into())).collect())
        });
        let Ok(Decision::Run(settled)) = decision else { panic!("{decision:?}") };
        assert_eq!((settled.rate(&RATE), tried), (Some(3000.0), vec![64, 32, 16, 8, 8, 8]));
    }
}
