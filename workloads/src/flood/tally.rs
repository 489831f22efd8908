//! What has arrived of a session: each flow's order, duplicates and jitter.

use ringlab_engine::Nanos;

use super::wire::{FIRST_NUMBER, Header, TALLY, distance};

/// How far back all flows together, and any one, remember which numbers have come.
const ALL_HISTORY: usize = 1 << 22;
const LEAST_HISTORY: usize = 1 << 8;
const MOST_HISTORY: usize = 1 << 16;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Tally {
    /// Each datagram once, and those of them that came in the window.
    pub received: u64,
    pub in_window: u64,
    pub duplicates: u64,
    /// Those that came after one with a higher number, as in RFC 4737.
    pub reordered: u64,
    /// Those of them that came too late to tell whether they had come before.
    pub too_late: u64,
    /// The sum of the jitter at each arrival in the window, and how many those were.
    pub jitter: u64,
    pub jitter_samples: u64,
    /// What the server's sockets dropped meanwhile.
    pub dropped: u64,
    /// The cores at which that is not the count of this session's datagrams.
    pub inexact_cores: u64,
}

impl Tally {
    pub fn to_words(self) -> [u64; 10] {
        let Self { received, in_window, duplicates, reordered, too_late, .. } = self;
        let Self { jitter, jitter_samples, dropped, inexact_cores, .. } = self;
        [
            TALLY,
            received,
            in_window,
            duplicates,
            reordered,
            too_late,
            jitter,
            jitter_samples,
            dropped,
            inexact_cores,
        ]
    }

    pub fn from_words(words: [u64; 10]) -> Self {
        let [_, received, in_window, duplicates, reordered, too_late, rest @ ..] = words;
        let [jitter, jitter_samples, dropped, inexact_cores] = rest;
        Self {
            received,
            in_window,
            duplicates,
            reordered,
            too_late,
            jitter,
            jitter_samples,
            dropped,
            inexact_cores,
        }
    }

    pub fn add(&mut self, other: Self) {
        let [own, other] = [*self, other].map(Self::to_words);
        *self = Self::from_words(std::array::from_fn(|at| own[at].saturating_add(other[at])));
    }
}

/// One core's view of a session.
pub(super) struct Arrivals {
    pub tally: Tally,
    /// For each flow: how many numbers it has reached, its last transit time, and 16 times its
    /// jitter. They are plain words, so that those of other cores' flows are never touched.
    flows: Vec<[u64; 3]>,
    /// For each flow, a ring with a bit for each of the last `history` numbers.
    seen: Vec<u64>,
    history: u64,
}

impl Arrivals {
    pub fn new(flows: usize) -> Self {
        let history = (ALL_HISTORY / flows.next_power_of_two()).clamp(LEAST_HISTORY, MOST_HISTORY);
        let seen = vec![0; flows * history / 64];
        Self { tally: Tally::default(), flows: vec![[0; 3]; flows], seen, history: history as u64 }
    }

    /// `None` if the session can't have sent it.
    #[inline]
    pub fn add(&mut self, header: Header, now: Nanos, is_in_window: bool) -> Option<()> {
        let [reached, last_transit, jitter] = self.flows.get_mut(usize::from(header.flow))?;
        let (history, tally, is_first) = (self.history, &mut self.tally, *reached == 0);
        let words = history as usize / 64;
        let seen = &mut self.seen[usize::from(header.flow) * words..][..words];
        let bit = |index: u64| ((index & (history - 1)) as usize / 64, 1 << (index % 64));
        // The number is the nearest that has these low bits.
        let expected = FIRST_NUMBER.wrapping_add(*reached as u32);
        let index: u64 = reached
            .checked_add_signed(header.number.wrapping_sub(expected).cast_signed().into())?;
        let (word, mask) = bit(index);
        if index >= *reached {
            if index - *reached >= history {
                seen.fill(0);
            } else {
                (*reached..index).map(bit).for_each(|(word, mask)| seen[word] &= !mask);
            }
            (*reached, seen[word]) = (index + 1, seen[word] | mask);
        } else if *reached - index > history {
            tally.too_late += 1;
            tally.reordered += 1;
        } else if seen[word] & mask == 0 {
            seen[word] |= mask;
            tally.reordered += 1;
        } else {
            tally.duplicates += 1;
            return Some(());
        }
        tally.received += 1;
        tally.in_window += u64::from(is_in_window);

        // RFC 3550, A.8. It starts from the first difference, as from zero it would be too low for
        // a flow of few datagrams.
        let transit = now.wrapping_sub(header.sent_at);
        let change = distance(transit, std::mem::replace(last_transit, transit));
        if !is_first {
            *jitter =
                if *jitter == 0 { 16 * change + 1 } else { *jitter + change - (*jitter + 8) / 16 };
            if is_in_window {
                tally.jitter = tally.jitter.saturating_add(*jitter / 16);
                tally.jitter_samples += 1;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn header(index: u64, sent_at: Nanos) -> Header {
        let number = FIRST_NUMBER.wrapping_add(index as u32);
        Header::read(&Header { key: 7, flow: 1, number, sent_at }.to_bytes()).unwrap()
    }

    #[test]
    fn the_counts_are_those_of_a_set_also_past_any_number_of_wraps() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut arrivals, mut set) = (Arrivals::new(60_000), HashSet::new());
        let (mut expected, mut highest) = (Tally::default(), 1000_u64);
        for _ in 0..100_000 {
            let index = match rng.u8(..100) {
                0 => highest + rng.u64(..1 << 28),
                1..30 if !set.is_empty() => highest - rng.u64(..256),
                _ => highest + rng.u64(1..300),
            };
            arrivals.add(header(index, 0), 0, false).unwrap();
            let is_new = set.insert(index);
            expected.received += u64::from(is_new);
            expected.duplicates += u64::from(!is_new);
            expected.reordered += u64::from(is_new && index < highest);
            highest = highest.max(index);
        }
        assert!(highest > 8 << 32 && expected.duplicates > 0 && expected.reordered > 0);
        assert_eq!(arrivals.tally, expected);
        arrivals.add(header(highest - 256, 0), 0, false).unwrap();
        assert_eq!(arrivals.tally.too_late, 1);
    }

    #[test]
    fn jitter_is_the_mean_change_in_transit_time_whatever_the_clocks_say() {
        for ahead in [0, 1 << 47, u64::MAX / 3] {
            let mut arrivals = Arrivals::new(2);
            for index in 0..1000 {
                // The sender's low bits wrap on the way.
                let sent_at = (1 << 48) - 500_000_000 + index * 1_000_000;
                arrivals.add(header(index, sent_at), sent_at + ahead + index % 2 * 300, true);
            }
            assert_eq!((arrivals.tally.jitter, arrivals.tally.jitter_samples), (999 * 300, 999));
        }
    }
}
