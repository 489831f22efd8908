//! The order of trials, and their seeds. Both follow from the run's seed alone.

use fastrand::Rng;
use ringlab_engine::{Error, Result};

use crate::model::{Forecast, Plan, Run, Slot};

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

/// A Williams design over shuffled points, with each row followed by its mirror image.
///
/// After every second round all points have the same mean position, which cancels steady drift.
/// After twice as many rounds as points, each has had every position and predecessor equally often.
pub(crate) struct Order(Vec<usize>);

impl Order {
    pub(crate) fn new(mut points: Vec<usize>, rng: &mut Rng) -> Self {
        rng.shuffle(&mut points);
        Self(points)
    }

    pub(crate) fn round(&self, round: usize) -> impl Iterator<Item = usize> {
        let count = self.0.len();
        (0..count).map(move |step| {
            let column = if round.is_multiple_of(2) { step } else { count - 1 - step };
            // The first row is 0, 1, n - 1, 2, n - 2 and so on.
            let first =
                if column.is_multiple_of(2) { count - column / 2 } else { column.div_ceil(2) };
            self.0[(first + round / 2) % count]
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn rounds(points: usize, rounds: usize) -> Vec<Vec<usize>> {
        let order = Order::new((0..points).collect(), &mut Rng::with_seed(7));
        (0..rounds).map(|round| order.round(round).collect()).collect()
    }

    #[test]
    fn every_two_rounds_give_each_point_the_same_mean_position() {
        for points in 1..10 {
            for pair in rounds(points, 6).chunks(2) {
                for point in 0..points {
                    let position = |round: &Vec<usize>| round.iter().position(|&p| p == point);
                    assert_eq!(pair.iter().map(position).sum::<Option<usize>>(), Some(points - 1));
                }
            }
        }
    }

    #[test]
    fn a_full_cycle_has_every_position_and_predecessor_twice() {
        for points in 2..10 {
            let (mut positions, mut neighbours) = (HashMap::new(), HashMap::new());
            for round in rounds(points, 2 * points) {
                for (position, &point) in round.iter().enumerate() {
                    *positions.entry((position, point)).or_insert(0) += 1;
                }
                for pair in round.windows(2) {
                    *neighbours.entry((pair[0], pair[1])).or_insert(0) += 1;
                }
            }
            assert!(positions.values().chain(neighbours.values()).all(|&count| count == 2));
        }
    }
}
