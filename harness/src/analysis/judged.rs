//! Which metric an experiment is judged by: one that can differ between its points.

use ringlab_engine::metric::LATENCIES;

use super::CostOwner;
use crate::model::{Experiment, Group, Status, Trials};
use crate::stats;

const HEADLINE: usize = 0;

/// A server that serves less than this share of an open loop is overloaded.
const KEEPS_UP: f64 = 0.8;

/// Its position among the experiment's metrics. `trials` has those of each point so far.
pub(crate) fn metric(experiment: &Experiment, trials: &[Trials]) -> usize {
    let first = experiment.shown_metrics().next().unwrap_or(HEADLINE);
    let points = || experiment.points.iter();
    let owners: Option<Vec<CostOwner>> =
        points().map(|point| CostOwner::of_point(experiment, point)).collect();
    // Where only some groups are overloaded, the headline would still say nothing of the others.
    let keeps_up = |group: &Group| !group.points().any(|point| falls_short(&trials[point]));
    let is_free = first == HEADLINE
        && !experiment.has_chosen_metrics
        && points().all(|point| experiment.is_headline_set(point))
        && experiment.groups().iter().any(keeps_up);
    let Some(owners) = owners.filter(|_| is_free) else { return first };
    let is_metered = owners.iter().all(|&owner| owner == CostOwner::Server);
    let median = experiment.metrics.iter().position(|metric| metric.name == LATENCIES[0].0.name);
    let median = median.filter(|_| experiment.one_way_operation().is_none());
    if is_metered { experiment.cost_metric() } else { median }.unwrap_or(first)
}

/// Whether the headline merely repeats the rates that were given. Under overload it doesn't.
pub(super) fn is_throughput_set(experiment: &Experiment, trials: &[Trials]) -> bool {
    experiment.points.iter().any(|point| experiment.is_headline_set(point))
        && !trials.iter().any(falls_short)
}

fn falls_short(trials: &Trials) -> bool {
    let good = || trials.values().filter(|trial| trial.status == Status::Ok);
    let served = stats::median(good().filter_map(|trial| trial.figures[HEADLINE]));
    let offered = stats::median(good().filter_map(|trial| trial.rate));
    served.zip(offered).is_some_and(|(served, offered)| served < KEEPS_UP * offered)
}
