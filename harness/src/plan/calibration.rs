//! How many calibration trials a plan's trials will bring with them.

use std::collections::HashSet;

use ringlab_engine::{Calibration, Entry, Error, Result};

use super::find_workload;
use crate::model::{Experiment, Forecast, Plan, Slot, length_of};

/// Gives each slot its forecast. `is_stored` knows the calibrations that an earlier sitting ran.
pub(crate) fn forecast(
    workloads: &[Entry],
    plan: &Plan,
    slots: &mut [Slot],
    is_stored: impl Fn(&Slot, &Calibration) -> bool,
) -> Result<()> {
    let baselines: Vec<_> = plan.experiments.iter().map(Experiment::baselines).collect();
    let mut foreseen = HashSet::new();
    for slot in slots {
        let experiment = &plan.experiments[slot.experiment];
        let workload = find_workload(workloads, &experiment.workload)?;
        let point = &experiment.points[slot.point];
        let base = &experiment.points[baselines[slot.experiment][slot.point].unwrap_or(slot.point)];

        // The first calibration that a point asks for tells whose it shares, and how long they are.
        let mut first = None;
        let _ = workload.calibrate(&point.params, &base.params, &mut |calibration| {
            first.get_or_insert_with(|| calibration.clone());
            Err(Error::Failed("nothing is run for a forecast".to_owned()))
        });
        let Some(first) = first.filter(|_| point.skipped.is_none()) else { continue };
        let values: Vec<_> = first.point.iter().map(|(k, v)| (k.to_owned(), v.clone())).collect();
        let is_first =
            first.shared && !is_stored(slot, &first) && foreseen.insert((slot.experiment, values));
        let effort = workload.calibration_count(&point.params);
        slot.calibrations = Forecast {
            trials: effort.each_round + if is_first { effort.shared } else { 0 },
            each: length_of(&first.point).unwrap_or_default(),
        };
    }
    Ok(())
}
