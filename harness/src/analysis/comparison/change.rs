//! One metric of one point against its base: the interval, and the verdict.

use ringlab_engine::metric::Better;

use super::verdict::{Conclusion, Judgement, Verdict, Withheld};
use crate::analysis::{CostOwner, Failures};
use crate::model::Metric;
use crate::stats::{Bonferroni, Bounds, Contrast};

/// Each array has the base first.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Change<'a> {
    pub(crate) metric: &'a Metric,
    pub(crate) base: Option<f64>,
    pub(crate) other: Option<f64>,
    pub(crate) bounds: Option<Bounds>,
    pub(crate) judgement: Judgement,
    /// The share within which the two count as the same.
    pub(crate) margin: f64,
    /// Whose cost each figure is, unless it stands in the table of a process.
    pub(crate) owners: [Option<CostOwner>; 2],
    failures: [Failures; 2],
    /// There is none with too few trials.
    pub(super) contrast: Option<Contrast>,
    /// The least and the most that a figure can be.
    pub(super) range: (f64, f64),
    /// Whether no part of the interval is possible from `base`, so that it starts from the mean.
    is_from_mean: bool,
}

/// Gives intervals and verdicts to a family of changes: those of one metric, over all points.
pub(super) fn judge(family: Vec<&mut Change<'_>>) -> Bonferroni {
    let mut correction =
        Bonferroni::new(family.iter().filter(|own| own.contrast.is_some()).count());
    for change in family {
        if let Some(contrast) = change.contrast {
            change.set_bounds(correction.bounds(&contrast), contrast.means()[0]);
        }
        change.judgement = change.decide();
    }
    correction
}

impl<'a> Change<'a> {
    /// It has no interval or verdict until [`judge`] has seen it.
    pub(super) fn new(
        metric: &'a Metric,
        [base, other]: [Option<f64>; 2],
        failures: [Failures; 2],
        contrast: Option<Contrast>,
        margin: f64,
    ) -> Self {
        Self {
            metric,
            base,
            other,
            bounds: None,
            judgement: Judgement::default(),
            margin,
            owners: [None; 2],
            failures,
            contrast,
            range: (0.0, f64::INFINITY),
            is_from_mean: false,
        }
    }

    /// A t interval is symmetric, and may reach figures that can't be, such as those below 0. So a
    /// difference is cut off where the shown base, or else the base's mean, would leave the range.
    fn set_bounds(&mut self, bounds: Bounds, mean: f64) {
        self.bounds = Some(bounds);
        let Bounds::Difference(low, high) = bounds else { return };
        let from_mean =
            Bounds::Difference(low.max(self.range.0 - mean), high.min(self.range.1 - mean));
        let base = self.base.unwrap_or(mean);
        let (least, most) = (self.range.0 - base, self.range.1 - base);
        let is_impossible = high < 0.0 && high <= least || low > 0.0 && low >= most;
        self.is_from_mean = is_impossible && (mean - base).abs() > 1e-9 * mean;
        let from_base = Bounds::Difference(low.max(least).min(most), high.max(least).min(most));
        self.bounds = Some(if self.is_from_mean { from_mean } else { from_base });
    }

    fn decide(&self) -> Judgement {
        let [before, after] = self.failures;
        let withheld = match self.owners {
            [Some(one), Some(other)] if one != other => Some(Withheld::GeneratorAgainstServer),
            _ => (before.is_total && after.is_total).then_some(Withheld::NothingSucceeded),
        };
        let (low, high) = match self.bounds.filter(|_| withheld.is_none()) {
            Some(Bounds::Ratio(low, high)) => (low, high),
            Some(Bounds::Difference(low, high)) => (1.0 + low, 1.0 + high),
            None => return Judgement { withheld, ..Judgement::default() },
        };
        let verdict = match self.metric.better {
            Better::Neither => None,
            _ if low <= 1.0 && 1.0 <= high => Some(Verdict::NoDifferenceShown),
            better if (low > 1.0) == (better == Better::Higher) => Some(Verdict::Better),
            _ => Some(Verdict::Worse),
        };
        let vetoed = verdict == Some(Verdict::Better) && after.exceed(&before);
        let verdict = if vetoed { Some(Verdict::NoDifferenceShown) } else { verdict };
        let conclusion = match verdict {
            Some(Verdict::Better) => Conclusion::Better,
            Some(Verdict::Worse) => Conclusion::Worse,
            _ if !vetoed && self.is_within_margin() => Conclusion::Same,
            _ => Conclusion::Undecided,
        };
        Judgement { verdict, conclusion, vetoed, withheld }
    }

    pub(crate) fn is_within_margin(&self) -> bool {
        let (low, high) = match (self.bounds, self.share_bounds()) {
            (Some(Bounds::Ratio(low, high)), _) => (low, high),
            (_, Some((low, high))) => (1.0 + low, 1.0 + high),
            // A percentage of zero is undefined, so only zero is within any margin of it.
            (bounds, None) => return bounds == Some(Bounds::Difference(0.0, 0.0)),
        };
        low >= 1.0 - self.margin && high <= 1.0 + self.margin
    }

    /// The least and the most by which the metric is worse, as shares of the base. If neither way
    /// is better, any change counts.
    pub(crate) fn worsening(&self) -> Option<(f64, f64)> {
        // A percentage of zero is undefined. So if the metric was 0, any change is beyond every limit.
        let of_zero = |bound: f64| if bound == 0.0 { 0.0 } else { f64::INFINITY.copysign(bound) };
        let (Bounds::Difference(low, high) | Bounds::Ratio(low, high)) = self.bounds?;
        let (low, high) = self.share_bounds().unwrap_or((of_zero(low), of_zero(high)));
        Some(match self.metric.better {
            Better::Lower => (low, high),
            Better::Higher => (-high, -low),
            _ => (low.max(-high), high.max(-low)),
        })
    }

    /// The means that the interval compares, if it doesn't fit the figures that are shown.
    pub(crate) fn means_if_outside(&self) -> Option<[f64; 2]> {
        /// Half of the last digit of a printed percentage.
        const ROUNDING: f64 = 0.0005;
        let is_outside =
            self.share().zip(self.share_bounds()).is_some_and(|(share, (low, high))| {
                !(low - ROUNDING..=high + ROUNDING).contains(&share)
            });
        self.contrast.filter(|_| is_outside || self.is_from_mean).map(|contrast| contrast.means())
    }

    pub(crate) fn difference(&self) -> Option<f64> {
        Some(self.other? - self.base?)
    }

    pub(crate) fn ratio(&self) -> Option<f64> {
        Some(self.other? / self.base.filter(|&base| base != 0.0)?)
    }

    /// The difference as a share of the base, which a zero base doesn't give.
    pub(crate) fn share(&self) -> Option<f64> {
        Some(self.difference()? / self.divisor()?)
    }

    /// The interval of that share.
    pub(crate) fn share_bounds(&self) -> Option<(f64, f64)> {
        match self.bounds? {
            Bounds::Ratio(low, high) => Some((low - 1.0, high - 1.0)),
            Bounds::Difference(low, high) => {
                let shown = self.divisor()?;
                let base = if self.is_from_mean { self.contrast?.means()[0] } else { shown };
                Some((low / base, high / base))
            }
        }
    }

    fn divisor(&self) -> Option<f64> {
        self.base.map(f64::abs).filter(|&base| base > 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_that_the_shown_base_rules_out_comes_with_its_means() {
        let metric: Metric = serde_json::from_str(
            r#"{"name": "idle_share", "label": "idle", "unit": "share", "better": "lower"}"#,
        )
        .unwrap();
        let contrast = Contrast::unpaired(&[[0.01, 0.01, 0.88].repeat(20)], &[vec![0.0; 60]]);
        let mut change =
            Change::new(&metric, [Some(0.01), Some(0.0)], Default::default(), contrast, 0.05);
        judge(vec![&mut change]);
        let (low, high) = change.share_bounds().unwrap();
        assert!((low + 1.0).abs() < 1e-9 && (-0.7..-0.6).contains(&high), "{low} to {high}");
        assert!((change.means_if_outside().unwrap()[0] - 0.3).abs() < 1e-9);
    }
}
