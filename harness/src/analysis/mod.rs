//! From a stored run to its figures. Every format prints these and computes none of its own.

pub(crate) mod comparison;
mod costs;
mod failures;
mod judged;
mod notes;
mod pool;
mod summary;

use indexmap::IndexSet;
use ringlab_engine::Result;

pub(crate) use comparison::paired::{MetricComparison, PairedChange, Scaling};
pub(crate) use comparison::verdict::{Conclusion, Withheld};
pub(crate) use costs::{CostOwner, GeneratorCosts};
pub(crate) use failures::Failures;
pub(crate) use notes::{Note, NoteKey, NoteKind, hosts_named};
pub(crate) use pool::{Pool, merged_latency};
pub(crate) use summary::Summary;

use crate::model::{Experiment, Host, Run, Trials};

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
    /// One for each shown metric, in their order. With a precision, the judged one comes first.
    pub(crate) by_metric: Vec<MetricComparison<'a>>,
    /// The position among the experiment's metrics of the one that the answer is about.
    pub(crate) judged: usize,
    /// Whether the headline merely repeats the rates that were given. Under overload it doesn't.
    pub(crate) is_throughput_set: bool,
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
        let judged = judged::metric(experiment, trials);
        let mut shown: IndexSet<usize> = experiment.shown_metrics().chain([judged]).collect();
        if experiment.precision.is_some() {
            shown.shift_insert(0, judged);
        }
        Ok(Self {
            experiment,
            by_metric: shown.into_iter().map(compare).collect(),
            judged,
            is_throughput_set: judged::is_throughput_set(experiment, trials),
            scaling: comparison::paired::scaling(experiment, trials, &summaries),
            summaries,
            baselines,
        })
    }

    /// Whether every point's headline merely repeats the rate that it was given.
    pub(crate) fn restates_rate(&self) -> bool {
        let experiment = self.experiment;
        self.is_throughput_set && experiment.points.iter().all(|at| experiment.is_headline_set(at))
    }

    pub(crate) fn of_judged(&self) -> &MetricComparison<'a> {
        self.by_metric.iter().find(|own| own.metric == self.judged).expect("it is always compared")
    }
}
