//! The order of the points within each round.

use fastrand::Rng;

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
