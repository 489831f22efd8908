//! Runs across hosts, which are network namespaces with real `sshd`s. They need root.

mod doctor;
mod failures;
mod launchers;
mod network;
mod one_way;
mod partitions;
mod wire;
mod workloads;

use serde_json::Value;

#[track_caller]
fn count(record: &Value, metric: &str) -> u64 {
    record["metrics"][metric]
        .as_u64()
        .unwrap_or_else(|| panic!("no {metric}: {}", record["metrics"]))
}
