//! When an open loop's requests are due.
//!
//! The times follow from the window and the seed alone, whatever the server or the generator does.
//! So a request that can't go out on time takes no memory: the pacer merely falls behind.

use ringlab_engine::Nanos;

const SECOND: i128 = 1_000_000_000;

pub(super) struct Pacer {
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

/// Which of the requests one core sends: every `of`th, from its `place`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Share {
    pub place: u64,
    pub of: u64,
}

impl Pacer {
    /// Request 0 of all cores together is due exactly as the window opens, and the warm-up's have
    /// numbers below that.
    pub fn constant(rate: u64, share: Share, window_start: Nanos, warmup: Nanos) -> Self {
        let first = i128::from(share.place) - i128::from(warmup) * i128::from(rate) / SECOND;
        let (offset, gap) = (first * SECOND, share.of * SECOND as u64);
        let due = (i128::from(window_start) + offset.div_euclid(rate.into())) as Nanos;
        let carried = offset.rem_euclid(rate.into()) as u64;
        Self {
            due,
            spacing: Spacing::Constant { whole: gap / rate, part: gap % rate, rate, carried },
        }
    }

    pub fn poisson(rate: u64, share: Share, start: Nanos, rng: fastrand::Rng) -> Self {
        let mean = share.of as f64 * 1e9 / rate as f64;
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
                (0..of).map(|place| Pacer::constant(rate, Share { place, of }, START, warmup));
            let mut all: Vec<_> =
                pacers.flat_map(|pacer| times(pacer, START + 1_000_000_000)).collect();
            all.sort_unstable();
            assert!(all[0] >= START - warmup);
            all.retain(|&due| due >= START);
            assert!(all.into_iter().eq((0..rate).map(|k| START + k * 1_000_000_000 / rate)));
        }
    }

    #[test]
    fn poisson_gaps_are_exponential_with_the_right_mean() {
        let pacer =
            Pacer::poisson(200_000, Share { place: 0, of: 2 }, START, fastrand::Rng::with_seed(2));
        let all: Vec<_> = times(pacer, START + 1_000_000_000).collect();
        assert!((99_000..101_000).contains(&all.len()), "{}", all.len());
        let long = all.windows(2).filter(|pair| pair[1] - pair[0] > 10_000).count();
        assert!((long as f64 / all.len() as f64 - (-1.0_f64).exp()).abs() < 0.01);
    }
}
