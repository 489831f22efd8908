//! `ringlab run routes`

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Lab, await_in_window, await_some, is_alive, list, signal, skip};

const RUN: &str =
    "run routes --backend epoll --oversubscribe --connections 4 --warmup 200ms --out run";

fn figure(record: &Value, name: &str) -> f64 {
    record["metrics"][name].as_f64().unwrap_or_else(|| panic!("{name} is missing in {record}"))
}

fn warns(record: &Value, words: &str) -> bool {
    list(&record["warnings"]).iter().any(|warning| warning.as_str().unwrap().contains(words))
}

#[test]
fn updates_reach_the_disk_the_cores_and_the_watchers_while_calls_succeed() {
    let lab = Lab::new();
    let sweep = "--endpoints 4,1000 --cores 2 --duration 1s --repeat 1";
    lab.run(&format!("{RUN} {sweep}")).exits(0).prints("watchers p99");
    assert_eq!(lab.statuses(), ["ok", "ok"]);
    for record in &lab.records() {
        let figure = |name| figure(record, name);
        assert!(figure("updates") > 0.0 && figure("ok") > 0.0);
        let counted = figure("updates_per_s") * figure("elapsed_ns") / 1e9;
        assert!((counted - figure("updates")).abs() < 0.5);
        assert_eq!(record["metrics"]["offered"], record["metrics"]["ok"]);
        let [stored, cores] = ["update_stored_p50_ns", "update_cores_p50_ns"].map(figure);
        assert!(0.0 < stored && stored <= cores && cores <= figure("update_ack_p50_ns"));
        assert!(cores <= figure("update_watchers_p50_ns"));
        assert!(record["metrics"]["watcher_resyncs"].is_u64());
        assert!(record["effective"]["state_file_system"].is_string());
        assert!(record["effective"]["spare_cpus"].is_string());
    }
    assert_eq!(lab.names_in("."), ["run"]);
}

#[test]
fn the_update_rate_is_kept_and_what_was_not_measured_is_null() {
    let lab = Lab::new();
    lab.run(&format!("{RUN} --update-rate 0,10,1M --watchers 0 --duration 1s --repeat 1")).exits(0);
    let records = lab.records();
    let at = |rate: u64| records.iter().find(|own| own["params"]["update_rate"] == rate).unwrap();
    assert_eq!(at(0)["metrics"]["updates"], 0);
    assert!(at(0)["metrics"]["update_ack_p50_ns"].is_null() && figure(at(0), "ok") > 0.0);
    assert!((1.0..=13.0).contains(&figure(at(10), "updates")));
    assert!(at(10)["metrics"]["update_watchers_p50_ns"].is_null());
    assert!(warns(at(1_000_000), "lower --update-rate") && !warns(at(0), "--update-rate"));
}

#[test]
fn an_update_rate_may_be_a_fraction_and_too_few_updates_get_a_warning() {
    let lab = Lab::new();
    lab.run(&format!("{RUN} --update-rate 2.5,15/m --duration 500ms --repeat 1")).exits(0);
    let records = lab.records();
    for (rate, most) in [(2.5, 2.0), (0.25, 1.0)] {
        let record = records.iter().find(|own| own["params"]["update_rate"] == rate).unwrap();
        assert!(figure(record, "updates") <= most && warns(record, "too few for a rate"));
    }
    lab.run("report run").exits(0).prints("0.25");
}

#[test]
fn the_rate_of_calls_is_not_taken_for_the_rate_of_updates() {
    let lab = Lab::new();
    let sweep = "--rate 200 --update-rate 300,400 --duration 300ms --repeat 2";
    let ended = lab.run(&format!("{RUN} {sweep}")).exits(0).prints("updates");
    assert!(!ended.stdout.contains("the throughput is set"), "{}", ended.stdout);
    assert_eq!(lab.manifest()["experiments"][0]["metrics"][0]["ignores_rate"], true);
}

#[test]
fn a_call_that_fails_fails_the_trial() {
    let failed = await_in_window("a hold", |duration| {
        let lab = Lab::new();
        let running =
            lab.start(lab.command(&format!("{RUN} --duration {duration} --request-timeout 300ms")));
        let hold = || {
            let folder = lab.names_in(".").into_iter().find(|name| name.starts_with("ringlab-"))?;
            (lab.run(&format!("endpoints hold steady-0 --state {folder}")).status? == 0)
                .then_some(())
        };
        await_some("the state folder", || hold().or((!is_alive(running.pid())).then_some(())));
        Some(running.finish()).filter(|ended| ended.status != Some(0))
    });
    failed.exits(1).says("calls to endpoints that no update touched did not succeed");
}

#[test]
fn a_store_in_memory_gets_a_warning() {
    let mounts = fs::read_to_string("/proc/mounts").unwrap();
    if !mounts.contains(" /dev/shm tmpfs rw") {
        return skip("/dev/shm is no tmpfs");
    }
    let lab = Lab::new();
    lab.run(&format!("{RUN} --duration 500ms --state-parent /dev/shm")).exits(0);
    let record = &lab.records()[0];
    assert!(warns(record, "no update was durable"));
    assert_eq!(record["effective"]["state_file_system"], "tmpfs");
}

#[test]
fn a_trial_that_is_killed_leaves_no_folder() {
    let lab = Lab::new();
    fs::create_dir(lab.path("disk $x")).unwrap();
    let mut command = lab.command(&format!("{RUN} --duration 1m --state-parent"));
    command.arg("disk $x");
    let running = lab.start(command);
    let [_, server, _] = running.family_of_pair();
    assert_eq!(lab.names_in("disk $x").len(), 1);
    signal(server, Signal::KILL);
    running.finish().exits(1);
    await_some("the folder's removal", || lab.names_in("disk $x").is_empty().then_some(()));
}

#[test]
fn what_cannot_run_is_refused() {
    let lab = Lab::new();
    for (args, cause) in [
        ("--endpoints 3", "from 4 to 100000"),
        ("--endpoints 100k --watchers 100", "lower --watchers"),
        ("--update-rate fast", "or 'max'"),
        ("--state-parent nowhere", "nowhere is no folder"),
        ("--target 127.0.0.1:1", "--target"),
    ] {
        lab.run(&format!("{RUN} {args}")).exits(2).says(cause);
    }
    assert!(lab.is_empty());
}
