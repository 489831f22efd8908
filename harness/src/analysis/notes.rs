//! A point's notes: its warnings, failures and skips, with those of one cause counted together.

use std::collections::HashMap;

use indexmap::IndexMap;
use ringlab_engine::{Warning, WarningKind};
use serde::Serialize;

use crate::model::{Host, Status, Trial, warning_key};
use crate::text;

/// A warning is rare if fewer than one in this many of a point's trials have it.
const RARE: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NoteKind {
    Warning,
    Failed,
    Skipped,
}

/// Notes with equal keys are shown as one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum NoteKey {
    /// A kind with one cause, and how many such warnings came before it in the trial. So if both
    /// the server and the generator have one, neither hides the other.
    Kind(WarningKind, usize),
    Words(NoteKind, String),
    /// Long trials contradict the short ones.
    LongTrials,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Note {
    #[serde(skip)]
    pub(crate) key: NoteKey,
    pub(crate) kind: NoteKind,
    /// What the trials warned of. A warning about the point as a whole has none.
    #[serde(skip)]
    pub(crate) warning: Option<WarningKind>,
    /// The first trial's message.
    pub(crate) text: String,
    /// Whether other trials' messages differ from it.
    pub(crate) varies: bool,
    pub(crate) trials: usize,
    /// In how many of those trials it named each host. Names like `lab-1` differ only in a figure.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    hosts: IndexMap<String, usize>,
}

impl Note {
    pub(super) fn new(kind: NoteKind, text: &str, trials: usize) -> Self {
        // The figures in a skip's cause are what matters in it.
        let words = if kind == NoteKind::Skipped { text.to_owned() } else { text::shape(text) };
        let (key, text) = (NoteKey::Words(kind, words), text.to_owned());
        Self { key, kind, warning: None, text, varies: false, trials, hosts: IndexMap::new() }
    }

    /// It holds for all `trials` of its point.
    pub(super) fn of_long_trials(text: &str, trials: usize) -> Self {
        Self { key: NoteKey::LongTrials, ..Self::new(NoteKind::Warning, text, trials) }
    }

    /// One for each warning of a trial.
    pub(crate) fn of_warnings(warnings: &[Warning]) -> impl Iterator<Item = Self> {
        let mut seen: HashMap<WarningKind, usize> = HashMap::new();
        warnings.iter().map(move |warning| {
            let mut note = Self::new(NoteKind::Warning, &warning.message, 1);
            note.warning = Some(warning.kind);
            if let (kind, None) = warning_key(warning) {
                let earlier = seen.entry(kind).and_modify(|count| *count += 1).or_default();
                note.key = NoteKey::Kind(kind, *earlier);
            }
            note
        })
    }

    /// Whether it is a warning that too few of the point's `trials` have to move its figures.
    pub(crate) fn is_rare(&self, trials: usize) -> bool {
        self.warning.is_some() && self.trials * RARE < trials
    }

    /// Whether it is a warning that no single trial gave, but the point's trials together.
    pub(crate) fn is_of_point(&self) -> bool {
        self.kind == NoteKind::Warning && self.warning.is_none()
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.varies |= other.varies || other.text != self.text;
        self.trials += other.trials;
        for (host, trials) in &other.hosts {
            *self.hosts.entry(host.clone()).or_default() += trials;
        }
    }

    /// One sentence, given how many trials could have had this note.
    pub(crate) fn describe(&self, out_of: usize) -> String {
        let what = match self.kind {
            NoteKind::Warning => "warning",
            NoteKind::Failed => "failed",
            NoteKind::Skipped => "skipped",
        };
        let is_plain = out_of == 1
            || self.key == NoteKey::LongTrials
            || self.kind == NoteKind::Skipped && self.trials == out_of;
        let count = if is_plain {
            String::new()
        } else {
            format!(" in {} of {out_of} trials", self.trials)
        };
        let such_as = if self.varies { ", such as" } else { "" };
        format!("{what}{count}{}{such_as}: {}", self.describe_hosts(), self.text)
    }

    /// Such as ` (lab-1 in 2, lab-2 in 1)`, unless the shown text names them all, and so did every trial.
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

/// Each note once, in the order in which they first came.
pub(super) fn gather<'a>(trials: impl Iterator<Item = &'a Trial>, hosts: &[Host]) -> Vec<Note> {
    let mut all: IndexMap<NoteKey, Note> = IndexMap::new();
    for trial in trials {
        let cause = trial.cause.as_deref().unwrap_or("the record gives no cause");
        let ending = match trial.status {
            Status::Ok => None,
            Status::Failed => Some(Note::new(NoteKind::Failed, cause, 1)),
            Status::Skipped => Some(Note::new(NoteKind::Skipped, cause, 1)),
        };
        // A trial counts once, however often it gives one warning.
        let mut own: IndexMap<NoteKey, Note> = IndexMap::new();
        for note in ending.into_iter().chain(Note::of_warnings(&trial.warnings)) {
            let all_named =
                hosts.iter().map(|host| &*host.name).filter(|name| names(&note.text, name));
            let named: Vec<&str> = match note.key {
                NoteKey::Kind(..) => all_named.collect(),
                _ => hosts_named(&note.text, hosts).collect(),
            };
            let entry = own.entry(note.key.clone()).and_modify(|first| first.varies = true);
            let first = entry.or_insert(note);
            first.hosts.extend(named.into_iter().map(|host| (host.to_owned(), 1)));
        }
        for (key, note) in own {
            all.entry(key).and_modify(|first| first.absorb(&note)).or_insert(note);
        }
    }
    all.into_values().collect()
}
