//! Within a run: points against their baselines, and core counts against the smallest.

use ringlab_engine::metric::Better;
use ringlab_engine::options::CORES;

use super::{Change, change};
use crate::analysis::{CostOwner, Summary};
use crate::model::{Experiment, Trial, Trials};
use crate::stats::{self, Bounds, PairedRatio, RatioSeries};

const HEADLINE: usize = 0;

/// All comparisons of one metric in an experiment.
pub(crate) struct MetricComparison<'a> {
    /// Its position among the experiment's metrics.
    pub(crate) metric: usize,
    /// One entry for each point.
    pub(crate) comparisons: Vec<Option<PairedChange<'a>>>,
    /// About how many rounds would show a 10% difference, where intervals are too wide for that.
    pub(crate) rounds_needed: Option<usize>,
}

/// One point against its baseline.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PairedChange<'a> {
    pub(crate) base: usize,
    /// Over the rounds in which both have a figure.
    pub(crate) ratio: PairedRatio,
    pub(crate) change: Change<'a>,
}

/// The headline against that of the fewest cores.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scaling {
    pub(crate) speedup: f64,
    /// The speed-up as a share of the growth in cores.
    pub(crate) efficiency: f64,
}

impl<'a> MetricComparison<'a> {
    pub(crate) fn of(
        experiment: &'a Experiment,
        metric: usize,
        trials: &[Trials],
        summaries: &[Summary],
        baselines: &[Option<usize>],
    ) -> Self {
        let declared = &experiment.metrics[metric];
        let against_baseline = |(point, base): (usize, &Option<usize>)| {
            let base = base.filter(|&base| base != point)?;
            let ratio = paired(experiment, &trials[base], &trials[point], metric)?;
            let figures = [base, point].map(|own| summaries[own].figures[metric]);
            let failures = [base, point].map(|own| summaries[own].failures);
            let mut change =
                Change::new(declared, figures, failures, ratio.contrast(), experiment.margin());
            change.owners = [base, point]
                .map(|own| CostOwner::of(experiment, &experiment.points[own], declared));
            Some(PairedChange { base, ratio, change })
        };
        let mut comparisons: Vec<_> = baselines.iter().enumerate().map(against_baseline).collect();
        let mut family =
            change::judge(comparisons.iter_mut().flatten().map(|own| &mut own.change).collect());
        let ratios = comparisons.iter().flatten().map(|own| own.ratio);
        Self { metric, rounds_needed: stats::rounds_needed(ratios, &mut family), comparisons }
    }

    /// Each point that has a ratio, with its comparison.
    pub(crate) fn compared(&self) -> impl Iterator<Item = (usize, &PairedChange<'a>)> {
        (0..).zip(&self.comparisons).filter_map(|(point, own)| Some((point, own.as_ref()?)))
    }
}

impl PairedChange<'_> {
    /// That of the ratio.
    pub(crate) fn interval(&self) -> Option<(f64, f64)> {
        let Bounds::Ratio(low, high) = self.change.bounds? else { return None };
        Some((low, high))
    }

    /// By what share the ratio differs from that of the two figures, which have other estimators.
    pub(crate) fn mismatch(&self) -> f64 {
        let of_figures = self.change.other.zip(self.change.base).map(|(other, base)| other / base);
        of_figures.map_or(0.0, |own| (self.ratio.value() / own).ln().abs().exp_m1())
    }
}

pub(crate) fn scaling(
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
            scaling[point] =
                paired(experiment, &trials[base], &trials[point], HEADLINE).map(|ratio| {
                    let ratio = ratio.value();
                    let speedup =
                        if headline.better == Better::Lower { ratio.recip() } else { ratio };
                    Scaling { speedup, efficiency: speedup * fewest as f64 / cores as f64 }
                });
        }
    }
    scaling
}

pub(in crate::analysis) fn paired(
    experiment: &Experiment,
    base: &Trials,
    other: &Trials,
    metric: usize,
) -> Option<PairedRatio> {
    let pair = |(round, trial): (_, &Trial)| trial.good(metric).zip(other.get(round)?.good(metric));
    let rounds = base.iter().filter_map(pair);
    match experiment.precision {
        Some(_) => RatioSeries::of(rounds).ratio(),
        None => PairedRatio::of(rounds),
    }
}
