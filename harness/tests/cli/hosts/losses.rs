//! Hosts that die or hang, and runs that are ended. Finished trials stay, and no process does.

use rustix::process::{Signal, kill_process_group};

use super::{ECHO, LAUNCHER, THREE, TWO, command, family, lab_with, launches, run};
use crate::support::{Lab, await_end, signal};

const NODE: usize = 1;
const TRIAL: usize = 2;

/// Only ringlab can end such a trial within a test's patience.
fn endless() -> String {
    format!("{ECHO} {THREE} --duration 2m")
}

#[test]
fn a_loss_ends_the_trial_on_every_host_and_is_its_cause() {
    for (host, victim, how, cause) in [
        (0, TRIAL, Signal::KILL, "host a: the server process was killed by SIGKILL"),
        (2, TRIAL, Signal::KILL, "host c: the client process was killed by SIGKILL"),
        (1, TRIAL, Signal::STOP, "host b: the client process was stopped"),
        (0, NODE, Signal::KILL, "host a was lost: its launcher exited with status 137"),
        (1, NODE, Signal::STOP, "host b did not answer for 10 s"),
    ] {
        let lab = lab_with("");
        let running = lab.start(command(&lab, &endless()));
        let families = ["a", "b", "c"].map(|host| family(&lab, host));
        signal(families[host][victim], how);
        running.finish().exits(1);
        let found = lab.records()[0]["cause"].to_string();
        assert!(found.starts_with(&format!("\"{cause}")), "{found}");
        await_end(families.as_flattened());
    }
}

#[test]
fn a_lost_host_ends_an_exchange_on_the_others() {
    let lab = lab_with("");
    let args = format!("run exchange --backend epoll --duration 2m {THREE} --out run");
    let running = lab.start(command(&lab, &args));
    let families = ["a", "b", "c"].map(|host| family(&lab, host));
    signal(families[1][TRIAL], Signal::KILL);
    running.finish().exits(1).says("failed: host b: the trial process was killed");
    await_end(families.as_flattened());
}

#[test]
fn nothing_outlives_the_run() {
    for how in [Signal::INT, Signal::TERM, Signal::KILL] {
        let lab = lab_with("");
        let running = lab.start(command(&lab, &endless()));
        let families = ["a", "b", "c"].map(|host| family(&lab, host));
        kill_process_group(running.pid(), how).unwrap();
        assert_eq!(running.finish().status, (how != Signal::KILL).then_some(130));
        await_end(families.as_flattened());
        assert!(lab.records().is_empty());
    }
}

#[test]
fn only_a_lost_node_is_launched_again() {
    for (victim, expected) in [(NODE, &["a", "b", "b"][..]), (TRIAL, &["a", "b"])] {
        let lab = lab_with("");
        let running = lab.start(command(&lab, &format!("{ECHO} {TWO} --duration 2s --repeat 2")));
        signal(family(&lab, "b")[victim], Signal::KILL);
        running.finish().exits(1);
        assert_eq!(lab.statuses(), ["failed", "ok"]);
        assert_eq!(launches(&lab), expected);
    }
}

#[test]
fn a_host_that_stays_away_ends_the_run_and_resume_finishes_it() {
    let lab = lab_with("");
    let running = lab.start(command(&lab, &format!("{ECHO} {TWO} --duration 1s --repeat 4")));
    lab.await_records(1);
    lab.write("login", "echo it is down >&2; exit 255");
    signal(family(&lab, "b")[NODE], Signal::KILL);
    let hint = format!("--launcher '{LAUNCHER}'");
    running.finish().exits(1).says("host b started no node").says("it is down").says(&hint);
    let before = lab.statuses();
    assert!(before.len() < 4 && before[0] == "ok", "{before:?}");

    lab.write("login", "");
    lab.write("launches", "");
    lab.run("run --resume run").exits(2).says(&hint);
    assert_eq!(lab.read("launches"), "");

    let stored = lab.read("run/run.json");
    let mut manifest = lab.manifest();
    manifest["hosts"][1]["machine"]["kernel"] = "2.6.32".into();
    lab.write("run/run.json", manifest.to_string());
    run(&lab, "run --resume run").exits(2).says("host b began with the kernel 2.6.32");

    lab.write("run/run.json", &stored);
    let mut manifest = lab.manifest();
    manifest["hosts"][0]["address"] = "192.0.2.1".into();
    lab.write("run/run.json", manifest.to_string());
    run(&lab, "run --resume run").exits(1).says("host a: could not listen on 192.0.2.1");
    assert_eq!(lab.statuses(), before);

    lab.write("run/run.json", stored);
    run(&lab, "run --resume run");
    assert_eq!(lab.statuses()[before.len()..], vec!["ok"; 4 - before.len()]);
    assert_eq!(lab.records()[3]["processes"][1]["host"], "b");
}

#[test]
fn a_host_that_is_lost_in_every_trial_ends_the_run() {
    let lab = lab_with(r#"[ "$1" = a ] || { sed -u '/"spawn"/Q' | sh -c "$2"; exit; }"#);
    run(&lab, &format!("{ECHO} {TWO} --repeat 100")).exits(1).says("3 trials in a row");
    assert_eq!(lab.statuses(), ["failed"; 3]);
}

#[test]
fn a_suspension_between_trials_runs_none_twice() {
    let server = Lab::new();
    let serving = server.start(server.command("serve echo --backend epoll"));
    let target = serving.address().unwrap();
    let args = ECHO.replace("--backend epoll", &format!("--target {target} --settle 3s"));
    let lab = lab_with(r#"tee orders | sh -c "$2"; exit"#);
    let running =
        lab.start(command(&lab, &format!("{args} --hosts a --duration 100ms --repeat 2")));
    lab.await_records(1);
    signal(running.pid(), Signal::STOP);
    signal(running.pid(), Signal::CONT);
    running.finish().exits(0);
    assert_eq!(lab.read("orders").matches(r#"{"spawn""#).count(), 2);
}

#[test]
fn a_trial_through_which_the_harness_was_suspended_runs_again() {
    let lab = lab_with("");
    let running = lab.start(command(&lab, &format!("{ECHO} {TWO} --duration 2s")));
    let before = family(&lab, "b");
    signal(running.pid(), Signal::STOP);
    signal(running.pid(), Signal::CONT);
    await_end(&before[TRIAL..]);
    assert_ne!(family(&lab, "b"), before);
    running.finish().exits(0);
    assert_eq!(lab.statuses(), ["ok"]);
}
