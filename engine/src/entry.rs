//! A workload with its type erased, which is all that the harness knows of it.

use crate::metric::{self, Metric};
use crate::options::{BACKEND, COMMON, CORES, CPUS, DURATION, WARMUP};
use crate::param::{Param, Params, Value};
use crate::{BACKENDS, Error, Info, Report, Result, Workload, backend, cpu, trial};

/// A workload that can be checked and run from its parameters alone.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    info: Info,
    check: fn(&Params) -> Result<()>,
    run: fn(&Params, u64) -> Result<Report>,
}

impl Entry {
    /// The entry for a workload.
    pub const fn of<W: Workload>() -> Self {
        Self { info: W::INFO, check: trial::check::<W>, run: trial::run::<W> }
    }

    /// The workload's name, and its own parameters and metrics.
    pub fn info(&self) -> &Info {
        &self.info
    }

    /// Every parameter that it takes: the common ones, its own, and those of all backends.
    pub fn params(&self) -> impl Iterator<Item = &'static Param> + use<> {
        COMMON.iter().chain(self.info.params).chain(BACKENDS.iter().flat_map(|info| info.params))
    }

    /// Every metric of its trials, the headline first.
    pub fn metrics(&self) -> impl Iterator<Item = Metric> + use<> {
        self.info.metrics.iter().copied().chain(metric::common())
    }

    /// Completes `given` to a point: adds the defaults, and leaves out other backends' options.
    pub fn point(&self, given: &Params) -> Result<Params> {
        let is_given = |name: &str| given.get(name).is_some();
        let backend = given.text(&BACKEND).or(BACKEND.default).unwrap_or_default();
        let own = backend::info(backend)?.params;
        let params = || COMMON.iter().chain(self.info.params).chain(own);
        let mut point = Params::default();
        for param in params() {
            let rival = params().find(|other| {
                let paired =
                    param.instead_of == Some(other.name) || other.instead_of == Some(param.name);
                paired && is_given(other.name)
            });
            let value = match (given.get(param.name), rival) {
                (Some(_), Some(rival)) => {
                    let (one, other) = (param.flag(), rival.flag());
                    return Err(Error::Usage(format!(
                        "--{one} and --{other} are alternatives; give only one of them"
                    )));
                }
                (Some(value), None) => Some(value.clone()),
                (None, Some(_)) => None,
                (None, None) => self.default_of(param, given)?,
            };
            if let Some(value) = value {
                point.set(param.name, value);
            }
        }
        Ok(point)
    }

    /// Completes a point from names and values as a user would type them.
    pub fn parse_point(&self, given: &[(&str, &str)]) -> Result<Params> {
        let mut params = Params::default();
        for &(name, text) in given {
            let param = self.params().find(|param| param.name == name).ok_or_else(|| {
                Error::Usage(format!("{} has no parameter '{name}'", self.info.name))
            })?;
            params.set(name, param.parse(text).map_err(Error::Usage)?);
        }
        self.point(&params)
    }

    fn default_of(&self, param: &Param, given: &Params) -> Result<Option<Value>> {
        let counted = self.info.count.is_some() && given.get(DURATION.name).is_none();
        let text = match param.name {
            name if name == CORES.name => {
                let listed = given.text(&CPUS).map(cpu::parse_list).transpose();
                let cores = listed.map_err(Error::Usage)?.map_or(1, |cpus| cpus.len());
                return Ok(Some(Value::Number(cores as u64)));
            }
            name if name == DURATION.name => (!counted).then_some("2s"),
            name if name == WARMUP.name => Some(if counted { "0" } else { "500ms" }),
            _ => param.default,
        };
        text.map(|text| param.parse(text).map_err(Error::Usage)).transpose()
    }

    /// Says whether a point can run here, without running it. It opens no network socket.
    ///
    /// Call it from a thread that is not pinned.
    pub fn check(&self, point: &Params) -> Result<()> {
        (self.check)(point)
    }

    /// Runs one trial of a point. CPU time and memory are the process's, so give it a fresh one.
    ///
    /// An error means that there are no figures. A trial that has figures and went wrong comes
    /// back as a report with a [`failure`](Report::failure).
    pub fn run(&self, point: &Params, seed: u64) -> Result<Report> {
        (self.run)(point, seed)
    }
}
