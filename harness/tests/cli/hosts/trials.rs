//! What is checked where, and what a run across hosts stores.

use serde_json::{Value, json};

use super::{ECHO, THREE, TWO, lab_with, launches, run};
use crate::support::{Lab, await_in_window, list, skip};

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a Value> {
    list(rows).iter().map(|row| &row[key]).collect()
}

#[test]
fn a_run_launches_once_on_each_host_and_names_them_all() {
    let args = ECHO.replace("--rate 200", "--rate 10%");
    let lab = await_in_window("a capacity", |duration| {
        let lab = lab_with("");
        let ran = run(&lab, &format!("{args} {THREE} --duration {duration} --repeat 2"));
        (!ran.needs_longer_window()).then(|| (lab, ran.exits(0)).0)
    });
    assert_eq!(launches(&lab), ["a", "b", "c"]);
    let manifest = lab.manifest();
    assert_eq!(column(&manifest["hosts"], "address"), ["127.0.0.2", "127.0.0.3", "127.0.0.4"]);
    assert!(manifest["machine"]["kernel"].is_string());
    assert_eq!(manifest["hosts"][0]["machine"], manifest["machine"]);
    assert!(lab.records().len() > 2, "there are calibrations too");
    for record in lab.records() {
        assert_eq!(column(&record["processes"], "role"), ["server", "client", "client"]);
        assert_eq!(column(&record["processes"], "host"), ["a", "b", "c"]);
        assert_eq!(column(&record["hosts"], "host"), ["a", "b", "c"]);
        assert!(record["metrics"]["window_skew_ns"].as_u64().unwrap() > 0);
        let warnings = record["warnings"].to_string();
        assert!(warnings.contains("hosts a, b, c share a machine and its network stack"));
        assert!(warnings.contains("b, c share a machine, and pinned threads to the same CPUs"));
        let messages = list(&record["warnings"]);
        let kinds = list(&record["warning_kinds"]);
        let loopback = messages.iter().position(|own| own.to_string().contains("network stack"));
        assert_eq!(
            (kinds.len(), kinds[loopback.unwrap()].as_str()),
            (messages.len(), Some("loopback"))
        );
    }
}

/// They find each other, count and drain only through what the harness passes on.
#[test]
fn the_hosts_of_an_exchange_stop_at_one_count() {
    let lab = lab_with("");
    run(&lab, &format!("run exchange --backend epoll --receives 20000 {THREE} --out run")).exits(0);
    let record = &lab.records()[0];
    assert_eq!(column(&record["processes"], "role"), ["main"; 3]);
    assert!(record["metrics"]["receives"].as_u64().unwrap() >= 20_000);
}

#[test]
fn an_exchange_shows_its_round_trips_and_no_empty_latencies() {
    let lab = lab_with("");
    let args = format!("run exchange --backend epoll --receives 5000 {TWO} --out run");
    let shown = run(&lab, &args).exits(0).prints("round trip p99").stdout;
    assert!(!shown.contains("Latency"), "{shown}");
    run(&lab, &args.replace("--out run", "--out again")).exits(0);
    lab.run("compare run again").exits(0).prints("round trip p99");
}

#[test]
fn one_host_runs_the_whole_trial_and_needs_no_address() {
    let lab = Lab::new();
    lab.run(&format!("{ECHO} --duration 100ms --oversubscribe --hosts far --launcher env"))
        .exits(0);
    let record = &lab.records()[0];
    assert_eq!(column(&record["processes"], "host"), ["far", "far"]);
    assert_eq!(column(&record["hosts"], "host"), ["far"]);
    assert_eq!(record["metrics"]["window_skew_ns"], json!(null));
}

#[test]
fn traffic_that_stays_on_loopback_is_recorded_as_that() {
    let (server, brief) = (Lab::new(), format!("{ECHO} --duration 100ms"));
    let serving = server.start(server.command("serve echo --backend epoll"));
    let target = format!("--target {}", serving.address().unwrap());
    for (args, words) in [
        (format!("{brief} {TWO}"), "stays on loopback and crosses no network"),
        (format!("{brief} --oversubscribe --hosts a=192.0.2.1"), "nothing goes to 192.0.2.1"),
        (format!("{} {TWO}", brief.replace("--backend epoll", &target)), "generator's own host"),
    ] {
        let lab = lab_with("");
        run(&lab, &args).exits(0).says(words);
        assert!(lab.records()[0]["warnings"].to_string().contains(words), "{args}");
    }
}

#[test]
fn hosts_of_one_machine_are_warned_of_only_the_cpus_that_they_share() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus: Vec<_> = (0..1024).filter(|&cpu| allowed.is_set(cpu)).collect();
    let [one, other, ..] = cpus[..] else { return skip("this takes two CPUs") };
    for (client, is_shared) in [(one, true), (other, false)] {
        let lab = lab_with("");
        let args = format!("{ECHO} {TWO} --duration 100ms --cpus {one} --client-cpus {client}");
        let said = run(&lab, &args).exits(0).stderr;
        assert_eq!(said.contains("give each its own CPUs"), is_shared, "{said}");
    }
}

#[test]
fn a_slow_link_shows_in_the_skew() {
    let lab = lab_with(
        r#"[ "$1" = a ] || {
            while IFS= read -r line; do sleep 0.05; printf '%s\n' "$line"; done | sh -c "$2"; exit; }"#,
    );
    run(&lab, &format!("{ECHO} {TWO} --duration 500ms")).exits(0).says("windows may lie up to");
    assert!(lab.records()[0]["metrics"]["window_skew_ns"].as_u64().unwrap() > 25_000_000);
}

#[test]
fn a_start_that_is_held_up_shows_in_the_skew() {
    let login = r#"[ "$1" = a ] || {
            while IFS= read -r line; do
                case $line in *'{"start"'*) sleep 3;; esac; printf '%s\n' "$line"
            done | sh -c "$2"; exit; }"#;
    for args in [ECHO, "run exchange --backend epoll --warmup 0 --out run"] {
        let lab = lab_with(login);
        let finished = run(&lab, &format!("{args} {TWO} --duration 4s"));
        finished.says("windows may lie up to").says("the start came");
        assert!(lab.records()[0]["metrics"]["window_skew_ns"].as_u64().unwrap() > 900_000_000);
    }
}

#[test]
fn a_pause_between_trials_keeps_the_nodes() {
    let (server, lab) = (Lab::new(), lab_with(""));
    let serving = server.start(server.command("serve echo --backend epoll"));
    let target = serving.address().unwrap();
    let args = ECHO.replace("--backend epoll", &format!("--target {target} --settle 12s"));
    run(&lab, &format!("{args} {TWO} --duration 100ms --repeat 2")).exits(0);
    assert_eq!(column(&lab.records()[1]["processes"], "role"), ["client", "client"]);
    assert_eq!(launches(&lab), ["a", "b"]);
}

#[test]
fn an_address_must_be_the_hosts_own() {
    let lab = lab_with("");
    let refused = run(&lab, &format!("{ECHO} --hosts a=192.0.2.1,b=127.0.0.3 --dry-run"));
    refused.exits(1).says("host a: could not listen on 192.0.2.1");
}

#[test]
fn points_are_checked_where_they_would_run() {
    let sweep =
        "run echo --backend epoll --rate 200 --connections 4,500 --duration 100ms --repeat 1";
    let lab = lab_with(r#"[ "$1" = a ] || ulimit -n 200"#);
    run(&lab, &format!("{sweep} {TWO} --dry-run")).exits(0).prints("host b: this trial needs");
    run(&lab, &format!("{sweep} {TWO} --out run")).exits(0);
    for record in lab.records() {
        let fits = record["params"]["connections"] == 4;
        assert_eq!(record["status"], if fits { "ok" } else { "skipped" });
    }

    let lab = lab_with("");
    let single = run(&lab, &format!("run serialize {TWO}"));
    single.exits(2).says("give one host");
}

#[test]
fn a_file_is_read_on_the_hosts_by_its_full_path() {
    let lab = lab_with("");
    let args = format!("run admission --target 127.0.0.1:1 --request-body body {TWO} --dry-run");
    let full = lab.path("body").display().to_string();
    run(&lab, &args).exits(2).says("hosts a, b: --request-body").says(&full);
    lab.write("body", "");
    run(&lab, &args).exits(0);
    // A file that each node finds different.
    std::fs::remove_file(&full).unwrap();
    std::os::unix::fs::symlink("/proc/self/stat", &full).unwrap();
    run(&lab, &args).exits(2).says("is not the same on all hosts");
}
