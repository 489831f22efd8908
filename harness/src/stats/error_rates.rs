//! The method's error rates, on synthetic trials that run in the real order.

use std::f64::consts::TAU;

use fastrand::Rng;

use super::{Bonferroni, Bounds, Contrast, DEFAULT_ROUNDS, Order, PairedRatio};

pub(super) const TABLES: usize = 4000;
const NOISE: f64 = 0.1;

/// How a synthetic machine misbehaves, besides its noise.
#[derive(Debug, Clone, Copy)]
struct Machine {
    /// How much slower it has become by the end of the run.
    drift: f64,
    /// The share of trials that reach only a quarter to a half of their rate.
    outliers: f64,
}

pub(super) fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}

/// One table's intervals, for each point against the first.
fn intervals(rates: &[f64], machine: Machine, rng: &mut Rng) -> Vec<Bounds> {
    let order = Order::new((0..rates.len()).collect(), rng);
    let trials = (0..DEFAULT_ROUNDS).flat_map(|round| order.round(round));
    let mut measured = vec![Vec::new(); rates.len()];
    for (time, point) in trials.enumerate() {
        let drift = 1.0 - machine.drift * time as f64 / (DEFAULT_ROUNDS * rates.len()) as f64;
        let outlier = if rng.f64() < machine.outliers { 0.25 + 0.25 * rng.f64() } else { 1.0 };
        measured[point].push(rates[point] * drift * outlier * (1.0 + NOISE * normal(rng)));
    }
    let mut family = Bonferroni::new(rates.len() - 1);
    let against_first = |other: &Vec<f64>| {
        let ratio = PairedRatio::of(measured[0].iter().copied().zip(other.iter().copied()));
        family.bounds(&ratio.unwrap().contrast().unwrap())
    };
    measured[1..].iter().map(against_first).collect()
}

fn excludes_one(bounds: Bounds) -> bool {
    matches!(bounds, Bounds::Ratio(low, high) if low > 1.0 || high < 1.0)
}

/// The share of tables in which any interval is `called`.
fn share_of_tables(rates: &[f64], machine: Machine, called: fn(Bounds) -> bool) -> f64 {
    let mut rng = Rng::with_seed(1);
    let tables =
        (0..TABLES).filter(|_| intervals(rates, machine, &mut rng).into_iter().any(called));
    let share = tables.count() as f64 / TABLES as f64;
    println!("{} points, {machine:?}: {:.1}% of tables", rates.len(), share * 100.0);
    share
}

#[test]
fn equal_points_are_called_different_in_at_most_one_table_in_twenty() {
    let sampling_error = 3.0 * (0.05 * 0.95 / TABLES as f64).sqrt();
    for points in [2, 3, 8, 30, 100] {
        for (drift, outliers) in [(0.0, 0.0), (0.2, 0.0), (0.2, 0.05)] {
            let machine = Machine { drift, outliers };
            let share = share_of_tables(&vec![1.0; points], machine, excludes_one);
            assert!(share <= 0.05 + sampling_error, "{points} points, {machine:?}: {share}");
        }
    }
}

#[test]
fn a_true_difference_of_30_percent_is_found_nine_times_in_ten() {
    let machine = Machine { drift: 0.2, outliers: 0.0 };
    assert!(
        share_of_tables(
            &[1.0, 1.3],
            machine,
            |own| matches!(own, Bounds::Ratio(low, _) if low > 1.0)
        ) >= 0.9
    );
    assert!(
        share_of_tables(
            &[1.3, 1.0],
            machine,
            |own| matches!(own, Bounds::Ratio(_, high) if high < 1.0)
        ) >= 0.9
    );
}

/// One side of an unpaired comparison: its runs, their rounds, and the noise of a trial.
type Side = (usize, usize, f64);

/// The share of comparisons with a verdict for any of `points`, when each run's level is off by a
/// normal share with the deviation `drift`.
fn share_of_comparisons(points: usize, sides: [Side; 2], drift: f64, gain: f64) -> f64 {
    let mut rng = Rng::with_seed(1);
    let mut measure = |(runs, rounds, noise): Side, rate: f64| -> Vec<Vec<f64>> {
        let run = |_| {
            let level = rate * (1.0 + drift * normal(&mut rng));
            (0..rounds).map(|_| level * (1.0 + noise * normal(&mut rng))).collect()
        };
        (0..runs).map(run).collect()
    };
    let mut is_called = |_| {
        let contrast =
            Contrast::unpaired(&measure(sides[0], 1.0), &measure(sides[1], gain)).unwrap();
        excludes_one(Bonferroni::new(points).bounds(&contrast))
    };
    let called = (0..TABLES).filter(|_| (0..points).any(&mut is_called)).count();
    let share = called as f64 / TABLES as f64;
    println!("{points} points, {sides:?}, drift {drift}, gain {gain}: {:.1}%", share * 100.0);
    share
}

#[test]
fn equal_runs_are_called_different_in_at_most_one_comparison_in_twenty() {
    let sampling_error = 3.0 * (0.05 * 0.95 / TABLES as f64).sqrt();
    let runs = |count| (count, DEFAULT_ROUNDS, NOISE);
    for points in [1, 8] {
        for (sides, drift) in [
            ([runs(1), runs(1)], 0.0),
            ([(1, 3, NOISE), (1, 12, NOISE / 4.0)], 0.0),
            ([runs(3), runs(3)], 0.1),
            ([runs(5), runs(2)], 0.1),
            ([runs(4), runs(1)], 0.1),
        ] {
            let share = share_of_comparisons(points, sides, drift, 1.0);
            assert!(share <= 0.05 + sampling_error, "{points} points, {sides:?}: {share}");
        }
    }
}

#[test]
fn single_runs_find_30_percent_and_take_drift_for_a_difference() {
    let sides = [(1, DEFAULT_ROUNDS, NOISE); 2];
    assert!(share_of_comparisons(1, sides, 0.0, 1.3) >= 0.9);
    assert!(share_of_comparisons(1, sides, 0.1, 1.0) >= 0.3);
}

#[test]
fn several_runs_find_30_percent_through_drift() {
    for (base, other) in [(3, 3), (5, 2)] {
        let sides = [base, other].map(|runs| (runs, DEFAULT_ROUNDS, NOISE));
        assert!(share_of_comparisons(1, sides, 0.03, 1.3) >= 0.9);
    }
}
