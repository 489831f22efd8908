//! A run to a precision: how long it may take, and how each point's rounds ended.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Experiment, Plan, Point, Timing, Trials};

/// The share within which two points count as the same, without `--margin` or `--precision`.
pub(crate) const DEFAULT_MARGIN: f64 = 0.05;
const BUDGET_PER_POINT: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Stop {
    pub(crate) cause: StopCause,
    pub(crate) rounds: usize,
    /// How long a round of its group took, with its share of the long trials.
    pub(crate) round_ns: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StopCause {
    Precision,
    Budget,
    /// The run has all the trials that one may have.
    TrialLimit,
    /// The point is skipped or fails, or the judged metric is 0 or unknown, so it has no ratio.
    #[serde(other)]
    NoFigure,
}

impl Plan {
    /// How long the run may take, if any experiment has a precision.
    pub(crate) fn budget(&self) -> Option<Duration> {
        let own = self.experiments.iter().filter(|own| own.precision.is_some()).map(|own| {
            let points = own.points.iter().filter(|point| point.skipped.is_none()).count();
            own.budget_ns.map_or(BUDGET_PER_POINT * points as u32, Duration::from_nanos)
        });
        let sum = own.reduce(|sum, more| sum + more)?;
        Some(self.budget_ns.map_or(sum, Duration::from_nanos))
    }

    /// That of a pilot, and of a shared calibration beside trials whose timing a pilot picks. The
    /// window is a twentieth of a point's budget, within bounds, and a whole number of 10 ms.
    pub(crate) fn pilot_timing(&self) -> Timing {
        let points = self.points().filter(|point| point.skipped.is_none()).count().max(1);
        let share = self.budget().map_or(Duration::MAX, |budget| budget / points as u32 / 20);
        let tens = (share.as_millis() / 10).clamp(10, 50) as u64;
        Timing::of_ms(2 * tens, 10 * tens)
    }
}

impl Experiment {
    pub(crate) fn margin(&self) -> f64 {
        self.margin.or(self.precision.map(|precision| 2.0 * precision)).unwrap_or(DEFAULT_MARGIN)
    }

    /// Whether rounds are still to be run for its precision.
    pub(crate) fn is_open(&self) -> bool {
        self.precision.is_some() && self.points.iter().any(|point| point.stop.is_none())
    }

    /// How many trials a point is to have. Until a precision has stopped it, that is the least.
    pub(crate) fn planned_trials(&self, point: &Point, trials: &Trials) -> usize {
        match (self.precision, point.stop) {
            (None, _) => self.rounds,
            (Some(_), Some(stop)) => stop.rounds,
            (Some(_), None) => self.rounds.max(rounds_in(trials) + 1),
        }
    }
}

/// How many rounds there are up to a point's last trial.
pub(crate) fn rounds_in(trials: &Trials) -> usize {
    trials.last_key_value().map_or(0, |(round, _)| round.saturating_add(1))
}
