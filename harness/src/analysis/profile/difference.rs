//! Where one profile's time differs from another's.

use std::collections::{BTreeMap, BTreeSet};

use super::costs::{Costs, Function};
use super::{Category, Profile};
use crate::stats::{self, Bonferroni, Contrast};

/// How many functions are listed.
pub(crate) const FUNCTIONS: usize = 8;
/// A sentence names so many categories that go either way, if they have this share of the largest.
const NAMED: (usize, f64) = (2, 0.1);

/// In nanoseconds for each operation.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Gap {
    /// That of the base, and that of the other.
    pub(crate) means: [f64; 2],
    /// Of other − base.
    pub(crate) interval: Option<(f64, f64)>,
}

pub(crate) struct Difference<'a> {
    pub(crate) total: Gap,
    pub(crate) categories: BTreeMap<Category, Gap>,
    /// Those that differ most, the first most.
    pub(crate) functions: Vec<(Function<'a>, Gap)>,
    /// The few categories that explain most, each with an interval that excludes 0.
    pub(crate) causes: Vec<(Category, Gap)>,
    /// All other categories together.
    pub(crate) elsewhere: Gap,
}

/// Whether two profiles have the same rounds of one run.
#[derive(Clone, Copy)]
pub(super) enum Design {
    Paired,
    Unpaired,
}

impl Gap {
    pub(crate) fn size(self) -> f64 {
        self.means[1] - self.means[0]
    }

    /// Whether its interval excludes 0.
    pub(crate) fn is_shown(self) -> bool {
        self.interval.is_some_and(|(low, high)| low > 0.0 || high < 0.0)
    }
}

impl<'a> Difference<'a> {
    /// Its intervals hold together with those of the others among `comparisons`.
    pub(super) fn of(both: [&Profile<'a>; 2], design: Design, comparisons: usize) -> Self {
        let all = both.iter().flat_map(|own| own.categories.keys().copied());
        let all: BTreeSet<Category> = all.collect();
        let mut family = Bonferroni::new(comparisons * (all.len() + 2));
        let mut gap = |figure: &dyn Fn(&Costs<'_>) -> f64| gap(both, design, &mut family, figure);
        let of_category = |&own: &Category| (own, gap(&|costs| costs.of_category(own)));
        let categories: BTreeMap<Category, Gap> = all.iter().map(of_category).collect();
        let causes = causes(&categories);
        let named =
            |costs: &Costs<'_>| causes.iter().map(|own| costs.of_category(own.0)).sum::<f64>();
        // Rounding must not leave a rest where there is none.
        let rest = |costs: &Costs<'_>| ((costs.total - named(costs)) * 1e6).round() / 1e6;
        Self {
            total: gap(&|costs| costs.total),
            elsewhere: gap(&rest),
            functions: functions(both, design, comparisons),
            categories,
            causes,
        }
    }
}

fn gap(
    both: [&Profile<'_>; 2],
    design: Design,
    family: &mut Bonferroni,
    figure: &dyn Fn(&Costs<'_>) -> f64,
) -> Gap {
    let [base, other]: [Vec<Vec<f64>>; 2] =
        both.map(|own| own.runs.iter().map(|run| run.iter().map(figure).collect()).collect());
    let contrast = match design {
        Design::Paired => Contrast::of_paired_differences(&base[0], &other[0]),
        Design::Unpaired => Contrast::of_unpaired_differences(&base, &other),
    };
    let mean = |runs: &[Vec<f64>]| {
        stats::mean(&runs.iter().map(|run| stats::mean(run)).collect::<Vec<_>>())
    };
    Gap {
        means: [mean(&base), mean(&other)],
        interval: contrast.map(|own| family.bounds(&own).ends()),
    }
}

fn causes(categories: &BTreeMap<Category, Gap>) -> Vec<(Category, Gap)> {
    let shown =
        categories.iter().filter(|&(&own, gap)| gap.is_shown() && own != Category::unexplained());
    let mut shown: Vec<(Category, Gap)> = shown.map(|(&own, &gap)| (own, gap)).collect();
    shown.sort_by(|one, two| two.1.size().abs().total_cmp(&one.1.size().abs()));
    let least = shown.first().map_or(0.0, |(_, gap)| NAMED.1 * gap.size().abs());
    let largest = |sign: f64| {
        shown.iter().copied().filter(move |(_, gap)| sign * gap.size() >= least).take(NAMED.0)
    };
    largest(-1.0).chain(largest(1.0)).collect()
}

/// They are picked from all for their size, so their intervals are widened for all.
fn functions<'a>(
    both: [&Profile<'a>; 2],
    design: Design,
    comparisons: usize,
) -> Vec<(Function<'a>, Gap)> {
    let mut sizes: BTreeMap<Function<'a>, f64> = BTreeMap::new();
    for (profile, sign) in both.into_iter().zip([-1.0, 1.0]) {
        for &(function, nanos) in &profile.functions {
            *sizes.entry(function).or_default() += sign * nanos;
        }
    }
    let mut family = Bonferroni::new(comparisons * sizes.len());
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_by(|one, two| two.1.abs().total_cmp(&one.1.abs()));
    let with_gap = |(function, _): (Function<'a>, f64)| {
        (function, gap(both, design, &mut family, &|costs| costs.of_function(function)))
    };
    sizes.into_iter().take(FUNCTIONS).map(with_gap).collect()
}
