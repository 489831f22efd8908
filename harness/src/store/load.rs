//! Reads a stored run, and sorts its trials under the plan's points.

use std::collections::HashMap;
use std::collections::btree_map::Entry;
use std::path::Path;

use indexmap::IndexSet;
use ringlab_engine::param;
use ringlab_engine::{Error, Result, WarningKind};
use serde::Deserialize;
use serde_json::Value;

use super::{Calibrations, JOURNAL_FILE, Warn, lines, refuse_newer, without_bom};
use crate::model::bounds::MOST_TRIALS;
use crate::model::figure::{self, Figure};
use crate::model::processes::{self, Process};
use crate::model::{Experiment, Extra, FORMAT, Manifest, Run, Status, Trial, with_kinds};
use crate::text;

type OnDamage<'a> = dyn FnMut(Error) -> Result<()> + 'a;

/// A line of `trials.jsonl`. Fields that are not named here are skipped unread.
#[derive(Deserialize)]
struct Line {
    format: u64,
    workload: String,
    experiment: Option<String>,
    variant: Option<param::Value>,
    calibration: Option<Calibration>,
    round: usize,
    status: Status,
    cause: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default)]
    warning_kinds: Vec<WarningKind>,
    params: HashMap<String, Value>,
    #[serde(default)]
    metrics: HashMap<String, Figure>,
    effective: Option<Effective>,
    #[serde(default)]
    processes: Vec<Process>,
    histograms: Option<HashMap<String, Value>>,
}

#[derive(Deserialize)]
struct Calibration {
    kind: Option<Extra>,
}

#[derive(Deserialize)]
struct Effective {
    cores: Option<usize>,
    #[serde(default, deserialize_with = "figure::number")]
    rate: Option<f64>,
    client_request_sha256: Option<String>,
}

impl Run {
    pub(crate) fn load(folder: &Path, warn: Warn) -> Result<Self> {
        Self::read(folder, warn, &mut Err)
    }

    /// Reads on past damaged lines, and says what is wrong with each.
    pub(crate) fn salvage(folder: &Path, warn: Warn) -> Result<(Self, Vec<Error>)> {
        let mut damage = Vec::new();
        let run = Self::read(folder, warn, &mut |fault| {
            damage.push(fault);
            Ok(())
        })?;
        Ok((run, damage))
    }

    fn read(folder: &Path, warn: Warn, damaged: &mut OnDamage<'_>) -> Result<Self> {
        let mut run = Self::new(folder.to_owned(), Manifest::read(folder)?);
        let experiments = &run.manifest.plan.experiments;
        let indexes: Vec<PointIndex<'_>> = experiments.iter().map(PointIndex::new).collect();
        let (mut strays, mut repeats) = (Vec::new(), Vec::new());

        let path = lines::path_in(folder);
        run.intact_length = read_records(&path, warn, damaged, |number, line, json| {
            let trials = match line.calibration.as_ref().map(|own| own.kind) {
                None => &mut run.trials,
                Some(Some(Extra::Long)) => &mut run.long_trials,
                Some(Some(Extra::Pilot | Extra::Empty)) => return,
                Some(None) => return run.calibration_lines.push((number, json.to_vec())),
            };
            let found = indexes
                .iter()
                .zip(0..)
                .find_map(|(own, at): (_, usize)| Some((at, own.find(&line)?)));
            // Rounds to a precision are counted from the records.
            let is_in_range = |&(at, _): &(usize, _)| {
                line.round < MOST_TRIALS || experiments[at].precision.is_none()
            };
            let Some((experiment, point)) = found.filter(is_in_range) else {
                return strays.push(number);
            };
            if let Entry::Vacant(free) = trials[experiment][point].entry(line.round) {
                free.insert(line.into_trial(number, &experiments[experiment]));
            } else {
                repeats.push(number);
            }
        })?;
        for (lines, fault) in
            [(strays, "matches no point of the plan"), (repeats, "repeats a trial")]
        {
            if let Some(first) = lines.first() {
                let count = text::counted(lines.len(), "such line");
                warn(&format!("{}, line {first} {fault}; {count} left out", path.display()));
            }
        }
        run.read_profiles(warn).or_else(damaged)?;
        Ok(run)
    }

    pub(crate) fn calibrations(&self) -> Result<Calibrations> {
        let mut calibrations = Calibrations::default();
        for (number, json) in &self.calibration_lines {
            calibrations.keep(serde_json::from_slice(json).map_err(|error| {
                Error::Usage(format!(
                    "{}, line {number} is no calibration's record ({error}); delete that line",
                    self.folder.join(JOURNAL_FILE).display()
                ))
            })?);
        }
        Ok(calibrations)
    }
}

/// Hands `take` each record with its line's number and text. Returns the length without a torn end.
fn read_records(
    path: &Path,
    warn: Warn,
    damaged: &mut OnDamage<'_>,
    mut take: impl FnMut(usize, Line, &[u8]),
) -> Result<u64> {
    // Broken JSON is a torn record if it is the last one, and damage otherwise.
    let (mut length, mut broken) = (0, None);
    lines::each(path, |number, bytes| {
        let json = without_bom(bytes).trim_ascii();
        let place = || format!("{}, line {number}", path.display());
        if !json.is_empty() {
            broken.take().map_or(Ok(()), &mut *damaged)?;
            match serde_json::from_slice::<Line>(json) {
                Ok(line) if line.format <= FORMAT => take(number, line, json),
                Ok(_) => refuse_newer(json, &place())?,
                Err(error) => {
                    refuse_newer(json, &place())?;
                    let fault = Error::Usage(format!(
                        "{} is no trial's record ({error}); mend or delete that line",
                        place()
                    ));
                    if error.is_data() { damaged(fault)? } else { broken = Some(fault) }
                }
            }
        }
        if broken.is_none() {
            length += bytes.len() as u64;
        }
        Ok(())
    })?;
    if broken.is_some() {
        warn(&format!("the last line of {} is torn, and is left out", path.display()));
    }
    Ok(length)
}

impl Line {
    fn into_trial(self, line: usize, experiment: &Experiment) -> Trial {
        let figure = |name| self.metrics.get(name).and_then(|figure: &Figure| figure.0);
        // A later version may store another type here, so that is damage only if a metric needs it.
        let text = |(name, value)| match value {
            Value::Null => None,
            Value::String(text) => Some((name, text)),
            other => Some((name, other.to_string())),
        };
        Trial {
            line,
            status: self.status,
            cause: self.cause,
            warnings: with_kinds(self.warnings, &self.warning_kinds),
            figures: experiment.metrics.iter().map(|metric| figure(&metric.name)).collect(),
            core_count: self.effective.as_ref().and_then(|effective| effective.cores),
            rate: self.effective.as_ref().and_then(|effective| effective.rate),
            request_sha256: self.effective.and_then(|effective| effective.client_request_sha256),
            cores: processes::cores(&self.processes),
            hosts: processes::hosts(&self.processes),
            settings: processes::settings(&self.processes),
            histograms: self.histograms.into_iter().flatten().filter_map(text).collect(),
        }
    }
}

/// Finds a record's point by its variant and the parameters that the plan knows.
struct PointIndex<'a> {
    experiment: &'a Experiment,
    names: IndexSet<&'a str>,
    points: HashMap<Vec<Option<param::Value>>, usize>,
}

impl<'a> PointIndex<'a> {
    fn new(experiment: &'a Experiment) -> Self {
        let all = || experiment.points.iter();
        let names: IndexSet<&str> =
            all().flat_map(|point| point.params.iter()).map(|(name, _)| name).collect();
        let keys = all().map(|point| {
            let values = names.iter().map(|name| point.params.get(name).cloned());
            values.chain([point.variant.clone()]).collect()
        });
        let points = keys.zip(0..).collect();
        Self { experiment, names, points }
    }

    fn find(&self, line: &Line) -> Option<usize> {
        let is_foreign = line.workload != self.experiment.workload
            || line.experiment.as_ref().is_some_and(|name| *name != self.experiment.name);
        if is_foreign {
            return None;
        }
        let value = |name: &&str| param::Value::deserialize(line.params.get(*name)?).ok();
        let key: Vec<_> = self.names.iter().map(value).chain([line.variant.clone()]).collect();
        self.points.get(&key).copied()
    }
}
