//! Multiplies a draft's lists out to points.

use indexmap::IndexSet;
use ringlab_engine::options::{BACKEND, DURATION};
use ringlab_engine::param::{Params, Value};
use ringlab_engine::{BACKENDS, Entry, Result};

use super::draft::{Draft, Setting, Settings};
use super::{Point, VARIANT};

/// The window of a sweep's trials, where neither a time nor a count was given.
const SWEEP_DURATION: &str = "2s";

/// A setting with its values read.
struct Axis {
    setting: Setting,
    values: Vec<Value>,
    /// The backend whose option it is. It multiplies only that backend's points.
    owner: Option<&'static str>,
}

/// The axes of one variant, or of an experiment without variants.
struct Grid {
    variant: Option<Value>,
    axes: Vec<Axis>,
}

/// A draft whose values have been read. Its size is known before any point is made.
pub(super) struct Sweep {
    workload: Entry,
    grids: Vec<Grid>,
}

impl Sweep {
    pub(super) fn new(draft: &Draft) -> Result<Self> {
        let workload = draft.workload;
        let mut grids = Vec::new();
        for variant in &draft.variants {
            let mut settings = draft.settings.clone();
            settings.overlay(&variant.settings, &workload);
            grids.push(Grid::new(Some(variant.name.as_str().into()), &settings, &workload)?);
        }
        if grids.is_empty() {
            grids.push(Grid::new(None, &draft.settings, &workload)?);
        }
        Ok(Self { workload, grids })
    }

    pub(super) fn size(&self) -> usize {
        self.grids.iter().map(Grid::size).fold(0, usize::saturating_add)
    }

    /// Each setting, and whether any point has it.
    pub(super) fn settings(&self) -> impl Iterator<Item = (&Setting, bool)> {
        self.grids.iter().flat_map(|grid| {
            let is_used = |axis: &Axis| grid.backends().iter().any(|name| axis.applies_to(name));
            grid.axes.iter().map(move |axis| (&axis.setting, is_used(axis)))
        })
    }

    /// The names that tell points apart, in the order given.
    pub(super) fn swept(&self) -> Vec<String> {
        let mut names = IndexSet::new();
        for grid in &self.grids {
            names.extend(grid.variant.as_ref().map(|_| VARIANT.to_owned()));
            let backends = grid.backends();
            let varies = |axis: &&Axis| {
                axis.values.len() > 1 && backends.iter().any(|name| axis.applies_to(name))
            };
            names.extend(grid.axes.iter().filter(varies).map(|axis| axis.setting.name.clone()));
        }
        names.into_iter().collect()
    }

    pub(super) fn points(&self) -> Result<Vec<Point>> {
        let is_sweep = self.size() > 1;
        let count = self.workload.info().count;
        let mut points = Vec::new();
        for grid in &self.grids {
            for mut given in grid.combinations() {
                let has_end = given.get(DURATION.name).is_some()
                    || count.is_some_and(|count| given.get(count.name).is_some());
                if is_sweep && !has_end {
                    given.set(DURATION.name, SWEEP_DURATION.into());
                }
                let params = self.workload.point(&given)?;
                points.push(Point { variant: grid.variant.clone(), params, skipped: None });
            }
        }
        Ok(points)
    }
}

impl Grid {
    fn new(variant: Option<Value>, settings: &Settings, workload: &Entry) -> Result<Self> {
        let mut axes = Vec::new();
        for setting in settings.iter() {
            let param = setting.param(workload).expect("an overlay keeps only parameters");
            let (values, owner) = (setting.values(param)?, owner_of(param.name));
            axes.push(Axis { setting: setting.clone(), values, owner });
        }
        Ok(Self { variant, axes })
    }

    fn backends(&self) -> Vec<String> {
        match self.axes.iter().find(|axis| axis.setting.name == BACKEND.name) {
            Some(axis) => axis.values.iter().map(Value::to_string).collect(),
            None => BACKEND.default.into_iter().map(str::to_owned).collect(),
        }
    }

    fn size(&self) -> usize {
        let size_on = |backend: &String| {
            let axes = self.axes.iter().filter(|axis| axis.setting.name != BACKEND.name);
            let axes = axes.filter(|axis| axis.applies_to(backend));
            axes.map(|axis| axis.values.len()).fold(1, usize::saturating_mul)
        };
        self.backends().iter().map(size_on).fold(0, usize::saturating_add)
    }

    /// The first axis varies slowest, and backends' options fastest.
    fn combinations(&self) -> Vec<Params> {
        let shared = self.axes.iter().filter(|axis| axis.owner.is_none());
        let options = self.axes.iter().filter(|axis| axis.owner.is_some());
        shared.chain(options).fold(vec![Params::default()], |partial, axis| {
            partial.into_iter().flat_map(|given| axis.extend(given)).collect()
        })
    }
}

impl Axis {
    fn applies_to(&self, backend: &str) -> bool {
        self.owner.is_none_or(|owner| owner == backend)
    }

    fn extend(&self, given: Params) -> Vec<Params> {
        if !self.applies_to(given.text(&BACKEND).or(BACKEND.default).unwrap_or_default()) {
            return vec![given];
        }
        let with = |value: &Value| {
            let mut given = given.clone();
            given.set(&self.setting.name, value.clone());
            given
        };
        self.values.iter().map(with).collect()
    }
}

/// The backend that has an option of this name.
pub(super) fn owner_of(name: &str) -> Option<&'static str> {
    let owner = BACKENDS.iter().find(|info| info.params.iter().any(|param| param.name == name));
    owner.map(|info| info.name)
}
