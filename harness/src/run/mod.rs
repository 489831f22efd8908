//! Runs a plan's trials one after another, with their calibrations, and stores each as it ends.

mod progress;

use std::collections::HashSet;

use jiff::Timestamp;
use ringlab_engine::param::Params;
use ringlab_engine::{Calibration, Decision, Entry, Error, Result, Warning};

use crate::exec::Controller;
use crate::model::{
    Experiment, Manifest, Outcome, Point, Purpose, Record, Slot, Status, find_workload, warning_key,
};
use crate::store::{Calibrations, Journal};
use progress::Progress;

pub(crate) struct Runner<'a> {
    pub(crate) workloads: &'a [Entry],
    pub(crate) manifest: &'a Manifest,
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

impl<'a> Runner<'a> {
    /// Gives each of `slots` a record. When it returns, the nodes have exited.
    pub(crate) fn run(mut self, slots: &[Slot], quiet: bool) -> Result<Ending> {
        let Manifest { plan, hosts, .. } = self.manifest;
        let mut progress = Progress::new(plan, hosts, slots, quiet);
        let baselines: Vec<_> = plan.experiments.iter().map(Experiment::baselines).collect();
        for slot in slots {
            progress.begin(slot);
            let base = baselines[slot.experiment][slot.point].unwrap_or(slot.point);
            let record =
                match self.measure(slot, &self.experiment(slot).points[base], &mut progress) {
                    Err(_) if self.controller.was_interrupted => return Ok(Ending::Interrupted),
                    record => record?,
                };
            self.journal.append(&record)?;
            self.calibrations.release(plan, slot);
            progress.end(slot, &record);
        }
        Ok(Ending::Finished)
    }

    /// `base` is the point that the slot's point is compared with. An error ends the whole run.
    fn measure(
        &mut self,
        slot: &Slot,
        base: &Point,
        progress: &mut Progress<'_>,
    ) -> Result<Record> {
        let point = &self.experiment(slot).points[slot.point];
        if let Some(cause) = &point.skipped {
            return Ok(self.record(slot, Timestamp::now(), Outcome::Skipped(cause.clone())));
        }
        let workload = find_workload(self.workloads, &self.experiment(slot).workload)?;
        let (mut fatal, mut inherited) = (Ok(()), Vec::new());
        let decision = workload.calibrate(&point.params, &base.params, &mut |calibration| {
            fatal.clone()?;
            let record = self.calibration(slot, calibration, progress);
            let record = record.inspect_err(|error| fatal = Err(error.clone()))?;
            // A search overloads on purpose. But a shared calibration's warnings hold for every
            // trial that uses its figure.
            inherited.extend(record.typed_warnings().into_iter().filter(|_| calibration.shared));
            let cause = record.cause.unwrap_or_default();
            match record.status {
                Status::Ok => Ok(record.metrics),
                Status::Failed => Err(Error::Failed(format!("its calibration failed: {cause}"))),
                Status::Skipped => {
                    Err(Error::Unavailable(format!("its calibration can't run: {cause}")))
                }
            }
        });
        fatal?;
        let now = Timestamp::now();
        let mut record = match decision {
            Ok(Decision::Run(settled)) => self.trial(slot, &settled, progress)?,
            Ok(Decision::Adopt(chosen, warning)) => {
                let mut record = self.calibration(slot, &chosen, progress)?.adopted(point, slot);
                record.warn(warning);
                record
            }
            Err(Error::Unavailable(cause)) => self.record(slot, now, Outcome::Skipped(cause)),
            Err(error) => self.record(slot, now, Outcome::Failed(error.to_string())),
        };
        let mut seen: HashSet<_> = record.typed_warnings().iter().map(warning_key).collect();
        let new = inherited.iter().filter(|warning| seen.insert(warning_key(warning)));
        record.warn(new.map(|own| Warning::new(own.kind, format!("in its calibration: {own}"))));
        Ok(record)
    }

    /// The record of a calibration, which is run and stored unless it has been.
    fn calibration(
        &mut self,
        slot: &Slot,
        wanted: &Calibration,
        progress: &mut Progress<'_>,
    ) -> Result<Record> {
        if let Some(stored) = self.calibrations.find(&self.manifest.plan, slot, wanted) {
            return Ok(stored.clone());
        }
        let record = self.trial(slot, &wanted.point, progress)?;
        let record = record.into_calibration(Purpose::of(wanted, slot), wanted.point.clone());
        self.journal.append(&record)?;
        progress.calibrated(slot, &record);
        self.calibrations.keep(record.clone());
        Ok(record)
    }

    fn trial(&mut self, slot: &Slot, params: &Params, progress: &Progress<'_>) -> Result<Record> {
        let workload = find_workload(self.workloads, &self.experiment(slot).workload)?;
        let (started_at, outcome) =
            self.controller.run_trial(workload, params, slot.seed, || progress.draw(slot))?;
        let trace = match &outcome {
            Outcome::Measured(measured) => self.journal.keep_trace(&measured.processes)?,
            _ => None,
        };
        let mut record = self.record(slot, started_at, outcome);
        record.trace = trace;
        Ok(record)
    }

    fn record(&self, slot: &Slot, started_at: Timestamp, outcome: Outcome) -> Record {
        let hosts = self.controller.hosts();
        let mut record = Record::new(self.experiment(slot), slot, started_at, hosts, outcome);
        record.warn(self.warnings.clone());
        record
    }

    fn experiment(&self, slot: &Slot) -> &'a Experiment {
        &self.manifest.plan.experiments[slot.experiment]
    }
}
