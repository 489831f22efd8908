//! The error rates of runs to a precision, on synthetic trials that go through the real order,
//! intervals and rule for stopping.
//!
//! The noise follows that of a shared virtual machine in trials of 20 to 50 ms.

use std::time::Duration;

use fastrand::Rng;

use super::error_rates::{TABLES, normal};
use super::stopping::{least_rounds, next_look, width};
use super::{Bonferroni, Bounds, Order, PairedRatio, RatioSeries};

const TRIAL: Duration = Duration::from_millis(25);

/// All sizes are of the logarithm of a trial's rate.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Noise {
    /// The deviation of what is new in each trial.
    own: f64,
    /// That of a speed which wanders, and its correlation between neighbours.
    wander: (f64, f64),
    /// How much a burst takes, the chance that one begins in a trial, and the chance that it ends.
    bursts: (f64, f64, f64),
    /// How much more a burst takes from the rivals, so that the true ratio wanders too.
    unfairness: f64,
    /// The share of trials that reach only a quarter to a half of their rate.
    outliers: f64,
}

pub(crate) const QUIET: Noise = Noise {
    own: 0.03,
    wander: (0.03, 0.8),
    bursts: (0.0, 0.0, 1.0),
    unfairness: 0.0,
    outliers: 0.0,
};
pub(crate) const BURSTY: Noise =
    Noise { own: 0.04, wander: (0.05, 0.9), bursts: (0.45, 0.04, 0.12), outliers: 0.003, ..QUIET };
const UNFAIR: Noise = Noise { unfairness: 0.05, ..BURSTY };

struct Machine {
    noise: Noise,
    speed: f64,
    is_in_burst: bool,
}

impl Machine {
    fn new(noise: Noise, rng: &mut Rng) -> Self {
        Self {
            noise,
            speed: noise.wander.0 * normal(rng),
            is_in_burst: rng.f64() < noise.burst_share(),
        }
    }

    /// A trial's rate, whose logarithm is on average that of `rate`.
    fn trial(&mut self, rate: f64, is_rival: bool, rng: &mut Rng) -> f64 {
        let Noise { own, wander: (wander, kept), bursts: (loss, begins, ends), .. } = self.noise;
        self.speed = kept * self.speed + wander * (1.0 - kept * kept).sqrt() * normal(rng);
        self.is_in_burst ^= rng.f64() < if self.is_in_burst { ends } else { begins };
        let loss = loss + if is_rival { self.noise.unfairness } else { 0.0 };
        let burst = loss * (f64::from(self.is_in_burst) - self.noise.burst_share());
        let outlier = if rng.f64() < self.noise.outliers { 0.25 + 0.25 * rng.f64() } else { 1.0 };
        rate * outlier * (self.speed - burst + own * normal(rng)).exp()
    }
}

impl Noise {
    fn burst_share(self) -> f64 {
        self.bursts.1 / (self.bursts.1 + self.bursts.2)
    }
}

/// Each rival's ratio to the first of `rates` and its interval, in each of [`TABLES`] runs.
pub(crate) fn tables(
    rates: &[f64],
    precision: f64,
    noise: Noise,
) -> Vec<Vec<(PairedRatio, Bounds)>> {
    let (mut rng, mut family) = (Rng::with_seed(1), Bonferroni::new(rates.len() - 1));
    let table = |_| {
        let order = Order::new((0..rates.len()).collect(), &mut rng);
        let mut machine = Machine::new(noise, &mut rng);
        let mut series = vec![RatioSeries::of([]); rates.len() - 1];
        let (mut figures, mut rounds) = (rates.to_vec(), 0);
        loop {
            for round in rounds..next_look(rounds) {
                for point in order.round(round) {
                    figures[point] = machine.trial(rates[point], point > 0, &mut rng);
                }
                for (own, &figure) in series.iter_mut().zip(&figures[1..]) {
                    own.push(figures[0], figure);
                }
            }
            rounds = next_look(rounds);
            let ratios = || series.iter().map(|own| own.ratio().unwrap());
            if rounds >= least_rounds(TRIAL)
                && ratios().all(|own| width(&own, &mut family).unwrap() <= precision)
            {
                return ratios()
                    .map(|own| (own, family.bounds(&own.contrast().unwrap())))
                    .collect();
            }
        }
    };
    (0..TABLES).map(table).collect()
}

/// The share of tables in which every interval passes `test`.
fn share(rates: &[f64], precision: f64, noise: Noise, test: impl Fn(f64, f64) -> bool) -> f64 {
    let all = tables(rates, precision, noise);
    let passes =
        |(_, bounds): &(_, Bounds)| matches!(*bounds, Bounds::Ratio(low, high) if test(low, high));
    let share = all.iter().filter(|table| table.iter().all(passes)).count() as f64 / TABLES as f64;
    let rounds = all.iter().map(|table| table[0].0.rounds).sum::<usize>() / TABLES;
    println!("{rates:?} to {precision}, {noise:?}: {:.1}% after {rounds} rounds", share * 100.0);
    share
}

#[test]
fn equal_points_differ_in_at_most_six_tables_in_a_hundred() {
    for (points, precision, noise) in
        [(2, 0.01, QUIET), (2, 0.05, BURSTY), (2, 0.02, BURSTY), (4, 0.05, BURSTY)]
    {
        let holds_one = |low, high| low <= 1.0 && 1.0 <= high;
        assert!(share(&vec![1.0; points], precision, noise, holds_one) >= 0.94);
    }
}

#[test]
fn intervals_cover_a_true_ratio_that_wanders() {
    for precision in [0.05, 0.02] {
        assert!(
            share(&[1.0, 1.2], precision, UNFAIR, |low, high| low <= 1.2 && 1.2 <= high) >= 0.94
        );
    }
}

#[test]
fn a_true_3_percent_is_found_nine_times_in_ten_at_1_percent() {
    assert!(share(&[1.0, 1.03], 0.01, BURSTY, |low, _| low > 1.0) >= 0.9);
}
