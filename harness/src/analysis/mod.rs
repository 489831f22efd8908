//! From a stored run to its figures. Every format prints these and computes none of its own.

pub(crate) mod comparison;
mod costs;
mod failures;
mod notes;
mod pool;
mod summary;

use ringlab_engine::Result;

pub(crate) use comparison::paired::{MetricComparison, Scaling};
pub(crate) use comparison::verdict::{Judgement, Verdict, Withheld};
pub(crate) use costs::{CostOwner, GeneratorCosts};
pub(crate) use failures::Failures;
pub(crate) use notes::{Note, NoteKey, NoteKind, hosts_named};
pub(crate) use pool::{Pool, merged_latency};
pub(crate) use summary::Summary;

use crate::model::{Experiment, Host, Run, Trials};

/// A server that serves less than this share of an open loop is overloaded.
const KEEPS_UP: f64 = 0.8;

/// The figures of a whole run.
pub(crate) struct Results<'a> {
    pub(crate) run: &'a Run,
    /// Where the user keeps it.
    pub(crate) place: String,
    pub(crate) experiments: Vec<Findings<'a>>,
    /// How many of the plan's trials have no record.
    pub(crate) missing: usize,
}

/// The figures of one experiment. Each list but `by_metric` has an entry for each point.
pub(crate) struct Findings<'a> {
    pub(crate) experiment: &'a Experiment,
    pub(crate) summaries: Vec<Summary>,
    /// The point that each is compared with. A baseline names itself.
    pub(crate) baselines: Vec<Option<usize>>,
    /// One for each shown metric, in their order.
    pub(crate) by_metric: Vec<MetricComparison<'a>>,
    pub(crate) scaling: Vec<Option<Scaling>>,
}

impl<'a> Results<'a> {
    pub(crate) fn of(run: &'a Run) -> Result<Self> {
        let experiments = run.manifest.plan.experiments.iter().zip(&run.trials);
        let hosts = &run.manifest.hosts;
        let experiments = experiments.map(|(own, trials)| Findings::of(own, trials, hosts));
        Ok(Self {
            run,
            place: run.folder.display().to_string(),
            experiments: experiments.collect::<Result<_>>()?,
            missing: run.missing(),
        })
    }
}

impl<'a> Findings<'a> {
    fn of(experiment: &'a Experiment, trials: &[Trials], hosts: &[Host]) -> Result<Self> {
        let summaries = summary::of_points(experiment, trials, hosts)?;
        let baselines = experiment.baselines();
        let compare =
            |metric| MetricComparison::of(experiment, metric, trials, &summaries, &baselines);
        Ok(Self {
            experiment,
            by_metric: experiment.shown_metrics().map(compare).collect(),
            scaling: comparison::paired::scaling(experiment, trials, &summaries),
            summaries,
            baselines,
        })
    }

    /// Whether the headline merely repeats the rates that were given. Under overload it doesn't.
    pub(crate) fn is_throughput_set(&self) -> bool {
        let falls_short = |summary: &Summary| {
            let served = summary.figures.first().copied().flatten();
            served.zip(summary.rate).is_some_and(|(served, offered)| served < KEEPS_UP * offered)
        };
        self.experiment.points.iter().any(|point| self.experiment.is_headline_set(point))
            && !self.summaries.iter().any(falls_short)
    }
}
