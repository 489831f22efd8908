//! Student's t intervals, with the Bonferroni correction for several comparisons.

use std::collections::HashMap;

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The chance of any false verdict in a family of comparisons.
const ALPHA: f64 = 0.05;

/// How far two means are apart, and how well that is known. Both paired and unpaired trials give one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Contrast {
    /// Whether the other fields are of logarithms.
    pub(super) is_ratio: bool,
    /// Those of the base and of the other side.
    pub(super) means: [f64; 2],
    pub(super) difference: f64,
    pub(super) standard_error: f64,
    pub(super) freedom: f64,
}

/// A confidence interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Bounds {
    /// Of other ÷ base.
    Ratio(f64, f64),
    /// Of other − base, since a zero among the figures has no logarithm.
    Difference(f64, f64),
}

impl Bounds {
    pub(crate) fn ends(self) -> (f64, f64) {
        let (Self::Ratio(low, high) | Self::Difference(low, high)) = self;
        (low, high)
    }
}

impl Contrast {
    /// The means that the interval compares. Those of a ratio are geometric.
    pub(crate) fn means(&self) -> [f64; 2] {
        if self.is_ratio { self.means.map(f64::exp) } else { self.means }
    }
}

/// Gives the intervals of a family of comparisons, widened so that all hold together at 95%.
pub(crate) struct Bonferroni {
    /// The probability below an interval's upper end.
    pub(super) level: f64,
    /// By the bits of the degrees of freedom, as a quantile is slow to find.
    critical: HashMap<u64, f64>,
}

impl Bonferroni {
    pub(crate) fn new(comparisons: usize) -> Self {
        Self { level: 1.0 - ALPHA / 2.0 / comparisons.max(1) as f64, critical: HashMap::new() }
    }

    pub(crate) fn bounds(&mut self, contrast: &Contrast) -> Bounds {
        let half_width = self.half_width(contrast);
        let (low, high) = (contrast.difference - half_width, contrast.difference + half_width);
        if contrast.is_ratio {
            Bounds::Ratio(low.exp(), high.exp())
        } else {
            Bounds::Difference(low, high)
        }
    }

    pub(super) fn half_width(&mut self, contrast: &Contrast) -> f64 {
        let critical = self.critical.entry(contrast.freedom.to_bits());
        contrast.standard_error
            * *critical.or_insert_with(|| t_quantile(contrast.freedom, self.level))
    }
}

pub(super) fn t_quantile(freedom: f64, probability: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).expect("there are several rounds").inverse_cdf(probability)
}
