//! The parameters that were given as `auto`, and the values that a pilot picked for them.

use std::time::Duration;

use ringlab_engine::Entry;
use ringlab_engine::options::{DURATION, WARMUP};
use ringlab_engine::param::{AUTO, Params, Value};
use serde::{Deserialize, Serialize};

/// The length of a trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Timing {
    pub(crate) warmup: Duration,
    pub(crate) duration: Duration,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Piloted {
    /// Until the pilot has run, these are the defaults, with which the point is checked.
    pub(crate) values: Params,
    pub(crate) is_picked: bool,
}

impl Timing {
    /// That of a sweep without a precision.
    pub(crate) const DEFAULT: Self = Self::of_ms(500, 2000);

    /// A shorter warm-up would save no time, as a window waits for the last trial's clean-up.
    pub(crate) const SHORTEST: Self = Self::of_ms(10, 20);
    /// A search for a rate must see a backlog grow within each of its trials.
    pub(crate) const SHORTEST_IN_SEARCH: Self = Self::of_ms(50, 300);
    /// A busy core gets 12 to 200 samples in it.
    pub(crate) const SHORTEST_PROFILED: Self = Self::of_ms(10, 50);

    pub(crate) const fn of_ms(warmup: u64, duration: u64) -> Self {
        Self { warmup: Duration::from_millis(warmup), duration: Duration::from_millis(duration) }
    }

    pub(crate) fn max(self, other: Self) -> Self {
        Self { warmup: self.warmup.max(other.warmup), duration: self.duration.max(other.duration) }
    }

    pub(crate) fn length(self) -> Duration {
        self.warmup + self.duration
    }

    /// `params` with this timing, whatever they had.
    pub(crate) fn imposed_on(self, params: &Params) -> Params {
        let mut params = params.clone();
        self.values().iter().for_each(|(name, value)| params.set(name, value.clone()));
        params
    }

    pub(crate) fn values(self) -> Params {
        let mut values = Params::default();
        values.set(DURATION.name, self.duration.into());
        values.set(WARMUP.name, self.warmup.into());
        values
    }
}

impl Piloted {
    /// `None` if the point leaves nothing to a pilot.
    pub(crate) fn of(workload: &Entry, point: &Params) -> Option<Self> {
        let (defaults, mut values) = (Timing::DEFAULT.values(), Params::default());
        for param in workload.params().filter(|own| own.is_piloted && is_auto(point, own.name)) {
            values.set(param.name, defaults.get(param.name).cloned().unwrap_or(Value::Number(1)));
        }
        (values != Params::default()).then_some(Self { values, is_picked: false })
    }
}

pub(crate) fn is_auto(params: &Params, name: &str) -> bool {
    matches!(params.get(name), Some(Value::Text(text)) if text == AUTO)
}

/// `params` with `values` in place of those that are `auto`.
pub(crate) fn resolve(params: &Params, values: &Params) -> Params {
    let mut resolved = params.clone();
    for (name, value) in values.iter().filter(|(name, _)| is_auto(params, name)) {
        resolved.set(name, value.clone());
    }
    resolved
}
