//! What one trial found.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::histogram::{self, Histogram};
use crate::metric::Metric;
use crate::{Interval, Nanos, Role, Warning, WarningKind};

/// The figures of one trial, and what was in effect while they were taken.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Report {
    /// Why the figures can't be used, if they can't.
    #[doc(hidden)]
    pub failure: Option<String>,
    /// What a reader must know before using them.
    #[doc(hidden)]
    pub warnings: Vec<Warning>,
    /// Figures by name. One that is undefined is null.
    #[doc(hidden)]
    pub metrics: Map<String, Value>,
    /// What the machine made of the parameters.
    #[doc(hidden)]
    pub effective: Map<String, Value>,
    /// Each core's own figures.
    #[doc(hidden)]
    pub cores: Vec<CoreFigures>,
    /// Where its threads ran.
    #[doc(hidden)]
    pub threads: Vec<PinnedThread>,
    /// Where each of the host's CPUs spent the window, whoever was charged for it.
    #[doc(hidden)]
    pub host_cpus: Vec<CpuFigures>,
    /// Histograms by name, as [`crate::histogram::encode`] writes them.
    #[doc(hidden)]
    pub histograms: IndexMap<String, String>,
    /// The window, cut into parts.
    #[doc(hidden)]
    pub intervals: Vec<Interval>,
    /// What the process did when, if a trace was asked for.
    #[doc(hidden)]
    pub trace: Vec<Span>,
    /// The name of the process's host, for [`Entry::combine`](crate::Entry::combine) to put on its
    /// warnings, failure, cores and threads. The harness sets it, or the address stands in.
    #[doc(hidden)]
    pub host: Option<String>,
    /// How far into its window the process started.
    #[doc(hidden)]
    pub late_ns: Nanos,
    /// How long after the start of its warm-up it heard of that.
    #[doc(hidden)]
    pub start_delay_ns: Nanos,
    /// Equal for processes under one running kernel.
    pub(crate) kernel: Option<String>,
    /// The part and the whole of each ratio, which add up over hosts as the ratios don't.
    pub(crate) fractions: IndexMap<String, [f64; 2]>,
    /// Whether it is a generator's that ended with no answer from other hosts.
    pub(crate) is_cut_off: bool,
    /// See [`Self::attach`].
    pub(crate) attachment: Value,
}

/// One core's share of the window. The fields are those of records.
#[doc(hidden)]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CoreFigures {
    pub core: usize,
    pub cpu: usize,
    pub operations: u64,
    pub work_share: Option<f64>,
    /// The streams that it ever had.
    pub connections: u64,
    pub idle_ns: Option<Nanos>,
    pub idle_share: Option<f64>,
    pub cpu_ns: Nanos,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

/// Where one CPU spent the window.
#[doc(hidden)]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CpuFigures {
    pub cpu: usize,
    pub elapsed_ns: Nanos,
    pub busy_ns: Nanos,
    pub irq_ns: Nanos,
    pub softirq_ns: Nanos,
    pub steal_ns: Nanos,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

/// One of a core's threads, with its CPU and NUMA node.
#[doc(hidden)]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PinnedThread {
    pub kind: ThreadKind,
    pub core: usize,
    pub cpu: usize,
    pub node: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
}

#[doc(hidden)]
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadKind {
    Worker,
    Sqpoll,
}

/// What [`Report::set`] takes: a number, or an `Option` of one. Whole numbers stay exact.
#[derive(Debug, Clone)]
pub struct Figure(Value);

macro_rules! figures_from {
    ($($number:ty),*) => {$(
        impl From<$number> for Figure {
            fn from(number: $number) -> Self {
                Self(number.into())
            }
        }
    )*};
}

figures_from!(u32, u64, usize, i32, i64, f64);

impl<T: Into<Self>> From<Option<T>> for Figure {
    fn from(figure: Option<T>) -> Self {
        figure.map_or(Self(Value::Null), Into::into)
    }
}

/// One piece of a core's work, in a trace.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Span {
    /// What it was.
    pub name: Cow<'static, str>,
    /// Whose it was.
    pub core: usize,
    /// Its start, from the start of the window.
    pub start_ns: Nanos,
    /// Its length.
    pub elapsed_ns: Nanos,
}

impl Span {
    /// It allocates nothing.
    pub fn new(name: &'static str, core: usize, start_ns: Nanos, elapsed_ns: Nanos) -> Self {
        Self { name: name.into(), core, start_ns, elapsed_ns }
    }
}

impl Report {
    /// Sets a metric. `None`, NaN and infinity all become null.
    pub fn set(&mut self, metric: &Metric, figure: impl Into<Figure>) {
        self.metrics.insert(metric.name.to_owned(), figure.into().0);
    }

    /// A metric's figure, unless it is null or was never set.
    pub fn get(&self, metric: &Metric) -> Option<f64> {
        metric.among(&self.metrics)
    }

    /// Sets a metric to exactly what it is in another report, such as the server's.
    pub fn copy(&mut self, metric: &Metric, from: &Self) {
        self.set(metric, Figure(from.metrics.get(metric.name).cloned().unwrap_or_default()));
    }

    /// Adds a warning, which says what a reader must know before using the figures.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warn_as(WarningKind::Workload, warning);
    }

    /// Fails the trial. The first cause is kept, as later ones tend to follow from it.
    pub fn fail(&mut self, cause: impl Into<String>) {
        self.failure.get_or_insert_with(|| cause.into());
    }
}

#[doc(hidden)]
impl Report {
    /// Like [`Self::get`] for a whole number, which stays exact.
    pub fn count(&self, metric: &Metric) -> Option<u64> {
        self.metrics.get(metric.name)?.as_u64()
    }

    /// Hands a struct of the workload's to its [`conclude`](crate::Workload::conclude). No record
    /// has it.
    pub fn attach(&mut self, findings: &impl Serialize) {
        self.attachment = serde_json::to_value(findings).expect("plain data has a JSON form");
    }

    /// What was [attached](Self::attach), if anything.
    pub fn attached<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(&self.attachment).ok()
    }

    /// Records list the threads among the effective values.
    pub(crate) fn with_threads_in_effect(mut self) -> Self {
        self.set_effective("threads", serde_json::json!(self.threads));
        self
    }

    /// Sets a metric to `part / whole`, and keeps both for merging it over hosts.
    pub fn set_ratio(&mut self, metric: &Metric, part: f64, whole: f64) {
        self.set(metric, part / whole);
        self.keep_fraction(metric.name, part, whole);
    }

    /// Keeps a ratio that is no metric, for [`Workload::conclude`](crate::Workload::conclude).
    pub fn keep_fraction(&mut self, name: &str, part: f64, whole: f64) {
        self.fractions.insert(name.to_owned(), [part, whole]);
    }

    /// A ratio that was kept, over all hosts in a merged report.
    pub fn fraction(&self, name: &str) -> Option<f64> {
        self.fractions.get(name).map(|[part, whole]| part / whole).filter(|ratio| ratio.is_finite())
    }

    /// The two sums that were kept under a name, over all hosts in a merged report.
    pub fn sums(&self, name: &str) -> Option<[f64; 2]> {
        self.fractions.get(name).copied()
    }

    /// Stores a histogram unless it is empty, and sets those of `metrics` that are read off it.
    pub fn set_histogram(&mut self, name: &str, samples: &Histogram, metrics: &[Metric]) {
        for metric in metrics {
            if let Some((_, quantile)) = metric.percentile.filter(|&(own, _)| own == name) {
                self.set(metric, histogram::quantile(samples, quantile));
            }
        }
        if !samples.is_empty() {
            self.histograms.insert(name.to_owned(), histogram::encode(samples));
        }
    }

    /// Notes what was really in effect.
    pub fn set_effective(&mut self, name: &str, value: impl Into<Value>) {
        self.effective.insert(name.to_owned(), value.into());
    }

    /// Adds a warning of a particular kind.
    pub fn warn_as(&mut self, kind: WarningKind, message: impl Into<String>) {
        self.warnings.push(Warning::new(kind, message));
    }
}
