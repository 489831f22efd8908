//! A stored run in memory, with its trials sorted under the plan's points.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use ringlab_engine::Warning;

use super::{
    CoreFigures, Experiment, HostFigures, Manifest, ProcessSettings, ProfileRecords, Status,
};

/// One point's trials, by round.
pub(crate) type Trials = BTreeMap<usize, Trial>;

pub(crate) struct Run {
    pub(crate) folder: PathBuf,
    pub(crate) manifest: Manifest,
    /// By experiment, then by point.
    pub(crate) trials: Vec<Vec<Trials>>,
    /// The same of the long trials, which check the short ones of a run to a precision.
    pub(crate) long_trials: Vec<Vec<Trials>>,
    /// The same of the profiled trials.
    pub(crate) profiles: Vec<Vec<ProfileRecords>>,
    /// The length of `trials.jsonl` without a torn last line.
    pub(crate) intact_length: u64,
    /// The same of `profiles.jsonl.gz`.
    pub(crate) intact_profiles_length: u64,
    /// The number and the text of each calibration's line. Only a resumed run reads them.
    pub(crate) calibration_lines: Vec<(usize, Vec<u8>)>,
}

/// As much of a record as statistics need.
pub(crate) struct Trial {
    pub(crate) line: usize,
    pub(crate) status: Status,
    pub(crate) cause: Option<String>,
    pub(crate) warnings: Vec<Warning>,
    /// In the order of the experiment's metrics.
    pub(crate) figures: Vec<Option<f64>>,
    pub(crate) core_count: Option<usize>,
    /// The rate that an open loop ran at.
    pub(crate) rate: Option<f64>,
    /// Of the file that `--request-body` names, which each trial reads anew.
    pub(crate) request_sha256: Option<String>,
    pub(crate) cores: Vec<CoreFigures>,
    pub(crate) hosts: Vec<HostFigures>,
    pub(crate) settings: Vec<ProcessSettings>,
    /// By name, and still encoded, which is a twentieth of the size.
    pub(crate) histograms: HashMap<String, String>,
}

impl Trial {
    /// A metric's figure, if the trial ended well.
    pub(crate) fn good(&self, metric: usize) -> Option<f64> {
        self.figures[metric].filter(|_| self.status == Status::Ok)
    }
}

impl Run {
    /// One that has no trial yet.
    pub(crate) fn new(folder: PathBuf, manifest: Manifest) -> Self {
        fn none<T: Default>(manifest: &Manifest) -> Vec<Vec<T>> {
            let of_points = |own: &Experiment| own.points.iter().map(|_| T::default()).collect();
            manifest.plan.experiments.iter().map(of_points).collect()
        }
        Self {
            folder,
            trials: none(&manifest),
            long_trials: none(&manifest),
            profiles: none(&manifest),
            manifest,
            intact_length: 0,
            intact_profiles_length: 0,
            calibration_lines: Vec::new(),
        }
    }

    pub(crate) fn all_trials(&self) -> impl Iterator<Item = &Trial> {
        self.trials.iter().flatten().flat_map(Trials::values)
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.missing() == 0 && self.profile_time_left().is_zero()
    }

    /// How many of the plan's trials have no record. For a precision, that is the least.
    pub(crate) fn missing(&self) -> usize {
        let mut missing = 0;
        for (experiment, trials) in self.manifest.plan.experiments.iter().zip(&self.trials) {
            for (point, trials) in experiment.points.iter().zip(trials) {
                let planned = experiment.planned_trials(point, trials);
                missing += planned - trials.range(..planned).count();
            }
        }
        missing
    }
}
