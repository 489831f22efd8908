//! One slot of the plan at a time: its calibrations, its trial, and their records.

use std::time::Instant;

use jiff::Timestamp;
use ringlab_engine::options::SETTLE;
use ringlab_engine::param::Params;
use ringlab_engine::{Calibration, Decision, Entry, Error};

use super::Sitting;
use super::progress::Progress;
use crate::exec::{Fleet, Halt, Job};
use crate::model::{Experiment, Outcome, Point, Purpose, Record, Slot, Status};
use crate::plan::find_workload;
use crate::store::{Calibrations, Journal};
use crate::text;

pub(super) struct Bench<'a> {
    pub(super) sitting: &'a Sitting<'a>,
    pub(super) fleet: Fleet,
    pub(super) journal: &'a mut Journal,
    pub(super) progress: Progress<'a>,
    pub(super) calibrations: Calibrations,
    /// When the last trial of this sitting ended.
    pub(super) last_end: Option<Instant>,
}

impl<'a> Bench<'a> {
    /// Sees to it that the slot has a record. `base` is what its point is compared with.
    pub(super) fn fill(&mut self, slot: &Slot, workload: &Entry, base: &Point) -> Result<(), Halt> {
        self.progress.begin(slot);
        let record = match &self.experiment(slot).points[slot.point].skipped {
            Some(cause) => self.record(slot, Timestamp::now(), Outcome::Skipped(cause.clone())),
            None => self.calibrate_and_run(slot, workload, base)?,
        };
        self.journal.append(&record)?;
        self.calibrations.release(&self.sitting.manifest.plan, slot);
        self.progress.end(slot, &record);
        Ok(())
    }

    fn calibrate_and_run(
        &mut self,
        slot: &Slot,
        workload: &Entry,
        base: &Point,
    ) -> Result<Record, Halt> {
        let point = &self.experiment(slot).points[slot.point];
        let (mut halt, mut doubts) = (None, Vec::new());
        let decision = workload.calibrate(&point.params, &base.params, &mut |calibration| {
            let halted = || Error::Failed("the run has ended".to_owned());
            if halt.is_some() {
                return Err(halted());
            }
            let record = self.calibration(slot, calibration).map_err(|cause| {
                halt = Some(cause);
                halted()
            })?;
            // A search is meant to overload, but what a shared figure suffered, all its users do.
            doubts.extend(record.warnings.into_iter().filter(|_| calibration.shared));
            let cause = record.cause.unwrap_or_default();
            match record.status {
                Status::Ok => Ok(record.metrics),
                Status::Failed => Err(Error::Failed(format!("its calibration failed: {cause}"))),
                Status::Skipped => {
                    Err(Error::Unavailable(format!("its calibration can't run: {cause}")))
                }
            }
        });
        if let Some(halt) = halt {
            return Err(halt);
        }
        let now = Timestamp::now();
        let mut record = match decision {
            Ok(Decision::Run(settled)) => self.run(slot, settled)?,
            Ok(Decision::Adopt(chosen, warning)) => {
                let mut record = self.calibration(slot, &chosen)?.adopted(point, slot);
                record.warnings.extend(warning.map(|warning| warning.message));
                record
            }
            Err(Error::Unavailable(cause)) => self.record(slot, now, Outcome::Skipped(cause)),
            Err(error) => self.record(slot, now, Outcome::Failed(error.to_string())),
        };
        for doubt in doubts {
            let shape = text::shape(&doubt);
            if !record.warnings.iter().any(|own| text::shape(own).ends_with(&shape)) {
                record.warnings.push(format!("in its calibration: {doubt}"));
            }
        }
        Ok(record)
    }

    /// The record of a calibration, which is run and stored unless it has been.
    fn calibration(&mut self, slot: &Slot, wanted: &Calibration) -> Result<Record, Halt> {
        if let Some(stored) = self.calibrations.find(&self.sitting.manifest.plan, slot, wanted) {
            return Ok(stored.clone());
        }
        let record = self.run(slot, wanted.point.clone())?;
        let record = record.into_calibration(Purpose::of(wanted, slot), wanted.point.clone());
        self.journal.append(&record)?;
        self.progress.calibrated(slot, &record);
        self.calibrations.keep(record.clone());
        Ok(record)
    }

    fn run(&mut self, slot: &Slot, params: Params) -> Result<Record, Halt> {
        let pause = params.duration(&SETTLE);
        let job = Job { workload: self.experiment(slot).workload.clone(), params, seed: slot.seed };
        let workload = find_workload(self.sitting.workloads, &job.workload)?;
        let (started_at, outcome) = loop {
            if let Some((end, pause)) = self.last_end.zip(pause) {
                self.fleet.rest_until(end + pause, || self.progress.draw(slot))?;
            }
            let started_at = Timestamp::now();
            let outcome = self.fleet.run(workload, &job, || self.progress.draw(slot))?;
            self.last_end = Some(Instant::now());
            if let Some(outcome) = outcome {
                break (started_at, outcome);
            }
        };
        let trace = match &outcome {
            Outcome::Measured(measured) => self.journal.keep_trace(&measured.processes)?,
            _ => None,
        };
        let mut record = self.record(slot, started_at, outcome);
        record.trace = trace;
        Ok(record)
    }

    fn record(&self, slot: &Slot, started_at: Timestamp, outcome: Outcome) -> Record {
        let hosts: Vec<_> = self.fleet.hosts().iter().map(|host| host.name.clone()).collect();
        let mut record = Record::new(self.experiment(slot), slot, started_at, &hosts, outcome);
        record.warnings.extend(self.sitting.caveats.iter().cloned());
        record
    }

    fn experiment(&self, slot: &Slot) -> &'a Experiment {
        &self.sitting.manifest.plan.experiments[slot.experiment]
    }
}
