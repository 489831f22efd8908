//! Finding out together that no datagram is under way any more.
//!
//! In the drain nobody sends. Each core adds what it has sent and not seen arrive or drop to one
//! sum, and keeps its part up to date. Once all have joined, that sum is what is still under way.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use ringlab_engine::Nanos;

const POLL: Nanos = 1_000_000;

/// Polls with nothing under way, in which a duplicate would still show.
const LINGER: u32 = 2;
/// The time between those, which every trial pays.
const LINGER_POLL: Nanos = 200_000;

/// Polls without any change, after which the rest counts as lost. Polls are counted, and not
/// time, so that a process that stood still doesn't give up before it has looked.
const POLLS_UNTIL_LOST: u32 = 1000;

#[derive(Default)]
pub(super) struct InFlight {
    sum: AtomicI64,
    joined: AtomicUsize,
}

#[derive(Default)]
pub(super) struct Drain {
    /// This core's part of the sum, once it has joined.
    part: Option<i64>,
    /// The sum when last seen, and for how many polls it has been that.
    seen: (i64, u32),
    next_poll: Nanos,
}

impl Drain {
    /// Brings this core's part up to date, and says when to call again.
    pub fn update(&mut self, all: &InFlight, cores: usize, part: i64, now: Nanos) -> Nanos {
        let earlier = self.part.replace(part);
        if earlier != Some(part) {
            all.sum.fetch_add(part - earlier.unwrap_or(0), SeqCst);
        }
        if earlier.is_none() {
            all.joined.fetch_add(1, SeqCst);
        }
        let is_due = now >= self.next_poll;
        if is_due {
            self.next_poll = now + if self.seen.1 < LINGER { LINGER_POLL } else { POLL };
        }
        if all.joined.load(SeqCst) == cores {
            let (sum, (last, polls)) = (all.sum.load(SeqCst), self.seen);
            // Below zero the counts are wrong already, and more arrivals must not prolong the wait.
            let sum = sum.max(0);
            self.seen = (sum, if sum == last { polls + u32::from(is_due) } else { 0 });
        }
        self.next_poll
    }

    pub fn is_over(&self) -> bool {
        let (sum, polls) = self.seen;
        polls >= if sum == 0 { LINGER } else { POLLS_UNTIL_LOST }
    }
}
