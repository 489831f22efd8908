//! One core's operations and latencies, for the whole window and for each interval of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Nanos;
use crate::histogram::{self, Histogram, LONGEST};

const MOST_BUCKETS: usize = 100;
/// So many cost next to nothing, and let the allocations of any two short trials be compared.
const FEWEST_BUCKETS: usize = 10;

/// Widths are this times a power of two, so that the buckets of any two cores line up. A pilot sets
/// another.
const NARROWEST: Nanos = 100_000_000;

/// One part of the measuring window.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Interval {
    /// Its start, from the start of the window.
    pub start_ns: Nanos,
    /// Its length.
    pub elapsed_ns: Nanos,
    /// The operations in it.
    pub count: u64,
    /// The replies that came in it, where operations count at the time that they were due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed: Option<u64>,
    /// The operations' latencies to one significant digit, if any were measured.
    pub latency: Option<String>,
}

/// A histogram to so many significant digits. It takes its memory at its first use, as a server may
/// have thousands of threads, and no latencies.
#[derive(Default)]
pub(crate) struct Latencies<const DIGITS: u8>(Option<Histogram>);

impl<const DIGITS: u8> Latencies<DIGITS> {
    #[inline]
    pub fn get(&mut self) -> &mut Histogram {
        self.0.get_or_insert_with(|| histogram::empty(DIGITS))
    }

    fn add(&mut self, other: &Self) {
        if let Some(other) = &other.0 {
            self.get().add(other).expect("all histograms have the same bounds");
        }
    }
}

#[derive(Default)]
struct Bucket {
    count: u64,
    completed: u64,
    latency: Latencies<1>,
}

impl Bucket {
    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.completed += other.completed;
        self.latency.add(&other.latency);
    }
}

pub(crate) struct Recorder {
    pub operations: u64,
    pub latency: Latencies<3>,
    /// Latencies beyond the histogram's range, which it holds as its highest value.
    pub clamped: u64,
    buckets: Vec<Bucket>,
    width: Nanos,
    /// The bucket used last, and its start.
    current: (usize, Nanos),
}

impl Recorder {
    pub fn new() -> Self {
        Self {
            operations: 0,
            latency: Latencies::default(),
            clamped: 0,
            buckets: vec![Bucket::default()],
            width: NARROWEST,
            current: (0, 0),
        }
    }

    /// Takes all the memory that a window needs, which may be of any length if none is given. Call
    /// it before anything is recorded, and alike on all cores.
    pub fn prepare(&mut self, narrowest: Option<Duration>, window: Option<Duration>) {
        self.set_narrowest(narrowest);
        let last = window.map_or(Nanos::MAX, |window| window.as_nanos() as Nanos) / self.width;
        self.extend_to(last.clamp(FEWEST_BUCKETS as Nanos - 1, MOST_BUCKETS as Nanos - 1) as usize);
        // This faults its pages in, which the first latencies of the window would otherwise do.
        self.latency.get().reset();
        self.buckets.iter_mut().for_each(|bucket| bucket.latency.get().reset());
    }

    /// The part of [`Self::prepare`] that takes no memory.
    pub fn set_narrowest(&mut self, narrowest: Option<Duration>) {
        self.width = narrowest.map_or(NARROWEST, |width| width.as_nanos() as Nanos);
    }

    fn extend_to(&mut self, index: usize) {
        self.buckets.resize_with(self.buckets.len().max(index + 1), Bucket::default);
    }

    /// `offset` counts from the start of the window.
    #[inline]
    pub fn record(&mut self, offset: Nanos, latency: Option<Nanos>) {
        if offset.wrapping_sub(self.current.1) >= self.width {
            self.move_to(offset);
        }
        let bucket = &mut self.buckets[self.current.0];
        self.operations += 1;
        bucket.count += 1;
        if let Some(latency) = latency {
            self.clamped += u64::from(latency > LONGEST);
            self.latency.get().saturating_record(latency.min(LONGEST));
            bucket.latency.get().saturating_record(latency.min(LONGEST));
        }
    }

    #[inline]
    pub fn record_many(&mut self, offset: Nanos, operations: u64) {
        if offset.wrapping_sub(self.current.1) >= self.width {
            self.move_to(offset);
        }
        self.operations += operations;
        self.buckets[self.current.0].count += operations;
    }

    #[inline]
    pub fn complete(&mut self, offset: Nanos) {
        if offset.wrapping_sub(self.current.1) >= self.width {
            self.move_to(offset);
        }
        self.buckets[self.current.0].completed += 1;
    }

    #[cold]
    fn move_to(&mut self, offset: Nanos) {
        self.make_room_for(offset + 1);
        let index = offset / self.width;
        self.extend_to(index as usize);
        self.current = (index as usize, index * self.width);
    }

    /// Widens the buckets until they cover a window of this length.
    fn make_room_for(&mut self, elapsed: Nanos) {
        while elapsed > self.width * MOST_BUCKETS as Nanos {
            self.widen();
        }
    }

    /// Joins the buckets in pairs, in place.
    fn widen(&mut self) {
        for index in 1..self.buckets.len() {
            self.move_bucket(index, index / 2);
        }
        self.width *= 2;
        self.current = (0, 0);
    }

    fn move_bucket(&mut self, from: usize, to: usize) {
        let [from, to] = self.buckets.get_disjoint_mut([from, to]).expect("the buckets differ");
        to.add(from);
        (from.count, from.completed) = (0, 0);
        from.latency.0.iter_mut().for_each(Histogram::reset);
    }

    pub fn merge(&mut self, mut other: Self) {
        self.make_room_for(other.width * MOST_BUCKETS as Nanos);
        other.make_room_for(self.width * MOST_BUCKETS as Nanos);
        self.operations += other.operations;
        self.clamped += other.clamped;
        self.latency.add(&other.latency);
        self.extend_to(other.buckets.len() - 1);
        for (bucket, other) in self.buckets.iter_mut().zip(&other.buckets) {
            bucket.add(other);
        }
    }

    /// The buckets of a window of this length. The last may be shorter than the others.
    pub fn intervals(&mut self, elapsed: Nanos) -> Vec<Interval> {
        self.make_room_for(elapsed);
        let used = (elapsed.div_ceil(self.width) as usize).max(1);
        self.extend_to(used - 1);
        // The operation that closes a window may lie exactly on its end.
        for index in used..self.buckets.len() {
            self.move_bucket(index, used - 1);
        }
        let completes = self.buckets.iter().any(|bucket| bucket.completed > 0);
        let interval = |(index, bucket): (usize, &Bucket)| {
            let start_ns = index as Nanos * self.width;
            Interval {
                start_ns,
                elapsed_ns: self.width.min(elapsed - start_ns),
                count: bucket.count,
                completed: completes.then_some(bucket.completed),
                latency: bucket
                    .latency
                    .0
                    .as_ref()
                    .filter(|own| !own.is_empty())
                    .map(histogram::encode),
            }
        };
        self.buckets[..used].iter().enumerate().map(interval).collect()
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
            assert_eq!(intervals.iter().map(|bucket| bucket.elapsed_ns).sum::<u64>(), elapsed);
            for bucket in intervals {
                let span = bucket.start_ns..bucket.start_ns + bucket.elapsed_ns;
                let expected = offsets.iter().filter(|offset| span.contains(offset)).count() as u64;
                let samples =
                    bucket.latency.map_or(0, |text| histogram::decode(&text).unwrap().len());
                assert_eq!((bucket.count, samples), (expected, expected));
            }
        }
    }

    #[test]
    fn a_pilot_gets_narrow_intervals_which_widen_as_the_others_do() {
        let widths = |elapsed| {
            let [mut all, mut other] = [Recorder::new(), Recorder::new()];
            all.prepare(Some(Duration::from_millis(5)), None);
            other.prepare(Some(Duration::from_millis(5)), Some(Duration::from_nanos(elapsed)));
            other.record(7_000_000, None);
            all.merge(other);
            let intervals = all.intervals(elapsed);
            (intervals.len(), intervals[0].elapsed_ns, intervals[0].count)
        };
        assert_eq!(widths(500_000_000), (100, 5_000_000, 0));
        assert_eq!(widths(600_000_000), (60, 10_000_000, 1));
    }

    #[test]
    fn an_operation_on_the_very_end_is_kept() {
        let mut recorder = Recorder::new();
        recorder.record(2 * NARROWEST, Some(2 * LONGEST));
        let counts: Vec<u64> = recorder.intervals(2 * NARROWEST).iter().map(|p| p.count).collect();
        assert_eq!((counts, recorder.clamped), (vec![0, 1], 1));
    }
}
