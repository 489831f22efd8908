//! Points against their baselines, and core counts against the smallest.

use ringlab_engine::metric::Better;
use ringlab_engine::options::CORES;

use super::{CostOwner, Judgement, Summary, Withheld};
use crate::model::{Experiment, Status, Trial, Trials};
use crate::stats::{Judge, PairedRatio};

const HEADLINE: usize = 0;

/// All comparisons of one metric in an experiment.
pub(crate) struct Contest {
    /// Its position among the experiment's metrics.
    pub(crate) metric: usize,
    /// One entry for each point.
    pub(crate) comparisons: Vec<Option<Comparison>>,
    /// About how many rounds would show a 10% difference, where intervals are too wide for that.
    pub(crate) rounds_needed: Option<usize>,
}

/// One point against its baseline.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Comparison {
    pub(crate) base: usize,
    /// The rounds in which both have a figure.
    pub(crate) rounds: usize,
    pub(crate) ratio: f64,
    pub(crate) interval: Option<(f64, f64)>,
    /// The geometric means of the baseline and of the point in those rounds, which the ratio is of.
    pub(crate) means: [f64; 2],
    /// By what share the ratio differs from that of the two figures, which have other estimators.
    pub(crate) mismatch: f64,
    pub(crate) judgement: Judgement,
}

/// The headline against that of the fewest cores.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scaling {
    pub(crate) speedup: f64,
    /// The speed-up as a share of the growth in cores.
    pub(crate) efficiency: f64,
}

impl Contest {
    pub(super) fn of(
        experiment: &Experiment,
        metric: usize,
        trials: &[Trials],
        summaries: &[Summary],
        baselines: &[Option<usize>],
    ) -> Self {
        let against_baseline = |(point, base): (usize, &Option<usize>)| {
            let base = base.filter(|&base| base != point)?;
            Some((base, paired(&trials[base], &trials[point], metric)?))
        };
        let ratios: Vec<_> = baselines.iter().enumerate().map(against_baseline).collect();
        let all = || ratios.iter().flatten().map(|(_, ratio)| ratio);
        let mut judge = Judge::of_table(all());
        let rounds_needed = judge.rounds_needed(all());
        let declared = &experiment.metrics[metric];
        let mut compare = |point: usize, (base, ratio): (usize, PairedRatio)| {
            let interval = judge.interval(&ratio);
            let [before, after] = [base, point].map(|own| &summaries[own]);
            let owner = |own: usize| CostOwner::of(experiment, &experiment.points[own], declared);
            let withheld =
                Withheld::between([before.failures, after.failures], [base, point].map(owner));
            let has_more_failures = after.failures.exceed(&before.failures);
            let of_figures = after.figures[metric].zip(before.figures[metric]).map(|(a, b)| a / b);
            Comparison {
                base,
                rounds: ratio.rounds,
                ratio: ratio.value(),
                interval,
                means: ratio.geometric_means(),
                mismatch: of_figures.map_or(0.0, |own| (ratio.value() / own).ln().abs().exp_m1()),
                judgement: Judgement::of(interval, declared.better, has_more_failures, withheld),
            }
        };
        let ratios = ratios.iter().enumerate();
        let comparisons = ratios.map(|(point, &ratio)| Some(compare(point, ratio?))).collect();
        Self { metric, comparisons, rounds_needed }
    }
}

pub(super) fn scaling(
    experiment: &Experiment,
    trials: &[Trials],
    summaries: &[Summary],
) -> Vec<Option<Scaling>> {
    let mut scaling = vec![None; summaries.len()];
    let Some(headline) = experiment.metrics.get(HEADLINE) else { return scaling };
    for series in experiment.series(CORES.name) {
        let counted =
            series.into_iter().filter_map(|point| Some((summaries[point].core_count?, point)));
        let counted: Vec<(usize, usize)> = counted.filter(|&(cores, _)| cores > 0).collect();
        let Some(&(fewest, base)) = counted.iter().min().filter(|_| counted.len() > 1) else {
            continue;
        };
        for (cores, point) in counted {
            scaling[point] = paired(&trials[base], &trials[point], HEADLINE).map(|ratio| {
                let ratio = ratio.value();
                let speedup = if headline.better == Better::Lower { ratio.recip() } else { ratio };
                Scaling { speedup, efficiency: speedup * fewest as f64 / cores as f64 }
            });
        }
    }
    scaling
}

fn paired(base: &Trials, other: &Trials, metric: usize) -> Option<PairedRatio> {
    let figure = |trial: &Trial| trial.figures[metric].filter(|_| trial.status == Status::Ok);
    let pair = |(round, trial)| Some((figure(trial)?, figure(other.get(round)?)?));
    PairedRatio::of(base.iter().filter_map(pair))
}
