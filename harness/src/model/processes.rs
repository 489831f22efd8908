//! What statistics need of a record's `processes`: the cores under test, and each host's share.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{ProcessSettings, Settings, figure};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct CoreFigures {
    pub(crate) work_share: Option<f64>,
    pub(crate) idle_share: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) connections: Option<f64>,
}

/// One host's part in a trial that has several.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct HostFigures {
    pub(crate) host: String,
    pub(crate) role: String,
    pub(crate) operations: Option<f64>,
    /// Of the operations of its role.
    pub(crate) work_share: Option<f64>,
    #[serde(flatten)]
    pub(crate) own: OwnFigures,
}

/// The metrics of a process that show how its host fared.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct OwnFigures {
    #[serde(default, deserialize_with = "figure::number")]
    pub(crate) elapsed_ns: Option<f64>,
    #[serde(default, deserialize_with = "figure::number")]
    pub(crate) latency_p99_ns: Option<f64>,
    #[serde(default, deserialize_with = "figure::number")]
    pub(crate) cpu_per_op_ns: Option<f64>,
    #[serde(default, deserialize_with = "figure::number")]
    pub(crate) idle_share: Option<f64>,
}

impl OwnFigures {
    pub(super) const NAMES: [&str; 4] =
        ["elapsed_ns", "latency_p99_ns", "cpu_per_op_ns", "idle_share"];
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Process {
    role: String,
    host: String,
    metrics: OwnFigures,
    cores: Vec<Core>,
    settings: Settings,
}

#[derive(Deserialize)]
struct Core {
    #[serde(default, deserialize_with = "figure::number")]
    operations: Option<f64>,
    #[serde(default, deserialize_with = "figure::number")]
    work_share: Option<f64>,
    #[serde(default, deserialize_with = "figure::number")]
    idle_share: Option<f64>,
    #[serde(default, deserialize_with = "figure::number")]
    connections: Option<f64>,
}

impl Process {
    fn operations(&self) -> Option<f64> {
        self.cores.iter().map(|core| core.operations).sum()
    }
}

fn of_role<'a>(all: &'a [Process], role: &'a str) -> impl Iterator<Item = &'a Process> {
    all.iter().filter(move |own| own.role == role)
}

/// Gives a process's share of the operations of its role.
fn shares(all: &[Process]) -> impl Fn(&Process) -> Option<f64> {
    let mut totals: HashMap<&str, Option<f64>> = HashMap::new();
    for own in all {
        let total = totals.entry(&own.role).or_insert(Some(0.0));
        *total = total.zip(own.operations()).map(|(total, more)| total + more);
    }
    move |own| Some(own.operations()? / totals[own.role.as_str()].filter(|&total| total > 0.0)?)
}

/// Those of the first role, which is the one under test, on all its hosts.
pub(crate) fn cores(all: &[Process]) -> Vec<CoreFigures> {
    let Some(Process { role, .. }) = all.first() else { return Vec::new() };
    let is_spread = of_role(all, role).nth(1).is_some();
    let share = shares(all);
    let each = |own: &Process| {
        let part = if is_spread { share(own) } else { Some(1.0) };
        let figures = |core: &Core| CoreFigures {
            work_share: part.and_then(|part| {
                if part == 0.0 { Some(0.0) } else { Some(part * core.work_share?) }
            }),
            idle_share: core.idle_share,
            connections: core.connections,
        };
        own.cores.iter().map(figures).collect::<Vec<_>>()
    };
    of_role(all, role).flat_map(each).collect()
}

/// There are none unless a process has some.
pub(crate) fn settings(all: &[Process]) -> Vec<ProcessSettings> {
    if all.iter().all(|own| own.settings.is_empty()) {
        return Vec::new();
    }
    let of = |own: &Process| ProcessSettings {
        role: own.role.clone(),
        host: own.host.clone(),
        changed: own.settings.clone(),
    };
    all.iter().map(of).collect()
}

/// A trial on one host has none.
pub(crate) fn hosts(all: &[Process]) -> Vec<HostFigures> {
    if all.iter().all(|own| own.host == all[0].host) {
        return Vec::new();
    }
    let share = shares(all);
    let figures = |own: &Process| HostFigures {
        host: own.host.clone(),
        role: own.role.clone(),
        operations: own.operations(),
        work_share: share(own),
        own: own.metrics,
    };
    all.iter().map(figures).collect()
}
