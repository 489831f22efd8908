//! What is particular to a backend, or to one of its options.

mod options;
mod threads;

use serde_json::Value;

use crate::echo::{PATIENT, assert_all_ok, record_of};

#[track_caller]
fn echo(args: &str) -> Option<Value> {
    record_of(&format!("echo {PATIENT} {args}"), "ok").inspect(assert_all_ok)
}
