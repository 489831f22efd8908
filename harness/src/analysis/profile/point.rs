//! One point's profile: the means over its sampled trials.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use indexmap::IndexSet;

use super::costs::{Costs, Function, Reading, Source};
use super::rules::{Category, Classifier};
use crate::model::profile::{ProcessProfile, WithAndWithout};
use crate::model::{Experiment, Point, Timing};
use crate::stats::{self, Bonferroni, PairedRatio};

/// Samples that fall short of the CPU time by more than this share, and than chance, leave the rest
/// a row of its own. Spread over all rows, it would overstate each.
const MOST_SPREAD: f64 = 0.05;

/// Times are nanoseconds for each operation.
pub(crate) struct Profile<'a> {
    pub(crate) experiment: &'a Experiment,
    pub(crate) point: &'a Point,
    pub(crate) total: f64,
    /// They add up to the total. One that has no sample is absent.
    pub(crate) categories: BTreeMap<Category, f64>,
    /// Each one's own time, the largest first.
    pub(crate) functions: Vec<(Function<'a>, f64)>,
    /// The time that its samples stand for, as a share of the CPU time, where the two should agree.
    pub(crate) coverage: Option<f64>,
    reading: Reading,
    /// The trials of each run. None is empty.
    pub(super) runs: Vec<Vec<Costs<'a>>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Frame<'a> {
    pub(crate) name: &'a str,
    pub(crate) is_kernel: bool,
    /// That of a sample whose stack ends here.
    pub(crate) category: Category,
}

/// A figure of sampled trials over that of plain ones, with its interval.
pub(crate) type SamplingEffect = (f64, Option<(f64, f64)>);

impl<'a> Profile<'a> {
    pub(super) fn of(
        (experiment, point): (&'a Experiment, &'a Point),
        runs: Vec<Vec<Source<'a>>>,
        reading: Reading,
    ) -> Self {
        let (mut rules, coverage) = (Classifier::default(), coverage(runs.iter().flatten()));
        let of_run = |run: Vec<Source<'a>>| {
            run.into_iter().map(|source| Costs::of(source, reading, &mut rules)).collect()
        };
        let runs: Vec<Vec<Costs<'a>>> = runs.into_iter().map(of_run).collect();
        let (mut categories, mut functions) = (BTreeMap::new(), BTreeMap::new());
        for (costs, weight) in weighed(&runs) {
            for (&category, nanos) in &costs.categories {
                *categories.entry(category).or_default() += weight * nanos;
            }
            for (&function, nanos) in &costs.functions {
                *functions.entry(function).or_default() += weight * nanos;
            }
        }
        let mut functions: Vec<(Function<'a>, f64)> = functions.into_iter().collect();
        functions.sort_by(|one, two| two.1.total_cmp(&one.1));
        let total = categories.values().sum();
        Self { experiment, point, total, categories, functions, coverage, reading, runs }
    }

    pub(crate) fn hides_kernel(&self) -> bool {
        self.reading.hides_kernel
    }

    pub(crate) fn of_category(&self, category: Category) -> f64 {
        self.categories.get(&category).copied().unwrap_or(0.0)
    }

    /// Every stack with its time, the outermost frame first.
    pub(crate) fn stacks(&self) -> BTreeMap<Vec<Frame<'a>>, f64> {
        let (mut rules, mut times) = (Classifier::default(), HashMap::<_, f64>::new());
        for (costs, weight) in weighed(&self.runs) {
            for stack in costs.source.stacks(self.reading, &mut rules) {
                *times.entry((stack.user, stack.kernel)).or_default() += weight * stack.nanos;
            }
        }
        let category = Category::user_space();
        let with_frames = |((user, kernel), nanos): ((Vec<&'a str>, Vec<&'a str>), f64)| {
            let user = user.into_iter().map(|name| Frame { name, is_kernel: false, category });
            let in_kernel = |depth: usize| {
                let (category, _) = rules.classify(&kernel[..=depth]);
                Frame { name: kernel[depth], is_kernel: true, category }
            };
            (user.chain((0..kernel.len()).map(in_kernel)).collect(), nanos)
        };
        times.into_iter().filter(|&(_, nanos)| nanos > 0.0).map(with_frames).collect()
    }

    /// The mean of one of [`COUNTS`](crate::model::profile::COUNTS), if the trials have it.
    pub(crate) fn count(&self, name: &str) -> Option<f64> {
        let of_trial = |(costs, weight): (&Costs<'_>, f64)| {
            Some(weight * costs.source.profile.counts.get(name)?)
        };
        weighed(&self.runs).map(of_trial).sum()
    }

    /// There is none where the rate was given.
    pub(crate) fn effect_on_headline(&self) -> Option<SamplingEffect> {
        let is_free =
            !self.experiment.is_headline_set(self.point) && self.point.value("slo").is_none();
        self.effect(|source| source.record.headline).filter(|_| is_free)
    }

    pub(crate) fn effect_on_cpu(&self) -> Option<SamplingEffect> {
        self.effect(|source| Some(source.profile.cpu_per_op_ns))
    }

    fn effect(&self, figure: fn(Source<'_>) -> Option<WithAndWithout>) -> Option<SamplingEffect> {
        let pairs = self.sources().filter_map(figure).map(|own| (own.plain, own.sampled));
        let ratio = PairedRatio::of(pairs)?;
        Some((ratio.value(), ratio.contrast().map(|own| Bonferroni::new(1).bounds(&own).ends())))
    }

    fn sources(&self) -> impl Iterator<Item = Source<'a>> {
        self.runs.iter().flatten().map(|costs| costs.source)
    }

    pub(crate) fn processes(&self) -> impl Iterator<Item = &'a ProcessProfile> {
        self.sources().flat_map(|source| &source.profile.processes)
    }

    pub(crate) fn trials(&self) -> usize {
        self.sources().count()
    }

    pub(crate) fn timing(&self) -> Timing {
        self.runs[0][0].source.record.timing()
    }

    /// How long its profiled rounds took.
    pub(crate) fn time_spent(&self) -> Duration {
        self.sources().map(|source| Duration::from_nanos(source.record.took_ns)).sum()
    }

    /// The mean share of its time that is of threads which ran too briefly to be sampled.
    pub(crate) fn brief_share(&self) -> f64 {
        stats::mean(&self.processes().map(|own| own.samples.brief_share).collect::<Vec<_>>())
    }

    pub(crate) fn samples(&self) -> u64 {
        self.processes().map(ProcessProfile::sample_count).sum::<f64>() as u64
    }

    pub(crate) fn lost_samples(&self) -> u64 {
        self.processes().map(|own| own.samples.lost).fold(0, u64::saturating_add)
    }

    /// Such as `cpu-clock`.
    pub(crate) fn events(&self) -> IndexSet<&'static str> {
        let name = |own: &ProcessProfile| own.samples.period_ns.map_or("cycles", |_| "cpu-clock");
        self.processes().map(name).collect()
    }
}

impl Reading {
    /// One for all the profiles of a table, or it would make a difference between them.
    pub(super) fn of<'s, 'a: 's>(profiles: impl IntoIterator<Item = Vec<&'s Source<'a>>>) -> Self {
        let mut reading = Self { hides_kernel: false, is_short: false };
        for sources in profiles {
            let processes = || sources.iter().flat_map(|source| &source.profile.processes);
            let samples: f64 = processes().map(ProcessProfile::sample_count).sum();
            // Two standard deviations of a Poisson count.
            let is_short =
                |share: f64| 1.0 - share > MOST_SPREAD.max(2.0 * (share / samples).sqrt());
            reading.hides_kernel |= processes().any(|own| own.samples.kernel_hidden.is_some());
            reading.is_short |= coverage(sources.iter().copied()).is_some_and(is_short);
        }
        reading
    }
}

fn coverage<'s, 'a: 's>(sources: impl Iterator<Item = &'s Source<'a>>) -> Option<f64> {
    let of_process = |own: &ProcessProfile| {
        let is_comparable = !own.samples.is_user_only && !own.samples.irq_time_accounting;
        let period = own.samples.period_ns.filter(|_| is_comparable)?;
        Some((own.sample_count() * period as f64, own.cpu_ns))
    };
    let processes = sources.flat_map(|source| &source.profile.processes);
    let (sampled, cpu): (Vec<f64>, Vec<f64>) = processes.map(of_process).collect::<Option<_>>()?;
    Some(stats::mean(&sampled) / stats::mean(&cpu))
}

/// Each trial with its weight in a mean. Runs weigh the same, as they do in an interval.
fn weighed<'r, 'a>(runs: &'r [Vec<Costs<'a>>]) -> impl Iterator<Item = (&'r Costs<'a>, f64)> {
    runs.iter()
        .flat_map(|run| run.iter().map(|costs| (costs, 1.0 / (run.len() * runs.len()) as f64)))
}
