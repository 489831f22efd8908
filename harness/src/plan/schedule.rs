//! The order of trials, and their seeds. Both follow from the run's seed alone.

use std::collections::HashSet;
use std::time::Duration;

use fastrand::Rng;
use ringlab_engine::param::Params;
use ringlab_engine::{Calibration, Entry, Error, Result};

use crate::model::{
    Experiment, Forecast, Group, Plan, Run, Slot, find_workload, length_of, resolve,
};
use crate::stats::Order;

/// Seeds stay below this, so that readers of JSON that use doubles keep every digit.
const SEED_LIMIT: u64 = 1 << 53;

/// About what it takes to start and end a trial.
const OVERHEAD: Duration = Duration::from_millis(15);

pub(super) fn fresh_seed() -> Result<u64> {
    getrandom::u64().map(|bits| bits % SEED_LIMIT).map_err(|error| {
        Error::Failed(format!("could not draw a random seed: {error}; give one with --seed"))
    })
}

/// The orders and seeds of one experiment's rounds, however many there come to be.
pub(crate) struct Rounds {
    experiment: usize,
    /// Of the points that aren't skipped. Those take no time, and so no part in the balance.
    order: Order,
    rng: Rng,
    seeds: Vec<u64>,
}

impl Rounds {
    /// One for each experiment.
    pub(crate) fn of(plan: &Plan) -> Vec<Self> {
        let mut run_rng = Rng::with_seed(plan.seed);
        let of_experiment = |(index, experiment): (usize, &Experiment)| {
            let mut rng = run_rng.fork();
            let runs = |&point: &usize| experiment.points[point].skipped.is_none();
            let order = Order::new((0..experiment.points.len()).filter(runs).collect(), &mut rng);
            Self { experiment: index, order, rng, seeds: Vec::new() }
        };
        plan.experiments.iter().enumerate().map(of_experiment).collect()
    }

    pub(crate) fn slot(&mut self, point: usize, round: usize) -> Slot {
        while self.seeds.len() <= round {
            self.seeds.push(self.rng.u64(..SEED_LIMIT));
        }
        let (experiment, seed) = (self.experiment, self.seeds[round]);
        Slot { experiment, point, round, seed, calibrations: Forecast::default() }
    }

    /// A round of one group alone, in an order that is balanced among its points.
    pub(crate) fn of_group(&mut self, group: &Group, round: usize) -> Vec<Slot> {
        let seed = self.slot(group.base, 0).seed ^ group.base as u64;
        let order = Order::new(group.points().collect(), &mut Rng::with_seed(seed));
        order.round(round).map(|point| self.slot(point, round)).collect()
    }
}

/// Every trial of the experiments that have no precision, in the order in which they run.
pub(crate) fn slots(plan: &Plan) -> Vec<Slot> {
    let mut slots = Vec::new();
    for (experiment, mut rounds) in plan.experiments.iter().zip(Rounds::of(plan)) {
        let is_skipped = |&point: &usize| experiment.points[point].skipped.is_some();
        let skipped: Vec<usize> = (0..experiment.points.len()).filter(is_skipped).collect();
        for round in (0..experiment.rounds).filter(|_| experiment.precision.is_none()) {
            let points: Vec<_> = skipped.iter().copied().chain(rounds.order.round(round)).collect();
            slots.extend(points.into_iter().map(|point| rounds.slot(point, round)));
        }
    }
    slots
}

/// Those of them that have no record yet.
pub(crate) fn missing(run: &Run) -> Vec<Slot> {
    let mut slots = slots(&run.manifest.plan);
    slots.retain(|slot| !run.trials[slot.experiment][slot.point].contains_key(&slot.round));
    slots
}

/// About how long a slot with these parameters takes, with any search for a rate.
pub(crate) fn expected_time(workload: &Entry, params: &Params) -> Duration {
    let trials = 1 + workload.calibration_count(params).each_round;
    (length_of(params).unwrap_or_default() + OVERHEAD) * trials
}

/// The first calibration that a point asks for, which shows whether they are shared, and their length.
pub(crate) fn first_calibration(
    workload: &Entry,
    point: &Params,
    base: &Params,
) -> Option<Calibration> {
    let mut first = None;
    let _ = workload.calibrate(point, base, &mut |calibration| {
        first.get_or_insert_with(|| calibration.clone());
        Err(Error::Failed("nothing is run for a forecast".to_owned()))
    });
    first
}

/// Sets how many calibrations each slot will bring. `is_stored` knows those that have been run.
pub(crate) fn forecast(
    workloads: &[Entry],
    plan: &Plan,
    slots: &mut [Slot],
    is_stored: impl Fn(&Slot, &Calibration) -> bool,
) -> Result<()> {
    let baselines: Vec<_> = plan.experiments.iter().map(Experiment::baselines).collect();
    let (mut counted, timing) = (HashSet::new(), plan.pilot_timing().values());
    for slot in slots {
        let experiment = &plan.experiments[slot.experiment];
        let workload = find_workload(workloads, &experiment.workload)?;
        let point = &experiment.points[slot.point];
        let base = &experiment.points[baselines[slot.experiment][slot.point].unwrap_or(slot.point)];

        let first = first_calibration(workload, &point.resolved(), &base.for_calibration());
        let Some(first) = first.filter(|_| point.skipped.is_none()) else { continue };
        let values: Vec<_> = first.point.iter().map(|(k, v)| (k.to_owned(), v.clone())).collect();
        let is_first =
            first.shared && !is_stored(slot, &first) && counted.insert((slot.experiment, values));
        let effort = workload.calibration_count(&point.params);
        slot.calibrations = Forecast {
            trials: effort.each_round + if is_first { effort.shared } else { 0 },
            each: length_of(&resolve(&first.point, &timing)).unwrap_or_default(),
        };
    }
    Ok(())
}
