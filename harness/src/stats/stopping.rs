//! When rounds are enough for a precision.
//!
//! The rule looks at the width of an interval, and never at where it lies. Stopping once it excludes
//! 1 would find a difference between equal points a third of the time.

use std::time::Duration;

use super::{Bonferroni, Contrast, PairedRatio};

/// Fewer rounds may all be quiet by chance, and so understate the noise.
pub(crate) const LEAST_ROUNDS: usize = 20;

/// The same for trials of this length. A machine stays fast or slow for some tenths of a second, and
/// the true ratio may differ between the two, so short trials need more rounds to see both.
pub(crate) fn least_rounds(trial: Duration) -> usize {
    let rounds = Duration::from_millis(1500).div_duration_f64(trial) as usize;
    rounds.clamp(LEAST_ROUNDS, 3 * LEAST_ROUNDS)
}

/// After how many rounds to look next. It is even, for the balance. The steps grow with the run, so
/// that looking takes time in proportion to it.
pub(crate) fn next_look(rounds: usize) -> usize {
    (rounds + 1 + rounds / 100).next_multiple_of(2)
}

/// Half the share by which an interval's upper end lies above its lower one. So an interval that
/// holds 1 is within twice its width of 1, and the default margin leaves nothing undecided.
pub(crate) fn width(ratio: &PairedRatio, family: &mut Bonferroni) -> Option<f64> {
    Some((2.0 * family.half_width(&ratio.contrast()?)).exp_m1() / 2.0)
}

/// About how many rounds would bring a ratio to `precision`. Many rounds have a smaller t quantile
/// than the first few.
pub(crate) fn rounds_for(
    precision: f64,
    ratio: &PairedRatio,
    family: &mut Bonferroni,
) -> Option<f64> {
    let contrast = ratio.contrast()?;
    let later = Contrast { freedom: contrast.freedom.max(LEAST_ROUNDS as f64), ..contrast };
    Some(
        ratio.rounds as f64 * (2.0 * family.half_width(&later) / (2.0 * precision).ln_1p()).powi(2),
    )
}
