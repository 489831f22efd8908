//! How often a point's requests fail, which no speed makes up for.

use crate::plan::Experiment;
use crate::stats;
use crate::store::{Status, Trials};

/// Of the good trials' figures. A median would hide what went wrong in only a few of them.
pub(super) fn mean(figures: &[f64]) -> Option<f64> {
    (!figures.is_empty()).then(|| stats::mean(figures))
}

/// Whether `other` has more of the workload's measure of failure than `base`, or more failed trials.
pub(crate) fn has_more(experiment: &Experiment, base: &Trials, other: &Trials) -> bool {
    let failed = |trials: &Trials| {
        let failed = trials.values().filter(|trial| trial.status == Status::Failed);
        failed.count() as f64 / trials.len() as f64
    };
    experiment.failure_metric().is_some_and(|metric| {
        let share = |trials: &Trials| {
            let good = trials.values().filter(|trial| trial.status == Status::Ok);
            let figures: Vec<f64> = good.filter_map(|trial| trial.figures[metric]).collect();
            mean(&figures).unwrap_or(0.0)
        };
        share(other) > share(base) || failed(other) > failed(base)
    })
}
