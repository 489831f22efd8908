//! One round's CPU time for each operation, shared out over the stacks of its sampled trial.
//!
//! The time is that of the plain trial, so that no row holds the cost of the sampling.

use std::collections::HashMap;

use ringlab_engine::profile::{CountedStack, HIDDEN_KERNEL};

use super::rules::{Category, Classifier};
use crate::model::ProfileRecord;
use crate::model::profile::{ProcessProfile, SubjectProfile};

/// The frame of CPU time that the samples fall short of.
const NOT_SAMPLED: &str = "[not sampled]";
/// With more of its time in threads that ran too briefly, a trial's shares say nothing.
const MOST_BRIEF: f64 = 0.3;

/// How a profile's trials are read.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub hides_kernel: bool,
    /// Whether a sample stands for just its period, as all together fall short of the CPU time.
    pub is_short: bool,
}

/// A function counts apart in each category that calls it, as a lock says little by its name.
pub(crate) type Function<'a> = (&'a str, Category);

/// The outermost frames come first.
pub(super) struct WeighedStack<'a> {
    pub user: Vec<&'a str>,
    pub kernel: Vec<&'a str>,
    pub category: Category,
    /// For each operation.
    pub nanos: f64,
}

/// A subject in one round.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub record: &'a ProfileRecord,
    pub profile: &'a SubjectProfile,
}

/// Each figure is in nanoseconds for each operation.
pub(super) struct Costs<'a> {
    pub source: Source<'a>,
    pub total: f64,
    pub categories: HashMap<Category, f64>,
    pub functions: HashMap<Function<'a>, f64>,
}

impl<'a> Source<'a> {
    pub fn has_samples(self) -> bool {
        self.informative().any(|own| own.samples.is_user_only || own.sample_count() > 0.0)
    }

    pub fn has_brief_threads(self) -> bool {
        self.profile.processes.iter().any(|own| own.samples.brief_share > MOST_BRIEF)
    }

    /// By the clock, a trial without a sample is one more observation.
    pub fn is_informative(self) -> bool {
        self.informative().next().is_some() && !self.has_brief_threads()
    }

    fn informative(self) -> impl Iterator<Item = &'a ProcessProfile> {
        self.profile.processes.iter().filter(|own| {
            own.cpu_ns > 0.0 && (own.samples.period_ns > Some(0) || own.sample_count() > 0.0)
        })
    }

    pub fn stacks(self, reading: Reading, rules: &mut Classifier<'a>) -> Vec<WeighedStack<'a>> {
        let cpu: f64 = self.informative().map(|process| process.cpu_ns).sum();
        let of_process = |process: &'a ProcessProfile| {
            let nanos = self.profile.cpu_per_op_ns.plain * process.cpu_ns / cpu;
            weigh(process, nanos, reading, rules)
        };
        self.informative().flat_map(of_process).collect()
    }
}

/// Shares `nanos` out over a process's samples.
fn weigh<'a>(
    process: &'a ProcessProfile,
    nanos: f64,
    reading: Reading,
    rules: &mut Classifier<'a>,
) -> Vec<WeighedStack<'a>> {
    let samples = &process.samples;
    let names = |frames: &[usize]| frames.iter().map(|&at| samples.frames[at].as_str()).collect();
    let with_names = |CountedStack(count, user, kernel): &CountedStack| {
        (*count as f64, names(user), names(kernel))
    };
    let mut counted: Vec<(f64, Vec<&str>, Vec<&str>)> =
        samples.stacks.iter().map(with_names).collect();
    if let Some(period) = samples.period_ns.filter(|&period| period > 0) {
        let missing = process.cpu_ns / period as f64 - process.sample_count();
        if samples.is_user_only {
            counted.push((missing.max(0.0), Vec::new(), vec![HIDDEN_KERNEL]));
        } else if reading.is_short && !samples.irq_time_accounting || process.sample_count() == 0.0
        {
            // By chance it is below 0 in some trials, which the mean needs.
            counted.push((missing, Vec::new(), vec![NOT_SAMPLED]));
        }
    }
    // How many samples stand for the process's CPU time.
    let (mut stacks, mut charged) = (Vec::new(), 0.0);
    for (count, user, mut kernel) in counted {
        let (mut category, is_interrupt) = rules.classify(&kernel);
        if !(is_interrupt && samples.irq_time_accounting) {
            charged += count;
        }
        if reading.hides_kernel && !kernel.is_empty() {
            (kernel, category) = (vec![HIDDEN_KERNEL], Category::kernel());
        }
        stacks.push(WeighedStack { user, kernel, category, nanos: count * nanos });
    }
    for stack in &mut stacks {
        stack.nanos /= if charged > 0.0 { charged } else { process.sample_count().max(1.0) };
    }
    stacks
}

impl<'a> Costs<'a> {
    pub fn of(source: Source<'a>, reading: Reading, rules: &mut Classifier<'a>) -> Self {
        let mut costs =
            Self { source, total: 0.0, categories: HashMap::new(), functions: HashMap::new() };
        for WeighedStack { user, kernel, category, nanos } in source.stacks(reading, rules) {
            let leaf = kernel.last().or(user.last()).expect("a stored stack has a frame");
            costs.total += nanos;
            *costs.categories.entry(category).or_default() += nanos;
            *costs.functions.entry((leaf, category)).or_default() += nanos;
        }
        costs
    }

    pub fn of_category(&self, category: Category) -> f64 {
        self.categories.get(&category).copied().unwrap_or(0.0)
    }

    pub fn of_function(&self, function: Function<'_>) -> f64 {
        let functions: &HashMap<Function<'_>, f64> = &self.functions;
        functions.get(&function).copied().unwrap_or(0.0)
    }
}
