//! Finding the datagrams that never reached a core.
//!
//! A flow is all that one core sends to another, numbered from 0. A number that was skipped is
//! missing, and is given up after between one and two timeouts.
//!
//! While a datagram is missing, it is no load. So the timeout is kept as short as the order of
//! arrivals allows: it shrinks with each datagram that is given up, and grows by much more with each
//! that then comes after all. Without loss it therefore only grows, until none is given up.
//!
//! Datagrams overtake each other in a core's sockets, so the first timeout is the time that the core
//! takes for a few times its load.

use std::collections::VecDeque;

use ringlab_engine::Nanos;

const LEAST_FIRST_TIMEOUT: Nanos = 1_000_000;
const SHORTEST_TIMEOUT: Nanos = 20_000;
const LONGEST_TIMEOUT: Nanos = 1_000_000_000;

/// A load that overflows a buffer is lost again as fast as it is replaced. So the timeout grows, up
/// to this, while over a third of a sample is given up.
const STORM_TIMEOUT: Nanos = 10_000_000;
const SAMPLE: u64 = 256;

/// The timeout settles where one in this many that are given up still arrives.
const LATE_WEIGHT: i64 = 32;

/// How far back a core's flows together can tell a missing datagram from a duplicate, at least.
const MEMORY: u64 = 1 << 18;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    InTime,
    /// It had been given up.
    Late,
    Duplicate,
}

#[derive(Debug, Clone, Copy, Default)]
struct Flow {
    /// How many datagrams it is known to have had.
    known: u64,
    /// What is missing below this number has been given up.
    awaited_from: u64,
    /// How many are missing and still awaited.
    awaited: u64,
    /// How many were given up and have not come.
    absent: u64,
    is_timed: bool,
}

/// A flow's wait for all that is missing below a number.
struct Wait {
    flow: usize,
    below: u64,
    since: Nanos,
}

#[derive(Default)]
pub(super) struct Gaps {
    flows: Vec<Flow>,
    /// For each flow a ring of `span` bits, one for each of its latest numbers.
    missing: Vec<u64>,
    span: u64,
    /// Oldest first, and at most one for each flow.
    waits: VecDeque<Wait>,
    timeout: Nanos,
    /// By how many 128ths the timeout is to change, and when it last did.
    pressure: i64,
    adjusted: Nanos,
    /// Given up, and not yet handed out.
    given_up: u64,
    /// The arrivals and losses of the current sample.
    sample: (u64, u64),
    /// How many more arrivals decide the first timeout, when the last came, and the time so far.
    learning: u64,
    last_arrival: Option<Nanos>,
    taken: Nanos,
}

impl Gaps {
    /// `load` is about how many datagrams wait at this core, and so can overtake each other.
    pub fn new(flows: usize, load: u64) -> Self {
        let memory = (16 * load).clamp(MEMORY, 256 * MEMORY);
        let span = (memory / flows as u64).max(1024).next_power_of_two();
        Self {
            flows: vec![Flow::default(); flows],
            missing: vec![0; flows * span as usize / 64],
            span,
            waits: VecDeque::with_capacity(flows),
            timeout: LEAST_FIRST_TIMEOUT,
            learning: 2 * load,
            ..Self::default()
        }
    }

    #[inline]
    pub fn arrive(&mut self, index: usize, number: u64, now: Nanos) -> Arrival {
        self.sample.0 += 1;
        if self.learning > 0 {
            self.learning -= 1;
            // A long pause is no work, and may itself be a wait for a replacement.
            let pause = now - self.last_arrival.replace(now).unwrap_or(now);
            self.taken += pause.min(LEAST_FIRST_TIMEOUT);
            // Twice that, so that no gap grows old enough meanwhile.
            self.timeout = (2 * self.taken).clamp(LEAST_FIRST_TIMEOUT, LONGEST_TIMEOUT);
        }
        if number >= self.flows[index].known {
            self.learn(index, number, now);
            self.append(index, false);
            return Arrival::InTime;
        }
        let is_remembered = self.flows[index].known - number <= self.span;
        let was_missing = !is_remembered || self.mark(index, number, false);
        let flow = &mut self.flows[index];
        if was_missing && is_remembered && number >= flow.awaited_from {
            flow.awaited -= 1;
            Arrival::InTime
        } else if was_missing && flow.absent > 0 {
            flow.absent -= 1;
            self.pressure += LATE_WEIGHT;
            Arrival::Late
        } else {
            Arrival::Duplicate
        }
    }

    /// Notes that a flow has had at least `count` datagrams.
    #[inline]
    pub fn learn(&mut self, index: usize, count: u64, now: Nanos) {
        if count > self.flows[index].known {
            while self.flows[index].known < count {
                self.append(index, true);
            }
            if !std::mem::replace(&mut self.flows[index].is_timed, true) {
                self.waits.push_back(Wait { flow: index, below: count, since: now });
            }
        }
    }

    /// When [`Self::give_up`] may next have something to do.
    #[inline]
    pub fn due(&self) -> Nanos {
        self.waits.front().map_or(Nanos::MAX, |wait| wait.since + self.timeout)
    }

    /// Says how many datagrams have been given up since the last call.
    #[inline]
    pub fn give_up(&mut self, now: Nanos) -> u64 {
        // A wait that has nothing left to wait for must not wake the core.
        while let Some(wait) = self.waits.front()
            && (self.flows[wait.flow].awaited == 0 || now >= self.due())
        {
            let (index, below) = (wait.flow, wait.below);
            self.waits.pop_front();
            self.stop_awaiting(index, below);
            let flow = &mut self.flows[index];
            flow.is_timed = flow.awaited > 0;
            if flow.is_timed {
                self.waits.push_back(Wait { flow: index, below: flow.known, since: now });
            }
        }
        self.adjust(now);
        std::mem::take(&mut self.given_up)
    }

    #[inline]
    fn adjust(&mut self, now: Nanos) {
        let (arrived, lost) = (self.sample.0, self.sample.1 + self.given_up);
        let is_full = arrived + lost >= SAMPLE;
        self.sample = if is_full { (0, 0) } else { (arrived, lost) };
        if is_full && 2 * lost > arrived && self.timeout < STORM_TIMEOUT {
            self.timeout = (2 * self.timeout).min(STORM_TIMEOUT);
        }
        // In bounded steps, so that one standstill doesn't decide it.
        if self.pressure != 0 && now >= self.adjusted + self.timeout {
            let factor = (128 + std::mem::take(&mut self.pressure).clamp(-16, 64)) as u64;
            self.timeout = (self.timeout * factor / 128).clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT);
            self.adjusted = now;
        }
    }

    /// Adds a flow's next number, in the place of the oldest that it remembers.
    #[inline]
    fn append(&mut self, index: usize, is_missing: bool) {
        let Flow { known, awaited, .. } = self.flows[index];
        if awaited == 0 {
            self.flows[index].awaited_from = known;
        } else if known >= self.span {
            self.stop_awaiting(index, known - self.span + 1);
        }
        self.mark(index, known, is_missing);
        self.flows[index].known += 1;
        self.flows[index].awaited += u64::from(is_missing);
    }

    #[inline]
    fn stop_awaiting(&mut self, index: usize, below: u64) {
        while self.flows[index].awaited > 0 && self.flows[index].awaited_from < below {
            let (word, bit) = self.bit_of(index, self.flows[index].awaited_from);
            let (flow, lost) = (&mut self.flows[index], u64::from(self.missing[word] & bit != 0));
            flow.awaited_from += 1;
            flow.awaited -= lost;
            flow.absent += lost;
            self.given_up += lost;
            self.pressure -= lost as i64;
        }
    }

    /// Says whether it was missing before.
    #[inline]
    fn mark(&mut self, index: usize, number: u64, is_missing: bool) -> bool {
        let (word, bit) = self.bit_of(index, number);
        let before = self.missing[word];
        self.missing[word] = if is_missing { before | bit } else { before & !bit };
        before & bit != 0
    }

    #[inline]
    fn bit_of(&self, index: usize, number: u64) -> (usize, u64) {
        let at = index as u64 * self.span + (number & (self.span - 1));
        ((at / 64) as usize, 1 << (at % 64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_load_that_is_read_out_of_order_is_not_given_up() {
        let (load, mut rng) = (2000, fastrand::Rng::with_seed(1));
        let mut numbers: Vec<u64> = (0..10 * load).collect();
        numbers.chunks_mut(load as usize).for_each(|queued| rng.shuffle(queued));
        let mut gaps = Gaps::new(1, load);
        for (number, now) in numbers.into_iter().zip((0..).step_by(50_000)) {
            assert_eq!((gaps.arrive(0, number, now), gaps.give_up(now)), (Arrival::InTime, 0));
        }
    }

    /// With 256 flows a span is 1024, which the longer delays and outages here outrun.
    #[test]
    fn every_datagram_comes_in_time_or_is_given_up_exactly_once() {
        for seed in 0..30 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (count, reach) = (8000, [3, 200, 3000][seed as usize % 3]);
            let outage = 2000..2000 + rng.u64(..3000);
            let mut arrivals: Vec<(u64, u64)> = (0..count)
                .map(|number| (number + rng.u64(..reach), number, rng.u8(..10)))
                .filter(|&(_, number, luck)| luck > 0 && !outage.contains(&number))
                .map(|(time, number, _)| (time, number))
                .collect();
            arrivals.sort_unstable();
            let (mut gaps, mut settled, mut late) = (Gaps::new(256, 0), 0, 0);
            for &(time, number) in &arrivals {
                match gaps.arrive(5, number, time * 5000) {
                    Arrival::InTime => settled += 1,
                    Arrival::Late => late += 1,
                    Arrival::Duplicate => panic!("seed {seed}: {number} came only once"),
                }
                if reach < 1024 {
                    assert_eq!(gaps.arrive(5, number, time * 5000), Arrival::Duplicate);
                }
                settled += gaps.give_up(time * 5000);
            }
            gaps.learn(5, count, 1 << 40);
            settled += gaps.give_up(1 << 41) + gaps.give_up(1 << 42);
            assert_eq!((settled, gaps.due()), (count, Nanos::MAX), "seed {seed}");
            assert_eq!(gaps.flows[5].absent, count - arrivals.len() as u64, "seed {seed}");
            assert!(reach < 1024 || late > 0);
        }
    }
}
