//! What a run says on stderr while it works: a bar on a terminal, and plain lines elsewhere.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::analysis::{self, Note, NoteKey, NoteKind};
use crate::model::{Host, Plan, Point, Record, Slot, Status, TimeEstimate};
use crate::report::units;
use crate::{console, text};

pub(super) struct Progress<'a> {
    plan: &'a Plan,
    hosts: &'a [Host],
    /// It has no ticker thread, which would disturb the trials.
    bar: ProgressBar,
    prints_lines: bool,
    /// The trials that end after a time, and those that end after a count.
    timed: Forecast,
    counted: Forecast,
    trial_began: Instant,
    /// How many more calibrations the current slot is expected to take.
    calibrations_left: u32,
    /// The warnings and failures that have been printed. The tables say how often each came.
    printed: HashSet<NoteKey>,
}

/// Predicts the time left: what is planned, plus the overhead that finished trials had.
#[derive(Default)]
struct Forecast {
    left: u32,
    planned: Duration,
    finished: u32,
    overhead: Duration,
}

impl Forecast {
    fn remove(&mut self, trials: u32, each: Duration) {
        self.left -= trials;
        self.planned = self.planned.saturating_sub(each * trials);
    }

    fn finish(&mut self, length: Duration, took: Duration) {
        self.remove(1, length);
        self.finished += 1;
        self.overhead += took.saturating_sub(length);
    }

    fn time_left(&self) -> Option<Duration> {
        match self.finished {
            0 if self.left > 0 && self.planned.is_zero() => None,
            0 => Some(self.planned),
            finished => Some(self.planned + self.overhead / finished * self.left),
        }
    }
}

impl<'a> Progress<'a> {
    pub(super) fn new(plan: &'a Plan, hosts: &'a [Host], slots: &[Slot], quiet: bool) -> Self {
        let style = ProgressStyle::with_template("[{bar:20}] {pos}/{len}  {wide_msg}");
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let TimeEstimate { timed, time, counted, .. } = TimeEstimate::of(plan, slots);
        Self {
            plan,
            hosts,
            prints_lines: !quiet && bar.is_hidden(),
            bar: bar.with_style(style.expect("the template is valid").progress_chars("#-")),
            timed: Forecast { left: timed as u32, planned: time, ..Forecast::default() },
            counted: Forecast { left: counted as u32, ..Forecast::default() },
            trial_began: Instant::now(),
            calibrations_left: 0,
            printed: HashSet::new(),
        }
    }

    pub(super) fn begin(&mut self, slot: &Slot) {
        self.trial_began = Instant::now();
        self.calibrations_left = slot.calibrations.trials;
        self.draw(slot);
    }

    /// A search may take more trials than were forecast, and then the total grows.
    pub(super) fn calibrated(&mut self, slot: &Slot, record: &Record) {
        let length = slot.calibrations.each;
        if self.calibrations_left > 0 {
            self.calibrations_left -= 1;
        } else {
            self.timed.left += 1;
            self.timed.planned += length;
        }
        self.timed.finish(length, self.trial_began.elapsed());
        self.print_line(slot, record, ", calibration");
        self.trial_began = Instant::now();
        self.draw(slot);
    }

    pub(super) fn draw(&self, slot: &Slot) {
        if self.bar.is_hidden() || self.point(slot).skipped.is_some() {
            return;
        }
        let running = self.trial_began.elapsed();
        let time = match self.time_left() {
            Some(left) => format!("{} left", units::rough_time(left.saturating_sub(running))),
            None => format!("{} so far", units::rough_time(running)),
        };
        let (done, total) = self.counts();
        self.bar.update(|state| {
            state.set_len(total.into());
            state.set_pos(done.into());
        });
        self.bar.set_message(format!("{time}  {}", text::printable(&self.label(slot))));
    }

    pub(super) fn end(&mut self, slot: &Slot, record: &Record) {
        let (point, took) = (self.point(slot), self.trial_began.elapsed());
        self.timed.remove(self.calibrations_left, slot.calibrations.each);
        if point.skipped.is_none() {
            match point.length() {
                Some(length) => self.timed.finish(length, took),
                None => self.counted.finish(Duration::ZERO, took),
            }
            self.print_line(slot, record, "");
        }
        if let Some(cause) = &record.cause {
            let say =
                if record.status == Status::Failed { console::error } else { console::warning };
            let hosts: Vec<_> = analysis::hosts_named(cause, self.hosts).collect();
            let message = format!("{}: {cause}", record.status);
            let key = NoteKey::Words(NoteKind::Failed, text::shape(&message) + &hosts.join(" "));
            self.print_once(slot, key, &message, say);
        }
        for warning in Note::of_warnings(&record.typed_warnings()) {
            self.print_once(slot, warning.key, &warning.text, console::warning);
        }
    }

    fn print_line(&self, slot: &Slot, record: &Record, purpose: &str) {
        if !self.prints_lines {
            return;
        }
        let result = match self.plan.experiments[slot.experiment].metrics.first() {
            Some(headline) if record.status == Status::Ok => {
                let figure = record.metrics.get(&headline.name).and_then(serde_json::Value::as_f64);
                format!("{} {}", units::figure(figure, headline.unit), units::heading(headline))
            }
            _ => record.status.to_string(),
        };
        let (done, total) = self.counts();
        let left = match self.time_left() {
            Some(left) if done < total => format!(" ({} left)", units::rough_time(left)),
            _ => String::new(),
        };
        console::note(&format!("[{done}/{total}] {}{purpose}: {result}{left}", self.label(slot)));
    }

    fn print_once(&mut self, slot: &Slot, key: NoteKey, message: &str, say: fn(&str)) {
        if self.printed.insert(key) {
            self.bar.suspend(|| say(&format!("{}: {message}", self.label(slot))));
        }
    }

    fn point(&self, slot: &Slot) -> &'a Point {
        &self.plan.experiments[slot.experiment].points[slot.point]
    }

    fn label(&self, slot: &Slot) -> String {
        let experiment = &self.plan.experiments[slot.experiment];
        let label = experiment.label(self.point(slot));
        let is_ambiguous = self.plan.experiments.len() > 1 && !experiment.swept.is_empty();
        if is_ambiguous { format!("{}, {label}", experiment.name) } else { label }
    }

    /// How many trials have finished, and how many there are in all.
    fn counts(&self) -> (u32, u32) {
        let done = self.timed.finished + self.counted.finished;
        (done, done + self.timed.left + self.counted.left)
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.timed.time_left()? + self.counted.time_left()?)
    }
}
