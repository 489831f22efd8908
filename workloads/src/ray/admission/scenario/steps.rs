//! What each of the scenario's steps waits for, and what fails it.

use std::fmt;

use super::CallCounts;
use super::call::{BACKPRESSURE, ScriptedCall};
use crate::ray::endpoints::Occupancy;

/// A part of a step, in their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Substep {
    Holding,
    Blocking,
    Lingering,
    Bursting,
    Refusing,
    Releasing,
    Clearing,
}

/// How a set of calls stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub unsent: usize,
    pub pending: usize,
    pub ok: usize,
    pub refused: usize,
    pub failed: usize,
}

/// All that a step looks at.
#[derive(Debug, Clone, Copy)]
pub(super) struct Observation {
    pub first: Tally,
    pub burst: Tally,
    /// Only what was asked for since the substep began.
    pub endpoint: Option<Occupancy>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Finding {
    Met,
    NotYet,
    /// No waiting can mend it.
    Broken,
}

impl Tally {
    pub fn of(calls: &[ScriptedCall]) -> Self {
        let mut tally = Self::default();
        for call in calls.iter().filter(|call| call.is_offered()) {
            *match call.end() {
                None if call.is_sent() => &mut tally.pending,
                None => &mut tally.unsent,
                Some(_) if call.is_ok() => &mut tally.ok,
                Some(_) if call.is_refused() => &mut tally.refused,
                Some(_) => &mut tally.failed,
            } += 1;
        }
        tally
    }
}

impl Substep {
    pub fn next(self) -> Option<Self> {
        match self {
            Self::Holding => Some(Self::Blocking),
            Self::Blocking => Some(Self::Lingering),
            Self::Lingering => Some(Self::Bursting),
            Self::Bursting => Some(Self::Refusing),
            Self::Refusing => Some(Self::Releasing),
            Self::Releasing => Some(Self::Clearing),
            Self::Clearing => None,
        }
    }

    /// The number that Ray's test has for it.
    pub fn step(self) -> u64 {
        match self {
            Self::Holding | Self::Blocking | Self::Lingering => 1,
            Self::Bursting => 2,
            Self::Refusing => 3,
            Self::Releasing => 4,
            Self::Clearing => 5,
        }
    }

    pub fn expectation(self, CallCounts { held, burst, queued }: CallCounts) -> String {
        let refused = burst - queued;
        match self {
            Self::Holding => "an idle endpoint that holds its calls".to_owned(),
            Self::Blocking => format!("{held} of the first calls to be blocked in the endpoint"),
            Self::Lingering => format!("{held} of the first calls to be pending still after 0.1 s"),
            Self::Bursting => format!("a burst of {burst} to be sent"),
            Self::Refusing => format!(
                "{refused} of the burst to end with RESOURCE_EXHAUSTED \"{BACKPRESSURE}\", and {queued} to wait"
            ),
            Self::Releasing => {
                format!("{held} of the first calls and {queued} of the burst to end OK")
            }
            Self::Clearing => "no call to be left in the endpoint".to_owned(),
        }
    }

    pub fn judge(
        self,
        CallCounts { held, burst, queued }: CallCounts,
        seen: Observation,
    ) -> Finding {
        let (first, later, refused) = (seen.first, seen.burst, burst - queued);
        let holds = |ongoing: usize, queued: usize| {
            let (ongoing, queued) = (ongoing as u64, queued as u64);
            seen.endpoint == Some(Occupancy { ongoing, queued, held: true })
        };
        let is_released = matches!(self, Self::Releasing | Self::Clearing);
        if first.failed + first.refused + later.failed > 0
            || later.refused > refused
            || (first.ok + later.ok > 0 && !is_released)
        {
            return Finding::Broken;
        }
        let is_met = match self {
            Self::Holding | Self::Clearing => holds(0, 0),
            Self::Blocking | Self::Lingering => holds(held, 0),
            Self::Bursting => later.unsent == 0,
            Self::Refusing => later.refused == refused && holds(held, queued),
            Self::Releasing => (first.ok, later.ok) == (held, queued),
        };
        if is_met { Finding::Met } else { Finding::NotYet }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { unsent, pending, ok, refused, failed } = *self;
        let counts = [
            (unsent, "unsent"),
            (pending, "pending"),
            (ok, "OK"),
            (refused, "refused"),
            (failed, "failed"),
        ];
        let seen = counts.iter().filter(|(count, _)| *count > 0);
        let seen: Vec<String> = seen.map(|(count, state)| format!("{count} {state}")).collect();
        f.write_str(&if seen.is_empty() { "none made".to_owned() } else { seen.join(", ") })
    }
}

impl fmt::Display for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "first calls: {}; burst: {}", self.first, self.burst)?;
        let Some(Occupancy { ongoing, queued, held }) = self.endpoint else { return Ok(()) };
        let held = if held { "held" } else { "not held" };
        write!(f, "; endpoint: {ongoing} ongoing, {queued} queued, {held}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_refusals_pass_the_third_step() {
        let judge = |refused, ok, queued| {
            let seen = Observation {
                first: Tally { pending: 1, ..Tally::default() },
                burst: Tally { pending: 10 - refused - ok, refused, ok, ..Tally::default() },
                endpoint: Some(Occupancy { ongoing: 1, queued, held: true }),
            };
            Substep::Refusing.judge(CallCounts { held: 1, burst: 10, queued: 1 }, seen)
        };
        assert_eq!(judge(9, 0, 1), Finding::Met);
        assert_eq!([judge(8, 0, 2), judge(9, 0, 0)], [Finding::NotYet; 2]);
        assert_eq!([judge(10, 0, 0), judge(9, 1, 1)], [Finding::Broken; 2]);
    }
}
