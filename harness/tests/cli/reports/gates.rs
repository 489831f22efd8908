//! `--fail-on-regression` within a run.

use serde_json::{Value, json};

use super::conclusions::lab_with_gain;
use crate::support::{Finished, Lab};

const SWEEP: &str = "run exchange --backend epoll,tokio --receives 300 --oversubscribe";

fn gate(lab: &Lab, rules: &str) -> Finished {
    lab.run(&format!("report run --fail-on-regression {rules}"))
}

/// Edits the records of `backend` on one core.
fn edit(lab: &Lab, backend: &str, edit: impl Fn(&mut Value)) {
    lab.edit_records(|record| {
        if record["params"]["backend"] == backend && record["params"]["cores"] == 1 {
            edit(record);
        }
    });
}

#[test]
fn it_passes_only_where_every_interval_rules_the_limit_out() {
    for (gain, noise, status, result) in [
        (1.0, 0.01, 0, "passed"),
        (0.97, 0.001, 0, "passed"),
        (2.0, 0.2, 0, "passed"),
        (0.95, 0.01, 4, "undecided"),
        (1.0, 0.2, 4, "undecided"),
        (0.93, 0.001, 3, "tripped"),
    ] {
        let printed = gate(&lab_with_gain(gain, noise), "5% --format json").exits(status).stdout;
        let gate = &serde_json::from_str::<Value>(&printed).unwrap()["gate"];
        assert_eq!([&gate["result"], &gate["rules"][0]["metric"]], [result, "receives_per_s"]);
    }
}

#[test]
fn its_outcome_stands_with_the_answer() {
    let lab = lab_with_gain(0.9, 0.001);
    let reason = "backend io_uring, cores 1: receives_per_s is worse by more than 5%: 1,000 → 900";
    let table = gate(&lab, "5% --html page.html").exits(3).says(reason).prints(reason).stdout;
    for (text, table) in [(table, "---"), (lab.read("page.html"), "<table>")] {
        assert!(
            text.find("The gate tripped (receives_per_s 5%).").unwrap() < text.find(table).unwrap()
        );
    }
    gate(&lab, "20%").exits(0).prints("The gate passed (receives_per_s 20%)");
    gate(&lab_with_gain(1.0, 0.2), "5%").exits(4).says("the gate is undecided");
    assert_eq!(lab.run("report run --format json").json()["gate"], Value::Null);
}

#[test]
fn any_metric_can_be_gated_also_one_that_is_zero() {
    let lab = lab_with_gain(1.0, 0.0);
    gate(&lab, "5% --fail-on-regression dropped=0%").exits(0);
    gate(&lab, "5% --fail-on-regression latency_max_ns=10%")
        .exits(3)
        .says("latency_max_ns is worse");
    gate(&lab, "10% --metrics latency_max_ns").exits(3).says("latency_max_ns is worse");
    gate(&lab, "cycles=5%").exits(4).says("has no figure");
    edit(&lab, "io_uring", |record| record["metrics"]["dropped"] = json!(3));
    gate(&lab, "dropped=50%").exits(3).says("dropped is worse");
}

#[test]
fn it_never_passes_for_lack_of_evidence() {
    for (backend, status, rounds, exit, words) in [
        ("io_uring", "failed", 6, 3, "is now failed"),
        ("io_uring", "failed", 1, 3, "1 of its 6 trials now fail"),
        ("io_uring", "skipped", 6, 3, "is now skipped"),
        ("io_uring", "skipped", 1, 3, "skipped in 1 trial"),
        ("epoll", "skipped", 6, 4, "its baseline has no good trial"),
        ("epoll", "skipped", 4, 4, "has no interval"),
        ("epoll", "failed", 1, 1, "1 trial failed"),
    ] {
        let lab = lab_with_gain(1.0, 0.0);
        edit(&lab, backend, |record| {
            if record["round"].as_u64() < Some(rounds) {
                record["status"] = json!(status);
            }
        });
        gate(&lab, "5%").exits(exit).says(words);
    }
    gate(&lab_with_gain(0.0, 0.0), "5%").exits(3).says("nothing succeeded");

    let lab = lab_with_gain(1.0, 0.0);
    let whole = lab.read("run/trials.jsonl");
    lab.write("run/trials.jsonl", whole.split_inclusive('\n').take(23).collect::<String>());
    gate(&lab, "5%").exits(4).prints("the run is unfinished");
}

#[test]
fn a_server_that_sheds_requests_cheaply_never_passes() {
    let lab = Lab::new();
    let load = "--rate 100 --connections 1 --duration 50ms --warmup 0 --repeat 4 --oversubscribe";
    lab.run(&format!("run echo --backend epoll,tokio {load} --out run")).exits(0);
    // Of 1,000 requests, these are answered, refused and failed. Its CPU is half the baseline's.
    let with = |shed: [f64; 3], median: f64| {
        lab.edit_records(|record| {
            let is_base = record["params"]["backend"] == "epoll";
            let ([ok, rejected, failed], cpu, median) =
                if is_base { ([1000.0, 0.0, 0.0], 8000, 1e5) } else { (shed, 4000, median) };
            record["metrics"] = json!({
                "ok_per_s": ok / 10.0, "offered": 1000, "rejected": rejected,
                "failure_share": failed / 1000.0, "cpu_per_op_ns": cpu, "latency_p50_ns": median,
            });
        });
        gate(&lab, "5%")
    };
    with([1000.0, 0.0, 0.0], 1e5).exits(0).prints("The gate passed (cpu_per_op_ns 5%)");
    with([1000.0, 0.0, 0.0], 1e5).exits(0).prints("no trial lasted a second");
    with([1000.0, 0.0, 0.0], 1e7).exits(0).prints("latency_p50_ns is worse, and is not gated");
    with([900.0, 0.0, 0.0], 1e5).exits(3).says("ok_per_s is worse");
    with([995.0, 0.0, 5.0], 1e5).exits(3).says("failure_share is worse");
    with([995.0, 5.0, 0.0], 1e5).exits(3).says("rejected_share is worse").prints("were refused");
    gate(&lab, "latency_p50_ns=5%").exits(3);
}

#[test]
fn a_run_records_its_gate_and_a_resumed_one_keeps_it() {
    let lab = Lab::new();
    // Two rounds have no interval, whatever the machine does.
    let rules = "--fail-on-regression 5% --fail-on-regression Latency-P99-ns=10%";
    lab.run(&format!("{SWEEP} --repeat 2 {rules} --out run")).exits(4).says("has no interval");
    let expected =
        json!([{"metric": null, "percent": 5.0}, {"metric": "latency_p99_ns", "percent": 10.0}]);
    assert_eq!(lab.manifest()["experiments"][0]["fail_on_regression"], expected);
    lab.run("run --resume run").exits(4);
    lab.run("report run").exits(0).prints("The gate is undecided");
    lab.run("run --resume run --repeat 4 --fail-on-regression receives=5%").exits(0);
}

#[test]
fn a_file_can_have_a_gate_and_a_flag_replaces_it() {
    let lab = Lab::new();
    let file = "workload = 'exchange'\nbackend = ['epoll', 'tokio']\nreceives = 300\n\
                oversubscribe = true\nrepeat = 3\nfail_on_regression = ['receives=1%', 'latency_p50_ns=9%']";
    lab.write("study.toml", file);
    let plan = lab.run("run study.toml --dry-run --format json").json();
    assert_eq!(plan["experiments"][0]["fail_on_regression"][1]["metric"], "latency_p50_ns");
    lab.run("run study.toml --fail-on-regression receives=2%")
        .exits(0)
        .prints("passed (receives 2%)");
}

#[test]
fn a_gate_that_could_judge_nothing_is_refused_before_any_trial() {
    let lab = Lab::new();
    for (args, remedy) in [
        ("run exchange --backend epoll --fail-on-regression 5%".to_owned(), "nothing to compare"),
        (format!("{SWEEP} --fail-on-regression 5"), "as in 5%"),
        (format!("{SWEEP} --fail-on-regression -5%"), "as in 5%"),
        (format!("{SWEEP} --fail-on-regression latency_p99=5%"), "did you mean 'latency_p99_ns'"),
    ] {
        lab.run(&format!("{args} --out run")).exits(2).says(remedy);
        assert!(!lab.path("run").exists());
    }
}
