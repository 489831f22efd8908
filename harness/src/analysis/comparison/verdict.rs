//! What an interval allows one to say.

use serde::Serialize;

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

/// A verdict, and the reason if it is not what the interval alone would give.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(crate) struct Judgement {
    pub(crate) verdict: Option<Verdict>,
    /// Whether the point would be called better, if it did not have more failures.
    pub(crate) vetoed: bool,
    pub(crate) withheld: Option<Withheld>,
}

impl Withheld {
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
