//! The progress of a fixed number of trials.

use std::time::{Duration, Instant};

use super::{Output, Progress, Task, label};
use crate::analysis::Note;
use crate::console;
use crate::model::{Record, Run, Slot, Status, TimeEstimate};
use crate::report::units;

pub(in crate::run) struct Countdown<'a> {
    output: &'a mut Output,
    /// The trials that end after a time, and those that end after a count.
    timed: Forecast,
    counted: Forecast,
    profiles_left: Duration,
    trial_began: Instant,
    /// How many more calibrations the current slot is expected to take.
    calibrations_left: u32,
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

impl<'a> Countdown<'a> {
    pub(in crate::run) fn new(output: &'a mut Output, run: &Run, slots: &[Slot]) -> Self {
        let TimeEstimate { timed, time, counted, .. } = TimeEstimate::of(&run.manifest.plan, slots);
        Self {
            output,
            timed: Forecast { left: timed as u32, planned: time, ..Forecast::default() },
            counted: Forecast { left: counted as u32, ..Forecast::default() },
            profiles_left: run.profile_time_left(),
            trial_began: Instant::now(),
            calibrations_left: 0,
        }
    }

    fn print_line(&self, task: Task<'_>, record: &Record, purpose: &str) {
        if !self.output.prints_lines {
            return;
        }
        let result = match task.experiment().metrics.first() {
            Some(headline) if record.status == Status::Ok => {
                let figure = record.metrics.get(&headline.name).and_then(serde_json::Value::as_f64);
                format!("{} {}", units::figure(figure, headline.unit), headline.heading())
            }
            _ => record.status.to_string(),
        };
        let (done, total) = self.counts();
        let left = match self.time_left() {
            Some(left) if done < total => format!(" ({} left)", units::rough_time(left)),
            _ => String::new(),
        };
        console::note(&format!("[{done}/{total}] {}{purpose}: {result}{left}", label(task)));
    }

    /// How many trials have finished, and how many there are in all.
    fn counts(&self) -> (u32, u32) {
        let done = self.timed.finished + self.counted.finished;
        (done, done + self.timed.left + self.counted.left)
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.timed.time_left()? + self.counted.time_left()? + self.profiles_left)
    }
}

impl Progress for Countdown<'_> {
    fn begin(&mut self, task: Task<'_>) {
        self.trial_began = Instant::now();
        self.calibrations_left = task.slot.calibrations.trials;
        self.draw(task);
    }

    fn draw(&self, task: Task<'_>) {
        if self.output.bar.is_hidden() || task.point().skipped.is_some() {
            return;
        }
        let running = self.trial_began.elapsed();
        let time = match self.time_left() {
            Some(left) => format!("{} left", units::rough_time(left.saturating_sub(running))),
            None => format!("{} so far", units::rough_time(running)),
        };
        let (done, total) = self.counts();
        let message = format!("{done}/{total}  {time}  {}", label(task));
        self.output.draw(done.into(), total.into(), &message);
    }

    /// A search may take more trials than were forecast, and then the total grows.
    fn calibrated(&mut self, task: Task<'_>, record: &Record) {
        let length = task.slot.calibrations.each;
        if self.calibrations_left > 0 {
            self.calibrations_left -= 1;
        } else {
            self.timed.left += 1;
            self.timed.planned += length;
        }
        self.timed.finish(length, self.trial_began.elapsed());
        self.print_line(task, record, ", calibration");
        self.trial_began = Instant::now();
        self.draw(task);
    }

    fn end(&mut self, task: Task<'_>, record: &Record) {
        let (point, took) = (task.point(), self.trial_began.elapsed());
        self.timed.remove(self.calibrations_left, task.slot.calibrations.each);
        if point.skipped.is_none() {
            match point.length() {
                Some(length) => self.timed.finish(length, took),
                None => self.counted.finish(Duration::ZERO, took),
            }
            self.print_line(task, record, "");
        }
        self.output.print_cause(task, record);
        for warning in Note::of_warnings(&record.typed_warnings()) {
            self.output.print_once(task, warning.key, &warning.text, console::warning);
        }
    }

    fn profiled(&mut self, task: Task<'_>, took: Duration, cause: Option<&str>) {
        self.profiles_left = self.profiles_left.saturating_sub(took);
        self.trial_began = Instant::now();
        self.output.print_profile_failure(task, cause);
        self.draw(task);
    }
}
