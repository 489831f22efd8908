//! The updates that some watcher has yet to see, and how long those before them took.

use std::collections::VecDeque;
use std::ops::Range;

use ringlab_engine::Nanos;
use ringlab_engine::histogram::{self, Histogram};

pub(super) struct Propagation {
    watchers: usize,
    /// The number of the first of `pending`. Updates are numbered from 0.
    first: u64,
    pending: VecDeque<Pending>,
    /// From sending an update until the last watcher had it.
    pub times: Histogram,
}

struct Pending {
    /// When it was sent, if that was in the window.
    sent: Option<Nanos>,
    last_seen: Nanos,
    unseen_by: usize,
}

impl Propagation {
    pub fn new(watchers: usize) -> Self {
        Self { watchers, first: 0, pending: VecDeque::new(), times: histogram::empty(3) }
    }

    /// Enters the next update, before any watcher can see it.
    pub fn expect(&mut self, sent: Option<Nanos>) {
        if self.watchers > 0 {
            self.pending.push_back(Pending { sent, last_seen: 0, unseen_by: self.watchers });
        }
    }

    /// One watcher has these updates, unless some of them were never sent.
    pub fn see(&mut self, updates: Range<u64>, now: Nanos) -> Option<()> {
        for number in updates {
            let update = self.pending.get_mut(number.checked_sub(self.first)? as usize)?;
            (update.last_seen, update.unseen_by) =
                (update.last_seen.max(now), update.unseen_by - 1);
        }
        while let Some(&Pending { sent, last_seen, unseen_by: 0 }) = self.pending.front() {
            if let Some(sent) = sent {
                self.times.saturating_record(last_seen - sent);
            }
            self.pending.pop_front();
            self.first += 1;
        }
        Some(())
    }

    pub fn outstanding(&self) -> usize {
        self.pending.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_takes_as_long_as_its_last_watcher() {
        let mut propagation = Propagation::new(2);
        for sent in [None, Some(100), Some(200)] {
            propagation.expect(sent);
        }
        propagation.see(0..2, 150).unwrap();
        propagation.see(0..3, 700).unwrap();
        assert_eq!(propagation.outstanding(), 1);
        propagation.see(2..3, 650).unwrap();
        assert_eq!(
            (propagation.times.len(), propagation.times.min(), propagation.times.max()),
            (2, 500, 600)
        );
        assert_eq!(propagation.see(3..4, 800), None);
    }
}
