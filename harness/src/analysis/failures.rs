//! How often a point's requests and trials fail. More failures veto a verdict of "better".

use ringlab_engine::metric::{Better, Unit};

use crate::model::{Experiment, Metric};
use crate::stats;

/// Failures are averaged, as a median would hide what went wrong in only a few trials.
pub(super) fn mean(figures: &[f64]) -> Option<f64> {
    (!figures.is_empty()).then(|| stats::mean(figures))
}

/// The count of requests that a server refused, which every workload on the load generator has.
pub(super) const REJECTED: &str = "rejected";

/// The positions in the experiment's metrics of the counts of refused and of offered requests.
pub(super) fn refusal_counts(experiment: &Experiment) -> Option<[usize; 2]> {
    // A lab's own metrics of these names may mean anything.
    experiment.failure_metric()?;
    let position = |name| experiment.metrics.iter().position(|metric| metric.name == name);
    Some([position(REJECTED)?, position("offered")?])
}

pub(super) fn refused_share(
    figures: &[Option<f64>],
    [refused, offered]: [usize; 2],
) -> Option<f64> {
    Some(figures[refused]? / figures[offered].filter(|&offered| offered > 0.0)?)
}

/// A point's failures, within one run or over several.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Failures {
    /// The workload's measure of failure, if it has one.
    measure: Option<f64>,
    /// Of the trials that ran.
    failed_trials: f64,
    /// Whether no good trial completed any work.
    pub(crate) is_total: bool,
}

impl Failures {
    /// `figures` gives a metric's figures in the good trials.
    pub(crate) fn of(
        experiment: &Experiment,
        [ok, failed]: [usize; 2],
        figures: impl Fn(&Metric) -> Vec<f64>,
    ) -> Self {
        let metric = experiment.failure_metric().map(|index| &experiment.metrics[index]);
        let measure = metric.and_then(|metric| mean(&figures(metric)));
        let is_rate = |own: &&Metric| own.unit == Unit::PerS && own.better == Better::Higher;
        let share = measure.filter(|_| metric.is_some_and(|own| own.unit == Unit::Share));
        let is_total = if let Some(share) = share {
            share >= 1.0
        } else {
            let headline = experiment.metrics.first().filter(is_rate);
            headline.and_then(|headline| mean(&figures(headline))) == Some(0.0)
        };
        Self { measure, failed_trials: failed as f64 / (ok + failed).max(1) as f64, is_total }
    }

    pub(crate) fn has_more_failed_trials_than(&self, base: &Self) -> bool {
        self.failed_trials > base.failed_trials
    }

    /// Whether a larger share of its requests failed, or of its trials.
    pub(crate) fn exceed(&self, base: &Self) -> bool {
        self.measure.unwrap_or(0.0) > base.measure.unwrap_or(0.0)
            || self.has_more_failed_trials_than(base)
    }
}
