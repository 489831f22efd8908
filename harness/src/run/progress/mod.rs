//! What a run says on stderr while it works: a bar on a terminal, and plain lines elsewhere.

mod countdown;
mod narrowing;

use std::collections::HashSet;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

pub(super) use countdown::Countdown;
pub(super) use narrowing::{Narrowing, Standing};

use super::Task;
use crate::analysis::{self, NoteKey, NoteKind};
use crate::model::{Host, Record, Status};
use crate::{console, text};

pub(super) trait Progress {
    fn begin(&mut self, task: Task<'_>);
    /// Called once a second during a trial.
    fn draw(&self, task: Task<'_>);
    /// A trial that enters no figure has ended.
    fn calibrated(&mut self, task: Task<'_>, record: &Record);
    fn end(&mut self, task: Task<'_>, record: &Record);
    /// A point's two trials of a profiled round have ended, with a cause if one failed.
    fn profiled(&mut self, task: Task<'_>, took: Duration, cause: Option<&str>);
}

/// Keeps the bar moving during trials that the progress doesn't count one by one.
pub(super) struct BarOnly<'a>(pub(super) &'a dyn Progress);

impl Progress for BarOnly<'_> {
    fn begin(&mut self, _: Task<'_>) {}

    fn draw(&self, task: Task<'_>) {
        self.0.draw(task);
    }

    fn calibrated(&mut self, _: Task<'_>, _: &Record) {}

    fn end(&mut self, _: Task<'_>, _: &Record) {}

    fn profiled(&mut self, _: Task<'_>, _: Duration, _: Option<&str>) {}
}

pub(super) struct Output {
    hosts: Vec<Host>,
    /// It has no ticker thread, which would disturb the trials.
    bar: ProgressBar,
    prints_lines: bool,
    /// The warnings and failures that have been printed. The tables say how often each came.
    printed: HashSet<NoteKey>,
}

impl Output {
    pub(super) fn new(hosts: &[Host], quiet: bool) -> Self {
        let style = ProgressStyle::with_template("[{bar:20}] {wide_msg}");
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        Self {
            hosts: hosts.to_vec(),
            prints_lines: !quiet && bar.is_hidden(),
            bar: bar.with_style(style.expect("the template is valid").progress_chars("#-")),
            printed: HashSet::new(),
        }
    }

    fn draw(&self, done: u64, total: u64, message: &str) {
        self.bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        self.bar.set_message(text::printable(message).into_owned());
    }

    /// Says why a trial failed or was skipped, unless an earlier one had that cause.
    fn print_cause(&mut self, task: Task<'_>, record: &Record) {
        let Some(cause) = &record.cause else { return };
        let say = if record.status == Status::Failed { console::error } else { console::warning };
        let hosts: Vec<_> = analysis::hosts_named(cause, &self.hosts).collect();
        let message = format!("{}: {cause}", record.status);
        let key = NoteKey::Words(NoteKind::Failed, text::shape(&message) + &hosts.join(" "));
        self.print_once(task, key, &message, say);
    }

    fn print_profile_failure(&mut self, task: Task<'_>, cause: Option<&str>) {
        let Some(message) = cause.map(|cause| format!("a profiled trial failed: {cause}")) else {
            return;
        };
        let key = NoteKey::Words(NoteKind::Failed, text::shape(&message));
        self.print_once(task, key, &message, console::warning);
    }

    fn print_once(&mut self, task: Task<'_>, key: NoteKey, message: &str, say: fn(&str)) {
        if self.printed.insert(key) {
            self.bar.suspend(|| say(&format!("{}: {message}", label(task))));
        }
    }
}

fn label(task: Task<'_>) -> String {
    let experiment = task.experiment();
    let label = experiment.label(task.point());
    let is_ambiguous = task.plan.experiments.len() > 1 && !experiment.swept.is_empty();
    if is_ambiguous { format!("{}, {label}", experiment.name) } else { label }
}
