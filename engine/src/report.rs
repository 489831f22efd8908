//! What one trial found.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::histogram::{self, Histogram};
use crate::metric::Metric;
use crate::{Nanos, Warning, WarningKind};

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
    pub cores: Vec<Map<String, Value>>,
    /// Where each of the host's CPUs spent the window, whoever was charged for it.
    #[doc(hidden)]
    pub host_cpus: Vec<Map<String, Value>>,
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
    /// warnings, failure, cores and threads. Whoever runs the trial sets it, or the address stands in.
    #[doc(hidden)]
    pub host: Option<String>,
    /// How far into its window the process started.
    #[doc(hidden)]
    pub late_ns: Nanos,
    /// Equal for processes under one running kernel.
    pub(crate) kernel: Option<String>,
    /// The part and the whole of each ratio, which add up over hosts as the ratios don't.
    pub(crate) fractions: IndexMap<String, [f64; 2]>,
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

/// One part of the measuring window.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Interval {
    /// Its start, from the start of the window.
    pub start_ns: Nanos,
    /// Its length.
    pub elapsed_ns: Nanos,
    /// The operations in it.
    pub count: u64,
    /// The replies that came in it, where operations count at the time that they were due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed: Option<u64>,
    /// The operations' latencies to one significant digit, if any were measured.
    pub latency: Option<String>,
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

    /// The same of a whole number, which stays exact.
    #[doc(hidden)]
    pub fn count(&self, metric: &Metric) -> Option<u64> {
        self.metrics.get(metric.name)?.as_u64()
    }

    /// Sets a metric to exactly what it is in another report, such as the server's.
    pub fn copy(&mut self, metric: &Metric, from: &Self) {
        self.set(metric, Figure(from.metrics.get(metric.name).cloned().unwrap_or_default()));
    }

    /// Sets a metric to `part / whole`, and keeps both for merging it over hosts.
    #[doc(hidden)]
    pub fn set_ratio(&mut self, metric: &Metric, part: f64, whole: f64) {
        self.set(metric, part / whole);
        self.keep_fraction(metric.name, part, whole);
    }

    /// Keeps a ratio that is no metric, for [`Workload::conclude`](crate::Workload::conclude).
    #[doc(hidden)]
    pub fn keep_fraction(&mut self, name: &str, part: f64, whole: f64) {
        self.fractions.insert(name.to_owned(), [part, whole]);
    }

    /// A ratio that was kept, over all hosts in a merged report.
    #[doc(hidden)]
    pub fn fraction(&self, name: &str) -> Option<f64> {
        self.fractions.get(name).map(|[part, whole]| part / whole).filter(|ratio| ratio.is_finite())
    }

    /// The two sums that were kept under a name, over all hosts in a merged report.
    #[doc(hidden)]
    pub fn sums(&self, name: &str) -> Option<[f64; 2]> {
        self.fractions.get(name).copied()
    }

    /// Stores a histogram unless it is empty, and sets those of `metrics` that are read off it.
    #[doc(hidden)]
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
    #[doc(hidden)]
    pub fn set_effective(&mut self, name: &str, value: impl Into<Value>) {
        self.effective.insert(name.to_owned(), value.into());
    }

    /// Adds a warning, which says what a reader must know before using the figures.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warn_as(WarningKind::Workload, warning);
    }

    /// Adds a warning of a particular kind.
    #[doc(hidden)]
    pub fn warn_as(&mut self, kind: WarningKind, message: impl Into<String>) {
        self.warnings.push(Warning::new(kind, message));
    }

    /// Fails the trial. The first cause is kept, as later ones tend to follow from it.
    pub fn fail(&mut self, cause: impl Into<String>) {
        self.failure.get_or_insert_with(|| cause.into());
    }
}
