//! What one point's trials say. Only those that ended well count.

use std::collections::HashMap;
use std::{panic, thread};

use ringlab_engine::Result;

use super::notes::{self, Note, NoteKind};
use super::{Failures, Pool};
use crate::model::{CoreFigures, Experiment, Host, HostFigures, OwnFigures, Status, Trial, Trials};
use crate::stats::{self, Sample};

/// Fewer trials than this are not worth a thread.
const TRIALS_PER_THREAD: usize = 500;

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
    pub(crate) notes: Vec<Note>,
    pub(crate) failures: Failures,
}

/// Merging histograms is most of a large report's time, so the points are shared among the CPUs.
pub(super) fn of_points(
    experiment: &Experiment,
    points: &[Trials],
    hosts: &[Host],
) -> Result<Vec<Summary>> {
    let trials: usize = points.iter().map(Trials::len).sum();
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    let threads = (trials / TRIALS_PER_THREAD).clamp(1, cpus);
    let summarise = |part: &[Trials]| -> Vec<Result<Summary>> {
        part.iter().map(|trials| Summary::of(experiment, trials, hosts)).collect()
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
    fn of(experiment: &Experiment, trials: &Trials, hosts: &[Host]) -> Result<Self> {
        let with = |status| trials.values().filter(move |trial| trial.status == status);
        let good: Vec<&Trial> = with(Status::Ok).collect();
        let pool = Pool::of(experiment, &good)?;
        let (mut figures, mut samples) = (Vec::new(), Vec::new());
        for (index, metric) in experiment.metrics.iter().enumerate() {
            let own: Vec<f64> = good.iter().filter_map(|trial| trial.figures[index]).collect();
            figures.push(pool.figure(metric, &own));
            samples.push(Sample::of(own));
        }

        let mut notes = notes::gather(trials.values(), hosts);
        let core_count = good.first().and_then(|trial| trial.core_count);
        let counts_agree = good.iter().all(|trial| trial.core_count == core_count);
        if !counts_agree {
            let text = "its trials ran on different numbers of cores";
            notes.push(Note::new(NoteKind::Warning, text, good.len()));
        }
        if good.windows(2).any(|pair| pair[0].request_sha256 != pair[1].request_sha256) {
            let text = "its trials sent different requests, as the file of --request-body changed";
            notes.push(Note::new(NoteKind::Warning, text, good.len()));
        }
        let failed = with(Status::Failed).count();
        let failures = Failures::of(experiment, [good.len(), failed], |metric| {
            let index = experiment.metrics.iter().position(|own| own.name == metric.name);
            good.iter().filter_map(|trial| trial.figures[index?]).collect()
        });
        let statuses = [Status::Ok, Status::Failed, Status::Skipped];
        Ok(Self {
            status: statuses.into_iter().find(|&status| with(status).next().is_some()),
            ok: good.len(),
            failed,
            skipped: with(Status::Skipped).count(),
            figures,
            samples,
            core_count: core_count.filter(|_| counts_agree),
            rate: stats::median(good.iter().filter_map(|trial| trial.rate)),
            cores: core_medians(&good),
            hosts: host_medians(&good),
            notes,
            failures,
        })
    }

    pub(crate) fn trials(&self) -> usize {
        self.ok + self.failed + self.skipped
    }
}

fn core_medians(trials: &[&Trial]) -> Vec<CoreFigures> {
    let median = |core: usize, figure: fn(&CoreFigures) -> Option<f64>| {
        stats::median(trials.iter().filter_map(|trial| figure(trial.cores.get(core)?)))
    };
    let medians = |core| CoreFigures {
        work_share: median(core, |figures| figures.work_share),
        idle_share: median(core, |figures| figures.idle_share),
        connections: median(core, |figures| figures.connections),
    };
    (0..trials.iter().map(|trial| trial.cores.len()).max().unwrap_or(0)).map(medians).collect()
}

/// All trials of a point have the same hosts, in the same roles.
fn host_medians(trials: &[&Trial]) -> Vec<HostFigures> {
    let mut by_host: HashMap<&str, Vec<&HostFigures>> = HashMap::new();
    for own in trials.iter().flat_map(|trial| &trial.hosts) {
        by_host.entry(&own.host).or_default().push(own);
    }
    let medians = |first: &HostFigures| {
        let all = &by_host[first.host.as_str()];
        let median = |figure: fn(&HostFigures) -> Option<f64>| {
            stats::median(all.iter().filter_map(|own| figure(own)))
        };
        HostFigures {
            operations: median(|host| host.operations),
            work_share: median(|host| host.work_share),
            own: OwnFigures {
                elapsed_ns: median(|host| host.own.elapsed_ns),
                latency_p99_ns: median(|host| host.own.latency_p99_ns),
                cpu_per_op_ns: median(|host| host.own.cpu_per_op_ns),
                idle_share: median(|host| host.own.idle_share),
            },
            ..first.clone()
        }
    };
    trials.first().map_or(Vec::new(), |trial| trial.hosts.iter().map(medians).collect())
}
