//! How much time a run to a precision has left.

use std::time::{Duration, Instant};

use crate::model::Plan;

pub(super) struct Budget {
    /// A run without a precision has no limit.
    pub(super) total: Duration,
    began: Instant,
    is_given: bool,
    /// By experiment, what is left of a budget of its own.
    own: Vec<Duration>,
}

impl Budget {
    pub(super) fn start(plan: &Plan) -> Self {
        let own = plan.experiments.iter().map(|own| own.budget_ns);
        Self {
            total: plan.budget().unwrap_or(Duration::MAX),
            began: Instant::now(),
            is_given: plan.budget_ns.is_some(),
            own: own.map(|ns| ns.map_or(Duration::MAX, Duration::from_nanos)).collect(),
        }
    }

    /// The default budget is for the points that have a precision, so others don't use it up.
    pub(super) fn around_fixed_rounds<T>(&mut self, run: impl FnOnce() -> T) -> T {
        let (began, outcome) = (Instant::now(), run());
        if !self.is_given {
            self.began += began.elapsed();
        }
        outcome
    }

    pub(super) fn spent(&self) -> Duration {
        self.began.elapsed()
    }

    pub(super) fn left(&self, experiment: usize) -> Duration {
        self.total.saturating_sub(self.spent()).min(self.own[experiment])
    }

    /// The part of what is left that falls to `points` of an experiment, out of `all` in the run.
    pub(super) fn share(&self, experiment: usize, points: usize, all: usize) -> Duration {
        let of_total = self.total.saturating_sub(self.spent()) / all.max(points) as u32;
        (of_total * points as u32).min(self.own[experiment])
    }

    pub(super) fn charge(&mut self, experiment: usize, time: Duration) {
        self.own[experiment] = self.own[experiment].saturating_sub(time);
    }
}
