//! The ratio of many short rounds, whose neighbours are correlated.
//!
//! A machine's speed wanders for longer than a short round lasts, so a t interval of the rounds is
//! too narrow. The method of batch means takes the means of consecutive rounds as its samples.

use super::{FEWEST_ROUNDS, PairedRatio, deviation, mean};

/// Fewer batches are longer, and so cover slower wandering, but have fewer degrees of freedom.
const BATCHES: usize = 15;
/// A point without a baseline has nothing that cancels the wandering.
const BATCHES_ALONE: usize = 10;

#[derive(Debug, Clone)]
pub(crate) struct RatioSeries {
    /// The sum of the logarithms of the ratios before each round, and of all.
    sums: Vec<f64>,
    /// The sum of their squared deviations from their mean.
    squares: f64,
    base_sum: f64,
    has_zero: bool,
    batches: usize,
}

impl RatioSeries {
    /// From each round's `(base, other)`.
    pub(crate) fn of(rounds: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let mut series = Self {
            sums: vec![0.0],
            squares: 0.0,
            base_sum: 0.0,
            has_zero: false,
            batches: BATCHES,
        };
        rounds.into_iter().for_each(|(base, other)| series.push(base, other));
        series
    }

    /// Of one point's figures, so that its ratio is their geometric mean.
    pub(crate) fn alone(figures: impl IntoIterator<Item = f64>) -> Self {
        Self { batches: BATCHES_ALONE, ..Self::of(figures.into_iter().map(|own| (1.0, own))) }
    }

    pub(crate) fn push(&mut self, base: f64, other: f64) {
        if base <= 0.0 || other <= 0.0 {
            self.has_zero = true;
            return;
        }
        let (log, rounds) = ((other / base).ln(), self.sums.len() - 1);
        let (before, after) = (self.sums[rounds], self.sums[rounds] + log);
        // Welford's update.
        if rounds > 0 {
            self.squares += (log - before / rounds as f64) * (log - after / (rounds + 1) as f64);
        }
        self.sums.push(after);
        self.base_sum += base.ln();
    }

    /// Its interval is never narrower than that of independent rounds. A zero leaves no ratio.
    pub(crate) fn ratio(&self) -> Option<PairedRatio> {
        let rounds = self.sums.len() - 1;
        let count = rounds as f64;
        let of_rounds =
            (rounds >= FEWEST_ROUNDS).then(|| (self.squares.max(0.0) / (count - 1.0)).sqrt());
        // An even size keeps each order of the points together with its mirror image.
        let size = 2 * (rounds / (2 * self.batches)).max(1);
        let mean_of =
            |batch| (self.sums[(batch + 1) * size] - self.sums[batch * size]) / size as f64;
        let means: Vec<f64> = (0..rounds / size).map(mean_of).collect();
        let of_batches = deviation(&means)
            .map(|deviation| deviation * (size as f64).sqrt())
            .filter(|&own| means.len() >= FEWEST_ROUNDS && Some(own) > of_rounds);
        (rounds > 0 && !self.has_zero).then(|| PairedRatio {
            rounds,
            mean: self.sums[rounds] / count,
            base_mean: self.base_sum / count,
            deviation: of_rounds,
            of_batches: of_batches.map(|deviation| (deviation / count.sqrt(), means.len())),
        })
    }
}

/// The means of so many runs of consecutive figures: geometric ones, unless there is a zero.
pub(crate) fn batch_means(figures: &[f64], batches: usize) -> Vec<f64> {
    let is_positive = figures.iter().all(|&figure| figure > 0.0);
    let batches = batches.min(figures.len());
    let of_batch = |batch: usize| {
        let own = &figures[batch * figures.len() / batches..(batch + 1) * figures.len() / batches];
        let logs = || own.iter().map(|figure| figure.ln()).collect::<Vec<_>>();
        if is_positive { mean(&logs()).exp() } else { mean(own) }
    };
    (0..batches).map(of_batch).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn errors(logs: impl Iterator<Item = f64> + Clone) -> [f64; 2] {
        let rounds = logs.map(|log| (2.0, 2.0 * log.exp()));
        let ratios = [PairedRatio::of(rounds.clone()), RatioSeries::of(rounds).ratio()];
        let [plain, batched] = ratios.map(Option::unwrap);
        assert!((plain.value() / batched.value() - 1.0).abs() < 1e-12);
        [plain, batched].map(|ratio| ratio.contrast().unwrap().standard_error)
    }

    #[test]
    fn rounds_that_alternate_get_the_plain_t_interval() {
        let [plain, batched] = errors((0..240).map(|round| f64::from(round % 2)));
        assert!((batched / plain - 1.0).abs() < 1e-12);
    }

    /// 240 rounds that change every sixteenth are 15 samples: eight of 0, and seven of 1.
    #[test]
    fn rounds_that_repeat_count_once() {
        let [_, batched] = errors((0..240).map(|round| f64::from(round / 16 % 2)));
        assert!((batched - (8.0_f64 * 7.0 / 15.0 / 14.0 / 15.0).sqrt()).abs() < 1e-12);
    }

    #[test]
    fn a_zero_leaves_no_ratio() {
        assert!(RatioSeries::of([(1.0, 2.0), (1.0, 0.0), (1.0, 2.0)]).ratio().is_none());
        assert!(RatioSeries::of([]).ratio().is_none());
    }
}
