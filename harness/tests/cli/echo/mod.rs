//! A server and a load generator, each a process, and each against strangers.

mod calibration;
mod load;
pub mod mocks;
mod plans;
mod roles;
mod serving;
mod shapes;
mod targets;
mod verdicts;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Finished, Lab, await_in_window, await_some, is_alive, signal, skip};

/// Those that run every workload, and those that run the protocols and `stream`.
pub const BACKENDS: [&str; 5] = ["epoll", "io_uring", "tokio", "tokio-uring", "compio"];
pub const WITH_THREADS: [&str; 6] =
    ["epoll", "io_uring", "tokio", "tokio-uring", "compio", "threads"];
const PROTOCOLS: [&str; 2] = ["tcp", "udp"];
/// Works on a single CPU too.
const ECHO: &str = "run echo --oversubscribe --out run";
/// Long enough for a busy machine to get something done.
const BRIEFLY: &str = "--duration 500ms --warmup 100ms";
/// So that no request times out because the machine is busy.
pub const PATIENT: &str = "--request-timeout 30s";

/// Runs one trial that must go well, and gives its record, unless the machine has no io_uring.
#[track_caller]
fn trial(args: &str) -> Option<Value> {
    let lab = Lab::new();
    unless_refused(lab.run(&format!("{ECHO} {args}")))?.exits(0);
    let record = lab.records().pop().unwrap();
    assert_books_balance(&record);
    Some(record)
}

/// The last record of a run of any workload that must go well, in the first of ever longer windows
/// in which its headline is above 0. There is none if the machine has no io_uring.
#[track_caller]
pub fn record_of(args: &str, headline: &str) -> Option<Value> {
    await_in_window(args, |duration| {
        let lab = Lab::new();
        let run =
            format!("run {args} --oversubscribe --warmup 20ms --duration {duration} --out run");
        let Some(run) = unless_refused(lab.run(&run)) else { return Some(None) };
        run.exits(0);
        lab.records().pop().filter(|record| figure(record, headline) > 0.0).map(Some)
    })
}

/// Runs `test` with the address of a `ringlab serve`, which must then stop in good order.
#[track_caller]
pub fn with_server(args: &str, test: impl FnOnce(&str)) -> Option<Finished> {
    let lab = Lab::new();
    let server = lab.start(lab.command(&format!("serve {args}")));
    let line =
        await_some("the server's first line", || match lab.read("stdout").split_once('\n') {
            Some((line, _)) => Some(line.strip_prefix("listening on ").map(str::to_owned)),
            None => (!is_alive(server.pid())).then_some(None),
        });
    if let Some(address) = line {
        test(&address);
        signal(server.pid(), Signal::TERM);
    }
    Some(unless_refused(server.finish())?.exits(0))
}

#[track_caller]
pub fn assert_warns(record: &Value, words: &str) {
    assert!(
        record["warnings"].to_string().contains(words),
        "no '{words}' in {}",
        record["warnings"]
    );
}

/// The first of ever longer trials that has done enough, unless the machine has no io_uring.
#[track_caller]
fn trial_until(args: &str, has_enough: impl Fn(&Value) -> bool) -> Option<Value> {
    await_in_window(args, |duration| {
        let record = trial(&format!("{args} --duration {duration}"));
        record.as_ref().is_none_or(&has_enough).then_some(record)
    })
}

pub fn has_requests(record: &Value) -> bool {
    figure(record, "offered") > 0.0
}

pub fn unless_refused(finished: Finished) -> Option<Finished> {
    let is_refused = finished.stderr.contains("io_uring is refused");
    if is_refused {
        skip("io_uring is refused");
    }
    (!is_refused).then_some(finished)
}

#[track_caller]
pub fn figure(record: &Value, name: &str) -> f64 {
    record["metrics"][name].as_f64().unwrap_or_else(|| panic!("no {name} in {}", record["metrics"]))
}

#[track_caller]
pub fn count(record: &Value, name: &str) -> u64 {
    record["metrics"][name].as_u64().unwrap_or_else(|| panic!("no {name} in {}", record["metrics"]))
}

#[track_caller]
pub fn assert_books_balance(record: &Value) {
    let count = |name| count(record, name);
    let ended: u64 = ["ok", "rejected", "failed", "timed_out"].map(count).iter().sum();
    assert_eq!(count("offered"), ended, "{}", record["metrics"]);
}

#[track_caller]
pub fn assert_within(record: &Value, name: &str, low: f64, high: f64) {
    let found = figure(record, name);
    assert!(
        (low..=high).contains(&found),
        "{name} is {found}, not {low} to {high}: {}",
        record["params"]
    );
}

#[track_caller]
pub fn assert_all_ok(record: &Value) {
    let metrics = &record["metrics"];
    assert!(figure(record, "ok") > 0.0 && metrics["ok"] == metrics["offered"], "{record}");
}
