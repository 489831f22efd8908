//! Rates that take trials to find: a share of the capacity, and the highest that meets an SLO.

use std::thread;
use std::time::Duration;

use rustix::process::{Signal, kill_process_group};
use serde_json::Value;

use super::mocks::{self, ClosedPort};
use super::{ECHO, assert_within, figure};
use crate::confinement::run_without_io_uring;
use crate::support::{Lab, await_end, list, run_in_window};

/// The calibrations, and the trials that count.
fn records(lab: &Lab) -> (Vec<Value>, Vec<Value>) {
    lab.records().into_iter().partition(|record| record.get("calibration").is_some())
}

fn rate(record: &Value) -> f64 {
    record["effective"]["rate"].as_f64().unwrap()
}

/// Drops the records after the first `count`, as if the run had been killed there.
fn cut_after(lab: &Lab, count: usize) -> String {
    let kept: String = lab.read("run/trials.jsonl").split_inclusive('\n').take(count).collect();
    lab.write("run/trials.jsonl", &kept);
    kept
}

#[test]
fn a_share_is_of_the_baselines_capacity_which_is_measured_once() {
    let args = format!("{ECHO} --backend epoll,tokio --rate 25%,50% --repeat 2 --warmup 100ms");
    let plan = Lab::new().run(&format!("{args} --dry-run --format json")).json();
    let (lab, run) = run_in_window(&args);
    let run = run.prints("settled rate").says("calibration");
    let (calibrations, trials) = records(&lab);
    assert_eq!(plan["calibrations"], calibrations.len());
    assert_eq!(plan["trials"], calibrations.len() + 8);
    run.says(&format!("[{0}/{0}]", plan["trials"]));

    assert!(calibrations.iter().all(|record| record["params"]["backend"] == "epoll"));
    let capacities = || calibrations.iter().map(|record| figure(record, "ok_per_s"));
    let (least, most) = (capacities().fold(f64::MAX, f64::min), capacities().fold(0.0, f64::max));
    for (asked, share) in [("25%", 0.25), ("50%", 0.5)] {
        let rates: Vec<f64> =
            trials.iter().filter(|record| record["params"]["rate"] == asked).map(rate).collect();
        assert_eq!(rates, [rates[0]; 4]);
        assert!((least * share - 1.0..=most * share + 1.0).contains(&rates[0]), "{rates:?}");
    }

    let report = lab.run("report run --format json");
    assert_eq!(report.stderr, "");
    assert!(list(&report.json()["points"]).iter().all(|point| point["trials"]["ok"] == 2));

    // Another view of the run must not make another point the baseline.
    cut_after(&lab, calibrations.len() + 1);
    let left = lab.run("run --resume run --dry-run --format json").json();
    assert_eq!((&left["trials"], &left["calibrations"]), (&7.into(), &0.into()));
    lab.run("run --resume run --compare-by rate").exits(0);
    let (reused, again) = records(&lab);
    assert_eq!(reused, calibrations);
    assert!(again.iter().map(rate).eq(trials.iter().map(rate)));
}

#[test]
fn a_search_ends_below_the_capacity_and_resumes_where_it_was() {
    // One datagram at a time, so at most 200 a second.
    let target = mocks::udp("127.0.0.1:0", |request| {
        thread::sleep(Duration::from_millis(5));
        Some(request.to_vec())
    });
    let load = "--protocol udp --connections 2 --slo p90=300ms --warmup 300ms";
    let (lab, run) = run_in_window(&format!("{ECHO} --target {target} {load}"));
    run.prints("settled rate");
    let (steps, trials) = records(&lab);
    let [found] = &trials[..] else { panic!("{trials:?}") };
    assert_eq!(found["params"]["slo"], "p90=300ms");
    // At twice its capacity, a request waits for as long as the load has lasted.
    assert!(rate(found) < 400.0, "{found}");
    assert_within(found, "latency_p90_ns", 5e6, 3e8);
    assert!(steps.len() > 1 && steps.iter().any(|step| step["metrics"] == found["metrics"]));

    let whole = lab.read("run/trials.jsonl");
    cut_after(&lab, steps.len());
    lab.run("run --resume run").exits(0);
    assert_eq!(lab.read("run/trials.jsonl"), whole);
}

#[test]
fn a_failed_calibration_fails_the_trials_that_need_it() {
    let (lab, closed) = (Lab::new(), ClosedPort::new());
    let args = format!("{ECHO} --target {} --rate 50% --repeat 2", closed.address);
    lab.run(&args)
        .exits(1)
        .prints("its calibration failed")
        .prints("refused")
        .says("2 trials failed");
    let (calibrations, trials) = records(&lab);
    assert_eq!((calibrations.len(), trials.len()), (1, 2));
}

#[test]
fn no_other_point_stands_in_for_a_baseline_that_cannot_run() {
    let lab = Lab::new();
    let args = format!("{ECHO} --backend io_uring,epoll --rate 50% --repeat 1");
    run_without_io_uring(&lab, libc::ENOSYS, &args).exits(1).prints("its calibration can't run");
    assert!(lab.statuses().iter().all(|status| status == "skipped"));
}

#[test]
fn ctrl_c_in_a_calibration_records_no_failure() {
    let lab = Lab::new();
    let running =
        lab.start(lab.command(&format!("{ECHO} --backend epoll --rate 50% --duration 2m")));
    let family = running.family_of_pair();
    kill_process_group(running.pid(), Signal::INT).unwrap();
    running.finish().exits(130).says("--resume run");
    await_end(&family);
    assert!(lab.statuses().iter().all(|status| status == "ok"));
    assert!(records(&lab).1.is_empty());
}
