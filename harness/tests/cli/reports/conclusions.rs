//! The four conclusions, in every format.

use serde_json::{Value, json};

use super::{lab_with_rates, results};
use crate::support::{Lab, list};

/// io_uring has `gain` times the rate of epoll, give or take `noise` in every other round.
pub(super) fn lab_with_gain(gain: f64, noise: f64) -> Lab {
    lab_with_rates(|round, _, is_uring| match (is_uring, round % 2) {
        (false, _) => 1000.0,
        (true, 0) => 1000.0 * gain * (1.0 + noise),
        (true, _) => 1000.0 * gain / (1.0 + noise),
    })
}

fn csv_row(lab: &Lab, row: usize) -> Vec<(String, String)> {
    let text = lab.run("report run --format csv").exits(0).stdout;
    let lines: Vec<_> = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(text.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    lines[0].iter().zip(&lines[row + 1]).map(|(name, cell)| (name.into(), cell.into())).collect()
}

#[test]
fn each_conclusion_stands_beside_its_verdict() {
    for (gain, noise, verdict, conclusion) in [
        (1.2, 0.01, "better", "better"),
        (0.99, 0.001, "worse", "worse"),
        (1.0, 0.03, "no_difference_shown", "same"),
        (1.0, 0.04, "no_difference_shown", "undecided"),
        (1.025, 0.02, "no_difference_shown", "undecided"),
    ] {
        let lab = lab_with_gain(gain, noise);
        let first = &results(&lab, "")["comparisons"][0];
        assert_eq!([&first["verdict"], &first["conclusion"]], [verdict, conclusion], "{first}");
        let row = csv_row(&lab, 2);
        assert!(row.contains(&("verdict".into(), verdict.into())), "{row:?}");
        assert_eq!(row.last(), Some(&("conclusion".into(), conclusion.into())));
        lab.run("report run --format markdown").exits(0).prints(&format!("| {conclusion} |"));
    }
}

#[test]
fn a_vetoed_or_withheld_or_unmeasured_comparison_is_undecided() {
    let of = |lab: &Lab, flags| results(lab, flags)["comparisons"][0]["conclusion"].clone();
    let fail_from = |lab: &Lab, round: u64| {
        lab.edit_records(|record| {
            if record["params"]["backend"] == "io_uring" && record["round"].as_u64() >= Some(round)
            {
                record["status"] = json!("failed");
            }
        });
    };
    let lab = lab_with_gain(1.01, 0.0);
    fail_from(&lab, 5);
    assert_eq!(of(&lab, ""), "undecided");
    let lab = lab_with_gain(1.0, 0.0);
    fail_from(&lab, 2);
    assert_eq!(of(&lab, ""), "undecided");
    let lab = lab_with_rates(|_, _, _| 0.0);
    lab.edit_records(|record| record["metrics"]["cpu_per_op_ns"] = json!(100));
    assert_eq!(of(&lab, "--metrics cpu_per_op_ns"), "undecided");
}

#[test]
fn only_the_judged_metric_is_marked() {
    let lab = Lab::with_stored_run();
    for (flags, judged) in [("", "receives_per_s"), ("--metrics turns,receives_per_s", "turns")] {
        for own in list(&results(&lab, flags)["comparisons"]) {
            assert_eq!(own["judged"], own["metric"] == judged, "{own}");
        }
    }
}

#[test]
fn a_workloads_own_conclusion_keeps_its_column() {
    let lab = lab_with_gain(2.0, 0.0);
    let mut manifest = lab.manifest();
    for point in manifest["experiments"][0]["points"].as_array_mut().unwrap() {
        point["params"]["conclusion"] = json!("mine");
    }
    lab.write("run/run.json", manifest.to_string());
    lab.edit_records(|record| record["params"]["conclusion"] = json!("mine"));
    let row = csv_row(&lab, 2);
    for (name, cell) in [("conclusion", "mine"), ("conclusion_", "better")] {
        assert!(row.contains(&(name.into(), cell.into())), "{row:?}");
    }
}

#[test]
fn every_shown_metric_has_its_ratio_and_interval_for_people_too() {
    let lab = Lab::with_stored_run();
    let (table, json) = (lab.run("report run --html page.html").exits(0).stdout, results(&lab, ""));
    let markdown = lab.run("report run --format markdown").exits(0).stdout;
    let comparisons = list(&json["comparisons"]);
    assert!(comparisons.len() > 10);
    for own in comparisons {
        let [ratio, low, high] = ["ratio", "low", "high"].map(|key| own[key].as_f64().unwrap());
        // An end that would round to 1 has more digits.
        let interval = format!("{low:.3}–{high:.3}");
        for text in [&table, &markdown, &lab.read("page.html")] {
            assert!(text.contains(&format!("{ratio:.3}")), "{own}");
            assert!(text.contains(&interval) || interval.contains("1.000"), "{own}");
        }
    }
}

#[test]
fn runs_are_compared_with_a_margin_too() {
    let lab = lab_with_rates(|round, _, _| [1000.0, 1020.0][round % 2]);
    let of = |flags: &str| -> Value {
        let first =
            &lab.run(&format!("compare run run --format json {flags}")).json()["comparisons"][0];
        json!([first["verdict"], first["conclusion"], first["judged"]])
    };
    assert_eq!(of(""), json!(["no_difference_shown", "same", true]));
    assert_eq!(of("--margin 1%"), json!(["no_difference_shown", "undecided", true]));
    lab.run("compare run run --margin 1").exits(2).says("percentage");
    let table = lab.run("compare run run").exits(0).stdout;
    assert!(table.starts_with("The experimental run is the same within 5% at 4 of 4"), "{table}");
    lab.run("compare run run --format csv").exits(0).prints("no_difference_shown,same");
}

#[test]
fn the_command_that_would_decide_stays_code_in_markdown() {
    let markdown = lab_with_gain(1.0, 0.2).run("report run --format markdown").exits(0).stdout;
    assert!(markdown.contains("\n```\nringlab run exchange "), "{markdown}");
}
