//! The calibration trials of a run, kept so that none is run twice.

use std::collections::HashMap;

use ringlab_engine::Calibration;
use ringlab_engine::param::Params;
use serde_json::json;

use crate::model::{Plan, Purpose, Record, Slot};

#[derive(Default)]
pub(crate) struct Calibrations(HashMap<String, Record>);

fn key(purpose: Purpose, experiment: &str, round: usize, params: &Params) -> String {
    json!([experiment, purpose, purpose.point.map(|_| round), params]).to_string()
}

impl Calibrations {
    pub(crate) fn keep(&mut self, record: Record) {
        if let Some(purpose) = record.calibration {
            let key = key(purpose, &record.experiment, record.round, &record.params);
            self.0.entry(key).or_insert(record);
        }
    }

    /// Drops the calibrations that only this slot needed, as a long run of searches has thousands.
    pub(crate) fn release(&mut self, plan: &Plan, slot: &Slot) {
        self.0.retain(|_, record| {
            record.calibration.is_some_and(|purpose| purpose.point != Some(slot.point))
                || record.round != slot.round
                || record.experiment != plan.experiments[slot.experiment].name
        });
    }

    pub(crate) fn find(&self, plan: &Plan, slot: &Slot, wanted: &Calibration) -> Option<&Record> {
        let experiment = &plan.experiments[slot.experiment].name;
        self.0.get(&key(Purpose::of(wanted, slot), experiment, slot.round, &wanted.point))
    }
}
