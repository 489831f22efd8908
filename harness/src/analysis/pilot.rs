//! What a pilot trial says of the shortest trial that is still true to its workload.

use std::time::Duration;

use ringlab_engine::metric::{CPU_TIME, ELAPSED, LATENCIES};
use ringlab_engine::{Interval, histogram};

use crate::model::{Experiment, Record, Timing};
use crate::stats;

/// The longest window that a percentile gets. All else gets at most the default one.
const LONGEST_FOR_PERCENTILE: Duration = Duration::from_secs(10);

const FEWEST_OPERATIONS: f64 = 200.0;
/// How many samples a trial needs above the percentile that is judged.
pub(crate) const SAMPLES_ABOVE: f64 = 10.0;
/// Requests that run in lockstep are counted to within half a round trip, and that error doesn't
/// average out. So a window has as many round trips as the precision needs, within these bounds.
const ROUND_TRIPS: (f64, f64) = (30.0, 100.0);
/// An open loop's requests keep to their own schedule.
const ROUND_TRIPS_IF_OPEN: f64 = 20.0;
const WARMUP_ROUND_TRIPS: f64 = 10.0;
/// The CPU time that a profiled trial should have, if a window of at most so long gives it.
const SAMPLED_CPU_NS: f64 = 25e6;
const LONGEST_FOR_STACKS: Duration = Duration::from_millis(300);

/// A slice of the pilot has at least so many operations, as fewer vary by chance.
const OPERATIONS_PER_SLICE: u64 = 50;
const FEWEST_SLICES: usize = 8;
/// By what factor a settled slice may lie outside the range of the pilot's second half. Intervals
/// have their latencies to one digit.
const RATE_TOLERANCE: f64 = 1.15;
const LATENCY_TOLERANCE: f64 = 1.3;

/// That of the metric that the user chose to judge, if it is a percentile. Of those that are judged
/// by default, none is above the median.
pub(crate) fn quantile(experiment: &Experiment) -> Option<f64> {
    experiment.metrics[experiment.shown_metrics().next()?].quantile_of_any()
}

/// The timing that gives enough operations, round trips and samples for `quantile`, which is that
/// of the judged metric if it is a percentile.
pub(crate) fn enough(pilot: &Record, precision: Option<f64>, quantile: Option<f64>) -> Timing {
    let later = &pilot.intervals[pilot.intervals.len() / 2..];
    let operations: u64 = later.iter().map(completed).sum();
    if operations == 0 {
        return Timing::DEFAULT;
    }
    let each = later.iter().map(|own| own.elapsed_ns).sum::<u64>() as f64 / operations as f64;
    let round_trip = LATENCIES[0].0.among(&pilot.metrics).unwrap_or(0.0);
    let round_trips = match pilot.rate() {
        Some(_) => ROUND_TRIPS_IF_OPEN,
        None => precision.map_or(0.0, |share| 0.5 / share).clamp(ROUND_TRIPS.0, ROUND_TRIPS.1),
    };
    let time = |nanos: f64, most: Duration| round_up(Duration::from_nanos(nanos as u64)).min(most);
    let for_counts =
        time((FEWEST_OPERATIONS * each).max(round_trips * round_trip), Timing::DEFAULT.duration);
    let for_percentile = match quantile {
        Some(at) if at < 1.0 => time(SAMPLES_ABOVE / (1.0 - at) * each, LONGEST_FOR_PERCENTILE),
        // No window is long enough for a maximum.
        Some(_) => Timing::DEFAULT.duration,
        None => Duration::ZERO,
    };
    let warmup = (WARMUP_ROUND_TRIPS * round_trip).max(for_counts.as_nanos() as f64 / 10.0);
    let warmup = time(warmup, Timing::DEFAULT.warmup);
    Timing::SHORTEST.max(Timing { warmup, duration: for_counts.max(for_percentile) })
}

/// The same for a profiled trial, whose side under test may be idle for most of the time.
pub(crate) fn enough_to_sample(pilot: &Record) -> Timing {
    let [cpu, elapsed] = [CPU_TIME, ELAPSED].map(|metric| metric.among(&pilot.metrics));
    let busy_share = cpu.zip(elapsed).map_or(1.0, |(cpu, elapsed)| cpu / elapsed);
    let window = Duration::from_nanos((SAMPLED_CPU_NS / busy_share) as u64);
    let duration = round_up(window).min(LONGEST_FOR_STACKS);
    enough(pilot, None, None).max(Timing { warmup: Duration::ZERO, duration })
}

/// The warm-up after which a pilot that had none kept a steady rate and latency.
pub(crate) fn settling_time(intervals: &[Interval]) -> Duration {
    let operations: u64 = intervals.iter().map(completed).sum();
    let size = (OPERATIONS_PER_SLICE * intervals.len() as u64).div_ceil(operations.max(1));
    let slices: Vec<&[Interval]> = intervals.chunks_exact(size.max(1) as usize).collect();
    if slices.len() < FEWEST_SLICES {
        return Duration::ZERO;
    }
    let rate = |slice: &&[Interval]| slice.iter().map(completed).sum::<u64>() as f64;
    let latency = |slice: &&[Interval]| {
        let median = |own: &Interval| {
            histogram::quantile(&histogram::decode(own.latency.as_ref()?).ok()?, 0.5)
        };
        stats::median(slice.iter().filter_map(median).map(|ns| ns as f64)).unwrap_or(0.0)
    };
    let rates: Vec<f64> = slices.iter().map(rate).collect();
    let latencies: Vec<f64> = slices.iter().map(latency).collect();
    let first =
        first_steady(&rates, RATE_TOLERANCE).max(first_steady(&latencies, LATENCY_TOLERANCE));
    // What still changes this late may not have settled in the second half either.
    if first > slices.len() / 4 {
        return Timing::DEFAULT.warmup;
    }
    let unsteady = Duration::from_nanos(slices[first][0].start_ns);
    round_up(if first > 1 { unsteady * 3 / 2 } else { unsteady }).min(Timing::DEFAULT.warmup)
}

/// The first of two figures in a row that lie in the range of the second half.
fn first_steady(figures: &[f64], tolerance: f64) -> usize {
    let later = &figures[figures.len() / 2..];
    let [low, high] = [0.05, 0.95].map(|at| stats::quantile(later, at).unwrap_or(0.0));
    let is_steady = |figure: &f64| (low / tolerance..=high * tolerance).contains(figure);
    figures.windows(2).position(|pair| pair.iter().all(is_steady)).unwrap_or(figures.len())
}

/// An open loop counts its requests where they were due, which says nothing of the server.
fn completed(interval: &Interval) -> u64 {
    interval.completed.unwrap_or(interval.count)
}

/// To 1, 2, 3 or 5 times a power of ten, so that runs of one command mostly pick the same.
pub(crate) fn round_up(time: Duration) -> Duration {
    let steps = (0..).flat_map(|power| [1, 2, 3, 5].map(|step| step * 10_u64.pow(power)));
    let mut steps = steps.map(Duration::from_millis).take_while(|step| step.as_secs() < 1000);
    steps.find(|&step| step >= time).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settles_after(count: impl Fn(u64) -> u64) -> u128 {
        let interval = |index: u64| Interval {
            start_ns: index * 5_000_000,
            elapsed_ns: 5_000_000,
            count: count(index * 5),
            completed: None,
            latency: None,
        };
        settling_time(&(0..100).map(interval).collect::<Vec<_>>()).as_millis()
    }

    #[test]
    fn the_warm_up_outlasts_a_slow_or_a_fast_start() {
        assert_eq!(settles_after(|ms| 1000 + ms % 15 * 10), 1);
        assert_eq!(settles_after(|ms| if ms < 5 { 300 } else { 1000 }), 5);
        assert_eq!(settles_after(|ms| if ms < 60 { 300 } else { 1000 }), 100);
        assert_eq!(settles_after(|ms| if ms < 60 { 3000 } else { 1000 }), 100);
        assert_eq!(settles_after(|ms| if ms < 60 { 2 } else { 10 }), 100);
    }

    #[test]
    fn a_rate_that_keeps_changing_gets_the_default_warm_up() {
        assert_eq!(settles_after(|ms| 100 + 10 * ms), 500);
    }
}
