//! One trial of a point, with the calibrations that it takes.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use ringlab_engine::options::DURATION;
use ringlab_engine::param::Params;
use ringlab_engine::{Calibration, Decision, Entry, Error, Result, Warning, WarningKind};
use serde_json::Value;

use super::progress::Progress;
use super::{Runner, Task};
use crate::analysis::pilot;
use crate::model::{
    Extra, Outcome, Purpose, Record, Status, Timing, find_workload, is_auto, resolve, warning_key,
};

/// A machine may stand still for this long, so a shorter window may be empty by no fault of its point.
const LONGEST_STALL: Duration = Duration::from_millis(200);
/// How many times as long its repeat is, so that a point which stalls often still pays for it.
const STRETCH: u32 = 5;

/// Among thousands of short trials, one such would fail the run, or leave a 0 and so no ratio.
fn is_empty(task: Task<'_>, window: Duration, record: &Record) -> bool {
    let experiment = task.experiment();
    let headline = record.metrics.get(&experiment.metrics[0].name).and_then(Value::as_f64);
    experiment.precision.is_some()
        && window < LONGEST_STALL
        && !record.intervals.is_empty()
        && record.intervals.iter().all(|interval| interval.count == 0)
        && (record.status == Status::Failed || headline == Some(0.0))
}

impl<'a> Runner<'a> {
    /// Gives a slot its record.
    pub(super) fn run_slot(
        &mut self,
        task: Task<'_>,
        progress: &mut dyn Progress,
    ) -> Result<Record> {
        progress.begin(task);
        let mut params = task.point().resolved();
        let mut record = self.measure(task, &params, progress)?;
        if let Some(window) = params.duration(&DURATION).filter(|&own| is_empty(task, own, &record))
        {
            self.journal.append(&record.into_extra(Extra::Empty, &task.slot))?;
            let longer = (window * STRETCH).max(LONGEST_STALL);
            params.set(DURATION.name, longer.into());
            record = self.measure(task, &params, progress)?;
            record.set_effective(DURATION.name, &longer.into());
            let message = format!(
                "disturbed: nothing happened in a window of {window:?}, as the machine or the server \
                 stood still, so the trial was run again for {longer:?}"
            );
            record.warn([Warning::new(WarningKind::Standstill, message)]);
        }
        self.journal.append(&record)?;
        self.calibrations.release(task.plan, &task.slot);
        progress.end(task, &record);
        Ok(record)
    }

    /// A trial of the task's point with these `params`. An error ends the whole run.
    pub(super) fn measure(
        &mut self,
        task: Task<'_>,
        params: &Params,
        progress: &mut dyn Progress,
    ) -> Result<Record> {
        let point = task.point();
        if let Some(cause) = &point.skipped {
            return Ok(self.record(task, Timestamp::now(), Outcome::Skipped(cause.clone())));
        }
        let (decision, inherited) = self.calibrate(task, params, progress)?;
        let now = Timestamp::now();
        let mut record = match decision {
            Ok(Decision::Run(settled)) => self.trial(task, &settled, progress)?,
            Ok(Decision::Adopt(chosen, warning)) => {
                let mut record =
                    self.calibration(task, &chosen, progress)?.adopted(point, &task.slot);
                record.warn(warning);
                self.last_found.insert((task.slot.experiment, task.slot.point), chosen.point);
                record
            }
            Err(Error::Unavailable(cause)) => self.record(task, now, Outcome::Skipped(cause)),
            Err(error) => self.record(task, now, Outcome::Failed(error.to_string())),
        };
        let mut seen: HashSet<_> = record.typed_warnings().iter().map(warning_key).collect();
        let new = inherited.iter().filter(|warning| seen.insert(warning_key(warning)));
        record.warn(new.map(|own| Warning::new(own.kind, format!("in its calibration: {own}"))));
        Ok(record)
    }

    /// What the workload decides for `params`, and the warnings of its shared calibrations.
    pub(super) fn calibrate(
        &mut self,
        task: Task<'_>,
        params: &Params,
        progress: &mut dyn Progress,
    ) -> Result<(Result<Decision>, Vec<Warning>)> {
        let (workload, base) = (self.workload(task)?, task.base().for_calibration());
        let (mut fatal, mut inherited) = (Ok(()), Vec::new());
        let decision = workload.calibrate(params, &base, &mut |calibration| {
            fatal.clone()?;
            let record = self.calibration(task, calibration, progress);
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
        fatal.map(|()| (decision, inherited))
    }

    /// The record of a calibration, which is run and stored unless it has been.
    fn calibration(
        &mut self,
        task: Task<'_>,
        wanted: &Calibration,
        progress: &mut dyn Progress,
    ) -> Result<Record> {
        if let Some(stored) = self.calibrations.find(task.plan, &task.slot, wanted) {
            return Ok(stored.clone());
        }
        let with = |timing: Timing| resolve(&wanted.point, &timing.values());
        let timing = task.plan.pilot_timing();
        let params = with(timing);
        let mut record = self.trial(task, &params, progress)?;
        // Only a slow server needs more, and only its first trial can show that.
        let needed = timing.max(pilot::enough(&record, None, None));
        if record.status == Status::Ok && with(needed) != params {
            record = self.trial(task, &with(needed), progress)?;
        }
        let record = record.into_calibration(Purpose::of(wanted, &task.slot), wanted.point.clone());
        self.journal.append(&record)?;
        progress.calibrated(task, &record);
        self.calibrations.keep(record.clone());
        Ok(record)
    }

    pub(super) fn trial(
        &mut self,
        task: Task<'_>,
        params: &Params,
        progress: &dyn Progress,
    ) -> Result<Record> {
        let (workload, seed) = (self.workload(task)?, task.slot.seed);
        let (started_at, outcome) =
            self.controller.run_trial(workload, params, seed, &[], || progress.draw(task))?;
        let trace = match &outcome {
            Outcome::Measured(measured) => self.journal.keep_trace(&measured.processes)?,
            _ => None,
        };
        let mut record = self.record(task, started_at, outcome);
        record.trace = trace;
        self.keep_server_output(&record)?;
        for (name, value) in params.iter() {
            if is_auto(&task.point().params, name) && !is_auto(params, name) {
                record.set_effective(name, value);
            }
        }
        if task.experiment().precision.is_some() {
            record.trim(&task.experiment().shown);
        }
        Ok(record)
    }

    /// Logs what an outside server printed in the last trial, whose record this is.
    pub(super) fn keep_server_output(&mut self, record: &Record) -> Result<()> {
        let output = self.controller.server_output.take();
        output.map_or(Ok(()), |output| self.journal.keep_output(record, &output))
    }

    pub(super) fn record(&self, task: Task<'_>, started_at: Timestamp, outcome: Outcome) -> Record {
        let hosts = self.controller.hosts();
        let mut record = Record::new(task.experiment(), &task.slot, started_at, hosts, outcome);
        record.warn(self.warnings.clone());
        record
    }

    pub(super) fn workload(&self, task: Task<'_>) -> Result<&'a Entry> {
        find_workload(self.workloads, &task.experiment().workload)
    }
}
