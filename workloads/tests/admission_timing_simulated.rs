//! The times and rates that a gRPC endpoint's terms make, which only virtual time shows exactly.

use ringlab_engine::sim::{self, Faults};
use ringlab_engine::{Entry, Report};
use ringlab_workloads::{Admission, GrpcServer};

/// It can serve 100 calls a second.
const NARROW: &str = "max_ongoing_requests 2 service_time 20ms connections 4";

/// `given` is as on a command line, without the dashes.
fn run(given: &str) -> Report {
    let words: Vec<_> = given.split_whitespace().collect();
    let given: Vec<_> = words.chunks(2).map(|pair| (pair[0], pair[1])).collect();
    let entry = Entry::of_pair::<Admission>();
    let point = entry.parse_point(&given).unwrap();
    let reports = sim::run_pair::<GrpcServer, Admission>(&point, 1, Faults::default()).unwrap();
    let parts: Vec<_> = entry.sites(&point, &[]).unwrap().into_iter().zip(reports).collect();
    let report = entry.combine(&point, &parts);
    assert_eq!(report.failure, None);
    report
}

#[track_caller]
fn assert_within(report: &Report, name: &str, low: f64, high: f64) {
    let found = report.metrics[name].as_f64();
    assert!(found.is_some_and(|found| (low..=high).contains(&found)), "{name} is {found:?}");
}

fn warns(report: &Report, words: &str) -> bool {
    report.warnings.iter().any(|warning| warning.message.contains(words))
}

#[test]
fn calls_on_any_core_take_their_service_time_one_after_the_other() {
    let terms = "max_ongoing_requests 1 service_time 40ms cores 2";
    let report = run(&format!("{terms} connections 4 warmup 200ms duration 2s"));
    assert_within(&report, "ok_per_s", 24.5, 25.5);
    assert_within(&report, "latency_p50_ns", 159e6, 161e6);
    assert_within(&report, "latency_max_ns", 159e6, 161e6);
}

#[test]
fn codel_drops_a_lone_waiting_call_after_its_interval() {
    let terms = "max_ongoing_requests 1 queue_policy codel service_time 1s";
    let report = run(&format!("{terms} connections 1 rate 2 warmup 0 duration 1s"));
    assert_within(&report, "rejected", 1.0, 1.0);
    assert_within(&report, "rejected_latency_p50_ns", 100e6, 101e6);
}

#[test]
fn four_times_the_capacity_gets_the_capacity_and_the_rest_is_refused() {
    let load = "cores 2 client_cores 2 rate 400 warmup 100ms duration 500ms";
    let report = run(&format!("{NARROW} max_queued_requests 2 {load}"));
    assert_within(&report, "ok_per_s", 96.0, 102.0);
    assert_within(&report, "rejected", 148.0, 152.0);
    assert_within(&report, "latency_p50_ns", 20e6, 40e6);
}

#[test]
fn good_replies_that_end_when_the_queue_outgrows_the_timeout_get_a_warning() {
    // Calls wait for nine tenths of the time since the start, so only the warm-up's can be good.
    let flood = format!("{NARROW} rate 1000 request_timeout 1s warmup 200ms duration 1s");
    let unlimited = run(&flood);
    assert_within(&unlimited, "ok_per_s", 85.0, 102.0);
    assert_within(&unlimited, "failure_share", 0.9, 1.0);
    assert!(warns(&unlimited, "outgrew --request-timeout"), "{:?}", unlimited.warnings);
    let bounded = run(&format!("{flood} max_queued_requests 2"));
    assert!(!warns(&bounded, "outgrew"), "{:?}", bounded.warnings);
}
