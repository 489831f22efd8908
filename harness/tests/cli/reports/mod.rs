//! `ringlab report` on the stored run, with figures put in whose statistics are known.

mod answers;
mod builds;
mod conclusions;
mod costs;
mod gates;
mod verdicts;

use ringlab_engine::histogram::{self, Histogram};
use serde_json::{Value, json};

use crate::support::{FIXTURE, Lab, assert_close, finish, list};

/// Sets each trial's rate from its round, its cores and whether it ran on io_uring.
fn lab_with_rates(rate: impl Fn(usize, f64, bool) -> f64) -> Lab {
    let lab = Lab::with_stored_run();
    lab.edit_records(|record| {
        let (round, params) = (record["round"].as_u64().unwrap() as usize, &record["params"]);
        let rate = rate(round, params["cores"].as_f64().unwrap(), params["backend"] == "io_uring");
        record["metrics"]["receives_per_s"] = rate.into();
        record["warnings"] = json!([]);
    });
    lab
}

fn results(lab: &Lab, flags: &str) -> Value {
    lab.run(&format!("report run --format json {flags}")).json()
}

#[test]
fn a_run_of_format_1_stays_readable() {
    let report = finish(Lab::new().command("report --format json").arg(FIXTURE));
    assert_eq!(report.stderr, "");
    let report = report.json();
    assert_eq!((list(&report["points"]).len(), &report["missing_trials"]), (4, &json!(0)));
    assert_close(&report["points"][0]["metrics"]["receives_per_s"], 202_350.0);
    assert_close(&report["comparisons"][0]["ratio"], 1.0319);
}

#[test]
fn ratios_are_paired_by_round_and_widened_for_the_table() {
    let gain = |round: usize| if round.is_multiple_of(2) { 0.1_f64 } else { 0.3 }.exp();
    let lab = lab_with_rates(|round, _, is_uring| {
        [100.0, 900.0, 200.0, 400.0, 300.0, 5000.0][round]
            * if is_uring { gain(round) } else { 1.0 }
    });
    let results = results(&lab, "");
    assert_eq!(results["points"][0]["metrics"]["receives_per_s"], 350);
    // Two comparisons share the 5%, and t(0.9875) is 3.1634 with five degrees of freedom.
    let margin = 3.1634 * (0.06_f64 / 5.0 / 6.0).sqrt();
    let first = &results["comparisons"][0];
    assert_close(&first["ratio"], 0.2_f64.exp());
    assert_close(&first["low"], (0.2 - margin).exp());
    assert_close(&first["high"], (0.2 + margin).exp());
    assert_eq!(first["verdict"], "better");
    lab.run("report run").exits(0).prints("1.221 1.060–1.407 better");
    assert!(results["experiments"][0]["rounds_needed"].as_u64() > Some(6));
}

#[test]
fn a_verdict_knows_which_way_is_better() {
    let lab = Lab::with_stored_run();
    lab.edit_records(|record| {
        let figure = if record["params"]["backend"] == "epoll" { 100 } else { 50 };
        for metric in ["receives_per_s", "cpu_per_op_ns", "turns"] {
            record["metrics"][metric] = figure.into();
        }
        record["metrics"]["syscalls_per_op"] = 2.into();
    });
    for (metric, verdict) in [
        ("receives_per_s", json!("worse")),
        ("cpu_per_op_ns", json!("better")),
        ("syscalls_per_op", json!("no_difference_shown")),
        ("turns", json!(null)),
    ] {
        let first = &results(&lab, &format!("--metrics {metric}"))["comparisons"][0];
        assert_eq!((&first["metric"], &first["verdict"]), (&json!(metric), &verdict));
    }
}

#[test]
fn a_core_sweep_has_speed_up_and_can_be_compared_by_cores() {
    let lab = lab_with_rates(
        |_, cores, is_uring| if is_uring { 500.0 * cores } else { 100.0 + 100.0 * cores },
    );
    lab.run("report run").exits(0).prints("2 epoll 1.50× 75.0%").prints("2 io_uring 2.00× 100.0%");
    let by_cores = results(&lab, "--compare-by cores");
    for (comparison, (backend, ratio)) in
        list(&by_cores["comparisons"]).iter().zip([("epoll", 1.5), ("io_uring", 2.0)])
    {
        assert_eq!([&comparison["base"]["backend"], &comparison["other"]["backend"]], [backend; 2]);
        assert_close(&comparison["ratio"], ratio);
    }
}

#[test]
fn percentiles_come_from_merged_histograms() {
    let lab = Lab::with_stored_run();
    lab.edit_records(|record| {
        let (latency, count) = if record["round"] == 0 { (9_000_000, 100) } else { (1000, 1000) };
        let mut own = Histogram::new(3).unwrap();
        own.record_n(latency, count).unwrap();
        record["histograms"]["latency"] = histogram::encode(&own).into();
    });
    let metrics = &results(&lab, "")["points"][0]["metrics"];
    assert_close(&metrics["latency_p90_ns"], 1000.0);
    assert_close(&metrics["latency_p99_ns"], 9e6);
}

#[test]
fn failed_trials_enter_no_figure_and_two_rounds_give_no_verdict() {
    let lab = lab_with_rates(|round, _, is_uring| if is_uring && round > 1 { 1e9 } else { 100.0 });
    lab.edit_records(|record| {
        if record["metrics"]["receives_per_s"] == 1e9 {
            record["status"] = "failed".into();
            record["cause"] = format!("{} datagrams are corrupt", record["round"]).into();
        }
    });
    let results = results(&lab, "");
    assert!(list(&results["points"]).iter().all(|point| point["metrics"]["receives_per_s"] == 100));
    let first = &results["comparisons"][0];
    assert_eq!(json!([first["ratio"], first["low"], first["verdict"]]), json!([1.0, null, null]));
    let table = lab.run("report run").exits(0).prints("A verdict needs 3 rounds");
    table.prints("[1] failed in 8 of 12 trials, such as: 2 datagrams are corrupt");
    lab.run("report run --strict").exits(1).says("8 trials failed");
}

#[test]
fn what_is_undefined_is_never_a_number() {
    let lab = lab_with_rates(|_, _, is_uring| if is_uring { 100.0 } else { 0.0 });
    lab.edit_records(|record| {
        record["histograms"] = json!({});
        record["metrics"]["cpu_per_op_ns"] = Value::Null;
    });
    let flags = "--metrics receives_per_s,cpu_per_op_ns";
    let results = results(&lab, flags);
    assert_eq!(results["comparisons"], json!([]));
    for path in [
        "/metrics/cpu_per_op_ns",
        "/metrics/latency_p50_ns",
        "/variation/receives_per_s/spread",
        "/speedup",
    ] {
        assert_eq!(results["points"][0].pointer(path), Some(&Value::Null), "{path}");
    }
    let table = lab.run(&format!("report run {flags}")).exits(0).prints("1 epoll - 1 io_uring -");
    assert!(!table.stdout.contains("NaN") && !table.stdout.contains("inf"), "{}", table.stdout);
}

#[test]
fn a_run_large_enough_for_threads_keeps_each_points_figures() {
    let lab = Lab::with_stored_run();
    lab.edit_records(|record| record["histograms"] = json!({}));
    let (expected, records) = (results(&lab, ""), lab.records());
    let copies = (0..50).flat_map(|copy| {
        records.iter().cloned().map(move |mut record| {
            record["round"] = (record["round"].as_u64().unwrap() + 6 * copy).into();
            format!("{record}\n")
        })
    });
    lab.write("run/trials.jsonl", copies.collect::<String>());
    let large = results(&lab, "");
    for point in 0..4 {
        assert_eq!(large["points"][point]["trials"]["ok"], 300);
        assert_eq!(large["points"][point]["metrics"], expected["points"][point]["metrics"]);
    }
}

#[test]
fn a_torn_last_line_is_skipped_and_a_torn_middle_one_is_named() {
    let lab = Lab::with_stored_run();
    let whole = lab.read("run/trials.jsonl");
    lab.write("run/trials.jsonl", &whole[..whole.len() - 50]);
    assert_eq!(lab.run("report run --format json").says("is torn").json()["missing_trials"], 1);
    lab.write("run/trials.jsonl", format!("{}\n{whole}", &whole[..50]));
    lab.run("report run").exits(2).says("trials.jsonl, line 1 is no trial's record");
}

#[test]
fn repeated_and_foreign_records_are_left_out_aloud() {
    let lab = Lab::with_stored_run();
    let (expected, whole) = (results(&lab, ""), lab.read("run/trials.jsonl"));
    let foreign = whole.replace("\"participants\":64", "\"participants\":65");
    lab.write("run/trials.jsonl", format!("{foreign}{whole}{whole}"));
    let report = lab.run("report run --format json").says("line 1 matches no point");
    assert_eq!(report.says("line 49 repeats a trial; 24 such lines").json(), expected);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    for (file, newer) in [
        ("run/run.json", "{\"format\": 2}"),
        ("run/trials.jsonl", "{\"format\": 2, \"round\": []}"),
    ] {
        let lab = Lab::with_stored_run();
        lab.write(file, newer);
        lab.run("report run").exits(2).says(file).says("has format 2");
    }
}

#[test]
fn unknown_fields_are_ignored() {
    let lab = Lab::with_stored_run();
    let expected = results(&lab, "");
    lab.edit_records(|record| {
        for path in ["", "/params", "/metrics", "/effective", "/histograms", "/processes/0"] {
            record.pointer_mut(path).unwrap()["novel"] = json!({"a": [0.5]});
        }
    });
    let mut manifest = lab.manifest();
    for path in ["", "/experiments/0", "/experiments/0/points/0", "/experiments/0/metrics/0"] {
        manifest.pointer_mut(path).unwrap()["novel"] = json!({"a": [0.5]});
    }
    lab.write("run/run.json", manifest.to_string());
    assert_eq!(results(&lab, ""), expected);
}

#[test]
fn a_rate_with_a_fraction_is_a_number_in_every_output() {
    let lab = Lab::with_stored_run();
    let rate_of = |params: &mut Value| {
        let rate = if params["cores"] == 1 { 0.25 } else { 0.5 };
        (params["cores"], params["rate"]) = (json!(1), json!(rate));
        rate
    };
    let mut manifest = lab.manifest();
    let experiment = &mut manifest["experiments"][0];
    experiment["swept"] = json!(["backend", "rate"]);
    for point in experiment["points"].as_array_mut().unwrap() {
        rate_of(&mut point["params"]);
    }
    lab.write("run/run.json", manifest.to_string());
    lab.edit_records(|record| {
        let rate = json!(rate_of(&mut record["params"]));
        (record["effective"]["rate"], record["metrics"]["receives_per_s"]) = (rate.clone(), rate);
    });

    let table = lab.run("report run --plots plots").exits(0).prints("0.25 epoll 0.250").stdout;
    assert!(table.contains("\n 0.5  epoll") && !table.contains("settled rate"), "{table}");
    let chart = lab.read("plots/exchange-cpu-per-op-by-rate.svg");
    assert!(chart.lines().any(|line| line == "0.2"), "the axis has a tick: {chart}");
    assert_eq!(results(&lab, "")["points"][0]["params"]["rate"], 0.25);
    lab.run("report run --format csv").exits(0).prints(",0.25,");
    lab.run("compare run run").exits(0).prints("rate 0.25").prints("receives/s 0.500 0.500");
}
