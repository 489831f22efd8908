//! The calibration trials of a run, kept so that none is run twice.

use std::collections::HashMap;

use ringlab_engine::Calibration;
use ringlab_engine::param::Params;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Record;
use crate::plan::Plan;
use crate::plan::schedule::Slot;

/// What marks a record as that of a calibration.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Purpose {
    nth: u32,
    /// The position of the point that it serves, in its round. A shared one serves any, in all.
    point: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Calibrations(HashMap<String, Record>);

impl Purpose {
    pub(crate) fn of(calibration: &Calibration, slot: &Slot) -> Self {
        Self { nth: calibration.nth, point: (!calibration.shared).then_some(slot.point) }
    }

    fn key(self, experiment: &str, round: usize, params: &Params) -> String {
        json!([experiment, self, self.point.map(|_| round), params]).to_string()
    }
}

impl Calibrations {
    pub(crate) fn keep(&mut self, record: Record) {
        if let Some(purpose) = record.calibration {
            let key = purpose.key(&record.experiment, record.round, &record.params);
            self.0.entry(key).or_insert(record);
        }
    }

    /// Drops those that served this slot alone, as a long run of searches has thousands.
    pub(crate) fn release(&mut self, plan: &Plan, slot: &Slot) {
        self.0.retain(|_, record| {
            record.calibration.is_some_and(|purpose| purpose.point != Some(slot.point))
                || record.round != slot.round
                || record.experiment != plan.experiments[slot.experiment].name
        });
    }

    pub(crate) fn find(&self, plan: &Plan, slot: &Slot, wanted: &Calibration) -> Option<&Record> {
        let experiment = &plan.experiments[slot.experiment].name;
        self.0.get(&Purpose::of(wanted, slot).key(experiment, slot.round, &wanted.point))
    }
}
