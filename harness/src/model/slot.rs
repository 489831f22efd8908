//! The trials of a plan, and how long they will take.

use std::time::Duration;

use ringlab_engine::options::SETTLE;

use super::{Experiment, Plan};

/// One trial of a plan: a point in a round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot {
    pub(crate) experiment: usize,
    pub(crate) point: usize,
    pub(crate) round: usize,
    /// The same for all points of a round, so that they are compared on the same payloads.
    pub(crate) seed: u64,
    pub(crate) calibrations: Forecast,
}

/// The calibrations that are expected to run just before a trial.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Forecast {
    pub(crate) trials: u32,
    pub(crate) each: Duration,
}

/// The number and expected time of some trials, without those of skipped points.
#[derive(Debug, Default)]
pub(crate) struct TimeEstimate {
    /// Trials with a duration.
    pub(crate) timed: usize,
    /// Their warm-ups, windows and pauses together.
    pub(crate) time: Duration,
    /// Trials that run to a count, whose time depends on the machine.
    pub(crate) counted: usize,
    /// About how many of the timed trials are calibrations.
    pub(crate) calibrations: usize,
    /// How long the rounds for a precision may take, which the other fields leave out.
    pub(crate) budget: Option<Duration>,
    /// That of the profiled trials, which they leave out too.
    pub(crate) profiles: Duration,
}

impl TimeEstimate {
    pub(crate) fn of(plan: &Plan, slots: &[Slot]) -> Self {
        let is_open = plan.experiments.iter().any(Experiment::is_open);
        let mut estimate = Self { budget: plan.budget().filter(|_| is_open), ..Self::default() };
        let points = slots.iter().map(|slot| &plan.experiments[slot.experiment].points[slot.point]);
        let points = points.filter(|point| point.skipped.is_none());
        let first_pause = points.clone().next().and_then(|first| first.params.duration(&SETTLE));
        for point in points {
            match point.length() {
                Some(length) => {
                    estimate.timed += 1;
                    estimate.time += length;
                }
                None => estimate.counted += 1,
            }
        }
        for Forecast { trials, each } in slots.iter().map(|slot| slot.calibrations) {
            estimate.calibrations += trials as usize;
            estimate.time += each * trials;
        }
        estimate.timed += estimate.calibrations;
        // No pause comes before the first trial.
        estimate.time = estimate.time.saturating_sub(first_pause.unwrap_or_default());
        estimate
    }
}
