//! Multiplies a draft's lists out to points.

use indexmap::IndexSet;
use ringlab_engine::options::{
    BACKEND, CLIENT_BACKEND, CLIENT_PREFIX, DURATION, SERVER, TARGET, WARMUP,
};
use ringlab_engine::param::{AUTO, Param, Params, Value};
use ringlab_engine::{BACKENDS, Entry, ParamRule, Result};

use super::draft::{Draft, Setting};
use crate::model::bounds::{self, MOST_TRIALS};
use crate::model::{Piloted, Point, VARIANT, is_auto};

/// The window of a sweep's trials, where neither a time nor a count was given.
const SWEEP_DURATION: &str = "2s";

/// A setting with its values read.
struct Axis {
    setting: Setting,
    values: Vec<Value>,
    /// A backend's option multiplies only the points that use that backend.
    owner: Option<Owner>,
    workload: Entry,
}

/// The backend that an option belongs to, and the parameter that chooses it for the option's side.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub(super) chooser: &'static Param,
    pub(crate) backend: &'static str,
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
    /// `points` counts those of the whole plan, so that no more is read once there are too many.
    pub(super) fn new(draft: &Draft, points: &mut usize) -> Result<Self> {
        let workload = draft.workload;
        let mut grid = |variant, settings: &[Setting]| {
            if *points > MOST_TRIALS {
                return Err(bounds::too_many_trials(None));
            }
            let grid = Grid::new(variant, settings, &workload)?;
            *points = points.saturating_add(grid.size());
            Ok(grid)
        };
        let mut grids = Vec::new();
        for variant in &draft.variants {
            grids.push(grid(Some(variant.name.as_str().into()), &variant.laid_over(draft))?);
        }
        if grids.is_empty() {
            grids.push(grid(None, &draft.settings)?);
        }
        Ok(Self { workload, grids })
    }

    pub(super) fn has_mode(&self, name: &str) -> bool {
        self.workload.mode().is_some_and(|(mode, _)| mode.name == name)
    }

    /// The flag for the mode that takes the option `name`, if no point has that mode.
    pub(super) fn missing_mode(&self, name: &str) -> Option<String> {
        let (mode, paired) = self.workload.mode()?;
        let is_known = self.workload.params().any(|param| param.name == name);
        let is_taken =
            self.grids.iter().flat_map(Grid::sides).any(|given| self.workload.takes(name, &given));
        (is_known && !is_taken).then(|| format!("--{} {paired}", mode.flag()))
    }

    pub(super) fn size(&self) -> usize {
        self.grids.iter().map(Grid::size).fold(0, usize::saturating_add)
    }

    /// About how many bytes of text its points would hold.
    pub(super) fn text_bytes(&self) -> usize {
        let of_grid = |grid: &Grid| {
            let values = grid.axes.iter().map(|axis| &axis.values[0]).chain(&grid.variant);
            let texts = values.filter(|value| matches!(value, Value::Text(_) | Value::List(_)));
            grid.size() * texts.map(|text| text.to_string().len()).sum::<usize>()
        };
        self.grids.iter().map(of_grid).sum()
    }

    /// Each setting, and whether any point has it.
    pub(super) fn settings(&self) -> impl Iterator<Item = (&Setting, bool)> {
        self.grids.iter().flat_map(|grid| {
            let is_used = |axis: &Axis| grid.sides().iter().any(|given| axis.applies_to(given));
            grid.axes.iter().map(move |axis| (&axis.setting, is_used(axis)))
        })
    }

    /// A warning for each list that may be meant as one value, and each command meant for a shell.
    pub(super) fn ambiguities(&self) -> impl Iterator<Item = String> {
        self.settings().filter_map(|(setting, _)| {
            let doubt = setting.param(&self.workload)?.doubt(&setting.text);
            let doubt = doubt.map(|doubt| setting.error(doubt).to_string());
            doubt.or_else(|| setting.command_doubt(&self.workload))
        })
    }

    /// Each command that its points have from a file, after its place.
    pub(super) fn commands_of_file(&self) -> impl Iterator<Item = String> {
        self.settings().filter_map(|(setting, _)| {
            let (place, param) = (setting.place.as_ref()?, setting.command_param(&self.workload)?);
            Some(format!("{place}: {}: {}", param.name, setting.text))
        })
    }

    /// The names that tell points apart, in the order given.
    pub(super) fn swept(&self) -> Vec<String> {
        let mut names = IndexSet::new();
        for grid in &self.grids {
            names.extend(grid.variant.as_ref().map(|_| VARIANT.to_owned()));
            let sides = grid.sides();
            let varies = |axis: &&Axis| {
                axis.values.len() > 1 && sides.iter().any(|given| axis.applies_to(given))
            };
            names.extend(grid.axes.iter().filter(varies).map(|axis| axis.setting.name.clone()));
        }
        names.into_iter().collect()
    }

    pub(super) fn points(&self, has_precision: bool) -> Result<Vec<Point>> {
        let is_sweep = self.size() > 1;
        let count = self.workload.info().count;
        let mut points = Vec::new();
        for grid in &self.grids {
            for mut given in grid.combinations() {
                let has_end = given.get(DURATION.name).is_some()
                    || count.is_some_and(|count| given.get(count.name).is_some());
                let is_free = |param, given: &Params| {
                    self.workload.rule_for(param, given) == ParamRule::AsDeclared
                };
                if (is_sweep || has_precision) && !has_end && is_free(&DURATION, &given) {
                    given.set(
                        DURATION.name,
                        if has_precision { AUTO } else { SWEEP_DURATION }.into(),
                    );
                }
                if is_auto(&given, DURATION.name)
                    && given.get(WARMUP.name).is_none()
                    && is_free(&WARMUP, &given)
                {
                    given.set(WARMUP.name, AUTO.into());
                }
                let params = self.workload.point(&given)?;
                let (variant, piloted) =
                    (grid.variant.clone(), Piloted::of(&self.workload, &params));
                points.push(Point {
                    variant,
                    params,
                    skipped: None,
                    piloted,
                    profiled: Vec::new(),
                    stop: None,
                });
            }
        }
        Ok(points)
    }
}

impl Grid {
    fn new(variant: Option<Value>, settings: &[Setting], workload: &Entry) -> Result<Self> {
        let mut axes = Vec::new();
        for setting in settings.iter().filter(|own| !own.is_empty_command(workload)) {
            let param = setting.param(workload).expect("an overlay keeps only parameters");
            let values = setting.values(param)?;
            let owner = Owner::of(param.name).filter(|_| workload.is_backend_option(param.name));
            axes.push(Axis { setting: setting.clone(), values, owner, workload: *workload });
        }
        // The mode decides which of the others apply, so it is chosen first.
        axes.sort_by_key(|axis| !axis.is_mode());
        let mut grid = Self { variant, axes };
        // A list that multiplies no point escapes the limit on points, so it is cut to bound memory.
        let sides = grid.sides();
        for axis in &mut grid.axes {
            if !sides.iter().any(|given| axis.applies_to(given)) {
                axis.values = axis.values[..1].to_vec();
            }
        }
        Ok(grid)
    }

    /// Each choice of the mode, the server and of both sides' backends, which decides what options apply.
    fn sides(&self) -> Vec<Params> {
        cross(self.axes.iter().filter(|axis| axis.chooses_side()))
    }

    fn size(&self) -> usize {
        let size_with = |given: &Params| {
            let axes = self.axes.iter().filter(|axis| !axis.chooses_side());
            let axes = axes.filter(|axis| axis.applies_to(given));
            axes.map(|axis| axis.values.len()).fold(1, usize::saturating_mul)
        };
        self.sides().iter().map(size_with).fold(0, usize::saturating_add)
    }

    /// The first axis varies slowest, and backends' options fastest.
    fn combinations(&self) -> Vec<Params> {
        let shared = self.axes.iter().filter(|axis| axis.owner.is_none());
        let options = self.axes.iter().filter(|axis| axis.owner.is_some());
        cross(shared.chain(options))
    }
}

fn cross<'a>(axes: impl Iterator<Item = &'a Axis>) -> Vec<Params> {
    axes.fold(vec![Params::default()], |partial, axis| {
        partial.into_iter().flat_map(|given| axis.extend(given)).collect()
    })
}

impl Axis {
    /// A `server` is like a mode, in that it decides whether there is a backend.
    fn is_mode(&self) -> bool {
        let is_server =
            |param: &Param| param.name == SERVER.name && param.name == self.setting.name;
        self.workload.mode().is_some_and(|(mode, _)| mode.name == self.setting.name)
            || self.workload.command_params().any(is_server)
    }

    fn chooses_side(&self) -> bool {
        self.is_mode()
            || [BACKEND.name, CLIENT_BACKEND.name, TARGET.name]
                .contains(&self.setting.name.as_str())
    }

    fn applies_to(&self, given: &Params) -> bool {
        self.workload.takes(&self.setting.name, given)
            && self.owner.is_none_or(|Owner { chooser, backend }| {
                // A target has no backend. The option is kept, for the workload to refuse it by name.
                let is_misplaced = chooser.name == BACKEND.name && given.get(TARGET.name).is_some();
                is_misplaced || given.text(chooser).or(chooser.default) == Some(backend)
            })
    }

    fn extend(&self, given: Params) -> Vec<Params> {
        if !self.applies_to(&given) {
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

impl Owner {
    pub(crate) fn of(option: &str) -> Option<Self> {
        let (chooser, name) = match option.strip_prefix(CLIENT_PREFIX) {
            Some(name) => (&CLIENT_BACKEND, name),
            None => (&BACKEND, option),
        };
        let info = BACKENDS.iter().find(|info| info.params.iter().any(|own| own.name == name))?;
        Some(Self { chooser, backend: info.name })
    }
}
