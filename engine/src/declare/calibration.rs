//! Trials that a point needs before it can be measured, such as one to find a capacity.

use crate::metric::Metrics;
use crate::param::Params;
use crate::{Result, Warning};

/// One such trial. It is recorded, and left out of statistics.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Calibration {
    /// What to run. It needs no calibration itself.
    pub point: Params,
    /// Tells apart trials of one point.
    pub nth: u32,
    /// Whether one trial serves a whole experiment. If not, it belongs to one round of one point.
    pub shared: bool,
}

/// Runs a calibration, or finds that it has been run, and gives its metrics.
pub type Calibrate<'a> = dyn FnMut(&Calibration) -> Result<Metrics> + 'a;

/// What stands as a point's trial.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// A new trial of this point, in which every value is settled.
    Run(Params),
    /// This calibration, which has been run, with a warning that only the others could show.
    Adopt(Calibration, Option<Warning>),
}

/// About how many calibrations a point takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CalibrationCount {
    /// Those that it shares with all points of the same baseline.
    pub shared: u32,
    /// Those in each round, beyond the one trial that every point has.
    pub each_round: u32,
}
