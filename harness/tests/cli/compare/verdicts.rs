//! Verdicts and intervals that must not mislead.

use serde_json::{Value, json};

use super::{Draft, entries, lab_of, steady};
use crate::support::{assert_close, list};

fn first(runs: [Draft; 2], metric: &str) -> Value {
    entries(&lab_of(runs).run("compare a b --format json").json(), metric).remove(0)
}

fn by_round(metric: &str, figures: [f64; 6]) -> Draft {
    steady(100.0).records(|record| {
        record["metrics"][metric] = json!(figures[record["round"].as_u64().unwrap() as usize]);
    })
}

#[test]
fn failed_trials_veto_in_a_workload_without_a_measure_of_failure() {
    let flaky = steady(200.0).records(|record| {
        if record["round"].as_u64() > Some(2) {
            record["status"] = json!("failed");
        }
    });
    let rate = first([steady(100.0), flaky], "receives_per_s");
    assert_eq!(json!([rate["verdict"], rate["vetoed"]]), json!(["no_difference_shown", true]));
}

#[test]
fn sides_on_which_every_request_failed_get_no_verdict() {
    let run = |failures, cpu| {
        let run =
            steady(100.0).metric("dropped", failures, 0.0).metric("cpu_per_op_ns", cpu, 0.001);
        run.manifest(|manifest| {
            let dropped = &mut manifest["experiments"][0]["metrics"][4];
            (dropped["vetoes"], dropped["unit"]) = (json!(true), json!("share"));
        })
    };
    assert_eq!(first([run(0.9, 200.0), run(0.9, 100.0)], "cpu_per_op_ns")["verdict"], "better");
    let lab = lab_of([run(1.0, 200.0), run(1.0, 100.0)]);
    let result = lab.run("compare a b --format json").json();
    for entry in ["comparisons", "resource_usage"].iter().flat_map(|part| list(&result[part])) {
        assert_eq!(
            json!([entry["verdict"], entry["withheld"]]),
            json!([null, "nothing_succeeded"])
        );
    }
    lab.run("compare a b --fail-on-regression 5%").exits(3).prints("is undecided at 4 of 4");
}

#[test]
fn an_interval_has_only_changes_that_are_possible() {
    let share = |figures| by_round("idle_share", figures);
    let falling =
        || [share([0.3, 0.0, 0.1, 0.2, 0.02, 0.4]), share([0.0, 0.05, 0.01, 0.2, 0.02, 0.03])];
    assert_eq!(first(falling(), "idle_share")["low"], 0.0);
    lab_of(falling()).run("compare a b").exits(0).prints("-100% to +");

    let rising = [share([0.8; 6]), share([1.0, 1.0, 1.0, 1.0, 1.0, 0.0])];
    let high = first(rising, "idle_share")["high"].as_f64().unwrap();
    assert!((high - 1.25).abs() < 1e-9, "{high}");
}

#[test]
fn a_change_outside_its_interval_comes_with_the_means_of_that_interval() {
    // The histograms stay, so the merged p99 is the same on both sides.
    let runs = [1e3, 2e3].map(|p99| steady(1.0).metric("latency_p99_ns", p99, 0.001));
    let means = "the trials' geometric means, 1.00 µs → 2.00 µs";
    lab_of(runs)
        .run("compare a b --fail-on-regression latency_p99_ns=10%")
        .exits(3)
        .prints(&format!("The interval of p99 is of {means}."))
        .says(means);
}

fn idle(sides: [[f64; 6]; 2]) -> [Draft; 2] {
    sides.map(|figures| by_round("idle_share", figures))
}

#[test]
fn an_interval_is_possible_for_the_base_that_is_shown() {
    let high = [[0.0, 0.0, 0.9, 0.9, 0.95, 0.95], [0.9, 0.9, 0.95, 0.95, 0.99, 0.99]];
    assert_close(&first(idle(high), "idle_share")["high"], 1.0 / 0.9);

    let zero = [[0.0, 0.0, 0.0, 0.0, 0.3, 0.3], [0.1, 0.1, 0.11, 0.11, 0.12, 0.12]];
    lab_of(idle(zero)).run("compare a b").exits(0).prints(" 0 pp to +");
}

#[test]
fn an_interval_of_a_difference_is_a_share_of_the_base_that_is_shown() {
    // The first base has a mean near zero. The second's interval falls by more than its mean.
    for (sides, median) in [
        ([[-0.02, -0.02, 0.01, 0.01, 0.01, 0.010_01], [0.02; 6]], 0.01),
        ([[0.0, 0.0, 0.5, 0.5, 0.5, 0.5], [0.3; 6]], 0.5),
    ] {
        let [base, other] = sides.map(|figures| figures.iter().sum::<f64>() / 6.0);
        let change = first(idle(sides), "idle_share");
        let [low, high] = ["low", "high"].map(|end| change[end].as_f64().unwrap());
        let centre = 1.0 + (other - base) / median;
        assert!((low + high - 2.0 * centre).abs() < 1e-6, "{change}");
    }
}
