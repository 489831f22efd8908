//! How a point's good trials become one figure for each metric, in a report and in a comparison.

use std::collections::HashMap;

use ringlab_engine::histogram::{self, Histogram};
use ringlab_engine::{Error, Result};

use super::failures;
use crate::model::{Experiment, Metric, Trial};
use crate::stats;

const LATENCY: &str = "latency";

/// What is read off the merged histograms, which are too large to keep for every point.
#[derive(Default)]
pub(crate) struct Pool<'a> {
    percentiles: HashMap<&'a str, f64>,
    /// Whether the only trial has no histogram, so that its stored percentiles are used. With
    /// several trials that would be wrong, as a median of percentiles is no percentile.
    has_own_latencies: bool,
}

impl<'a> Pool<'a> {
    pub(crate) fn of(experiment: &'a Experiment, good: &[&Trial]) -> Result<Self> {
        let latency = merged_latency(good)?;
        let has_own_latencies = latency.is_none() && good.len() == 1;
        let mut histograms = HashMap::from([(LATENCY, latency)]);
        let mut percentiles = HashMap::new();
        for metric in &experiment.metrics {
            let (name, quantile) = match (&metric.percentile, metric.quantile) {
                (Some((name, quantile)), _) => (name.as_str(), *quantile),
                (None, Some(quantile)) => (LATENCY, quantile),
                (None, None) => continue,
            };
            if !histograms.contains_key(name) {
                histograms.insert(name, merged(good, name)?);
            }
            let figure =
                histograms[name].as_ref().and_then(|all| histogram::quantile(all, quantile));
            percentiles.extend(figure.map(|ns| (metric.name.as_str(), ns as f64)));
        }
        Ok(Self { percentiles, has_own_latencies })
    }

    /// A percentile of all trials together, the mean of failures, or else the median of `trials`.
    pub(crate) fn figure(&self, metric: &Metric, trials: &[f64]) -> Option<f64> {
        if metric.percentile.is_some() || metric.quantile.is_some() && !self.has_own_latencies {
            self.percentiles.get(metric.name.as_str()).copied()
        } else if metric.vetoes {
            failures::mean(trials)
        } else {
            stats::median(trials.iter().copied())
        }
    }
}

pub(crate) fn merged_latency(trials: &[&Trial]) -> Result<Option<Histogram>> {
    merged(trials, LATENCY)
}

fn merged(trials: &[&Trial], name: &str) -> Result<Option<Histogram>> {
    let mut merged: Option<Histogram> = None;
    for trial in trials {
        let Some(encoded) = trial.histograms.get(name) else { continue };
        let damaged = |problem: String| {
            Error::Usage(format!(
                "the {name} histogram on line {} of trials.jsonl is damaged ({problem}); delete \
                 that line",
                trial.line
            ))
        };
        let own = histogram::decode(encoded).map_err(damaged)?;
        match &mut merged {
            Some(merged) => merged.add(own).map_err(|error| damaged(error.to_string()))?,
            None => merged.insert(own).auto(true),
        }
    }
    Ok(merged)
}
