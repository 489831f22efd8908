//! The ratio of two points that were measured in the same rounds, and its confidence interval.

use std::collections::HashMap;

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{deviation, mean};

/// With fewer rounds there is no interval, and so no verdict.
pub(crate) const FEWEST_ROUNDS: usize = 3;
/// An interval is wide if it reaches further than this from its ratio.
pub(crate) const WANTED_DIFFERENCE: f64 = 0.1;

/// The chance of any false verdict in a table.
pub(super) const ALPHA: f64 = 0.05;
/// How likely the advised number of rounds is to show the wanted difference.
const POWER: f64 = 0.8;

/// The logarithms of each round's ratio.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PairedRatio {
    pub(crate) rounds: usize,
    mean: f64,
    /// That of the logarithms of the base's figures.
    base_mean: f64,
    deviation: Option<f64>,
}

impl PairedRatio {
    /// From each round's `(base, other)`. A zero makes the whole ratio undefined, since leaving
    /// just that round out would bias the rest.
    pub(crate) fn of(rounds: impl IntoIterator<Item = (f64, f64)>) -> Option<Self> {
        let log = |(base, other): (f64, f64)| {
            (base > 0.0 && other > 0.0).then(|| (base.ln(), (other / base).ln()))
        };
        let (bases, logs): (Vec<f64>, Vec<f64>) =
            rounds.into_iter().map(log).collect::<Option<_>>()?;
        let deviation = deviation(&logs).filter(|_| logs.len() >= FEWEST_ROUNDS);
        (!logs.is_empty()).then(|| Self {
            rounds: logs.len(),
            mean: mean(&logs),
            base_mean: mean(&bases),
            deviation,
        })
    }

    /// The geometric mean of other ÷ base.
    pub(crate) fn value(&self) -> f64 {
        self.mean.exp()
    }

    /// Those of the base and of the other, whose quotient is the ratio.
    pub(crate) fn geometric_means(&self) -> [f64; 2] {
        [self.base_mean.exp(), (self.base_mean + self.mean).exp()]
    }
}

/// Gives the intervals of one table, each widened so that all hold together at 95% (Bonferroni).
pub(crate) struct Judge {
    /// The probability below an interval's upper end.
    level: f64,
    critical_by_rounds: HashMap<usize, f64>,
}

impl Judge {
    pub(crate) fn of_table<'a>(ratios: impl IntoIterator<Item = &'a PairedRatio>) -> Self {
        let comparisons = ratios.into_iter().filter(|ratio| ratio.deviation.is_some()).count();
        let level = 1.0 - ALPHA / 2.0 / comparisons.max(1) as f64;
        Self { level, critical_by_rounds: HashMap::new() }
    }

    pub(crate) fn interval(&mut self, ratio: &PairedRatio) -> Option<(f64, f64)> {
        let margin = self.margin(ratio)?;
        Some(((ratio.mean - margin).exp(), (ratio.mean + margin).exp()))
    }

    /// About how many rounds would show the wanted difference, if any of `ratios` is too wide to.
    pub(crate) fn rounds_needed<'a>(
        &mut self,
        ratios: impl IntoIterator<Item = &'a PairedRatio>,
    ) -> Option<usize> {
        let wanted = WANTED_DIFFERENCE.ln_1p();
        let wide = ratios
            .into_iter()
            .filter(|ratio| self.margin(ratio).is_some_and(|margin| margin > wanted));
        let variances: Vec<f64> = wide.filter_map(|ratio| Some(ratio.deviation?.powi(2))).collect();
        let variance = (!variances.is_empty()).then(|| mean(&variances))?;
        let needed_at = |rounds: usize| {
            let quantiles = t_quantile(rounds, self.level) + t_quantile(rounds, POWER);
            (variance * (quantiles / wanted).powi(2)).ceil() as usize
        };
        // The quantiles shrink towards the normal ones, so the count with those is a floor.
        let floor = needed_at(10_000).max(FEWEST_ROUNDS).next_multiple_of(2);
        (floor..).step_by(2).find(|&rounds| rounds >= 10_000 || needed_at(rounds) <= rounds)
    }

    fn margin(&mut self, ratio: &PairedRatio) -> Option<f64> {
        let error = ratio.deviation? / (ratio.rounds as f64).sqrt();
        let critical = self.critical_by_rounds.entry(ratio.rounds);
        Some(error * *critical.or_insert_with(|| t_quantile(ratio.rounds, self.level)))
    }
}

fn t_quantile(rounds: usize, probability: f64) -> f64 {
    t_quantile_at((rounds - 1) as f64, probability)
}

pub(super) fn t_quantile_at(freedom: f64, probability: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).expect("there are several rounds").inverse_cdf(probability)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ratio_of(others: &[f64]) -> PairedRatio {
        PairedRatio::of(others.iter().map(|&other| (1.0, other))).unwrap()
    }

    fn assert_close(found: f64, expected: f64) {
        assert!((found / expected - 1.0).abs() < 1e-4, "{found} is not {expected}");
    }

    /// The logarithms are 0, 1 and 2: mean 1, deviation 1. With two degrees of freedom the t
    /// quantile of p is (2p - 1) / sqrt(2p(1 - p)).
    #[test]
    fn intervals_follow_students_t_and_widen_with_the_table() {
        let ratio = ratio_of(&[0.0, 1.0, 2.0].map(f64::exp));
        for (comparisons, critical) in [(1, 4.302_653), (5, 9.924_843), (5000, 316.225_4)] {
            let (low, high) = Judge::of_table(&vec![ratio; comparisons]).interval(&ratio).unwrap();
            assert_close(low.ln(), 1.0 - critical / 3_f64.sqrt());
            assert_close(high.ln(), 1.0 + critical / 3_f64.sqrt());
        }
    }

    #[test]
    fn two_rounds_give_a_ratio_and_no_interval() {
        let ratio = ratio_of(&[2.0, 8.0]);
        assert_close(ratio.value(), 4.0);
        assert_eq!(Judge::of_table([&ratio]).interval(&ratio), None);
    }

    #[test]
    fn a_zero_leaves_no_ratio() {
        assert!(PairedRatio::of([(1.0, 2.0), (0.0, 2.0), (1.0, 2.0)]).is_none());
        assert!(PairedRatio::of([]).is_none());
    }

    /// A paired t test needs 34 pairs to find half a deviation with a power of 80%.
    #[test]
    fn the_advised_rounds_are_those_of_a_power_table() {
        let deviation = 2.0 * WANTED_DIFFERENCE.ln_1p();
        let wide = ratio_of(&[-deviation, 0.0, deviation].map(f64::exp));
        assert_eq!(Judge::of_table([&wide]).rounds_needed([&wide]), Some(34));
        let narrow = ratio_of(&[1.0, 1.01, 0.99]);
        assert_eq!(Judge::of_table([&narrow]).rounds_needed([&narrow]), None);
    }
}
