//! A point's warnings, failures and skips, with those of one kind counted together.

use indexmap::IndexMap;
use serde::Serialize;

use crate::model::{Host, Status, Trial};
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
    /// In how many of those trials it named each host. Names like `lab-1` differ only in a figure.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    hosts: IndexMap<String, usize>,
}

impl Trouble {
    pub(super) fn warning(text: &str, trials: usize) -> Self {
        Self {
            kind: Kind::Warning,
            text: text.to_owned(),
            varies: false,
            trials,
            hosts: IndexMap::new(),
        }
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
        for (host, trials) in &other.hosts {
            *self.hosts.entry(host.clone()).or_default() += trials;
        }
    }

    /// Each kind once, in the order in which they first came.
    fn merge(troubles: impl Iterator<Item = Self>) -> Vec<Self> {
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
        let such_as = if self.varies { ", such as" } else { "" };
        format!("{what}{count}{}{such_as}: {}", self.describe_hosts(), self.text)
    }

    /// Such as ` (lab-1 in 2, lab-2 in 1)`, unless the one text that is shown names them truly.
    fn describe_hosts(&self) -> String {
        let is_told =
            |(host, &trials): (&String, _)| trials == self.trials && names(&self.text, host);
        if self.hosts.iter().all(is_told) {
            return String::new();
        }
        let each = self.hosts.iter().map(|(host, trials)| format!("{host} in {trials}"));
        format!(" ({})", each.collect::<Vec<_>>().join(", "))
    }
}

/// The hosts in a message that its [shape](text::shape) doesn't tell apart.
pub(crate) fn hosts_named<'h>(message: &str, hosts: &'h [Host]) -> impl Iterator<Item = &'h str> {
    // A name of letters alone stays in the shape, and one that is a number is taken for a figure.
    let is_blurred =
        |name: &str| !name.chars().all(char::is_alphabetic) && name.parse::<f64>().is_err();
    let all = hosts.iter().map(|host| host.name.as_str());
    all.filter(move |name| is_blurred(name) && names(message, name))
}

/// Whether `host` stands in `message` as a whole name, as `lab-1` doesn't in `lab-10`.
fn names(message: &str, host: &str) -> bool {
    let is_inside = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    message.match_indices(host).any(|(start, _)| {
        !message[..start].ends_with(is_inside)
            && !message[start + host.len()..].starts_with(is_inside)
    })
}

pub(crate) fn gather<'a>(trials: impl Iterator<Item = &'a Trial>, hosts: &[Host]) -> Vec<Trouble> {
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
            let named: Vec<_> = hosts_named(&trouble.text, hosts).collect();
            let entry = own.entry(trouble.key()).and_modify(|first| first.varies = true);
            entry
                .or_insert(trouble)
                .hosts
                .extend(named.into_iter().map(|host| (host.to_owned(), 1)));
        }
        own.into_values()
    };
    Trouble::merge(trials.flat_map(of_trial))
}
