//! When an open loop's requests are due.
//!
//! The times follow from the window and the seed alone, whatever the server or the generator does.
//! So a request that can't go out on time takes no memory: the pacer merely falls behind.

use std::f64::consts::TAU;

use ringlab_engine::Nanos;

/// A constant rate is kept as whole requests in this many nanoseconds, which is 10⁹ seconds.
const PERIOD: i128 = 1_000_000_000_000_000_000;

/// From this mean on, a Poisson count is as good as normal, and is drawn in one step.
const MANY: f64 = 256.0;

pub(crate) struct Pacer {
    due: Nanos,
    spacing: Spacing,
}

enum Spacing {
    /// Gaps of `whole` + `part` / `rate` nanoseconds, added up without rounding.
    Constant {
        whole: u64,
        part: u64,
        rate: u64,
        carried: u64,
    },
    Poisson {
        mean: f64,
        carried: f64,
        rng: fastrand::Rng,
    },
}

/// Which of the requests one core sends: every `of`th, from its `rank`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Share {
    pub rank: u64,
    pub of: u64,
}

impl Pacer {
    /// Arrivals are Poisson if there are random numbers for that, and else constant.
    pub fn new(
        rate: f64,
        share: Share,
        window_start: Nanos,
        warmup: Nanos,
        poisson: Option<fastrand::Rng>,
    ) -> Self {
        match poisson {
            Some(rng) => Self::poisson(rate, share, window_start - warmup, rng),
            None => Self::constant(rate, share, window_start, warmup),
        }
    }

    /// Request 0 of all cores together is due exactly as the window opens, and the warm-up's have
    /// numbers below that.
    pub fn constant(rate: f64, share: Share, window_start: Nanos, warmup: Nanos) -> Self {
        // Rounded down, so that no request is early, but not by the error of a decimal fraction.
        let rate = (rate * 1e9 + 1e-3) as u64;
        let first = i128::from(share.rank) - i128::from(warmup) * i128::from(rate) / PERIOD;
        let (offset, gap) = (first * PERIOD, i128::from(share.of) * PERIOD);
        let due = (i128::from(window_start) + offset.div_euclid(rate.into())) as Nanos;
        let carried = offset.rem_euclid(rate.into()) as u64;
        let (whole, part) = ((gap / i128::from(rate)) as u64, (gap % i128::from(rate)) as u64);
        Self { due, spacing: Spacing::Constant { whole, part, rate, carried } }
    }

    pub fn poisson(rate: f64, share: Share, start: Nanos, rng: fastrand::Rng) -> Self {
        let mean = share.of as f64 * 1e9 / rate;
        let mut pacer = Self { due: start, spacing: Spacing::Poisson { mean, carried: 0.0, rng } };
        pacer.advance();
        pacer
    }

    #[inline]
    pub fn due(&self) -> Nanos {
        self.due
    }

    #[inline]
    pub fn advance(&mut self) {
        self.due += match &mut self.spacing {
            Spacing::Constant { whole, part, rate, carried } => {
                let carries = *carried + *part >= *rate;
                *carried = *carried + *part - if carries { *rate } else { 0 };
                *whole + u64::from(carries)
            }
            Spacing::Poisson { mean, carried, rng } => {
                let gap = *carried - *mean * (1.0 - rng.f64()).ln();
                *carried = gap.fract();
                gap as Nanos
            }
        };
    }

    /// Passes over the requests that are due before `time`, and counts them. That takes no longer
    /// for a million than for a few hundred, so a generator ends on time at any rate.
    pub fn skip_to(&mut self, time: Nanos) -> u64 {
        let Some(span @ 1..) = time.checked_sub(self.due) else { return 0 };
        match &mut self.spacing {
            Spacing::Constant { whole, part, rate, carried } => {
                let (rate, start) = (u128::from(*rate), u128::from(*carried));
                let gap = u128::from(*whole) * rate + u128::from(*part);
                let count = (u128::from(span) * rate - start).div_ceil(gap);
                let next = start + count * gap;
                (self.due, *carried) = (self.due + (next / rate) as Nanos, (next % rate) as u64);
                count as u64
            }
            Spacing::Poisson { mean, rng, .. } if span as f64 >= MANY * *mean => {
                let expected = span as f64 / *mean;
                // The Box-Muller transform.
                let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
                // Arrivals have no memory, so they can start afresh at any time.
                self.due = time;
                self.advance();
                1 + (expected + expected.sqrt() * normal).round() as u64
            }
            Spacing::Poisson { .. } => {
                let mut count = 0;
                while self.due < time {
                    self.advance();
                    count += 1;
                }
                count
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Nanos = 5_000_000_000;

    fn times(mut pacer: Pacer, end: Nanos) -> impl Iterator<Item = Nanos> {
        let next = move || {
            let due = pacer.due();
            pacer.advance();
            due
        };
        std::iter::repeat_with(next).take_while(move |&due| due < end)
    }

    #[test]
    fn any_number_of_cores_together_keep_the_exact_schedule() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let (rate, of, warmup) = (rng.u64(1..5000), rng.u64(1..9), rng.u64(..700_000_000));
            let pacers =
                (0..of).map(|rank| Pacer::constant(rate as f64, Share { rank, of }, START, warmup));
            let mut all: Vec<_> =
                pacers.flat_map(|pacer| times(pacer, START + 1_000_000_000)).collect();
            all.sort_unstable();
            assert!(all[0] >= START - warmup);
            all.retain(|&due| due >= START);
            assert!(all.into_iter().eq((0..rate).map(|k| START + k * 1_000_000_000 / rate)));
        }
    }

    #[test]
    fn a_rate_need_not_be_whole() {
        let count = |rate, seconds: u64| {
            let pacer = Pacer::constant(rate, Share { rank: 0, of: 1 }, START, 0);
            times(pacer, START + seconds * 1_000_000_000).count()
        };
        assert_eq!([count(0.5, 10), count(2.5, 2), count(2.3, 10)], [5, 5, 23]);
        assert_eq!([count(2.0 / 3.0, 3), count(0.001, 3000)], [2, 3]);
    }

    #[test]
    fn skipping_keeps_the_schedule() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..200 {
            let (rate, share) = (10_f64.powf(8.0 * rng.f64()), Share { rank: 1, of: 3 });
            let pacer = || Pacer::constant(rate, share, START, 0);
            let (mut skipping, mut time, mut skipped) = (pacer(), START, 0);
            for _ in 0..5 {
                time += (rng.f64() * 1e11 / rate) as Nanos;
                skipped += skipping.skip_to(time) as usize;
                assert_eq!(skipped, times(pacer(), time).count());
                assert_eq!(times(pacer(), Nanos::MAX).nth(skipped), Some(skipping.due()));
            }
        }
    }

    #[test]
    fn skipped_poisson_arrivals_have_a_variance_as_large_as_their_mean() {
        for mean in [5_u64, 100_000] {
            let share = Share { rank: 0, of: 1 };
            let mut pacer = Pacer::poisson(1e6, share, START, fastrand::Rng::with_seed(5));
            let counts: Vec<_> =
                (1..=4000).map(|k| pacer.skip_to(START + k * mean * 1000)).collect();
            let errors = counts.iter().map(|&count| count as f64 - mean as f64);
            let bias = errors.clone().sum::<f64>() / 4000.0 / (mean as f64).sqrt();
            let variance = errors.map(|error| error * error).sum::<f64>() / 4000.0 / mean as f64;
            assert!(bias.abs() < 0.06 && (variance - 1.0).abs() < 0.1, "{bias} {variance}");
        }
    }

    #[test]
    fn poisson_gaps_are_exponential_with_the_right_mean() {
        let pacer =
            Pacer::poisson(2e5, Share { rank: 0, of: 2 }, START, fastrand::Rng::with_seed(2));
        let all: Vec<_> = times(pacer, START + 1_000_000_000).collect();
        assert!((99_000..101_000).contains(&all.len()), "{}", all.len());
        let long = all.windows(2).filter(|pair| pair[1] - pair[0] > 10_000).count();
        assert!((long as f64 / all.len() as f64 - (-1.0_f64).exp()).abs() < 0.01);
    }
}
