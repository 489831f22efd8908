//! Two sets of trials that were not interleaved, compared with Welch's t test.

use std::cmp::Ordering;

use super::{Contrast, FEWEST_ROUNDS, deviation, mean};

/// The mean of independent values.
#[derive(Clone, Copy)]
struct Estimate {
    count: usize,
    mean: f64,
    /// The variance of that mean, which one value doesn't have.
    variance: Option<f64>,
}

impl Contrast {
    /// From the figures of each run on either side, if there are enough for an interval.
    ///
    /// The trials of one run share its boot and its neighbours. So where a side has several runs,
    /// each run counts as one value, and what differs between runs is in the interval.
    pub(crate) fn unpaired(base: &[Vec<f64>], other: &[Vec<f64>]) -> Option<Self> {
        let is_ratio = base.iter().chain(other).flatten().all(|&figure| figure > 0.0);
        Self::welch(base, other, is_ratio)
    }

    /// The same of the figures themselves, whose differences add up.
    pub(crate) fn of_unpaired_differences(base: &[Vec<f64>], other: &[Vec<f64>]) -> Option<Self> {
        Self::welch(base, other, false)
    }

    fn welch(base: &[Vec<f64>], other: &[Vec<f64>], is_ratio: bool) -> Option<Self> {
        let runs = |side: &[Vec<f64>]| -> Vec<Estimate> {
            let scaled = |run: &Vec<f64>| -> Vec<f64> {
                run.iter().map(|&figure| if is_ratio { figure.ln() } else { figure }).collect()
            };
            side.iter()
                .filter(|run| !run.is_empty())
                .map(|run| Estimate::of(&scaled(run)))
                .collect()
        };
        let (base, other, freedom) = match (&runs(base)[..], &runs(other)[..]) {
            ([], _) | (_, []) => return None,
            ([base], [other]) if base.count.min(other.count) < FEWEST_ROUNDS => return None,
            // With sides of unequal size, Welch's formula gives too many false verdicts.
            (&[base], &[other]) if base.count != other.count => {
                (base, other, (base.count.min(other.count) - 1) as f64)
            }
            (&[base], &[other]) => (base, other, welchs_freedom(base, other)?),
            (base, other) => {
                let (base, other) = (Estimate::of_runs(base), Estimate::of_runs(other));
                match base.count.cmp(&other.count) {
                    Ordering::Equal => (base, other, welchs_freedom(base, other)?),
                    Ordering::Less => (base.as_noisy_as(other)?, other, (other.count - 1) as f64),
                    Ordering::Greater => (base, other.as_noisy_as(base)?, (base.count - 1) as f64),
                }
            }
        };
        let standard_error = (base.variance? + other.variance?).sqrt();
        // Rounding in the sums must not pass for a difference between constant figures.
        let difference = other.mean - base.mean;
        let difference = if difference.abs() < 1e-12 { 0.0 } else { difference };
        Some(Self { is_ratio, means: [base.mean, other.mean], difference, standard_error, freedom })
    }
}

impl Estimate {
    fn of(values: &[f64]) -> Self {
        let variance = deviation(values).map(|deviation| deviation.powi(2) / values.len() as f64);
        Self { count: values.len(), mean: mean(values), variance }
    }

    /// A lone run keeps the variance that its trials give it.
    fn of_runs(runs: &[Self]) -> Self {
        let all = Self::of(&runs.iter().map(|run| run.mean).collect::<Vec<_>>());
        Self { variance: all.variance.or(runs[0].variance), ..all }
    }

    /// A few runs say little about their own noise, so they get at least that of the other side.
    fn as_noisy_as(self, more: Self) -> Option<Self> {
        let borrowed = more.variance? * more.count as f64 / self.count as f64;
        Some(Self { variance: Some(borrowed.max(self.variance.unwrap_or(0.0))), ..self })
    }
}

/// For two sides of one size.
fn welchs_freedom(base: Estimate, other: Estimate) -> Option<f64> {
    let share = base.variance? / (base.variance? + other.variance?);
    let share = if share.is_nan() { 0.5 } else { share };
    Some((base.count - 1) as f64 / (share.powi(2) + (1.0 - share).powi(2)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::{Bonferroni, Bounds};

    fn exps(logs: &[f64]) -> Vec<f64> {
        logs.iter().map(|log| log.exp()).collect()
    }

    #[track_caller]
    fn assert_logs(contrast: Option<Contrast>, centre: f64, margin: f64) {
        let Bounds::Ratio(low, high) = Bonferroni::new(1).bounds(&contrast.unwrap()) else {
            panic!("no ratio")
        };
        let error = (low.ln() - centre + margin).abs() + (high.ln() - centre - margin).abs();
        assert!(error < 1e-3, "{} to {}", low.ln(), high.ln());
    }

    /// Both sides have a deviation of 1, so there are four degrees of freedom, and t is 2.7764.
    #[test]
    fn single_runs_get_welchs_interval() {
        let contrast = Contrast::unpaired(&[exps(&[0.0, 1.0, 2.0])], &[exps(&[3.0, 4.0, 5.0])]);
        assert_logs(contrast, 3.0, 2.776_445 * (2.0_f64 / 3.0).sqrt());
    }

    #[test]
    fn several_runs_count_once_each_however_steady_their_trials_are() {
        let runs = [0.0, 1.0, 2.0].map(|log| exps(&[log; 50]));
        assert_logs(Contrast::unpaired(&runs, &runs), 0.0, 2.776_445 * (2.0_f64 / 3.0).sqrt());
        assert_logs(Contrast::unpaired(&runs, &runs[2..]), 1.0, 4.302_653 * (4.0_f64 / 3.0).sqrt());
    }

    #[test]
    fn zeros_give_a_difference_and_two_rounds_give_nothing() {
        let contrast = Contrast::unpaired(&[vec![0.0; 3]], &[vec![5.0; 3]]).unwrap();
        assert_eq!(Bonferroni::new(1).bounds(&contrast), Bounds::Difference(5.0, 5.0));
        assert!(Contrast::unpaired(&[vec![1.0, 2.0]], &[vec![1.0, 2.0, 3.0]]).is_none());
    }
}
