//! One side of a comparison: its runs, and each point's trials in all of them.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use ringlab_engine::Result;
use ringlab_engine::histogram::Histogram;
use serde::Serialize;

use super::identity::{Identities, Identity};
use crate::analysis::profile::Pooled;
use crate::analysis::{self, CostOwner, Failures, Pool, judged, notes};
use crate::model::{
    Detail, Details, Experiment, Host, Metric, Point, ProfileRecords, Run, Status, Trial, Trials,
};

/// A run as the user named it.
pub(crate) struct Input {
    pub(crate) place: String,
    pub(crate) fingerprint: u64,
    pub(crate) run: Run,
    pub(crate) details: Details,
    /// What is wrong with each line that was left out.
    pub(crate) damage: Vec<String>,
}

pub(crate) struct Side<'a> {
    pub(crate) name: String,
    pub(crate) inputs: &'a [Input],
    pub(crate) points: Vec<PooledPoint<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Ok,
    Failed,
    Damaged,
    Skipped,
    NotRun,
}

/// A point, with its trials in each run that has it.
pub(crate) struct PooledPoint<'a> {
    pub(crate) experiment: &'a Experiment,
    pub(crate) point: &'a Point,
    /// Its experiment's name if its run has several, else its workload's.
    pub(crate) group: &'a str,
    /// The parameters that distinguish it from the others of its group, on either side.
    pub(crate) label_params: Vec<String>,
    pub(crate) state: State,
    /// Warnings, and the causes of whatever did not end well.
    pub(crate) notes: Vec<String>,
    pub(crate) ok: usize,
    pub(crate) failed: usize,
    pub(crate) skipped: usize,
    pub(crate) failures: Failures,
    /// The name of the metric that its own run is judged by.
    pub(super) judged: &'a str,
    /// Whether its headline merely repeats the rate that was given.
    pub(crate) restates_rate: bool,
    /// Planned trials that have no record.
    pub(crate) unrecorded: usize,
    pool: Pool<'a>,
    pub(super) identity: Identity<'a>,
    parts: Vec<Part<'a>>,
}

/// A point's trials in one run.
struct Part<'a> {
    input: &'a Input,
    experiment: &'a Experiment,
    point: &'a Point,
    trials: &'a Trials,
    profiles: &'a ProfileRecords,
    judged: &'a str,
    restates_rate: bool,
}

impl<'a> Side<'a> {
    pub(super) fn of(inputs: &'a [Input], identities: &Identities<'_>) -> Self {
        let mut points: IndexMap<(Identity<'a>, usize), Vec<Part<'a>>> = IndexMap::new();
        for input in inputs {
            // A file may measure one point in several experiments or variants. Those stay apart.
            let mut seen: HashMap<Identity<'a>, usize> = HashMap::new();
            let experiments = input.run.manifest.plan.experiments.iter().zip(&input.run.trials);
            for ((experiment, trials), profiles) in experiments.zip(&input.run.profiles) {
                let judged = &experiment.metrics[judged::metric(experiment, trials)].name;
                let is_set = judged::is_throughput_set(experiment, trials);
                for ((point, trials), profiles) in
                    experiment.points.iter().zip(trials).zip(profiles)
                {
                    let identity = identities.of(experiment, point);
                    let nth = *seen.entry(identity.clone()).and_modify(|n| *n += 1).or_default();
                    let restates_rate = is_set && experiment.is_headline_set(point);
                    let part =
                        Part { input, experiment, point, trials, profiles, judged, restates_rate };
                    points.entry((identity, nth)).or_default().push(part);
                }
            }
        }
        let names: IndexSet<&str> =
            inputs.iter().map(|input| input.run.manifest.plan.name.as_str()).collect();
        let hosts = inputs.iter().flat_map(|input| &input.run.manifest.hosts);
        let hosts: Vec<Host> = hosts.cloned().collect();
        let points = points
            .into_iter()
            .map(|((identity, _), parts)| PooledPoint::of(identity, parts, &hosts));
        Self { name: Vec::from_iter(names).join("+"), inputs, points: points.collect() }
    }
}

impl<'a> PooledPoint<'a> {
    fn of(identity: Identity<'a>, parts: Vec<Part<'a>>, hosts: &[Host]) -> Self {
        let Part { input, experiment, point, judged, .. } = parts[0];
        let all = || parts.iter().flat_map(|part| part.trials.values());
        let with = |status| all().filter(|trial| trial.status == status).count();
        let (ok, failed, recorded) = (with(Status::Ok), with(Status::Failed), all().count());
        let mut notes: Vec<String> =
            notes::gather(all(), hosts).iter().map(|own| own.describe(recorded)).collect();
        let planned: usize =
            parts.iter().map(|own| own.experiment.planned_trials(own.point, own.trials)).sum();
        if recorded < planned {
            notes.push(format!("{} of {planned} trials have no record", planned - recorded));
        }
        let (state, pool) = match examine(experiment, &parts) {
            Err(damage) => {
                notes.push(damage.to_string());
                (State::Damaged, None)
            }
            Ok(pool) if ok > 0 => (State::Ok, Some(pool)),
            Ok(_) if failed > 0 => (State::Failed, None),
            Ok(_) if recorded > 0 => (State::Skipped, None),
            Ok(_) => (State::NotRun, None),
        };
        let has_several = input.run.manifest.plan.experiments.len() > 1;
        let group = if has_several { &experiment.name } else { &experiment.workload };
        let failures = Failures::of(experiment, [ok, failed], |metric| {
            parts.iter().flat_map(|part| part.figures(&metric.name)).collect()
        });
        Self {
            experiment,
            point,
            group,
            label_params: Vec::new(),
            state,
            notes,
            ok,
            failed,
            skipped: recorded - ok - failed,
            failures,
            judged,
            restates_rate: parts.iter().all(|part| part.restates_rate),
            unrecorded: planned.saturating_sub(recorded),
            pool: pool.unwrap_or_default(),
            identity,
            parts,
        }
    }

    pub(crate) fn cost_owner(&self, metric: &Metric) -> Option<CostOwner> {
        CostOwner::of(self.experiment, self.point, metric)
    }

    pub(super) fn profiles(&self) -> Pooled<'a> {
        (self.experiment, self.point, self.parts.iter().map(|part| part.profiles).collect())
    }

    pub(crate) fn is_profiled(&self) -> bool {
        self.parts.iter().any(|part| !part.profiles.is_empty())
    }

    /// How many runs have a good trial of it.
    pub(crate) fn runs(&self) -> usize {
        self.parts.iter().filter(|part| part.good().next().is_some()).count()
    }

    /// Whether a run of it is by an old version, which recorded fewer facts and no build.
    pub(super) fn records_less(&self) -> bool {
        self.parts.iter().any(|part| part.input.run.manifest.build.profile.is_none())
    }

    pub(crate) fn details(&self) -> impl Iterator<Item = &'a Detail> {
        self.parts.iter().flat_map(|part| part.good().filter_map(|trial| part.detail(trial)))
    }

    /// Those of all good trials together. A damaged point has none.
    pub(crate) fn latency(&self) -> Option<Histogram> {
        let good: Vec<_> = self.parts.iter().flat_map(Part::good).collect();
        (self.state == State::Ok).then(|| analysis::merged_latency(&good).ok()?)?
    }

    /// A metric's figures in the good trials, run by run.
    pub(crate) fn figures(&self, name: &str) -> Vec<Vec<f64>> {
        self.parts.iter().map(|part| part.figures(name)).collect()
    }

    /// The figure that `ringlab report` shows.
    pub(crate) fn figure(&self, metric: &Metric) -> Option<f64> {
        self.pool.figure(metric, &self.figures(&metric.name).concat())
    }

    pub(super) fn roles(&self) -> IndexSet<&'a str> {
        self.details().flat_map(|detail| &detail.processes).map(|own| own.role.as_str()).collect()
    }

    /// The same as [`Self::figures`], of the process that has `role`.
    pub(super) fn process_figures(&self, role: &str, name: &str) -> Vec<Vec<f64>> {
        let of_trial = |detail: &Detail| {
            // If several processes have the role, none of them represents it.
            let mut processes = detail.processes.iter().filter(|own| own.role == role);
            processes.next().filter(|_| processes.next().is_none())?.metrics.get(name)?.0
        };
        let of_run = |part: &Part<'_>| {
            part.good().filter_map(|trial| of_trial(part.detail(trial)?)).collect()
        };
        self.parts.iter().map(of_run).collect()
    }
}

impl<'a> Part<'a> {
    fn good(&self) -> impl Iterator<Item = &'a Trial> + use<'a> {
        self.trials.values().filter(|trial| trial.status == Status::Ok)
    }

    fn figures(&self, name: &str) -> Vec<f64> {
        let position = self.experiment.metrics.iter().position(|metric| metric.name == name);
        self.good().filter_map(|trial| trial.figures[position?]).collect()
    }

    fn detail(&self, trial: &Trial) -> Option<&'a Detail> {
        self.input.details.get(&trial.line)?.as_ref().ok()
    }
}

impl State {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Damaged => "damaged",
            Self::Skipped => "skipped",
            Self::NotRun => "not run",
        }
    }
}

/// All good trials together, or the first damage among them.
fn examine<'a>(experiment: &'a Experiment, parts: &[Part<'a>]) -> Result<Pool<'a>> {
    for part in parts {
        let mut details = part.good().filter_map(|trial| part.input.details.get(&trial.line));
        if let Some(damage) = details.find_map(|detail| detail.as_ref().err()) {
            return Err(damage.clone());
        }
    }
    let good: Vec<_> = parts.iter().flat_map(Part::good).collect();
    Pool::of(experiment, &good)
}
