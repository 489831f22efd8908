//! One start for hosts that share no clock.
//!
//! A node reads its clock at some moment between the controller's query and the answer's arrival.
//! It is then told to start a certain time after its own reading. So the controller knows, on its
//! own clock alone, an interval in which each host starts, and no two clocks are ever compared.

use std::time::{Duration, Instant};

use ringlab_engine::Nanos;

/// The quickest of this many round trips counts.
const READINGS: u32 = 5;
/// A slow link gets fewer.
const READING_TIME: Duration = Duration::from_millis(100);
/// A round trip that took longer than this was held up, and says nothing of the next.
const LONGEST_DELAY: Duration = Duration::from_secs(1);

/// What the controller knows of one host's clock.
pub(super) struct Readings {
    first_asked: Instant,
    asked: Instant,
    left: u32,
    best: Option<Reading>,
    slowest: Duration,
}

#[derive(Clone, Copy)]
struct Reading {
    time: Nanos,
    asked: Instant,
    round_trip: Duration,
}

impl Readings {
    /// For a query that is about to be sent. A lone host needs no synchronising.
    pub(super) fn new(now: Instant, hosts: usize) -> Self {
        let left = if hosts > 1 { READINGS } else { 1 };
        Self { first_asked: now, asked: now, left, best: None, slowest: Duration::ZERO }
    }

    /// Takes an answer. Unless it [is done](Self::is_done), the next query is sent after `now`.
    pub(super) fn take(&mut self, time: Nanos, arrived: Instant, now: Instant) {
        let round_trip = arrived.saturating_duration_since(self.asked);
        if self.best.is_none_or(|best| round_trip < best.round_trip) {
            self.best = Some(Reading { time, asked: self.asked, round_trip });
        }
        self.slowest = self.slowest.max(round_trip);
        self.left = if now > self.first_asked + READING_TIME { 0 } else { self.left - 1 };
        self.asked = now;
    }

    pub(super) fn is_done(&self) -> bool {
        self.left == 0
    }
}

/// Each host's start on its own clock, and how far apart any two of those can be. They
/// lie `lead` after the nodes have heard of them.
pub(super) fn agree(
    hosts: &[Readings],
    now: Instant,
    lead: Duration,
) -> (Vec<Nanos>, Option<Duration>) {
    let best: Vec<Reading> = hosts.iter().filter_map(|host| host.best).collect();
    let slowest = hosts.iter().map(|host| host.slowest).max().unwrap_or_default();
    let start = now + lead + 2 * slowest.min(LONGEST_DELAY);
    let lead = |reading: &Reading| start - (reading.asked + reading.round_trip / 2);
    let times = best.iter().map(|reading| reading.time + lead(reading).as_nanos() as Nanos);
    // Each start is within half its round trip of the one that was meant.
    let mut trips: Vec<Duration> = best.iter().map(|reading| reading.round_trip).collect();
    trips.sort_unstable();
    (times.collect(), trips.last_chunk().map(|&[one, other]| (one + other) / 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_holds_whatever_the_clocks_and_delays() {
        let (mut random, epoch) = (fastrand::Rng::with_seed(8), Instant::now());
        let at = |time| epoch + Duration::from_nanos(time);
        for _ in 0..1000 {
            let offsets: Vec<Nanos> =
                (0..random.usize(2..9)).map(|_| random.u64(..1 << 60)).collect();
            let (mut end, mut slowest_way_out) = (0, 0);
            let mut read = |offset: &Nanos| {
                let (mut readings, mut now) = (Readings::new(epoch, offsets.len()), 0);
                let longest = 10_u64.pow(random.u32(4..9));
                while !readings.is_done() {
                    let [out, back] = [(); 2].map(|()| random.u64(..longest) * 2);
                    let time = offset + now + out;
                    now += out + back;
                    readings.take(time, at(now), at(now));
                    (end, slowest_way_out) = (end.max(now), slowest_way_out.max(out));
                }
                readings
            };
            let hosts: Vec<Readings> = offsets.iter().map(&mut read).collect();
            let (times, bound) = agree(&hosts, at(end), Duration::ZERO);
            let starts = || times.iter().zip(&offsets).map(|(time, offset)| time - offset);
            let (first, last) = (starts().min().unwrap(), starts().max().unwrap());
            assert!(Duration::from_nanos(last - first) <= bound.unwrap());
            assert!(first >= end + slowest_way_out, "a host hears of its start too late");
        }
    }
}
