//! How each metric of a matched point changed.

use std::collections::{BTreeSet, HashMap};

use ringlab_engine::metric::{self, Better, Unit};
use ringlab_engine::options::CLIENT_PREFIX;
use ringlab_engine::param::Value;

use super::{Difference, Measured, Side, State, differences, labels};
use crate::analysis::{CostOwner, Judgement, Withheld};
use crate::model::{Metric, RATE};
use crate::stats::{self, Bounds, Contrast};

/// The role of a lone process whose records don't name one.
const LONE_ROLE: &str = "main";

/// A point that both sides have.
pub(crate) struct Pair<'a> {
    pub(crate) label: String,
    /// Its position in each side.
    pub(crate) base: usize,
    pub(crate) other: usize,
    /// What the two machines made of the same parameters.
    pub(crate) effective: Vec<Difference>,
    /// Whether each side ran at a load that it measured just once, so that its trials all repeat
    /// that one sample of its throughput.
    pub(crate) is_paced: bool,
    /// Each metric that both sides declare, the headline first. Empty unless both have figures.
    pub(crate) overall: Vec<Change<'a>>,
    /// Each process's role, and its use of resources.
    pub(crate) processes: Vec<(&'a str, Vec<Change<'a>>)>,
}

pub(crate) struct Change<'a> {
    pub(crate) metric: &'a Metric,
    pub(crate) base: Option<f64>,
    pub(crate) other: Option<f64>,
    pub(crate) bounds: Option<Bounds>,
    pub(crate) judgement: Judgement,
    /// Whose cost each side's figure is, unless it stands in the table of a process.
    pub(crate) owners: [Option<CostOwner>; 2],
    contrast: Option<Contrast>,
    /// The least and the most that a figure can be.
    range: (f64, f64),
    /// Whether no part of the interval is possible from `base`, so that it starts from the mean.
    is_from_mean: bool,
}

pub(super) fn of_pairs<'a>(
    base: &Side<'a>,
    other: &Side<'a>,
    matches: &BTreeSet<(usize, usize)>,
) -> Vec<Pair<'a>> {
    let pair =
        |&(one, two): &(usize, usize)| Pair::of([&base.points[one], &other.points[two]], one, two);
    let mut pairs: Vec<Pair<'a>> = matches.iter().map(pair).collect();
    let mut namesakes: HashMap<String, usize> = HashMap::new();
    let mut intervals: HashMap<(Option<&str>, &str), usize> = HashMap::new();
    for pair in &mut pairs {
        if let nth @ 2.. = *namesakes.entry(pair.label.clone()).and_modify(|n| *n += 1).or_insert(1)
        {
            pair.label = format!("{} ({nth})", pair.label);
        }
        for (role, change) in pair.changes_mut().filter(|(_, change)| change.contrast.is_some()) {
            *intervals.entry((role, &change.metric.name)).or_default() += 1;
        }
    }
    for pair in &mut pairs {
        let failures @ [before, after] =
            [base.points[pair.base].failures, other.points[pair.other].failures];
        for (role, change) in pair.changes_mut() {
            let key = (role, change.metric.name.as_str());
            if let Some(contrast) = change.contrast {
                change.set_bounds(contrast, intervals[&key]);
            }
            let around_one = change.bounds.map(|bounds| match bounds {
                Bounds::Ratio(low, high) => (low, high),
                Bounds::Difference(low, high) => (1.0 + low, 1.0 + high),
            });
            let withheld = Withheld::between(failures, change.owners);
            change.judgement =
                Judgement::of(around_one, change.metric.better, after.exceed(&before), withheld);
        }
    }
    pairs
}

impl<'a> Pair<'a> {
    fn of(points @ [one, two]: [&Measured<'a>; 2], base: usize, other: usize) -> Self {
        let (mut overall, mut processes, mut effective) = (Vec::new(), Vec::new(), Vec::new());
        if points.iter().all(|point| point.state == State::Ok) {
            let is_shared =
                |own: &&Metric| one.experiment.metrics.iter().any(|metric| metric.name == own.name);
            let metrics = || two.experiment.metrics.iter().filter(is_shared);
            let of_trial = |metric: &'a Metric| {
                let runs = points.map(|point| point.figures(&metric.name));
                let owners = points.map(|point| point.cost_owner(metric));
                Change {
                    owners,
                    ..Change::of(metric, points.map(|point| point.figure(metric)), &runs)
                }
            };
            let of_process = |role: &str, metric: &'a Metric| {
                let runs = points.map(|point| point.process_figures(role, &metric.name));
                Change::of(metric, runs.each_ref().map(|runs| stats::median(runs.concat())), &runs)
            };
            // What a trial repeats of its client is in that process's own table.
            let resources =
                || metrics().filter(|own| is_resource(own) && !own.name.starts_with(CLIENT_PREFIX));
            let [before, after] = points.map(Measured::roles);
            if before.len().max(after.len()) > 1 {
                // A sum over the processes stands with the first, which is the one under test.
                let change = |role, metric| match of_process(role, metric) {
                    Change { base: None, other: None, .. } if after.first() == Some(&role) => {
                        of_trial(metric)
                    }
                    own => own,
                };
                let usage = |&role| (role, resources().map(|own| change(role, own)).collect());
                processes.extend(before.intersection(&after).map(usage));
            } else {
                let role = after.first().copied().unwrap_or(LONE_ROLE);
                processes.push((role, resources().map(of_trial).collect()));
            }
            overall.extend(metrics().map(of_trial));
            effective = differences::in_effect(one, two);
        }
        let is_paced = effective.iter().any(|difference| difference.name == RATE)
            && points.iter().all(|own| own.runs() == 1)
            && points.iter().any(|own| matches!(own.point.value(RATE), Some(Value::Text(_))));
        let follows_load =
            |own: &&mut Change<'_>| own.metric.better != Better::Lower && !is_resource(own.metric);
        for change in overall.iter_mut().filter(|_| is_paced).filter(follows_load) {
            change.contrast = None;
        }
        Self {
            label: labels::label(one, two),
            base,
            other,
            effective,
            is_paced,
            overall,
            processes,
        }
    }

    pub(crate) fn headline(&self) -> Option<&Change<'a>> {
        self.overall.first()
    }

    pub(crate) fn performance(&self) -> impl Iterator<Item = &Change<'a>> {
        self.overall.iter().filter(|change| !is_resource(change.metric))
    }

    /// The workload's measure of failure, if there is more of it.
    pub(super) fn risen_failures(&self) -> Option<&Change<'a>> {
        self.overall.iter().find(|change| change.metric.vetoes && change.difference() > Some(0.0))
    }

    fn changes_mut(&mut self) -> impl Iterator<Item = (Option<&'a str>, &mut Change<'a>)> {
        let of_processes = self.processes.iter_mut().flat_map(|(role, changes)| {
            let role = Some(*role);
            changes.iter_mut().map(move |change| (role, change))
        });
        self.overall.iter_mut().map(|change| (None, change)).chain(of_processes)
    }
}

impl<'a> Change<'a> {
    fn of(metric: &'a Metric, [base, other]: [Option<f64>; 2], runs: &[Vec<Vec<f64>>; 2]) -> Self {
        let contrast = Contrast::of(&runs[0], &runs[1]);
        let figures = || runs.iter().flatten().flatten();
        // Growth is a share too, and may be above 1.
        let is_part = metric.unit == Unit::Share && figures().all(|own| (0.0..=1.0).contains(own));
        let least = if figures().any(|&own| own < 0.0) { f64::NEG_INFINITY } else { 0.0 };
        let range = (least, if is_part { 1.0 } else { f64::INFINITY });
        let (judgement, owners) = (Judgement::default(), [None; 2]);
        Self {
            metric,
            base,
            other,
            bounds: None,
            judgement,
            owners,
            contrast,
            range,
            is_from_mean: false,
        }
    }

    /// A difference is read against the base that is shown, so it ends where that can't go further.
    fn set_bounds(&mut self, contrast: Contrast, comparisons: usize) {
        let bounds = contrast.bounds(comparisons);
        let (Bounds::Difference(low, high), Some(base)) = (bounds, self.base) else {
            self.bounds = Some(bounds);
            return;
        };
        let [mean, other_mean] = contrast.means();
        // The contrast cut its symmetric interval off where the mean would fall below zero.
        let low = if low <= -mean { low.min(2.0 * (other_mean - mean) - high) } else { low };
        let (least, most) = (self.range.0 - base, self.range.1 - base);
        let is_impossible = high < 0.0 && high <= least || low > 0.0 && low >= most;
        self.is_from_mean = is_impossible && (mean - base).abs() > 1e-9 * mean;
        self.bounds = Some(if self.is_from_mean {
            contrast.capped(self.range.1).bounds(comparisons)
        } else {
            Bounds::Difference(low.max(least).min(most), high.max(least).min(most))
        });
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

fn is_resource(own: &Metric) -> bool {
    metric::is_resource(&own.name)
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
        let runs = [vec![[0.01, 0.01, 0.88].repeat(20)], vec![vec![0.0; 60]]];
        let mut change = Change::of(&metric, [Some(0.01), Some(0.0)], &runs);
        change.set_bounds(change.contrast.unwrap(), 1);
        let (low, high) = change.share_bounds().unwrap();
        assert!((low + 1.0).abs() < 1e-9 && (-0.7..-0.6).contains(&high), "{low} to {high}");
        assert!((change.means_if_outside().unwrap()[0] - 0.3).abs() < 1e-9);
    }
}
