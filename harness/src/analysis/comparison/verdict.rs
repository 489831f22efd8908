//! What an interval allows one to say.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Better,
    Worse,
    NoDifferenceShown,
}

/// A verdict that also tells points that are alike from those of which too little is known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Conclusion {
    Better,
    Worse,
    /// The interval lies within the margin.
    Same,
    #[default]
    Undecided,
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
    pub(crate) conclusion: Conclusion,
    /// Whether the point would be called better, if it did not have more failures.
    pub(crate) vetoed: bool,
    pub(crate) withheld: Option<Withheld>,
}

impl Conclusion {
    pub(crate) const ALL: [Self; 4] = [Self::Better, Self::Worse, Self::Same, Self::Undecided];

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Same => "same",
            Self::Undecided => "undecided",
        }
    }

    pub(crate) fn is_difference(self) -> bool {
        matches!(self, Self::Better | Self::Worse)
    }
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
