//! Verdicts and notes that must not mislead.

use ringlab_engine::histogram::{self, Histogram};
use serde_json::{Value, json};

use super::{lab_with_rates, results};
use crate::support::{Lab, assert_close, list};

fn judgement(comparison: &Value) -> Value {
    json!([comparison["verdict"], comparison["vetoed"], comparison["withheld"]])
}

fn fail(record: &mut Value, cause: &str) {
    (record["status"], record["cause"]) = (json!("failed"), json!(cause));
}

#[test]
fn failed_trials_veto_in_a_workload_without_a_measure_of_failure() {
    let lab = lab_with_rates(|_, _, is_uring| if is_uring { 200.0 } else { 100.0 });
    assert_eq!(judgement(&results(&lab, "")["comparisons"][0]), json!(["better", false, null]));
    lab.edit_records(|record| {
        if record["params"]["backend"] == "io_uring" && record["round"].as_u64() > Some(2) {
            fail(record, "no luck");
        }
    });
    let expected = json!(["no_difference_shown", true, null]);
    assert_eq!(judgement(&results(&lab, "")["comparisons"][0]), expected);
    lab.run("report run").exits(0).prints("2.000 2.000–2.000 more failures");
}

#[test]
fn points_at_which_nothing_succeeded_get_no_verdict() {
    let lab = lab_with_rates(|_, _, _| 0.0);
    lab.edit_records(|record| {
        let is_uring = record["params"]["backend"] == "io_uring";
        record["metrics"]["cpu_per_op_ns"] = json!(if is_uring { 100 } else { 200 });
    });
    let first = &results(&lab, "--metrics cpu_per_op_ns")["comparisons"][0];
    assert_eq!(judgement(first), json!([null, false, "nothing_succeeded"]));
    assert_close(&first["ratio"], 0.5);
    lab.run("report run --metrics cpu_per_op_ns --html page.html")
        .exits(0)
        .prints("0.500 0.500–0.500 nothing succeeded");
    assert!(lab.read("page.html").contains("There is no verdict, as nothing succeeded"));
}

#[test]
fn a_ratio_comes_with_its_own_figures_where_the_others_disagree() {
    let lab = Lab::with_stored_run();
    // One bad round is all of the baseline's pooled p99, and a sixth of its geometric mean.
    lab.edit_records(|record| {
        let latency = match (record["params"]["backend"] == "epoll", record["round"] == 0) {
            (true, true) => 640_000,
            (true, false) => 10_000,
            (false, _) => 30_000,
        };
        let mut own = Histogram::new(3).unwrap();
        own.record_n(latency, 100).unwrap();
        record["histograms"]["latency"] = histogram::encode(&own).into();
        record["metrics"]["latency_p99_ns"] = latency.into();
        record["metrics"]["receives_per_s"] = 100.into();
    });
    let first = &results(&lab, "--metrics latency_p99_ns")["comparisons"][0];
    for (field, figure) in
        [("ratio", 1.5), ("base_geometric_mean", 2e4), ("other_geometric_mean", 3e4)]
    {
        assert_close(&first[field], figure);
    }
    lab.run("report run --metrics latency_p99_ns")
        .exits(0)
        .prints("1 epoll 641 µs")
        .prints("20.0 µs → 30.0 µs 1.500")
        .prints("A ratio is of the geometric means");
    assert!(!lab.run("report run").exits(0).stdout.contains("A ratio is of"));
}

#[test]
fn a_note_names_every_host_that_failed() {
    let lab = Lab::with_stored_run();
    let mut manifest = lab.manifest();
    let hosts = ["lab-1", "lab-2", "lab-20"].map(|name| json!({"name": name, "address": null}));
    manifest["hosts"] = json!(hosts);
    lab.write("run/run.json", manifest.to_string());
    lab.edit_records(|record| match record["round"].as_u64().unwrap() {
        0 => fail(record, "host lab-1: its node was killed"),
        1 | 2 => fail(record, "host lab-20: its node was killed"),
        3 => {
            record["warnings"] = json!([format!("{} drops (on lab-2)", record["params"]["cores"])]);
        }
        _ => {}
    });
    lab.run("report run")
        .exits(0)
        .prints("failed in 12 of 24 trials (lab-1 in 4, lab-20 in 8), such as: host lab-1:")
        .prints("warning in 4 of 24 trials, such as: 1 drops (on lab-2)");
    lab.run("compare run run").exits(0).prints("failed in 3 of 6 trials (lab-1 in 1, lab-20 in 2)");
    let notes = results(&lab, "")["points"][0]["notes"].clone();
    let failure = list(&notes).iter().find(|note| note["kind"] == "failed").unwrap();
    assert_eq!(failure["hosts"], json!({"lab-1": 1, "lab-20": 2}));
}

#[test]
fn a_warning_has_one_count_in_the_table_and_on_the_page() {
    let lab = Lab::with_stored_run();
    lab.edit_records(|record| {
        let is_warned = record["params"]["cores"] == 2 && record["round"] != 0;
        record["warnings"] = if is_warned { json!(["it was noisy"]) } else { json!([]) };
    });
    let sentence = "warning in 10 of 12 trials: it was noisy";
    lab.run("report run --html page.html").exits(0).prints(sentence);
    let page = lab.read("page.html");
    assert_eq!([sentence, "it was noisy"].map(|words| page.matches(words).count()), [1, 1]);
}

#[test]
fn warnings_count_together_by_their_kind_and_none_hides_another() {
    let lab = Lab::with_stored_run();
    lab.edit_records(|record| {
        let (warnings, kinds) = match record["round"].as_u64().unwrap() {
            0 => (json!(["CPU 1 was stolen", "server: so was CPU 0"]), json!(["steal", "steal"])),
            1 => (json!(["the hypervisor took some time"]), json!(["steal"])),
            2 => (json!(["lost 1.5%", "found 7"]), json!(["workload", "sunspots"])),
            _ => (json!(["lost 12%"]), json!(["workload"])),
        };
        (record["warnings"], record["warning_kinds"]) = (warnings, kinds);
    });
    lab.run("report run")
        .exits(0)
        .prints("warning in 8 of 24 trials, such as: CPU 1 was stolen")
        .prints("warning in 4 of 24 trials: server: so was CPU 0")
        .prints("warning in 16 of 24 trials, such as: lost 1.5%")
        .prints("warning in 4 of 24 trials: found 7");
}
