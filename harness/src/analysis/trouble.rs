//! A point's warnings, failures and skips, with those of one kind counted together.

use indexmap::IndexMap;
use serde::Serialize;

use crate::store::{Status, Trial};
use crate::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Warning,
    Failed,
    Skipped,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Trouble {
    pub(crate) kind: Kind,
    /// As the first trial put it.
    pub(crate) text: String,
    /// Whether other trials gave other figures in the same words.
    pub(crate) varies: bool,
    pub(crate) trials: usize,
}

impl Trouble {
    pub(super) fn warning(text: &str, trials: usize) -> Self {
        Self { kind: Kind::Warning, text: text.to_owned(), varies: false, trials }
    }

    /// Troubles with one key are told as one. The figures in a skip's cause are its point.
    pub(crate) fn key(&self) -> (Kind, String) {
        let words =
            if self.kind == Kind::Skipped { self.text.clone() } else { text::shape(&self.text) };
        (self.kind, words)
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.varies |= other.varies || other.text != self.text;
        self.trials += other.trials;
    }

    /// Each kind once, in the order in which they first came.
    pub(crate) fn merge(troubles: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut all: IndexMap<_, Self> = IndexMap::new();
        for trouble in troubles {
            all.entry(trouble.key()).and_modify(|first| first.absorb(&trouble)).or_insert(trouble);
        }
        all.into_values().collect()
    }

    /// One sentence, given how many trials could have had this trouble.
    pub(crate) fn describe(&self, out_of: usize) -> String {
        let what = match self.kind {
            Kind::Warning => "warning",
            Kind::Failed => "failed",
            Kind::Skipped => "skipped",
        };
        let is_plain = out_of == 1 || self.kind == Kind::Skipped && self.trials == out_of;
        let count = if is_plain {
            String::new()
        } else {
            format!(" in {} of {out_of} trials", self.trials)
        };
        format!("{what}{count}{}: {}", if self.varies { ", such as" } else { "" }, self.text)
    }
}

pub(crate) fn gather<'a>(trials: impl Iterator<Item = &'a Trial>) -> Vec<Trouble> {
    let of_trial = |trial: &Trial| {
        let ending = match trial.status {
            Status::Ok => None,
            Status::Failed => Some(Kind::Failed),
            Status::Skipped => Some(Kind::Skipped),
        };
        let cause = trial.cause.as_deref().unwrap_or("the record gives no cause");
        let ending = ending.map(|kind| Trouble { kind, ..Trouble::warning(cause, 1) });
        let warnings = trial.warnings.iter().map(|warning| Trouble::warning(warning, 1));
        // A trial counts once, however often it gives one warning.
        let mut own: IndexMap<_, Trouble> = IndexMap::new();
        for trouble in ending.into_iter().chain(warnings) {
            own.entry(trouble.key()).and_modify(|first| first.varies = true).or_insert(trouble);
        }
        own.into_values()
    };
    Trouble::merge(trials.flat_map(of_trial))
}
