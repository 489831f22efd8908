//! The progress of pilots, and of rounds towards a precision.
//!
//! Warnings wait for the report. Among thousands of trials a few always have one, and only their
//! share says whether it matters.

use std::time::{Duration, Instant};

use super::{Output, Progress, Task, label};
use crate::console;
use crate::model::Record;
use crate::report::units;

/// Where there is no bar, lines are at least this far apart, and ever further in a long run.
const LINE_INTERVAL: Duration = Duration::from_secs(1);
const STEPS: u64 = 1000;

/// Of the group that is furthest from its precision.
pub(in crate::run) struct Standing {
    pub(in crate::run) width: f64,
    pub(in crate::run) precision: f64,
    pub(in crate::run) rounds: usize,
    /// How many groups go on, and how many there are.
    pub(in crate::run) open: usize,
    pub(in crate::run) groups: usize,
    pub(in crate::run) spent: Duration,
    pub(in crate::run) budget: Duration,
}

pub(in crate::run) struct Narrowing<'a> {
    output: &'a mut Output,
    /// With the time at which it was told.
    standing: Option<(Standing, Instant)>,
    next_line: Instant,
}

impl<'a> Narrowing<'a> {
    pub(in crate::run) fn new(output: &'a mut Output) -> Self {
        Self { output, standing: None, next_line: Instant::now() }
    }

    pub(in crate::run) fn narrowed(&mut self, standing: Standing) {
        let now = Instant::now();
        if self.output.prints_lines && now >= self.next_line {
            self.next_line = now + LINE_INTERVAL.max(standing.spent / 5);
            console::note(&standing.describe(standing.spent));
        }
        self.standing = Some((standing, now));
    }
}

impl Standing {
    fn describe(&self, spent: Duration) -> String {
        let groups = match self.groups {
            1 => String::new(),
            all => format!(", {} of {all} groups left", self.open),
        };
        format!(
            "{} after {} rounds, aiming at {}{groups} ({} of {})",
            units::plus_minus(self.width),
            self.rounds,
            units::plus_minus(self.precision),
            units::rough_time(spent),
            units::rough_time(self.budget)
        )
    }
}

impl Progress for Narrowing<'_> {
    fn begin(&mut self, task: Task<'_>) {
        self.draw(task);
    }

    fn draw(&self, task: Task<'_>) {
        if self.output.bar.is_hidden() {
            return;
        }
        let Some((standing, told)) = &self.standing else {
            return self.output.draw(0, STEPS, &format!("first trials  {}", label(task)));
        };
        // The run ends by whichever comes first. Halving the width takes four times the rounds.
        let spent = standing.spent + told.elapsed();
        let done = (standing.precision / standing.width)
            .powi(2)
            .max(spent.div_duration_f64(standing.budget));
        self.output.draw((done.min(1.0) * STEPS as f64) as u64, STEPS, &standing.describe(spent));
    }

    fn calibrated(&mut self, task: Task<'_>, _: &Record) {
        self.draw(task);
    }

    fn end(&mut self, task: Task<'_>, record: &Record) {
        self.output.print_cause(task, record);
    }

    fn profiled(&mut self, task: Task<'_>, _: Duration, cause: Option<&str>) {
        self.output.print_profile_failure(task, cause);
        self.draw(task);
    }
}
