//! The ratio of two points that were measured in the same rounds.

use super::interval::t_quantile;
use super::{Bonferroni, Contrast, FEWEST_ROUNDS, deviation, mean};

/// An interval is wide if it reaches further than this from its ratio.
const WANTED_DIFFERENCE: f64 = 0.1;

/// How likely the advised number of rounds is to show the wanted difference.
const POWER: f64 = 0.8;

/// The logarithms of each round's ratio.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PairedRatio {
    pub(crate) rounds: usize,
    pub(super) mean: f64,
    /// That of the logarithms of the base's figures.
    pub(super) base_mean: f64,
    pub(super) deviation: Option<f64>,
    /// The standard error from batches of rounds, and their number, if it is the larger one.
    pub(super) of_batches: Option<(f64, usize)>,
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
            of_batches: None,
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

    /// That of a paired t test, if there are enough rounds.
    pub(crate) fn contrast(&self) -> Option<Contrast> {
        let of_rounds = (self.deviation? / (self.rounds as f64).sqrt(), self.rounds);
        let (standard_error, samples) = self.of_batches.unwrap_or(of_rounds);
        Some(Contrast {
            is_ratio: true,
            means: [self.base_mean, self.base_mean + self.mean],
            difference: self.mean,
            standard_error,
            freedom: (samples - 1) as f64,
        })
    }
}

impl Contrast {
    /// That of a paired t test on the figures themselves, which may be 0 and must add up.
    pub(crate) fn of_paired_differences(base: &[f64], other: &[f64]) -> Option<Self> {
        let differences: Vec<f64> =
            base.iter().zip(other).map(|(base, other)| other - base).collect();
        let rounds = differences.len();
        Some(Self {
            is_ratio: false,
            means: [mean(base), mean(other)],
            difference: mean(&differences),
            standard_error: deviation(&differences).filter(|_| rounds >= FEWEST_ROUNDS)?
                / (rounds as f64).sqrt(),
            freedom: (rounds - 1) as f64,
        })
    }
}

/// The 95% interval of one point's geometric mean.
pub(crate) fn interval_of(figures: &[f64]) -> Option<(f64, f64)> {
    let contrast = PairedRatio::of(figures.iter().map(|&figure| (1.0, figure)))?.contrast()?;
    Some(Bonferroni::new(1).bounds(&contrast).ends())
}

/// About how many rounds would show the wanted difference, if any of `ratios` is too wide to.
pub(crate) fn rounds_needed(
    ratios: impl IntoIterator<Item = PairedRatio>,
    family: &mut Bonferroni,
) -> Option<usize> {
    let wanted = WANTED_DIFFERENCE.ln_1p();
    let is_wide =
        |ratio: &PairedRatio| ratio.contrast().is_some_and(|own| family.half_width(&own) > wanted);
    let wide = ratios.into_iter().filter(is_wide);
    let variances: Vec<f64> = wide.filter_map(|ratio| Some(ratio.deviation?.powi(2))).collect();
    let variance = (!variances.is_empty()).then(|| mean(&variances))?;
    let needed_at = |rounds: usize| {
        let freedom = (rounds - 1) as f64;
        let quantiles = t_quantile(freedom, family.level) + t_quantile(freedom, POWER);
        (variance * (quantiles / wanted).powi(2)).ceil() as usize
    };
    // The quantiles shrink towards the normal ones, so the count with those is a floor.
    let floor = needed_at(10_000).max(FEWEST_ROUNDS).next_multiple_of(2);
    (floor..).step_by(2).find(|&rounds| rounds >= 10_000 || needed_at(rounds) <= rounds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Bounds;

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
            let bounds = Bonferroni::new(comparisons).bounds(&ratio.contrast().unwrap());
            let Bounds::Ratio(low, high) = bounds else { panic!("no ratio") };
            assert_close(low.ln(), 1.0 - critical / 3_f64.sqrt());
            assert_close(high.ln(), 1.0 + critical / 3_f64.sqrt());
        }
    }

    #[test]
    fn two_rounds_give_a_ratio_and_no_interval() {
        let ratio = ratio_of(&[2.0, 8.0]);
        assert_close(ratio.value(), 4.0);
        assert!(ratio.contrast().is_none());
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
        assert_eq!(rounds_needed([wide], &mut Bonferroni::new(1)), Some(34));
        let narrow = ratio_of(&[1.0, 1.01, 0.99]);
        assert_eq!(rounds_needed([narrow], &mut Bonferroni::new(1)), None);
    }
}
