//! Controlled delay: a queue may absorb a burst, and may not stand.
//!
//! A router's CoDel drops ever more often until senders slow down. An open loop never does, so this
//! drops every call that has waited for the target, for as long as the queue stands.

use ringlab_engine::Nanos;

pub(super) const TARGET: Nanos = 5_000_000;
pub(super) const INTERVAL: Nanos = 100_000_000;

#[derive(Debug, Default)]
pub(super) struct Codel {
    /// An interval after the queue was last empty.
    stands_from: Nanos,
    /// An interval after the last drop. A queue that drops have emptied still stands.
    stands_until: Nanos,
}

impl Codel {
    pub fn note_first_waiter(&mut self, now: Nanos) {
        self.stands_from = now + INTERVAL;
    }

    pub fn note_drop(&mut self, now: Nanos) {
        self.stands_until = self.stands_until.max(now + INTERVAL);
    }

    /// When a call that is still waiting is to be dropped.
    pub fn drop_time(&self, arrival: Nanos) -> Nanos {
        let late = arrival + TARGET;
        if late < self.stands_until { late } else { late.max(self.stands_from) }
    }
}
