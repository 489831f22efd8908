//! Runs the trials that a run lacks, one after another, and stores each as it ends.
//!
//! First pilots pick what was left to them. Then come the experiments with a fixed number of rounds,
//! and last those that go on to a precision.

mod budget;
mod measure;
mod pilot;
mod progress;
mod rounds;

use ringlab_engine::{Entry, Result, Warning};

use crate::exec::Controller;
use crate::model::{Experiment, Plan, Point, Run, Slot};
use crate::plan::schedule;
use crate::store::{Calibrations, Journal};
use budget::Budget;
use progress::{Countdown, Narrowing, Output};

pub(crate) struct Runner<'a> {
    pub(crate) workloads: &'a [Entry],
    pub(crate) controller: Controller,
    pub(crate) journal: Journal,
    /// Those that have been run, also before the run was resumed.
    pub(crate) calibrations: Calibrations,
    /// What every trial's record gains.
    pub(crate) warnings: Vec<Warning>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Finished,
    Interrupted,
}

/// A slot in its plan.
#[derive(Clone, Copy)]
struct Task<'a> {
    plan: &'a Plan,
    slot: Slot,
    /// The point that the slot's point is compared with, or itself.
    base: usize,
}

impl<'a> Task<'a> {
    fn experiment(&self) -> &'a Experiment {
        &self.plan.experiments[self.slot.experiment]
    }

    fn point(&self) -> &'a Point {
        &self.experiment().points[self.slot.point]
    }

    fn base(&self) -> &'a Point {
        &self.experiment().points[self.base]
    }
}

impl Runner<'_> {
    /// When it returns, the nodes have exited.
    pub(crate) fn run(mut self, mut run: Run, quiet: bool) -> Result<Ending> {
        let mut output = Output::new(&run.manifest.hosts, quiet);
        let ending = match self.run_all(&mut run, &mut output) {
            Err(_) if self.controller.was_interrupted => Ok(Ending::Interrupted),
            ending => ending.map(|()| Ending::Finished),
        };
        let synced = self.journal.sync();
        ending.and_then(|ending| synced.map(|()| ending))
    }

    fn run_all(&mut self, run: &mut Run, output: &mut Output) -> Result<()> {
        let mut budget = Budget::start(&run.manifest.plan);
        if self.run_pilots(&mut run.manifest.plan, &mut budget, &mut Narrowing::new(output))? {
            run.manifest.amend(&run.folder)?;
        }
        budget.around_fixed_rounds(|| self.run_fixed(run, output))?;
        if run.manifest.plan.experiments.iter().any(Experiment::is_open) {
            self.run_to_precision(run, &mut budget, &mut Narrowing::new(output))?;
            run.manifest.amend(&run.folder)?;
        }
        Ok(())
    }

    fn run_fixed(&mut self, run: &Run, output: &mut Output) -> Result<()> {
        let (plan, mut slots) = (&run.manifest.plan, schedule::missing(run));
        schedule::forecast(self.workloads, plan, &mut slots, |slot, wanted| {
            self.calibrations.find(plan, slot, wanted).is_some()
        })?;
        let mut progress = Countdown::new(output, plan, &slots);
        let baselines: Vec<_> = plan.experiments.iter().map(Experiment::baselines).collect();
        for slot in slots {
            let base = baselines[slot.experiment][slot.point].unwrap_or(slot.point);
            self.run_slot(Task { plan, slot, base }, &mut progress)?;
        }
        Ok(())
    }
}
