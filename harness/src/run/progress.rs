//! What a run says on stderr while it works: a bar on a terminal, and plain lines elsewhere.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use crate::model::{Host, Plan, Point, Record, Slot, Status, TimeEstimate};
use crate::report::{terminal, units};
use crate::{analysis, console, text};

const BAR_WIDTH: usize = 20;
const CLEAR_LINE: &str = "\r\x1b[2K";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Bar,
    Lines,
    Quiet,
}

pub(super) struct Progress<'a> {
    plan: &'a Plan,
    hosts: &'a [Host],
    style: Style,
    total: usize,
    done: usize,
    timed: Pace,
    counted: Pace,
    trial_began: Instant,
    /// How many more calibrations the current slot is expected to take.
    calibrations_left: u32,
    /// The kinds of trouble that have been told. The tables say how often each came.
    told: HashSet<String>,
}

/// Predicts the time of like trials: what is planned, and what finished ones took beyond that.
#[derive(Default)]
struct Pace {
    left: u32,
    planned: Duration,
    finished: u32,
    excess: Duration,
}

impl Pace {
    fn strike(&mut self, trials: u32, each: Duration) {
        self.left -= trials;
        self.planned = self.planned.saturating_sub(each * trials);
    }

    fn finish(&mut self, length: Duration, took: Duration) {
        self.strike(1, length);
        self.finished += 1;
        self.excess += took.saturating_sub(length);
    }

    fn time_left(&self) -> Option<Duration> {
        match self.finished {
            0 if self.left > 0 && self.planned.is_zero() => None,
            0 => Some(self.planned),
            finished => Some(self.planned + self.excess / finished * self.left),
        }
    }
}

impl<'a> Progress<'a> {
    pub(super) fn new(plan: &'a Plan, hosts: &'a [Host], slots: &[Slot], quiet: bool) -> Self {
        let style = match (quiet, console::is_interactive(&io::stderr())) {
            (true, _) => Style::Quiet,
            (false, true) => Style::Bar,
            (false, false) => Style::Lines,
        };
        let TimeEstimate { timed, time, counted, .. } = TimeEstimate::of(plan, slots);
        Self {
            plan,
            hosts,
            style,
            total: timed + counted,
            done: 0,
            timed: Pace { left: timed as u32, planned: time, ..Pace::default() },
            counted: Pace { left: counted as u32, ..Pace::default() },
            trial_began: Instant::now(),
            calibrations_left: 0,
            told: HashSet::new(),
        }
    }

    pub(super) fn begin(&mut self, slot: &Slot) {
        self.trial_began = Instant::now();
        self.calibrations_left = slot.calibrations.trials;
        self.draw(slot);
    }

    /// A search takes more or fewer trials than were forecast, and the total follows it.
    pub(super) fn calibrated(&mut self, slot: &Slot, record: &Record) {
        let length = slot.calibrations.each;
        if let Some(left) = self.calibrations_left.checked_sub(1) {
            self.calibrations_left = left;
        } else {
            self.total += 1;
            self.timed.left += 1;
            self.timed.planned += length;
        }
        self.timed.finish(length, self.trial_began.elapsed());
        self.done += 1;
        self.print_line(slot, record, ", calibration");
        self.trial_began = Instant::now();
        self.draw(slot);
    }

    pub(super) fn draw(&self, slot: &Slot) {
        if self.style != Style::Bar || self.point(slot).skipped.is_some() {
            return;
        }
        let filled = BAR_WIDTH * self.done / self.total;
        let bar = "#".repeat(filled) + &"-".repeat(BAR_WIDTH - filled);
        let running = self.trial_began.elapsed();
        let time = match self.time_left() {
            Some(left) => format!("{} left", units::rough_time(left.saturating_sub(running))),
            None => format!("{} so far", units::rough_time(running)),
        };
        let line = format!("[{bar}] {}/{}  {time}  {}", self.done, self.total, self.label(slot));
        // A line that wraps can't be drawn over.
        let columns = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
        let room = if columns > 1 { usize::from(columns) - 1 } else { 79 };
        console::emit(&format!("{CLEAR_LINE}{}", terminal::shorten(&text::printable(&line), room)));
    }

    pub(super) fn end(&mut self, slot: &Slot, record: &Record) {
        let took = self.trial_began.elapsed();
        self.total -= self.calibrations_left as usize;
        self.timed.strike(self.calibrations_left, slot.calibrations.each);
        if let Some((pace, length)) = self.pace(slot) {
            pace.finish(length, took);
            self.done += 1;
            self.print_line(slot, record, "");
        }
        if let Some(cause) = &record.cause {
            let say =
                if record.status == Status::Failed { console::error } else { console::warning };
            let hosts: Vec<_> = analysis::hosts_named(cause, self.hosts).collect();
            self.tell(slot, &format!("{}: {cause}", record.status), &hosts, say);
        }
        for warning in &record.warnings {
            self.tell(slot, warning, &[], console::warning);
        }
    }

    fn print_line(&self, slot: &Slot, record: &Record, purpose: &str) {
        if self.style != Style::Lines {
            return;
        }
        let experiment = &self.plan.experiments[slot.experiment];
        let result = match experiment.metrics.first() {
            Some(headline) if record.status == Status::Ok => {
                let figure = record.metrics.get(&headline.name).and_then(serde_json::Value::as_f64);
                format!("{} {}", units::figure(figure, headline.unit), units::heading(headline))
            }
            _ => record.status.to_string(),
        };
        let left = self.time_left().filter(|_| self.done < self.total);
        let left =
            left.map_or(String::new(), |left| format!(" ({} left)", units::rough_time(left)));
        console::note(&format!(
            "[{}/{}] {}{purpose}: {result}{left}",
            self.done,
            self.total,
            self.label(slot)
        ));
    }

    /// Says each kind of trouble once for each set of `hosts`.
    fn tell(&mut self, slot: &Slot, trouble: &str, hosts: &[&str], say: fn(&str)) {
        if self.told.insert(text::shape(trouble) + &hosts.join(" ")) {
            self.clear();
            say(&format!("{}: {trouble}", self.label(slot)));
        }
    }

    fn clear(&self) {
        if self.style == Style::Bar {
            console::emit(CLEAR_LINE);
        }
    }

    fn point(&self, slot: &Slot) -> &'a Point {
        &self.plan.experiments[slot.experiment].points[slot.point]
    }

    fn label(&self, slot: &Slot) -> String {
        let experiment = &self.plan.experiments[slot.experiment];
        let label = experiment.label(self.point(slot));
        if self.plan.experiments.len() > 1 && !experiment.swept.is_empty() {
            format!("{}, {label}", experiment.name)
        } else {
            label
        }
    }

    /// The pace that a trial belongs to, and its planned length. A skipped one has neither.
    fn pace(&mut self, slot: &Slot) -> Option<(&mut Pace, Duration)> {
        let point = self.point(slot);
        point.skipped.is_none().then(|| match point.length() {
            Some(length) => (&mut self.timed, length),
            None => (&mut self.counted, Duration::ZERO),
        })
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.timed.time_left()? + self.counted.time_left()?)
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.clear();
    }
}
