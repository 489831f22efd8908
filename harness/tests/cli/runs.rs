//! Runs that go well: what they print, and what they store.

use std::fs::{self, File};
use std::io;

use serde_json::{Value, json};

use crate::support::{BRIEF, Lab, finish, list};

#[test]
fn one_point_runs_once_and_keeps_the_contract() {
    let lab = Lab::new();
    let run = lab.run(&format!("{BRIEF} --backend epoll --payload-size 1k")).exits(0);
    run.prints("receives/s").prints("p99.9").prints("CPU/op").says("Saved in run");

    let [record] = &lab.records()[..] else { panic!("one point has one round") };
    for (path, expected) in [
        ("/format", json!(1)),
        ("/workload", json!("exchange")),
        ("/round", json!(0)),
        ("/status", json!("ok")),
        ("/params/backend", json!("epoll")),
        ("/params/cores", json!(1)),
        ("/params/payload_size", json!(1024)),
        ("/params/warmup", json!("0s")),
        ("/metrics/receives", json!(2000)),
        ("/effective/cores", json!(1)),
        ("/processes/0/cores/0/operations", json!(2000)),
    ] {
        assert_eq!(record.pointer(path), Some(&expected), "{path}");
    }
    for absent in ["seed", "name", "out", "repeat", "duration", "cpus", "uring_sqpoll"] {
        assert_eq!(record["params"].get(absent), None, "{absent}");
    }
    assert!(record["histograms"]["latency"].as_str().unwrap().starts_with("HIST"));
    assert!(record["hosts"][0]["cpus"].is_array());

    let manifest = lab.manifest();
    assert!(manifest["seed"].as_u64().unwrap() < 1 << 53);
    assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(manifest["machine"]["hostname"], record["processes"][0]["host"]);
    assert_eq!(manifest["experiments"][0]["points"][0]["params"], record["params"]);
    for metric in list(&manifest["experiments"][0]["metrics"]) {
        assert!(record["metrics"].get(metric["name"].as_str().unwrap()).is_some(), "{metric}");
    }
}

#[test]
fn a_sweep_has_six_balanced_rounds_and_a_verdict() {
    let lab = Lab::new();
    let results = lab.run(&format!("{BRIEF} --backend tokio,epoll --format json")).json();
    let records = lab.records();
    let firsts = records.chunks(2).zip(0..).map(|(pair, round)| {
        assert!(pair.iter().all(|record| record["round"] == round));
        assert_ne!(pair[0]["params"], pair[1]["params"]);
        pair[0]["params"]["backend"] == "epoll"
    });
    assert_eq!((records.len(), firsts.filter(|&is_epoll| is_epoll).count()), (12, 3));

    let comparison = &results["comparisons"][0];
    assert_eq!(comparison["metric"], "receives_per_s");
    assert_eq!(
        [&comparison["base"]["backend"], &comparison["other"]["backend"]],
        ["tokio", "epoll"]
    );
    let [low, ratio, high] = ["low", "ratio", "high"].map(|key| comparison[key].as_f64().unwrap());
    assert!(low < ratio && ratio < high && comparison["verdict"].is_string(), "{comparison}");
    assert_eq!(lab.run("report run --format json").json(), results);
}

#[test]
fn a_seed_repeats_the_order_and_the_trials_seeds() {
    let trials = |seed: u32| -> Vec<Value> {
        let lab = Lab::new();
        lab.run(&format!("{BRIEF} --backend epoll --epoll-batch 1-4 --repeat 2 --seed {seed}"))
            .exits(0);
        lab.records().iter().map(|record| json!([record["params"], record["seed"]])).collect()
    };
    let first = trials(1);
    assert_eq!(first, trials(1));
    assert_ne!(first, trials(2));
    assert_ne!(first[0][1], first[4][1], "each round has payloads of its own");
}

#[test]
fn all_cores_stays_as_asked() {
    let lab = Lab::new();
    lab.run(&format!("{BRIEF} --backend epoll --cores all --participants-per-core 1")).exits(0);
    let record = &lab.records()[0];
    assert_eq!(record["params"]["cores"], "all");
    assert_eq!(record["effective"]["cores"], list(&record["processes"][0]["cores"]).len());
}

#[test]
fn a_warning_shows_with_its_row_and_fails_only_a_strict_run() {
    let few_in_flight = format!("{BRIEF} --backend epoll --participants 2");
    Lab::new().run(&few_in_flight).exits(0).prints("[1] warning:").says("warning:");
    Lab::new().run(&format!("{few_in_flight} --strict")).exits(1).says("--strict");
}

#[test]
fn a_point_that_cannot_run_is_an_error_alone_and_skipped_in_a_sweep() {
    let args = format!("{BRIEF} --backend epoll --participants-per-core 8 --repeat 1");
    let lab = Lab::new();
    lab.run(&format!("{args} --cores 1024")).exits(1).says("--oversubscribe");
    lab.run(&format!("{args} --cores 1023,1024")).exits(1).says("none of the 2 points");
    lab.run(&format!("{args} --cores 1,1024 --dry-run --strict")).exits(1).says("skips a point");
    assert!(lab.is_empty());
    lab.run(&format!("{args} --cores 1,1024")).exits(0).prints("1024 skipped [");
    assert_eq!(lab.statuses(), ["skipped", "ok"]);
    Lab::new().run(&format!("{args} --cores 1,1024 --strict")).exits(1).says("skipped 1 trial");
}

#[test]
fn a_run_overwrites_nothing() {
    let lab = Lab::with_stored_run();
    let before = lab.records();
    lab.run(&format!("{BRIEF} --backend epoll")).exits(2).says("not empty");
    assert_eq!(lab.records(), before);
}

#[test]
fn runs_of_one_name_get_safe_folders_of_their_own() {
    let lab = Lab::new();
    for _ in 0..3 {
        lab.run("run exchange --backend epoll --receives 100 --name ../../a/$(b)").exits(0);
    }
    let folders: Vec<_> = fs::read_dir(lab.path("results")).unwrap().flatten().collect();
    assert_eq!(folders.len(), 3);
    for folder in folders {
        assert!(folder.file_name().to_str().unwrap().contains("-a-b"), "{folder:?}");
        assert!(folder.path().join("run.json").is_file());
    }
}

#[test]
fn progress_is_plain_lines_off_a_terminal_and_quiet_silences_it() {
    let args = format!("{BRIEF} --backend epoll --repeat 2");
    let run = Lab::new().run(&args).exits(0).says("[1/2] ").says("left)");
    assert!(!run.stderr.contains(['\r', '\x1b']) && !run.stdout.contains('\x1b'));
    let quiet = Lab::new().run(&format!("{args} --quiet")).exits(0);
    assert!(quiet.stderr.lines().all(|line| line.starts_with("warning:")), "{}", quiet.stderr);
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_device_does_not() {
    let lab = Lab::new();
    let (_, closed) = io::pipe().unwrap();
    let mut run = lab.command(&format!("{BRIEF} --backend epoll"));
    finish(run.stdout(closed.try_clone().unwrap()).stderr(closed.try_clone().unwrap())).exits(0);
    assert_eq!(lab.statuses(), ["ok"]);
    assert_eq!(finish(lab.command("report run").stdout(closed)).exits(0).stderr, "");

    let full = File::options().write(true).open("/dev/full").unwrap();
    for args in ["report run", "--help", "run echo --help", "--version", "man"] {
        finish(lab.command(args).stdout(full.try_clone().unwrap()))
            .exits(1)
            .says("standard output");
    }
}
