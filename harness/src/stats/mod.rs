//! The statistics, on plain numbers. `docs/reference/statistics.md` explains each choice.

#[cfg(test)]
mod error_rates;
mod interval;
mod order;
mod paired;
mod series;
pub(crate) mod stopping;
#[cfg(test)]
pub(crate) mod stopping_rates;
mod unpaired;

pub(crate) use interval::{Bonferroni, Bounds, Contrast};
pub(crate) use order::Order;
pub(crate) use paired::{PairedRatio, interval_of, rounds_needed};
pub(crate) use series::{RatioSeries, batch_means};

/// With fewer rounds there is no interval, and so no verdict.
pub(crate) const FEWEST_ROUNDS: usize = 3;

/// Enough to find a 30% difference under 10% noise nine times in ten, and even, for the balance.
pub(crate) const DEFAULT_ROUNDS: usize = 6;

/// What one metric's trials have in common, and how far they differ.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Sample {
    pub(crate) median: f64,
    pub(crate) min: f64,
    pub(crate) max: f64,
    /// The standard deviation as a share of the mean.
    pub(crate) spread: Option<f64>,
}

impl Sample {
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = values.into_iter().collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let (&min, &max) = sorted.first().zip(sorted.last())?;
        let median = f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2]);
        let spread = deviation(&sorted).map(|deviation| deviation / mean(&sorted).abs());
        Some(Self { median, min, max, spread: spread.filter(|spread| spread.is_finite()) })
    }
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    Sample::of(values).map(|sample| sample.median)
}

/// The value that `share` of the others lie below.
pub(crate) fn quantile(values: &[f64], share: f64) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted.get((sorted.len().checked_sub(1)? as f64 * share).round() as usize).copied()
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The sample standard deviation, which one value doesn't have.
fn deviation(values: &[f64]) -> Option<f64> {
    let mean = mean(values);
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (values.len() > 1).then(|| (squares / (values.len() - 1) as f64).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_has_its_median_and_spread() {
        let sample = Sample::of([4.0, 1.0, 9.0, 2.0]).unwrap();
        assert_eq!((sample.median, sample.min, sample.max), (3.0, 1.0, 9.0));
        assert!((sample.spread.unwrap() - 0.889_756_5).abs() < 1e-6);
    }

    #[test]
    fn what_is_undefined_is_absent() {
        assert_eq!(Sample::of([]), None);
        assert_eq!(Sample::of([5.0]).unwrap().spread, None);
        assert_eq!(Sample::of([0.0, 0.0]).unwrap().spread, None);
    }
}
