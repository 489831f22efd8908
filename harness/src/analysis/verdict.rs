//! The rules that turn an interval into a verdict, within a run and between runs.

use ringlab_engine::metric::Better;
use serde::Serialize;

use super::{CostOwner, Failures};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Better,
    Worse,
    NoDifferenceShown,
}

/// Why two points get no verdict, whatever their interval.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Withheld {
    /// Every request failed at both.
    NothingSucceeded,
    /// One's cost is a load generator's, and the other's a server's.
    GeneratorAgainstServer,
}

/// A verdict, and what kept it from being the interval's own.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(crate) struct Judgement {
    pub(crate) verdict: Option<Verdict>,
    /// Whether the point would be called better, if it did not have more failures.
    pub(crate) vetoed: bool,
    pub(crate) withheld: Option<Withheld>,
}

impl Judgement {
    /// `interval` is of a ratio, so that 1 stands for no difference.
    pub(crate) fn of(
        interval: Option<(f64, f64)>,
        better: Better,
        has_more_failures: bool,
        withheld: Option<Withheld>,
    ) -> Self {
        if withheld.is_some() {
            return Self { withheld, ..Self::default() };
        }
        let verdict = interval.and_then(|interval| Verdict::of(interval, better));
        let vetoed = has_more_failures && verdict == Some(Verdict::Better);
        let verdict = if vetoed { Some(Verdict::NoDifferenceShown) } else { verdict };
        Self { verdict, vetoed, withheld }
    }
}

impl Verdict {
    fn of((low, high): (f64, f64), better: Better) -> Option<Self> {
        match better {
            Better::Neither => None,
            _ if low <= 1.0 && 1.0 <= high => Some(Self::NoDifferenceShown),
            _ if (low > 1.0) == (better == Better::Higher) => Some(Self::Better),
            _ => Some(Self::Worse),
        }
    }
}

impl Withheld {
    /// From two points' failures, and the owners of their figures for one metric.
    pub(crate) fn between(failures: [Failures; 2], owners: [Option<CostOwner>; 2]) -> Option<Self> {
        if matches!(owners, [Some(one), Some(other)] if one != other) {
            Some(Self::GeneratorAgainstServer)
        } else {
            failures.iter().all(|own| own.is_total).then_some(Self::NothingSucceeded)
        }
    }

    /// A clause to follow "as".
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::NothingSucceeded => "nothing succeeded on either side",
            Self::GeneratorAgainstServer => {
                "one cost is the load generator's (--target) and the other a server's"
            }
        }
    }
}
