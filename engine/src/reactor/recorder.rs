//! One core's operations and latencies, for the whole window and for each part of it.

use crate::histogram::{self, Histogram, LONGEST};
use crate::{Interval, Nanos};

const MOST_PARTS: usize = 100;

/// Widths are this times a power of two, so that the parts of any two cores line up.
const NARROWEST: Nanos = 100_000_000;

struct Part {
    count: u64,
    completed: u64,
    latency: Histogram,
}

impl Part {
    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.completed += other.completed;
        self.latency.add(&other.latency).expect("all histograms have the same bounds");
    }
}

pub(crate) struct Recorder {
    pub operations: u64,
    pub latency: Histogram,
    /// Latencies beyond the histogram's range, which it holds as its highest value.
    pub clamped: u64,
    parts: Vec<Part>,
    width: Nanos,
    /// The part used last, and its start.
    current: (usize, Nanos),
}

impl Recorder {
    pub fn new() -> Self {
        let part = |_| Part { count: 0, completed: 0, latency: histogram::empty(1) };
        Self {
            operations: 0,
            latency: histogram::empty(3),
            clamped: 0,
            parts: (0..MOST_PARTS).map(part).collect(),
            width: NARROWEST,
            current: (0, 0),
        }
    }

    /// `offset` counts from the start of the window.
    #[inline]
    pub fn record(&mut self, offset: Nanos, latency: Option<Nanos>) {
        if offset.wrapping_sub(self.current.1) >= self.width {
            self.move_to(offset);
        }
        let part = &mut self.parts[self.current.0];
        self.operations += 1;
        part.count += 1;
        if let Some(latency) = latency {
            self.clamped += u64::from(latency > LONGEST);
            self.latency.saturating_record(latency.min(LONGEST));
            part.latency.saturating_record(latency.min(LONGEST));
        }
    }

    #[inline]
    pub fn complete(&mut self, offset: Nanos) {
        self.make_room_for(offset + 1);
        self.parts[(offset / self.width) as usize].completed += 1;
    }

    #[cold]
    fn move_to(&mut self, offset: Nanos) {
        self.make_room_for(offset + 1);
        let index = offset / self.width;
        self.current = (index as usize, index * self.width);
    }

    /// Widens the parts until they cover a window of this length.
    pub fn make_room_for(&mut self, elapsed: Nanos) {
        while elapsed > self.width * MOST_PARTS as Nanos {
            self.widen();
        }
    }

    /// Joins the parts in pairs, in place.
    fn widen(&mut self) {
        for index in 1..MOST_PARTS {
            self.move_part(index, index / 2);
        }
        self.width *= 2;
        self.current = (0, 0);
    }

    fn move_part(&mut self, from: usize, to: usize) {
        let [from, to] = self.parts.get_disjoint_mut([from, to]).expect("the parts differ");
        to.add(from);
        (from.count, from.completed) = (0, 0);
        from.latency.reset();
    }

    pub fn merge(&mut self, mut other: Self) {
        self.make_room_for(other.width * MOST_PARTS as Nanos);
        other.make_room_for(self.width * MOST_PARTS as Nanos);
        self.operations += other.operations;
        self.clamped += other.clamped;
        self.latency.add(&other.latency).expect("all histograms have the same bounds");
        for (part, other) in self.parts.iter_mut().zip(&other.parts) {
            part.add(other);
        }
    }

    /// The parts of a window of this length. The last may be shorter than the others.
    pub fn intervals(&mut self, elapsed: Nanos) -> Vec<Interval> {
        self.make_room_for(elapsed);
        let used = (elapsed.div_ceil(self.width) as usize).max(1);
        // The operation that closes a window may lie exactly on its end.
        for index in used..MOST_PARTS {
            self.move_part(index, used - 1);
        }
        let completes = self.parts.iter().any(|part| part.completed > 0);
        let interval = |(index, part): (usize, &Part)| {
            let start_ns = index as Nanos * self.width;
            Interval {
                start_ns,
                elapsed_ns: self.width.min(elapsed - start_ns),
                count: part.count,
                completed: completes.then_some(part.completed),
                latency: (!part.latency.is_empty()).then(|| histogram::encode(&part.latency)),
            }
        };
        self.parts[..used].iter().enumerate().map(interval).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operation_lands_in_its_interval_however_long_the_window_gets() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..20 {
            let elapsed = rng.u64(1..1000) * 10_u64.pow(rng.u32(6..10));
            let mut offsets = Vec::new();
            let mut all = Recorder::new();
            for reach in [elapsed, elapsed / 7] {
                let mut core = Recorder::new();
                for step in 0..200 {
                    offsets.push(rng.u64(..=reach * step / 200));
                    core.record(offsets[offsets.len() - 1], Some(1000));
                }
                all.merge(core);
            }
            let intervals = all.intervals(elapsed);
            assert!(intervals.len() <= 100);
            assert_eq!(intervals.iter().map(|part| part.elapsed_ns).sum::<u64>(), elapsed);
            for part in intervals {
                let span = part.start_ns..part.start_ns + part.elapsed_ns;
                let expected = offsets.iter().filter(|offset| span.contains(offset)).count() as u64;
                let samples =
                    part.latency.map_or(0, |text| histogram::decode(&text).unwrap().len());
                assert_eq!((part.count, samples), (expected, expected));
            }
        }
    }

    #[test]
    fn an_operation_on_the_very_end_is_kept() {
        let mut recorder = Recorder::new();
        recorder.record(2 * NARROWEST, Some(2 * LONGEST));
        let counts: Vec<u64> = recorder.intervals(2 * NARROWEST).iter().map(|p| p.count).collect();
        assert_eq!((counts, recorder.clamped), (vec![0, 1], 1));
    }
}
