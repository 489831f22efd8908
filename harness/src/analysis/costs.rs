//! Which process the costs are of. With a `--target` that is not metered, it is the load generator.

use ringlab_engine::metric;
use ringlab_engine::options::{CLIENT_PREFIX, CORES, SERVER, TARGET, TARGET_PID};
use serde::Serialize;

use crate::model::{Experiment, Metric, Point};

/// The process that a client-and-server workload's costs are of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CostOwner {
    Server,
    Generator,
}

/// The sum over both sides, which only a workload with a client and a server declares.
const BOTH_SIDES: &str = "total_cpu_per_op_ns";

impl CostOwner {
    /// `None` for a workload with one role, whose own parameter may well be called `target`.
    pub(crate) fn of_point(experiment: &Experiment, point: &Point) -> Option<Self> {
        let is_pair = experiment.metrics.iter().rev().any(|metric| metric.name == BOTH_SIDES);
        let has = |name| point.value(name).is_some();
        // A workload's own parameter `server` starts none, and so has no cores.
        let is_started = has(SERVER.name) && has(CORES.name);
        let is_unmetered = has(TARGET.name) && !is_started && !has(TARGET_PID.name);
        is_pair.then_some(if is_unmetered { Self::Generator } else { Self::Server })
    }

    /// `None` also for a metric that is no cost, or whose name says whose it is.
    pub(crate) fn of(experiment: &Experiment, point: &Point, metric: &Metric) -> Option<Self> {
        let name = metric.name.as_str();
        let names_its_owner = name.starts_with(CLIENT_PREFIX) || name == BOTH_SIDES;
        Self::of_point(experiment, point).filter(|_| !names_its_owner && metric::is_resource(name))
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Generator => "generator",
        }
    }
}

/// How many of the figures under one heading are a load generator's costs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GeneratorCosts {
    None,
    Some,
    All,
}

impl GeneratorCosts {
    pub(crate) fn among(owners: impl IntoIterator<Item = Option<CostOwner>>) -> Self {
        let is_generator = |owner| owner == Some(CostOwner::Generator);
        let all: Vec<bool> = owners.into_iter().map(is_generator).collect();
        match (all.contains(&true), all.contains(&false)) {
            (false, _) => Self::None,
            (true, true) => Self::Some,
            (true, false) => Self::All,
        }
    }

    /// Among all the points of an experiment.
    pub(crate) fn of(experiment: &Experiment, metric: &Metric) -> Self {
        Self::among(experiment.points.iter().map(|point| CostOwner::of(experiment, point, metric)))
    }
}
