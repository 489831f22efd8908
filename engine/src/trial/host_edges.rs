//! When the host's counters are read. That takes a CPU for a while, and so happens outside the window.

use crate::Nanos;
use crate::host::{Sample, Sampler};

/// How long before the window they are read, and how long after a brief one.
pub(super) const MARGIN: Nanos = 1_000_000;

#[derive(Default)]
enum State {
    #[default]
    Unscheduled,
    Before {
        due: Nanos,
    },
    Within {
        start: Sample,
    },
    After {
        start: Sample,
        due: Nanos,
    },
    Done {
        growth: Sample,
    },
}

#[derive(Default)]
pub(super) struct HostEdges {
    sampler: Sampler,
    /// The requests under way at the end of a brief window are enough to show in its percentiles,
    /// so the reading lets them finish.
    margin_after: Nanos,
    state: State,
}

impl HostEdges {
    pub fn new(cpus: &[usize], is_brief: bool) -> Self {
        let margin_after = if is_brief { MARGIN } else { 0 };
        Self { sampler: Sampler::new(cpus), margin_after, state: State::Unscheduled }
    }

    pub fn set_window_start(&mut self, time: Nanos) {
        if let State::Unscheduled = self.state {
            self.state = State::Before { due: time - MARGIN };
        }
    }

    /// A window that ends before the host was first read has no figures for it.
    pub fn end_window(&mut self, now: Nanos) {
        self.state = match std::mem::take(&mut self.state) {
            State::Unscheduled | State::Before { .. } => State::Done { growth: Sample::default() },
            State::Within { start } => State::After { start, due: now + self.margin_after },
            ended => ended,
        };
    }

    pub fn due(&self) -> Option<Nanos> {
        match self.state {
            State::Before { due } | State::After { due, .. } => Some(due),
            _ => None,
        }
    }

    pub fn read_if_due(&mut self, now: Nanos) {
        match &self.state {
            State::Before { due } if now >= *due => {
                self.state = State::Within { start: self.sampler.sample() };
            }
            State::After { start, due } if now >= *due => {
                self.state = State::Done { growth: self.sampler.sample().since(start) };
            }
            _ => {}
        }
    }

    /// Call it once the cores have ended.
    pub fn growth(&self) -> Sample {
        match &self.state {
            State::After { start, .. } => self.sampler.sample().since(start),
            State::Done { growth } => growth.clone(),
            _ => Sample::default(),
        }
    }
}
