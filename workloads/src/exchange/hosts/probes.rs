//! When a core tells the other team's cores how many datagrams it has sent them.
//!
//! A flow's last datagram leaves no gap when it is lost. A busy core soon sends another on every
//! flow, so only a core that has had nothing to send for several round trips probes.

use ringlab_engine::Nanos;

const SHORTEST_WAIT: Nanos = 1_000_000;
const LONGEST_WAIT: Nanos = 100_000_000;

#[derive(Default)]
pub(super) struct Prober {
    /// Each flow's count in its last probe.
    told: Vec<u64>,
    /// The flow that is next in this round.
    cursor: usize,
    /// Whether a round has ended since the last datagram. Its probes may have been lost too.
    repeats: bool,
    wait: Nanos,
    due: Nanos,
    /// A moving average.
    round_trip: Nanos,
}

impl Prober {
    pub fn new(flows: usize) -> Self {
        Self { told: vec![0; flows], wait: SHORTEST_WAIT, ..Self::default() }
    }

    #[inline]
    pub fn note_round_trip(&mut self, took: Nanos) {
        self.round_trip = (15 * self.round_trip + took) / 16;
    }

    /// Puts off probing, as the core has sent datagrams.
    pub fn note_work(&mut self, now: Nanos) {
        self.wait = (4 * self.round_trip).clamp(SHORTEST_WAIT, LONGEST_WAIT);
        (self.due, self.repeats) = (now + self.wait, false);
    }

    /// The next flow to probe, if one is due. `counts` has the datagrams of each.
    pub fn next(&mut self, counts: &[u64], now: Nanos) -> Option<usize> {
        while now >= self.due {
            let flow = self.cursor;
            let is_news = std::mem::replace(&mut self.told[flow], counts[flow]) != counts[flow];
            let is_due = is_news || self.repeats;
            self.cursor = (flow + 1) % counts.len();
            if self.cursor == 0 {
                (self.due, self.repeats) = (now + self.wait, true);
                self.wait = (2 * self.wait).min(LONGEST_WAIT);
            }
            if is_due {
                return Some(flow);
            }
        }
        None
    }
}
