//! Comparisons of points: `paired` within a run, whose rounds are interleaved, and `unpaired`
//! between runs.
//!
//! Each only decides what is compared with what, and makes a [`Change`] for it. Intervals, the
//! Bonferroni correction, verdicts and the failure veto all come from [`change::judge`].

mod change;
pub(crate) mod gate;
pub(super) mod paired;
mod unpaired;
pub(super) mod verdict;

pub(crate) use change::Change;
pub(crate) use gate::{Decision, Outcome};
pub(crate) use unpaired::differences::{Difference, facts};
pub(crate) use unpaired::pair::Pair;
pub(crate) use unpaired::side::{Input, PooledPoint, Side, State};
pub(crate) use unpaired::{Comparison, Unmatched};
