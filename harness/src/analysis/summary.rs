//! What one point's trials say. Only those that ended well count.

use std::collections::HashMap;
use std::{panic, thread};

use ringlab_engine::histogram::{self, Histogram};
use ringlab_engine::{Error, Result};

use super::trouble::{self, Trouble};
use super::{failures, hosts};
use crate::plan::Experiment;
use crate::stats::Sample;
use crate::store::{CoreFigures, HostFigures, Status, Trial, Trials};

/// Fewer trials than this are not worth a thread.
const TRIALS_PER_THREAD: usize = 500;

/// Figures by the names of their metrics.
pub(crate) type Percentiles<'a> = HashMap<&'a str, f64>;

pub(crate) struct Summary {
    /// `Ok` if any trial was, and `None` before the first.
    pub(crate) status: Option<Status>,
    pub(crate) ok: usize,
    pub(crate) failed: usize,
    pub(crate) skipped: usize,
    /// For each metric: the median, a percentile of the merged histograms, or the mean failures.
    pub(crate) figures: Vec<Option<f64>>,
    /// For each metric, how its trials vary.
    pub(crate) samples: Vec<Option<Sample>>,
    /// How many cores really ran, if all trials agree on it.
    pub(crate) core_count: Option<usize>,
    /// The median of the rates that an open loop ran at.
    pub(crate) rate: Option<f64>,
    /// Each core's medians.
    pub(crate) cores: Vec<CoreFigures>,
    /// Each host's medians, if there are several.
    pub(crate) hosts: Vec<HostFigures>,
    pub(crate) troubles: Vec<Trouble>,
}

/// Merging histograms is most of a large report's time, so the points are shared among the CPUs.
pub(super) fn of_points(experiment: &Experiment, points: &[Trials]) -> Result<Vec<Summary>> {
    let trials: usize = points.iter().map(Trials::len).sum();
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    let threads = (trials / TRIALS_PER_THREAD).clamp(1, cpus);
    let summarise = |part: &[Trials]| -> Vec<Result<Summary>> {
        part.iter().map(|trials| Summary::of(experiment, trials)).collect()
    };
    let mut parts = points.chunks(points.len().div_ceil(threads).max(1));
    let own = parts.next().unwrap_or_default();
    thread::scope(|scope| {
        let helpers: Vec<_> = parts.map(|part| scope.spawn(|| summarise(part))).collect();
        let others = helpers.into_iter().map(thread::ScopedJoinHandle::join);
        let others = others.flat_map(|part| part.unwrap_or_else(|bug| panic::resume_unwind(bug)));
        summarise(own).into_iter().chain(others).collect()
    })
}

impl Summary {
    fn of(experiment: &Experiment, trials: &Trials) -> Result<Self> {
        let with = |status| trials.values().filter(move |trial| trial.status == status);
        let good: Vec<&Trial> = with(Status::Ok).collect();
        let samples: Vec<Option<Sample>> = (0..experiment.metrics.len())
            .map(|metric| Sample::of(good.iter().filter_map(|trial| trial.figures[metric])))
            .collect();
        let latency = merged_latency(&good)?;
        let figures = experiment.metrics.iter().zip(&samples).map(|(metric, sample)| {
            match (metric.quantile, &latency) {
                (Some(quantile), Some(all)) => {
                    histogram::quantile(all, quantile).map(|ns| ns as f64)
                }
                // The median of several percentiles is no percentile.
                (Some(_), None) if good.len() > 1 => None,
                _ => sample.map(|sample| sample.median),
            }
        });
        let mut figures: Vec<Option<f64>> = figures.collect();
        let percentiles = percentiles(experiment, &good)?;
        for (figure, metric) in figures.iter_mut().zip(&experiment.metrics) {
            if metric.percentile.is_some() {
                *figure = percentiles.get(metric.name.as_str()).copied();
            }
        }
        if let Some(metric) = experiment.failure_metric() {
            figures[metric] = failures::mean(trials, metric);
        }

        let mut troubles = trouble::gather(trials);
        let core_count = good.first().and_then(|trial| trial.core_count);
        let counts_agree = good.iter().all(|trial| trial.core_count == core_count);
        if !counts_agree {
            troubles
                .push(Trouble::warning("its trials ran on different numbers of cores", good.len()));
        }
        let statuses = [Status::Ok, Status::Failed, Status::Skipped];
        Ok(Self {
            status: statuses.into_iter().find(|&status| with(status).next().is_some()),
            ok: good.len(),
            failed: with(Status::Failed).count(),
            skipped: with(Status::Skipped).count(),
            figures,
            samples,
            core_count: core_count.filter(|_| counts_agree),
            rate: Sample::of(good.iter().filter_map(|trial| trial.rate)).map(|rates| rates.median),
            cores: core_medians(&good),
            hosts: hosts::medians(&good),
            troubles,
        })
    }

    pub(crate) fn trials(&self) -> usize {
        self.ok + self.failed + self.skipped
    }
}

/// The figures of the metrics that are read off the workload's own histograms, of all trials together.
pub(crate) fn percentiles<'a>(
    experiment: &'a Experiment,
    trials: &[&Trial],
) -> Result<Percentiles<'a>> {
    let (mut histograms, mut figures) = (HashMap::new(), HashMap::new());
    for metric in &experiment.metrics {
        let Some((name, quantile)) = &metric.percentile else { continue };
        if !histograms.contains_key(name) {
            histograms.insert(name, merged(trials, name)?);
        }
        let figure = histograms[name].as_ref().and_then(|all| histogram::quantile(all, *quantile));
        figures.extend(figure.map(|ns| (metric.name.as_str(), ns as f64)));
    }
    Ok(figures)
}

pub(crate) fn merged_latency(trials: &[&Trial]) -> Result<Option<Histogram>> {
    merged(trials, "latency")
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

fn core_medians(trials: &[&Trial]) -> Vec<CoreFigures> {
    let median = |core: usize, figure: fn(&CoreFigures) -> Option<f64>| {
        let values = trials.iter().filter_map(|trial| figure(trial.cores.get(core)?));
        Sample::of(values).map(|sample| sample.median)
    };
    let medians = |core| CoreFigures {
        work_share: median(core, |figures| figures.work_share),
        idle_share: median(core, |figures| figures.idle_share),
        connections: median(core, |figures| figures.connections),
    };
    (0..trials.iter().map(|trial| trial.cores.len()).max().unwrap_or(0)).map(medians).collect()
}
