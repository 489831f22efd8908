//! Refuses a budget that would end before each point has had one trial.

use std::time::Duration;

use ringlab_engine::{Entry, Error, Result};

use super::schedule;
use crate::model::{Plan, Point, Slot, TimeEstimate, Timing, find_workload, resolve};

/// `slots` are the trials of fixed rounds that are still to run.
pub(crate) fn check_budget(workloads: &[Entry], plan: &Plan, slots: &[Slot]) -> Result<()> {
    let refuse = |budget: Duration, what: &str, needed: Duration| {
        Err(Error::Usage(format!(
            "the budget of {budget:?} is too short for {what}, which takes {needed:.1?}; give a \
             longer --budget, or fewer or shorter trials"
        )))
    };
    let mut all = Duration::ZERO;
    for experiment in plan.experiments.iter().filter(|own| own.is_open()) {
        let workload = find_workload(workloads, &experiment.workload)?;
        let points = experiment.points.iter().filter(|point| point.skipped.is_none());
        let round = points.map(|point| least_time(workload, point, plan.pilot_timing())).sum();
        let own = experiment.budget_ns.map(Duration::from_nanos);
        if let Some(own) = own.filter(|&own| own < round) {
            return refuse(own, &format!("a round of '{}'", experiment.name), round);
        }
        all += round;
    }
    if plan.budget_ns.is_some() {
        all += TimeEstimate::of(plan, slots).time;
    }
    plan.budget().filter(|&budget| budget < all).map_or(Ok(()), |own| refuse(own, "one round", all))
}

/// That of a point's first trial, with the pilot that it still needs.
fn least_time(workload: &Entry, point: &Point, pilot: Timing) -> Duration {
    if point.piloted.as_ref().is_none_or(|piloted| piloted.is_picked) {
        return schedule::expected_time(workload, &point.resolved());
    }
    let counts = workload.calibration_count(&point.params);
    let shortest =
        if counts.each_round > 0 { Timing::SHORTEST_IN_SEARCH } else { Timing::SHORTEST };
    let trial = schedule::expected_time(workload, &resolve(&point.params, &shortest.values()));
    // A pilot has a warm-up and a pause only if they were given.
    trial + trial / (1 + counts.each_round) + pilot.duration
}
