//! The answer, and the warnings that stand with it.

use serde_json::{Value, json};

use super::conclusions::lab_with_gain;
use super::{lab_with_rates, results};
use crate::support::{Lab, list};

fn answer(lab: &Lab, flags: &str) -> String {
    results(lab, flags)["experiments"][0]["answer"].as_str().unwrap().to_owned()
}

fn edit_experiment(lab: &Lab, edit: impl Fn(&mut Value)) {
    let mut manifest = lab.manifest();
    edit(&mut manifest["experiments"][0]);
    lab.write("run/run.json", manifest.to_string());
}

/// Leaves epoll and io_uring on one core.
fn keep_one_comparison(lab: Lab) -> Lab {
    edit_experiment(&lab, |experiment| {
        experiment["swept"] = json!(["backend"]);
        experiment["points"].as_array_mut().unwrap().retain(|own| own["params"]["cores"] == 1);
    });
    let kept = lab.records().into_iter().filter(|own| own["params"]["cores"] == 1);
    lab.write("run/trials.jsonl", kept.map(|own| own.to_string() + "\n").collect::<String>());
    lab
}

/// Repeats the six rounds, and gives each record the warnings of these kinds for its round.
fn with_rounds(lab: &Lab, rounds: u64, kinds: impl Fn(u64) -> Vec<&'static str>) {
    let mut lines = String::new();
    for record in lab.records() {
        for round in (record["round"].as_u64().unwrap()..rounds).step_by(6) {
            let mut own = record.clone();
            let warnings: Vec<_> = kinds(round).iter().map(|kind| format!("saw {kind}")).collect();
            (own["warnings"], own["warning_kinds"]) = (json!(warnings), json!(kinds(round)));
            (own["round"], own["histograms"]) = (json!(round), json!({}));
            lines += &(own.to_string() + "\n");
        }
    }
    lab.write("run/trials.jsonl", lines);
    edit_experiment(lab, |experiment| experiment["rounds"] = json!(rounds));
}

/// Makes it a run to a precision that ended after `rounds`.
fn reach_precision(lab: &Lab, rounds: u64) {
    edit_experiment(lab, |experiment| {
        experiment["precision"] = json!(0.02);
        for point in experiment["points"].as_array_mut().unwrap() {
            point["stop"] = json!({"cause": "precision", "rounds": rounds, "round_ns": 1});
        }
    });
}

#[test]
fn one_comparison_is_one_sentence_which_comes_first_everywhere() {
    let lab = keep_one_comparison(lab_with_gain(1.21, 0.015));
    lab.edit_records(|record| {
        let is_even = record["round"].as_u64().unwrap().is_multiple_of(2);
        let of_uring = if is_even { 810 } else { 850 };
        let is_base = record["params"]["backend"] == "epoll";
        record["metrics"]["cpu_per_op_ns"] = json!(if is_base { 1000 } else { of_uring });
    });
    let expected = "io_uring handles 21% more receives a second than epoll (19 to 23%), at 17% less \
                    CPU for each operation (15 to 19%).";
    assert_eq!(answer(&lab, ""), expected);
    for flags in ["--html page.html", "--format markdown"] {
        let text = lab.run(&format!("report run {flags}")).exits(0).stdout;
        assert!(text.replace('\n', " ").starts_with(expected), "{text}");
    }
    let page = lab.read("page.html");
    let order =
        [expected, "margin, ±5%", "<table>", "<h2>Throughput"].map(|own| page.find(own).unwrap());
    assert!(order.is_sorted(), "{order:?}");
}

#[test]
fn it_claims_no_more_than_the_interval() {
    for (gain, noise, words) in [
        (
            1.0,
            0.01,
            "io_uring is the same as epoll in receives a second, within 5% (-1.1% to +1.2%).",
        ),
        (
            1.1,
            0.2,
            "undecided in receives a second: the difference may be anything from -10.8% to +35.6%",
        ),
        (0.99, 0.001, "than epoll (0.9 to 1.1%), a difference within the margin of 5%."),
    ] {
        let answer = answer(&keep_one_comparison(lab_with_gain(gain, noise)), "");
        assert!(answer.contains(words), "{answer}");
    }
    let lab = keep_one_comparison(lab_with_gain(2.0, 0.0));
    lab.edit_records(|record| {
        if record["params"]["backend"] == "io_uring" && record["round"] == 0 {
            record["status"] = json!("failed");
        }
    });
    let answer = answer(&lab, "");
    assert!(answer.starts_with("io_uring has more failures than epoll"), "{answer}");
    assert!(answer.ends_with("1 of 12 trials failed."), "{answer}");
}

#[test]
fn many_comparisons_are_counted_and_the_largest_is_named() {
    let lab =
        lab_with_rates(|_, cores, is_uring| if is_uring { 100.0 + 20.0 * cores } else { 100.0 });
    assert_eq!(
        answer(&lab, ""),
        "Compared with epoll in receives a second, io_uring is better at 2 of 2 points. The largest \
         gain: with cores 2, io_uring handles 40.0% more receives a second than epoll (40.0 to 40.0%)."
    );
}

#[test]
fn a_rate_that_is_the_generators_is_called_so() {
    let lab = lab_with_gain(1.2, 0.0);
    with_rounds(&lab, 24, |round| Vec::from_iter((round == 0).then_some("generator_saturated")));
    assert!(!answer(&lab, "").contains("generator"));
    let lab = lab_with_gain(1.2, 0.0);
    with_rounds(&lab, 6, |_| vec!["generator_saturated"]);
    assert!(answer(&lab, "").contains("so the rate is the generator's"));
}

#[test]
fn a_rare_warning_comes_last_and_a_rare_failure_first() {
    let lab = keep_one_comparison(lab_with_gain(1.2, 0.01));
    with_rounds(&lab, 120, |round| Vec::from_iter((round < 3).then_some("steal")));
    let table = lab.run("report run --plots plots").exits(0).stdout;
    let (_, end) = table.split_once("Rare warnings: saw steal (6 of 240 trials).\n").unwrap();
    assert!(!table.contains("[1]") && !end.contains("---"), "{table}");
    assert_eq!(
        lab.read("plots/exchange-receives-per-s-by-backend.svg").matches("<circle").count(),
        50
    );

    lab.run("report run --strict").exits(1).says("6 trials had a warning");
    reach_precision(&lab, 120);
    lab.run("report run --strict").exits(0);
    lab.edit_records(|record| {
        if record["round"] == 7 {
            (record["warnings"], record["warning_kinds"]) = (json!(["lost"]), json!(["drops"]));
        }
    });
    lab.run("report run --strict").exits(1).says("2 trials had a warning");

    lab.edit_records(|record| {
        if record["round"] == 9 {
            (record["status"], record["cause"]) = (json!("failed"), json!("no luck"));
        }
    });
    let table = lab.run("report run").exits(0).stdout;
    assert!(
        table.find("[1] failed in 2 of 240 trials: no luck").unwrap() < table.find("---").unwrap()
    );
}

#[test]
fn one_long_trial_that_contradicts_stands_first_and_lets_no_gate_pass() {
    let lab = keep_one_comparison(lab_with_gain(1.0, 0.01));
    with_rounds(&lab, 24, |_| Vec::new());
    reach_precision(&lab, 24);
    lab.run("report run --strict --fail-on-regression 5%").exits(0);

    let mut long = lab.records().pop().unwrap();
    long["calibration"] = json!({"nth": 0, "kind": "long"});
    long["metrics"]["receives_per_s"] = json!(300);
    lab.write("run/trials.jsonl", format!("{}{long}\n", lab.read("run/trials.jsonl")));
    let words = "long trials contradict";
    let table = lab.run("report run --strict").exits(1).says(words).stdout;
    assert!(table.find(words).unwrap() < table.find("---").unwrap(), "{table}");
    lab.run("report run --fail-on-regression 5%").exits(4).says(words);
}

#[test]
fn a_row_has_three_marks_at_most_and_no_warning_is_lost() {
    let kinds = ["steal", "displaced", "throttled", "drops", "overflow", "loopback", "imprecise"];
    let lab = lab_with_gain(1.2, 0.0);
    with_rounds(&lab, 6, |_| kinds.into());
    lab.run("report run")
        .exits(0)
        .prints("[1,2,3,…]")
        .prints("[7] warning in 24 of 24 trials: saw imprecise");
}

#[test]
fn at_a_set_rate_the_answer_is_about_cpu_and_no_chart_restates_the_rate() {
    let lab = Lab::new();
    let load = "--rate 100 --connections 1 --duration 50ms --warmup 0 --repeat 3 --oversubscribe";
    lab.run(&format!("run echo --backend epoll,tokio {load} --out run")).exits(0);
    lab.edit_records(|record| {
        let cpu = if record["params"]["backend"] == "epoll" { 8000 } else { 10_000 };
        record["metrics"] = json!({"ok_per_s": 100, "failure_share": 0, "cpu_per_op_ns": cpu});
        (record["warnings"], record["warning_kinds"]) =
            (json!(["busy"]), json!(["generator_late"]));
    });
    let table = lab.run("report run --plots plots").exits(0).prints("backend CPU/op").stdout;
    let expected = "At 100 requests a second, tokio uses 25.0% more server CPU for each request";
    assert!(table.starts_with(expected), "{table}");
    assert!(table.find("---") < table.find("busy"), "a late generator changes no cost: {table}");
    let plots = lab.names_in("plots");
    assert!(
        !plots.iter().any(|own| own.contains("ok-per-s") || own.contains("throughput")),
        "{plots:?}"
    );

    let of = |own: &Value| json!([own["metric"], own["judged"], own["conclusion"]]);
    let expected = [json!(["ok_per_s", false, "same"]), json!(["cpu_per_op_ns", true, "worse"])];
    assert_eq!(
        list(&results(&lab, "")["comparisons"]).iter().map(of).collect::<Vec<_>>(),
        expected
    );
    lab.run("compare run run").exits(0).prints("at 2 of 2 points, in CPU/op.");
}
