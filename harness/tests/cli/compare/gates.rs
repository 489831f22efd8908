//! `--fail-on-regression`.

use serde_json::{Value, json};

use super::{Draft, entries, lab_of, steady};
use crate::support::{Finished, assert_close};

fn gate(runs: [Draft; 2], rules: &str) -> Finished {
    lab_of(runs).run(&format!("compare a b --fail-on-regression {rules}"))
}

#[test]
fn it_trips_beyond_the_limit_and_only_there() {
    gate([steady(100.0), steady(94.0)], "5%")
        .exits(3)
        .says("receives_per_s is worse by more than 5%");
    gate([steady(100.0), steady(96.0)], "5% --strict").exits(0).prints("The gate passed");
    gate([steady(100.0), steady(200.0)], "5% --strict").exits(0);
}

#[test]
fn any_metric_can_be_gated() {
    let runs = |metric, levels: [f64; 2]| levels.map(|own| steady(1.0).metric(metric, own, 0.001));
    let rules = "5% --fail-on-regression latency_p99_ns=10%";
    gate(runs("latency_p99_ns", [100.0, 115.0]), rules).exits(3).says("latency_p99_ns is worse");
    gate(runs("latency_p99_ns", [100.0, 108.0]), rules).exits(0);
    gate(runs("dropped", [0.0, 3.0]), "dropped=50%").exits(3);
    gate(runs("dropped", [0.0, 0.0]), "dropped=0% --strict").exits(0);
    gate(runs("turns", [9.0, 5.0]), "turns=10%").exits(3).says("changed by more than 10%");
}

#[test]
fn a_wide_interval_leaves_it_undecided_and_trips_it_under_strict() {
    let runs = || [Draft::new(100.0, 0.2), Draft::new(90.0, 0.2)];
    let lab = lab_of(runs());
    let lax = lab.run("compare a b --fail-on-regression 5% --html page.html").exits(0);
    let lax = lax.prints("The gate is undecided").says("the gate is undecided");
    assert!(!(lax.stdout + &lax.stderr).contains("passed"));
    assert!(lab.read("page.html").contains("<li>The gate is undecided: "));
    let result = lab.run("compare a b --fail-on-regression 5% --format json").json();
    assert_eq!(
        json!([result["gate"]["result"], result["gate"]["tripped"]]),
        json!(["undecided", false])
    );
    gate(runs(), "5% --strict").exits(3).says("too wide to rule out 5%");
}

#[test]
fn it_never_passes_for_lack_of_evidence() {
    let with_status = |status: &str| steady(1.0).first_point(|own| own["status"] = json!(status));
    let rounds = |count: u64| {
        let mut run = steady(1.0);
        run.records.retain(|record| record["round"].as_u64() < Some(count));
        run
    };
    let flaky = steady(1.0).first_point(|own| {
        if own["round"] == 0 {
            own["status"] = json!("failed");
        }
    });
    for (experimental, reason) in [
        (with_status("failed"), "is now failed"),
        (with_status("skipped"), "is now skipped"),
        (flaky, "1 of its 6 trials now fail"),
        (steady(1.0).only(|params| params["cores"] == 1), "is now missing"),
        (steady(1.0).param("participants", &json!(8)), "nothing matches"),
        (rounds(0), "is now not run"),
        (rounds(2), "has no interval"),
    ] {
        gate([steady(1.0), experimental], "5%").exits(3).prints(reason);
    }
    gate([steady(1.0), steady(1.0)], "cycles=5%").exits(3).says("has no figure");
    gate([with_status("skipped"), with_status("skipped")], "5%").exits(0);
}

#[test]
fn more_failures_forbid_better_and_trip_it() {
    let run = |rate, failures| {
        steady(rate).metric("dropped", failures, 0.01).manifest(|manifest| {
            manifest["experiments"][0]["metrics"][4]["vetoes"] = json!(true);
        })
    };
    let lab = lab_of([run(100.0, 0.0), run(200.0, 7.0)]);
    let rate = entries(&lab.run("compare a b --format json").json(), "receives_per_s").remove(0);
    assert_eq!(json!([rate["verdict"], rate["vetoed"]]), json!(["no_difference_shown", true]));
    lab.run("compare a b --fail-on-regression 5%")
        .exits(3)
        .prints("more failures")
        .says("dropped is worse");
    gate([run(100.0, 7.0), run(200.0, 7.0)], "5% --strict").exits(0).prints("is better at 4");
}

#[test]
fn a_load_that_was_measured_once_is_no_evidence_of_throughput() {
    let run = |rate: f64| {
        steady(rate)
            .param("rate", &json!("50%"))
            .records(|own| own["effective"]["rate"] = json!(rate))
    };
    let lab = lab_of([run(100.0), run(140.0)]);
    let rate = entries(&lab.run("compare a b --format json").json(), "receives_per_s").remove(0);
    assert_close(&rate["ratio"], 1.4);
    assert_eq!(json!([rate["low"], rate["verdict"]]), json!([null, null]));
    lab.run("compare a b --fail-on-regression 5%").exits(3).says("give --rate as a number");
    lab.run("compare a b --fail-on-regression latency_p50_ns=90%")
        .exits(0)
        .prints("of different loads");
}

#[test]
fn it_sees_through_a_set_rate_no_work_and_bursts_of_failures() {
    let paced = |p50| steady(100.0).param("rate", &json!(100)).metric("latency_p50_ns", p50, 0.001);
    gate([paced(1e5), paced(1e5)], "5%").exits(0);
    gate([paced(1e5), paced(1e8)], "5%").exits(3).says("latency_p50_ns is worse");
    gate([steady(0.0), steady(0.0)], "5%").exits(3).says("nothing succeeded");

    let failing = |share: f64| {
        let in_one_round = |own: &mut Value| {
            own["metrics"]["dropped"] = json!(if own["round"] == 0 { share } else { 0.0 });
        };
        steady(100.0)
            .records(in_one_round)
            .manifest(|manifest| manifest["experiments"][0]["metrics"][4]["vetoes"] = json!(true))
    };
    gate([failing(0.0), failing(0.001)], "5%").exits(0);
    gate([failing(0.0), failing(0.3)], "5%").exits(3).says("failures have risen");
}

#[test]
fn trials_that_are_skipped_or_missing_in_part_are_no_evidence() {
    let skipped = steady(100.0)
        .first_point(|own| own["status"] = json!(if own["round"] == 0 { "skipped" } else { "ok" }));
    gate([steady(100.0), skipped], "5%").exits(3).says("now skipped in 1 trial");
    let mut unfinished = steady(100.0);
    unfinished.records.pop();
    gate([steady(100.0), unfinished], "5% --strict").exits(3).says("--resume");
}

#[test]
fn a_copy_of_a_run_is_no_second_run() {
    let lab = lab_of([steady(100.0), steady(100.0)]);
    lab.run("compare --base a b --experimental a").exits(2).says("a copy of another run");
    lab.run("compare a b").exits(0).says("compared with itself");
}

#[test]
fn a_bad_rule_is_wrong_usage() {
    for (rule, remedy) in [
        ("5", "as in 5%"),
        ("-5%", "as in 5%"),
        ("nan%", "as in 5%"),
        ("latency_p99=5%", "did you mean 'latency_p99_ns'"),
    ] {
        gate([steady(1.0), steady(1.0)], rule).exits(2).says(remedy);
    }
}
