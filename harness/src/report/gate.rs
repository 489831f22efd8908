//! The outcome of `--fail-on-regression`, within a run or between runs.

use serde_json::{Value, json};

use super::document::Block;
use crate::analysis::comparison::{Decision, Outcome};

/// Such as `The gate passed (receives_per_s 5%)`.
pub(super) fn title(gate: &Outcome) -> String {
    let result = match gate.decision() {
        Decision::Passed => "passed",
        Decision::Undecided => "is undecided",
        Decision::Tripped => "tripped",
    };
    let rules: Vec<String> = gate.rules.iter().map(ToString::to_string).collect();
    format!("The gate {result} ({})", rules.join(", "))
}

pub(super) fn details(gate: &Outcome) -> Block {
    Block::Lines(gate.reasons.iter().chain(&gate.doubts).chain(&gate.notes).cloned().collect())
}

/// What follows a run's answer.
pub(super) fn of_run(gate: &Outcome) -> [Block; 2] {
    let meaning = match gate.decision() {
        Decision::Passed => ": every interval rules out a larger regression",
        Decision::Undecided => ": a larger regression is neither shown nor ruled out",
        Decision::Tripped => "",
    };
    [Block::Answer(format!("{}{meaning}.", title(gate))), details(gate)]
}

pub(super) fn json(gate: &Outcome) -> Value {
    let mut object = json!(gate);
    object["tripped"] = json!(!gate.reasons.is_empty());
    object["result"] = json!(gate.decision());
    object
}
