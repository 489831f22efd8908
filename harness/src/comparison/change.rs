//! How each metric of a matched point changed.

use std::collections::{BTreeSet, HashMap};

use ringlab_engine::metric::{self, Better, Unit};
use ringlab_engine::options::CLIENT_PREFIX;
use ringlab_engine::param::Value;

use super::{Difference, Measured, Side, State, differences, labels};
use crate::analysis::{CostOwner, Judgement, Withheld};
use crate::plan::{Metric, RATE};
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
            change.bounds = change.contrast.map(|contrast| contrast.bounds(intervals[&key]));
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
        // Growth is a share too, and may be above 1.
        let is_part = metric.unit == Unit::Share
            && runs.iter().flatten().flatten().all(|own| (0.0..=1.0).contains(own));
        let contrast = contrast.map(|own| if is_part { own.capped(1.0) } else { own });
        let (judgement, owners) = (Judgement::default(), [None; 2]);
        Self { metric, base, other, bounds: None, judgement, owners, contrast }
    }

    /// The means that the interval compares, if the change of the figures lies outside it.
    pub(crate) fn means_if_outside(&self) -> Option<[f64; 2]> {
        /// Half of the last digit of a printed percentage.
        const ROUNDING: f64 = 0.0005;
        let (share, (low, high)) = self.share().zip(self.share_bounds())?;
        let is_inside = (low - ROUNDING..=high + ROUNDING).contains(&share);
        self.contrast.filter(|_| !is_inside).map(|contrast| contrast.means())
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
                // The difference is of means, so as a share of the median it could pass -100%.
                let base = self.divisor().and(self.contrast)?.means()[0].abs();
                (base > 0.0).then(|| (low / base, high / base))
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
