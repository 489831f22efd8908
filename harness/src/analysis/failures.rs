//! How often a point's requests fail, which no speed makes up for.

use crate::plan::Experiment;
use crate::store::{Status, Trials};

/// The mean over the good trials. A median would hide what went wrong in only a few of them.
pub(super) fn mean(trials: &Trials, metric: usize) -> Option<f64> {
    let good = trials.values().filter(|trial| trial.status == Status::Ok);
    let figures: Vec<f64> = good.filter_map(|trial| trial.figures[metric]).collect();
    (!figures.is_empty()).then(|| figures.iter().sum::<f64>() / figures.len() as f64)
}

/// Whether `other` has more of the workload's measure of failure than `base`, or more failed trials.
pub(crate) fn has_more(experiment: &Experiment, base: &Trials, other: &Trials) -> bool {
    let failed = |trials: &Trials| {
        let failed = trials.values().filter(|trial| trial.status == Status::Failed);
        failed.count() as f64 / trials.len() as f64
    };
    experiment.failure_metric().is_some_and(|metric| {
        mean(other, metric).unwrap_or(0.0) > mean(base, metric).unwrap_or(0.0)
            || failed(other) > failed(base)
    })
}
