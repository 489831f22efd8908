//! A rule of `--fail-on-regression`.

use std::fmt;
use std::str::FromStr;

use indexmap::IndexSet;
use ringlab_engine::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Metric;
use crate::text;

/// By how much a metric may be worse.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rule {
    /// `None` is the judged metric within a run, and each workload's headline between runs.
    pub(crate) metric: Option<String>,
    pub(crate) percent: f64,
}

impl Rule {
    /// Refuses a rule for a metric that is not among `known`.
    pub(crate) fn require_known<'m>(&self, known: impl Iterator<Item = &'m Metric>) -> Result<()> {
        let known: IndexSet<&str> = known.map(|metric| metric.name.as_str()).collect();
        let Some(unknown) = self.metric.as_deref().filter(|name| !known.contains(name)) else {
            return Ok(());
        };
        let remedy = text::suggest(unknown, known);
        Err(Error::Usage(format!("--fail-on-regression: there is no metric '{unknown}'; {remedy}")))
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (metric, limit) = text.split_once('=').map_or((None, text), |(a, b)| (Some(a), b));
        let percent = limit.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
        let percent = percent.filter(|percent: &f64| percent.is_finite() && *percent >= 0.0);
        let percent = percent.ok_or("write a percentage, as in 5% or latency_p99_ns=10%")?;
        Ok(Self { metric: metric.map(text::snake_case), percent })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}%", self.metric.as_deref().unwrap_or("headline"), self.percent)
    }
}
