//! The order of trials, and their seeds. Both follow from the run's seed alone.

use std::collections::HashSet;

use fastrand::Rng;
use ringlab_engine::{Calibration, Entry, Error, Result};

use crate::model::{Experiment, Forecast, Plan, Run, Slot, find_workload, length_of};
use crate::stats::Order;

/// Seeds stay below this, so that readers of JSON that use doubles keep every digit.
const SEED_LIMIT: u64 = 1 << 53;

pub(super) fn fresh_seed() -> Result<u64> {
    getrandom::u64().map(|bits| bits % SEED_LIMIT).map_err(|error| {
        Error::Failed(format!("could not draw a random seed: {error}; give one with --seed"))
    })
}

/// Every trial of the plan, in the order in which they run.
pub(crate) fn slots(plan: &Plan) -> Vec<Slot> {
    let mut run_rng = Rng::with_seed(plan.seed);
    let mut slots = Vec::with_capacity(plan.trials());
    for (index, experiment) in plan.experiments.iter().enumerate() {
        let mut rng = run_rng.fork();
        // Skipped points take no time, so they must take no part in the balance either.
        let (runnable, skipped): (Vec<usize>, Vec<usize>) = (0..experiment.points.len())
            .partition(|&point| experiment.points[point].skipped.is_none());
        let order = Order::new(runnable, &mut rng);
        for round in 0..experiment.rounds {
            let seed = rng.u64(..SEED_LIMIT);
            let points = skipped.iter().copied().chain(order.round(round));
            let calibrations = Forecast::default();
            let slot = |point| Slot { experiment: index, point, round, seed, calibrations };
            slots.extend(points.map(slot));
        }
    }
    slots
}

/// Those of a run's trials that have no record yet.
pub(crate) fn missing(run: &Run) -> Vec<Slot> {
    let mut slots = slots(&run.manifest.plan);
    slots.retain(|slot| !run.trials[slot.experiment][slot.point].contains_key(&slot.round));
    slots
}

/// Sets how many calibrations each slot will bring. `is_stored` knows those that have been run.
pub(crate) fn forecast(
    workloads: &[Entry],
    plan: &Plan,
    slots: &mut [Slot],
    is_stored: impl Fn(&Slot, &Calibration) -> bool,
) -> Result<()> {
    let baselines: Vec<_> = plan.experiments.iter().map(Experiment::baselines).collect();
    let mut counted = HashSet::new();
    for slot in slots {
        let experiment = &plan.experiments[slot.experiment];
        let workload = find_workload(workloads, &experiment.workload)?;
        let point = &experiment.points[slot.point];
        let base = &experiment.points[baselines[slot.experiment][slot.point].unwrap_or(slot.point)];

        // The first calibration that a point asks for shows whether they are shared, and their length.
        let mut first = None;
        let _ = workload.calibrate(&point.params, &base.params, &mut |calibration| {
            first.get_or_insert_with(|| calibration.clone());
            Err(Error::Failed("nothing is run for a forecast".to_owned()))
        });
        let Some(first) = first.filter(|_| point.skipped.is_none()) else { continue };
        let values: Vec<_> = first.point.iter().map(|(k, v)| (k.to_owned(), v.clone())).collect();
        let is_first =
            first.shared && !is_stored(slot, &first) && counted.insert((slot.experiment, values));
        let effort = workload.calibration_count(&point.params);
        slot.calibrations = Forecast {
            trials: effort.each_round + if is_first { effort.shared } else { 0 },
            each: length_of(&first.point).unwrap_or_default(),
        };
    }
    Ok(())
}
