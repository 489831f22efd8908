//! How precise an experiment's comparisons are, while it runs and afterwards.

use std::time::Duration;

use super::comparison::paired::paired;
use crate::model::{Experiment, Group, StopCause, Trials, rounds_in};
use crate::stats::{Bonferroni, RatioSeries, stopping};

/// Gives the widths of an experiment's intervals.
pub(crate) struct Widths {
    /// Of all comparisons that are planned. A report has no more, so its intervals are no wider.
    family: Bonferroni,
    alone: Bonferroni,
}

/// How far a point's interval reaches from its ratio, as a share.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Width {
    /// It has no good round, or a figure of 0.
    NoRatio,
    TooFewRounds,
    Of(f64),
}

/// How near an experiment came to its precision.
pub(crate) struct Attainment {
    pub(crate) precision: f64,
    /// Of the comparisons, or of the points that have none. `None` if none has an interval.
    pub(crate) widest: Option<f64>,
    /// How many of them are within the precision, and how many have a ratio.
    pub(crate) within: usize,
    pub(crate) count: usize,
    /// What ended a group short of the precision, if anything did.
    pub(crate) shortfall: Option<StopCause>,
    /// About how much longer such groups would need.
    pub(crate) time_needed: Option<Duration>,
}

impl Widths {
    pub(crate) fn new(groups: &[Group]) -> Self {
        let comparisons = groups.iter().map(|group| group.rivals.len()).sum();
        Self { family: Bonferroni::new(comparisons), alone: Bonferroni::new(1) }
    }

    /// Each rival's against the baseline. A point that has no rival is judged by its own mean.
    pub(crate) fn of(
        &mut self,
        experiment: &Experiment,
        trials: &[Trials],
        group: &Group,
        metric: usize,
    ) -> Vec<(usize, Width)> {
        let width = |ratio: Option<_>, family: &mut Bonferroni| match ratio {
            None => Width::NoRatio,
            Some(ratio) => stopping::width(&ratio, family).map_or(Width::TooFewRounds, Width::Of),
        };
        let base = &trials[group.base];
        if group.rivals.is_empty() {
            let series = RatioSeries::alone(base.values().filter_map(|trial| trial.good(metric)));
            return vec![(group.base, width(series.ratio(), &mut self.alone))];
        }
        let of_rival = |&rival: &usize| {
            (rival, width(paired(experiment, base, &trials[rival], metric), &mut self.family))
        };
        group.rivals.iter().map(of_rival).collect()
    }
}

impl Width {
    pub(crate) fn share(self) -> Option<f64> {
        if let Self::Of(share) = self { Some(share) } else { None }
    }
}

impl Attainment {
    pub(super) fn of(experiment: &Experiment, trials: &[Trials], metric: usize) -> Option<Self> {
        let precision = experiment.precision?;
        let groups = experiment.groups();
        let mut widths = Widths::new(&groups);
        let (mut all, mut shortfall, mut seconds) = (Vec::new(), None, None);
        for group in &groups {
            let mut own = widths.of(experiment, trials, group, metric);
            own.retain(|&(_, width)| width != Width::NoRatio);
            let widest = own.iter().filter_map(|(_, width)| width.share()).reduce(f64::max);
            all.extend(own.into_iter().map(|(_, width)| width));
            let is_short = |cause| matches!(cause, StopCause::Budget | StopCause::TrialLimit);
            let stop = experiment.points[group.base].stop.filter(|stop| is_short(stop.cause));
            let rounds = rounds_in(&trials[group.base]);
            let is_within =
                rounds >= experiment.rounds && widest.is_some_and(|own| own <= precision);
            let Some(stop) = stop.filter(|_| !is_within) else { continue };
            shortfall = Some(stop.cause);
            if let Some(widest) = widest {
                let needed = stopping::rounds_for(precision, widest, rounds);
                let more = needed.max(experiment.rounds as f64) - rounds as f64;
                *seconds.get_or_insert(0.0) += more.max(0.0) * stop.round_ns as f64 / 1e9;
            }
        }
        let shares = || all.iter().filter_map(|width| width.share());
        Some(Self {
            precision,
            widest: shares().reduce(f64::max),
            within: shares().filter(|&share| share <= precision).count(),
            count: all.len(),
            shortfall,
            time_needed: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        })
    }
}
