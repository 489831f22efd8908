//! Runs the trials that a run lacks, one after another, and stores each as it ends.
//!
//! First pilots pick what was left to them. Then come the experiments with a fixed number of rounds,
//! and last those that go on to a precision. Profiled rounds run between those of either kind.

mod budget;
mod measure;
mod pilot;
mod profile;
mod progress;
mod rounds;

use std::collections::HashMap;
use std::time::Duration;

use ringlab_engine::param::Params;
use ringlab_engine::{Entry, Result, Warning};

use crate::exec::Controller;
use crate::model::{Experiment, Plan, Point, Run, Slot};
use crate::plan::schedule;
use crate::store::{Calibrations, Journal};
use budget::Budget;
use profile::Goal;
use progress::{Countdown, Narrowing, Output, Progress};

pub(crate) struct Runner<'a> {
    workloads: &'a [Entry],
    pub(crate) controller: Controller,
    journal: Journal,
    /// Those that have been run, also before the run was resumed.
    calibrations: Calibrations,
    /// What every trial's record gains.
    warnings: Vec<Warning>,
    /// By experiment and point, the load that its latest search for a rate came to.
    last_found: HashMap<(usize, usize), Params>,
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

impl<'a> Runner<'a> {
    pub(crate) fn new(
        workloads: &'a [Entry],
        controller: Controller,
        journal: Journal,
        calibrations: Calibrations,
        warnings: Vec<Warning>,
    ) -> Self {
        Self { workloads, controller, journal, calibrations, warnings, last_found: HashMap::new() }
    }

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
        let is_open = run.manifest.plan.experiments.iter().any(Experiment::is_open);
        if is_open {
            self.run_to_precision(run, &mut budget, &mut Narrowing::new(output))?;
        }
        if !run.profile_time_left().is_zero() {
            let mut progress = Countdown::new(output, run, &[]);
            for index in 0..run.profiles.len() {
                let has_budget = run.manifest.plan.experiments[index].precision.is_some();
                let time = if has_budget { budget.left(index) } else { Duration::MAX };
                self.profile_all(run, index, Goal { share: 1.0, time }, &mut progress)?;
            }
        }
        if is_open { run.manifest.amend(&run.folder) } else { Ok(()) }
    }

    fn run_fixed(&mut self, run: &mut Run, output: &mut Output) -> Result<()> {
        let (plan, mut slots) = (&run.manifest.plan, schedule::missing(run));
        schedule::forecast(self.workloads, plan, &mut slots, |slot, wanted| {
            self.calibrations.find(plan, slot, wanted).is_some()
        })?;
        let mut progress = Countdown::new(output, run, &slots);
        let baselines: Vec<_> = plan.experiments.iter().map(Experiment::baselines).collect();
        for round in slots.chunk_by(|a, b| (a.experiment, a.round) == (b.experiment, b.round)) {
            let (plan, Slot { experiment, round: number, .. }) = (&run.manifest.plan, round[0]);
            for &slot in round {
                let base = baselines[experiment][slot.point].unwrap_or(slot.point);
                self.run_slot(Task { plan, slot, base }, &mut progress)?;
            }
            let share = (number + 1) as f64 / plan.experiments[experiment].rounds as f64;
            self.profile_all(run, experiment, Goal { share, time: Duration::MAX }, &mut progress)?;
        }
        Ok(())
    }

    fn profile_all(
        &mut self,
        run: &mut Run,
        experiment: usize,
        mut goal: Goal,
        progress: &mut dyn Progress,
    ) -> Result<()> {
        for group in run.manifest.plan.experiments[experiment].profiled_groups() {
            let took = self.profile(run, (experiment, &group), goal, progress)?;
            goal.time = goal.time.saturating_sub(took);
        }
        Ok(())
    }
}
