//! Runs that were not interleaved, against each other: which points match, and what changed.

pub(super) mod differences;
mod identity;
mod labels;
mod matching;
pub(super) mod pair;
pub(super) mod side;

use ringlab_engine::{Entry, Result};

use super::{Difference, Input, Pair, PooledPoint, Side};
use crate::analysis::profile::Breakdown;
use identity::Identities;

/// Everything that `ringlab compare` found. Every format prints this and computes nothing.
pub(crate) struct Comparison<'a> {
    pub(crate) base: Side<'a>,
    pub(crate) other: Side<'a>,
    /// Between the machines and the versions.
    pub(crate) differences: Vec<Difference>,
    /// In the order of the base's plan.
    pub(crate) pairs: Vec<Pair<'a>>,
    /// Each with the position of its pair.
    pub(crate) breakdowns: Vec<(usize, Breakdown<'a>)>,
    pub(crate) only_base: Vec<Unmatched>,
    pub(crate) only_other: Vec<Unmatched>,
}

/// A point that one side lacks.
pub(crate) struct Unmatched {
    /// Its position in its side.
    pub(crate) point: usize,
    pub(crate) label: String,
    /// The parameters in which it differs from the nearest unmatched point of the other side.
    pub(crate) differs_in: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub(crate) fn of(
        workloads: &[Entry],
        [base, other]: [&'a [Input]; 2],
        ignored: &[String],
    ) -> Result<Self> {
        let identities = Identities::new(workloads, base.iter().chain(other), ignored)?;
        let [mut base, mut other] = [base, other].map(|inputs| Side::of(inputs, &identities));
        labels::name_points([&mut base, &mut other], &identities);
        let matches = matching::pairs(&base.points, &other.points)?;
        let [only_base, only_other] = matching::unmatched([&base.points, &other.points], &matches);
        let pairs = pair::pairs(&base, &other, &matches);
        Ok(Self {
            breakdowns: breakdowns(&base, &other, &pairs),
            differences: differences::of_machines(&base, &other),
            pairs,
            only_base,
            only_other,
            base,
            other,
        })
    }

    /// A pair's point in the base, and that in the experimental side.
    pub(crate) fn points(&self, pair: &Pair<'_>) -> [&PooledPoint<'a>; 2] {
        [&self.base.points[pair.base], &self.other.points[pair.other]]
    }

    /// The pairs in which both sides have figures.
    pub(crate) fn compared(&self) -> impl Iterator<Item = &Pair<'a>> {
        self.pairs.iter().filter(|pair| !pair.overall.is_empty())
    }

    /// The lines that could not be read, on either side.
    pub(crate) fn damage(&self) -> impl Iterator<Item = &String> {
        self.base.inputs.iter().chain(self.other.inputs).flat_map(|input| &input.damage)
    }
}

fn breakdowns<'a>(
    base: &Side<'a>,
    other: &Side<'a>,
    pairs: &[Pair<'a>],
) -> Vec<(usize, Breakdown<'a>)> {
    let points = pairs.iter().map(|pair| [&base.points[pair.base], &other.points[pair.other]]);
    let profiled: Vec<_> =
        points.enumerate().filter(|(_, both)| both.iter().all(|own| own.is_profiled())).collect();
    let of_pair = |&(pair, both): &(usize, [&PooledPoint<'a>; 2])| {
        let all =
            Breakdown::between_runs(both.map(PooledPoint::profiles).each_ref(), profiled.len());
        all.into_iter().map(move |breakdown| (pair, breakdown))
    };
    profiled.iter().flat_map(of_pair).collect()
}
