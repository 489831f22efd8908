//! Set-ups and teardowns, however the trial between them ends.

use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use super::{BRIEF, ENDLESS, await_file, await_pid, cause_of, command, run, script};
use crate::support::{Lab, await_end, await_some, children_of, is_alive, signal};

/// The set-up leaves a daemon, and the teardown goes on only once there is a file `go`.
fn slow_lab() -> Lab {
    let lab = Lab::new();
    script(&lab, "up", "setsid sh -c 'echo $$ > daemon; exec sleep 600' &");
    script(&lab, "down", "touch begun; until [ -e go ]; do sleep 0.02; done; touch undone");
    lab
}

const SLOW: &str = "--setup a=./up --teardown a=./down";

fn finish_teardown(lab: &Lab, daemon: Pid) {
    await_file(lab, "begun");
    assert!(is_alive(daemon));
    lab.write("go", "");
    await_file(lab, "undone");
    await_end(&[daemon]);
}

#[test]
fn they_surround_each_trial_and_calibration_on_each_host() {
    let lab = Lab::new();
    script(&lab, "log", r#"echo "$1" >> "log.$HOST""#);
    let echo = "run echo --backend epoll --rate 10% --duration 100ms --warmup 0 --out run";
    let hosts = "--hosts a=127.0.0.2,b=127.0.0.3 --launcher 'env HOST={host}'";
    let hooks = "--setup 'x=./log up' --teardown 'x=./log down' --setup y= --repeat 1";
    run(&lab, &format!("{echo} {hosts} {hooks}"));
    let trials = lab.records().iter().filter(|own| own["params"]["setup"].is_string()).count();
    assert!(trials > 1);
    for log in ["log.a", "log.b"] {
        assert_eq!(lab.read(log), "up\ndown\n".repeat(trials));
    }
}

#[test]
fn a_failure_of_either_fails_its_trial_and_no_other() {
    let lab = Lab::new();
    script(&lab, "fail", "seq 100000 >&2; echo no such knob >&2; echo other; exit 7");
    let hooks = "--setup good= --setup up=./fail --teardown 'up=touch undone' --setup down= \
                 --teardown down=./fail";
    run(&lab, &format!("{BRIEF} {hooks} --repeat 2")).exits(1).says("4 trials failed");
    let end = "`./fail` exited with status 7: 99997 | 99998 | 99999 | 100000 | no such knob";
    assert_eq!(cause_of(&lab, "up"), format!("the set-up {end}"));
    assert_eq!(cause_of(&lab, "down"), format!("the teardown {end}"));
    assert!(lab.path("undone").exists());
    let last = lab.records().into_iter().rfind(|record| record["variant"] == "good").unwrap();
    assert!(last["warnings"].to_string().contains("its set-up may still hold"), "{last}");
}

#[test]
fn an_interrupted_run_waits_for_its_teardown() {
    let lab = slow_lab();
    let running = lab.start(command(&lab, &format!("{ENDLESS} {SLOW}")));
    let ([_, trial], daemon) = (running.family(), await_pid(&lab, "daemon"));
    kill_process_group(running.pid(), Signal::INT).unwrap();
    running.await_words("waiting for the teardown");
    assert!(!is_alive(trial) && is_alive(running.pid()));
    finish_teardown(&lab, daemon);
    running.finish().exits(130).says("--allow-commands");
}

#[test]
fn a_second_interruption_leaves_the_teardown_to_finish_and_to_report() {
    let lab = slow_lab();
    let hooks = "--setup 'a=sh -c \"./up; sleep 600\"' --teardown 'a=sh -c \"./down; exit 3\"'";
    let running = lab.start(command(&lab, &format!("{ENDLESS} {hooks}")));
    let daemon = await_pid(&lab, "daemon");
    await_some("ringlab's exit", || {
        let _ = kill_process_group(running.pid(), Signal::INT);
        (!is_alive(running.pid())).then_some(())
    });
    // The set-up was cut short.
    await_end(&[daemon]);
    lab.write("go", "");
    running.await_words("exited with status 3");
    running.finish().exits(130);
}

#[test]
fn the_teardown_outlives_a_killed_controller_or_node() {
    for kills_node in [false, true] {
        let lab = slow_lab();
        let running = lab.start(command(&lab, &format!("{ENDLESS} {SLOW}")));
        let ([node, _], daemon) = (running.family(), await_pid(&lab, "daemon"));
        let family = [children_of(node), vec![node]].concat();
        signal(if kills_node { node } else { running.pid() }, Signal::KILL);
        finish_teardown(&lab, daemon);
        await_end(&family);
        if kills_node {
            running.finish().exits(1).says("was left to run without its node");
        }
    }
}

/// A run's limit is a minute, so this takes the node's part.
#[test]
fn one_that_hangs_is_ended_at_its_limit() {
    let lab = Lab::new();
    script(&lab, "hang", "trap '' TERM; echo $$ > hung; exec sleep 600");
    let mut hooks = lab.command("hooks");
    hooks.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = hooks.spawn().unwrap();
    let lock = lab.path("lock");
    let order = json!({"set_up": {"setup": "./hang", "seconds": 1, "lock": lock}});
    let mut input = child.stdin.take().unwrap();
    writeln!(input, "@ringlab {order}").unwrap();
    let mut answers =
        std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    let answer = answers.find(|line| !line.as_ref().unwrap().is_empty()).unwrap().unwrap();
    assert!(answer.contains("the set-up `./hang` took over 1 s"), "{answer}");
    assert!(!is_alive(await_pid(&lab, "hung")));
    drop(input);
    assert!(child.wait().unwrap().success());
}
