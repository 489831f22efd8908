//! One line of `trials.jsonl`, as it is written.

use std::collections::HashMap;
use std::{fmt, iter};

use indexmap::IndexMap;
use jiff::Timestamp;
use ringlab_engine::param::{self, Params};
use ringlab_engine::profile::Samples;
use ringlab_engine::{
    Calibration, CoreFigures, CpuFigures, Interval, Report, Role, Site, Warning, WarningKind,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Experiment, FORMAT, Host, Metric, OwnFigures, Point, RATE, Settings, Slot, Trial};
use crate::text;

type Figures = Map<String, Value>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Ok,
    Failed,
    Skipped,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    format: u64,
    workload: String,
    pub(crate) experiment: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) variant: Option<param::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) calibration: Option<Purpose>,
    pub(crate) round: usize,
    seed: u64,
    pub(crate) started_at: String,
    pub(crate) status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
    warnings: Vec<String>,
    /// One for each of `warnings`. Older records have none.
    #[serde(default)]
    warning_kinds: Vec<WarningKind>,
    pub(crate) params: Params,
    effective: Figures,
    pub(crate) metrics: Figures,
    processes: Vec<Process>,
    hosts: Vec<HostCpus>,
    histograms: IndexMap<String, String>,
    pub(crate) intervals: Vec<Interval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) trace: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Process {
    role: Role,
    host: String,
    metrics: Figures,
    cores: Vec<CoreFigures>,
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    settings: Settings,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct HostCpus {
    host: String,
    cpus: Vec<CpuFigures>,
}

/// What marks a record as that of a calibration.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Purpose {
    nth: u32,
    /// The index of the point that it serves, in its round only. A shared calibration has none.
    pub(crate) point: Option<usize>,
    /// There is none if the workload asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kind: Option<Extra>,
}

/// A trial that the harness adds, and that enters no figure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Extra {
    Long,
    /// Nothing happened in its short window, so it was run again.
    Empty,
    #[serde(other)]
    Pilot,
}

/// How a trial ended.
#[derive(Debug)]
pub(crate) enum Outcome {
    /// It has figures, though it may still have failed.
    Measured(Box<Measurement>),
    Skipped(String),
    Failed(String),
}

#[derive(Debug, Default)]
pub(crate) struct Measurement {
    pub(crate) report: Report,
    /// Each process's own report, the side under test first.
    pub(crate) processes: Vec<(Site, Report)>,
    /// The settings of each that are not as in `run.json`, if they were read.
    pub(crate) settings: Vec<Settings>,
    /// Those of each process that was sampled, with its position in `processes`.
    pub(crate) samples: Vec<(usize, Samples)>,
}

impl Purpose {
    pub(crate) fn of(calibration: &Calibration, slot: &Slot) -> Self {
        let point = (!calibration.shared).then_some(slot.point);
        Self { nth: calibration.nth, point, kind: None }
    }
}

impl Record {
    pub(crate) fn new(
        experiment: &Experiment,
        slot: &Slot,
        started_at: Timestamp,
        names: &[Host],
        outcome: Outcome,
    ) -> Self {
        let (status, cause, Measurement { report, processes, settings, .. }) = match outcome {
            Outcome::Skipped(cause) => (Status::Skipped, Some(cause), Measurement::default()),
            Outcome::Failed(cause) => (Status::Failed, Some(cause), Measurement::default()),
            Outcome::Measured(measured) => {
                let cause = measured.report.failure.clone();
                (if cause.is_some() { Status::Failed } else { Status::Ok }, cause, *measured)
            }
        };
        let host = |host: &Host, cpus: &[CpuFigures]| HostCpus {
            host: host.name.clone(),
            cpus: cpus.to_vec(),
        };
        let hosts = match names {
            [name] if !processes.is_empty() => vec![host(name, &report.host_cpus)],
            _ => processes
                .iter()
                .map(|(site, own)| host(&names[site.host], &own.host_cpus))
                .collect(),
        };
        let mut settings = settings.into_iter();
        let processes = processes.into_iter().map(|(site, own)| Process {
            role: site.role,
            host: names[site.host].name.clone(),
            metrics: own.metrics,
            cores: own.cores,
            settings: settings.next().unwrap_or_default(),
        });
        let point = &experiment.points[slot.point];
        Self {
            format: FORMAT,
            workload: experiment.workload.clone(),
            experiment: experiment.name.clone(),
            variant: point.variant.clone(),
            calibration: None,
            round: slot.round,
            seed: slot.seed,
            started_at: format!("{started_at:.3}"),
            status,
            cause,
            warning_kinds: report.warnings.iter().map(|warning| warning.kind).collect(),
            warnings: report.warnings.into_iter().map(|warning| warning.message).collect(),
            params: point.params.clone(),
            effective: report.effective,
            metrics: report.metrics,
            processes: processes.collect(),
            hosts,
            histograms: report.histograms,
            intervals: report.intervals,
            trace: None,
        }
    }

    pub(crate) fn typed_warnings(&self) -> Vec<Warning> {
        with_kinds(self.warnings.clone(), &self.warning_kinds)
    }

    pub(crate) fn warn(&mut self, more: impl IntoIterator<Item = Warning>) {
        let all = self.typed_warnings().into_iter().chain(more);
        (self.warning_kinds, self.warnings) = all.map(|own| (own.kind, own.message)).unzip();
    }

    /// Marks it as the record of a calibration, which ran with `params`.
    pub(crate) fn into_calibration(self, purpose: Purpose, params: Params) -> Self {
        Self { calibration: Some(purpose), variant: None, params, ..self }
    }

    pub(crate) fn into_extra(self, kind: Extra, slot: &Slot) -> Self {
        let purpose = Purpose { nth: 0, point: Some(slot.point), kind: Some(kind) };
        Self { calibration: Some(purpose), ..self }
    }

    /// Says what a pilot picked, unless the trial has said so itself.
    pub(crate) fn set_effective(&mut self, name: &str, value: &param::Value) {
        self.effective.entry(name).or_insert_with(|| json!(value));
    }

    /// Thousands of trials would be half made of their processes' metrics. So a process keeps those
    /// that tables show, and those that the trial lacks.
    pub(crate) fn trim(&mut self, shown: &[String]) {
        for process in &mut self.processes {
            process.metrics.retain(|name, figure| {
                let is_wanted = shown.contains(name) || OwnFigures::NAMES.contains(&name.as_str());
                !figure.is_null() && (is_wanted || !self.metrics.contains_key(name))
            });
        }
    }

    /// That of an open loop.
    pub(crate) fn rate(&self) -> Option<f64> {
        self.effective.get(RATE)?.as_f64()
    }

    /// As much as the rule for stopping needs.
    pub(crate) fn to_trial(&self, experiment: &Experiment) -> Trial {
        let figure = |metric: &Metric| self.metrics.get(&metric.name)?.as_f64();
        Trial {
            line: 0,
            status: self.status,
            cause: self.cause.clone(),
            warnings: Vec::new(),
            figures: experiment.metrics.iter().map(figure).collect(),
            core_count: None,
            rate: self.rate(),
            request_sha256: None,
            cores: Vec::new(),
            hosts: Vec::new(),
            settings: Vec::new(),
            histograms: HashMap::new(),
        }
    }

    /// Turns a calibration's record into the trial of the point that asked for it.
    pub(crate) fn adopted(self, point: &Point, slot: &Slot) -> Self {
        let (variant, params) = (point.variant.clone(), point.params.clone());
        Self { calibration: None, variant, params, round: slot.round, ..self }
    }
}

/// A record's warnings. Their kinds are unknown unless the record has one for each.
pub(crate) fn with_kinds(messages: Vec<String>, kinds: &[WarningKind]) -> Vec<Warning> {
    let kinds = if kinds.len() == messages.len() { kinds } else { &[] };
    let kinds = kinds.iter().copied().chain(iter::repeat(WarningKind::Unknown));
    kinds.zip(messages).map(|(kind, message)| Warning { kind, message }).collect()
}

/// Equal for warnings with one cause. The words count only where the kind has several causes.
pub(crate) fn warning_key(warning: &Warning) -> (WarningKind, Option<String>) {
    let (kind, words) = warning.group_key();
    (kind, words.as_deref().map(text::shape))
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        })
    }
}
