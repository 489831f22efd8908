//! Whether long trials contradict the short ones, as when a queue builds or a timer fires each second.

use indexmap::IndexSet;
use ringlab_engine::metric::{ELAPSED, LATENCIES, Unit};
use ringlab_engine::options::{DURATION, WARMUP};

use super::comparison::paired::paired;
use crate::model::{Experiment, Point, Status, Timing, Trials};
use crate::stats::{self, Bonferroni, Bounds};

/// The warm-up leaves the first second behind, and the window holds what comes once a second.
pub(crate) const LONG_TRIAL: Timing = Timing::of_ms(1000, 1000);

/// With fewer short trials, their range is unknown.
const FEWEST_SHORT: usize = 10;
/// The range of the short trials leaves out this share at each end.
const TAIL: f64 = 0.05;
/// By what factor a long trial must lie outside that range.
const BEYOND_RANGE: f64 = 1.05;
/// By what factor long trials must differ from the short ones' median: several, or a lone one.
const BEYOND_MEDIAN: [f64; 2] = [1.1, 1.25];
/// The machine's own rare stalls fall into most long trials and few short ones, and lift their tails.
const BEYOND_RANGE_IN_TAIL: f64 = 2.0;
/// By how much the share of failures must rise.
const NEW_FAILURES: f64 = 0.01;

/// Whether a point's trials end before a long one's window opens.
pub(crate) fn is_short(point: &Point) -> bool {
    let params = point.resolved();
    let warmup = params.duration(&WARMUP).unwrap_or_default();
    params.duration(&DURATION).is_some_and(|window| warmup + window < LONG_TRIAL.warmup)
}

/// What a point's long trials show and its short ones don't, as a clause.
pub(crate) fn contradiction(
    experiment: &Experiment,
    judged: usize,
    [short, long]: [&Trials; 2],
) -> Option<String> {
    let position = |name| experiment.metrics.iter().position(|metric| metric.name == name);
    let latencies = [0, 2].into_iter().filter_map(|index| position(LATENCIES[index].0.name));
    let checked: IndexSet<usize> = [judged, 0].into_iter().chain(latencies).collect();
    let figures = |trials: &Trials, metric| -> Vec<f64> {
        trials.values().filter_map(|trial| trial.good(metric)).collect()
    };
    if short.values().filter(|trial| trial.status == Status::Ok).count() < FEWEST_SHORT {
        return None;
    }
    if let Some(failed) = long.values().find(|trial| trial.status == Status::Failed) {
        return Some(format!("one failed ({})", failed.cause.as_deref().unwrap_or("no cause")));
    }
    if let Some(metric) = experiment.failure_metric() {
        let usual = stats::mean(&figures(short, metric));
        let least = figures(long, metric).into_iter().reduce(f64::min);
        if let Some(least) = least.filter(|&least| least > 2.0 * usual + NEW_FAILURES) {
            let [least, usual] = [least, usual].map(|share| share * 100.0);
            return Some(format!("{least:.1}% of their requests failed, against {usual:.1}%"));
        }
    }
    let window = |trials| stats::median(figures(trials, position(ELAPSED.name)?));
    let stretch = window(long)? / window(short)?;
    checked.into_iter().find_map(|index| {
        let metric = &experiment.metrics[index];
        let quantile = metric.quantile_of_any();
        let (short, long) = (figures(short, index), figures(long, index));
        let factor = outlying_factor(&short, &long, quantile > Some(0.9))?;
        // A total grows with the window, and a workload doesn't declare which metrics are totals.
        if quantile.is_none() && matches!(metric.unit, Unit::Count | Unit::Bytes | Unit::Ns) {
            let scaled: Vec<f64> = long.iter().map(|figure| figure / stretch).collect();
            outlying_factor(&short, &scaled, false)?;
        }
        Some(format!("their {} is {factor:.2} times that of the short ones", metric.heading()))
    })
}

/// The long trials' median over the short ones', if all lie outside the short ones' range.
fn outlying_factor(short: &[f64], long: &[f64], is_tail: bool) -> Option<f64> {
    let [low, median, high] = [TAIL, 0.5, 1.0 - TAIL].map(|at| stats::quantile(short, at));
    let (low, median, high) = (low?, median.filter(|&median| median > 0.0)?, high?);
    let factor = stats::median(long.iter().copied())? / median;
    let least = BEYOND_MEDIAN[usize::from(long.len() == 1)];
    let beyond = if is_tail { BEYOND_RANGE_IN_TAIL } else { BEYOND_RANGE };
    let is_above = factor > least && long.iter().all(|&figure| figure > high * beyond);
    let is_below = factor < least.recip() && long.iter().all(|&figure| figure < low / beyond);
    (is_above || is_below).then_some(factor)
}

/// The same of a point's ratio to its baseline, which shows a smaller contradiction once there are
/// several long rounds. Each array has the baseline's trials first.
fn of_ratio(
    experiment: &Experiment,
    judged: usize,
    [short, long]: [[&Trials; 2]; 2],
    family: &mut Bonferroni,
) -> Option<String> {
    let [short, long] = [short, long].map(|[base, own]| paired(experiment, base, own, judged));
    let (short, long) = (short?.value(), long?);
    let Bounds::Ratio(low, high) = family.bounds(&long.contrast()?) else { return None };
    let margin = 1.0 + experiment.margin();
    (low > short * margin || high < short / margin)
        .then(|| format!("their ratio to the baseline is {:.3}, against {short:.3}", long.value()))
}

/// For each point, the warning that its long trials give.
pub(super) fn warnings(
    experiment: &Experiment,
    judged: usize,
    [short, long]: [&[Trials]; 2],
    baselines: &[Option<usize>],
) -> Vec<Option<String>> {
    let mut family = Bonferroni::new(short.len());
    let warning = |(point, base): (usize, &Option<usize>)| {
        long[point].first_key_value()?;
        let seen =
            contradiction(experiment, judged, [&short[point], &long[point]]).or_else(|| {
                let base = base.filter(|&base| base != point)?;
                let trials = [short, long].map(|all| [&all[base], &all[point]]);
                of_ratio(experiment, judged, trials, &mut family)
            })?;
        Some(format!(
            "long trials contradict the short ones: {seen}, so these figures hold only for a \
             trial's start; measure with --warmup 1s --duration 2s"
        ))
    };
    baselines.iter().enumerate().map(warning).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_trials_contradict_only_from_outside_the_short_ones_range() {
        let short: Vec<f64> = (0..=40).map(|step| 80.0 + f64::from(step)).collect();
        assert_eq!(outlying_factor(&short, &[50.0], false), Some(0.5));
        assert_eq!(outlying_factor(&short, &[150.0, 150.0], false), Some(1.5));
        assert_eq!(outlying_factor(&short, &[115.0, 116.0], false), None);
        assert_eq!(outlying_factor(&short, &[50.0, 50.0, 100.0], false), None);
        assert_eq!(outlying_factor(&short, &[200.0, 200.0], true), None);
        assert_eq!(outlying_factor(&short, &[300.0, 300.0], true), Some(3.0));
        assert_eq!(outlying_factor(&short, &[], false), None);
    }
}
