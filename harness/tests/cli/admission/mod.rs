//! The gRPC load generator, against ringlab's server and against strangers.

mod load;
mod mock;
mod plans;
mod scenario;
mod targets;

use serde_json::Value;

use crate::echo::{assert_books_balance, figure, unless_refused};
use crate::support::Lab;

/// Works on a single CPU too.
const ADMISSION: &str = "run admission --oversubscribe --out run";

/// Runs one trial that must go well, and gives its record, unless the machine has no io_uring.
#[track_caller]
fn trial(args: &str) -> Option<Value> {
    let lab = Lab::new();
    unless_refused(lab.run(&format!("{ADMISSION} {args}")))?.exits(0);
    Some(last_record(&lab))
}

/// Each call is in one of the four books, and has one status.
#[track_caller]
fn last_record(lab: &Lab) -> Value {
    let record = lab.records().pop().unwrap();
    assert_books_balance(&record);
    let metrics = record["metrics"].as_object().unwrap();
    let counts =
        metrics.iter().filter(|(name, _)| name.starts_with("status_") && !name.ends_with("_ns"));
    assert_eq!(
        Some(counts.map(|(_, count)| count.as_u64().unwrap()).sum()),
        metrics["offered"].as_u64()
    );
    record
}

#[track_caller]
fn counts<const N: usize>(record: &Value, names: [&str; N]) -> [u64; N] {
    names.map(|name| figure(record, name) as u64)
}

/// Good, rejected, failed and timed out.
#[track_caller]
fn books(record: &Value) -> [u64; 4] {
    counts(record, ["ok", "rejected", "failed", "timed_out"])
}

fn warns(record: &Value, words: &str) -> bool {
    record["warnings"].to_string().contains(words)
}
