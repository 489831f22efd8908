//! Signals, dead processes and full disks. Finished trials stay, and no process does.

use std::collections::HashSet;
use std::fs;

use rustix::process::{Signal, kill_process_group};

use crate::support::{BRIEF, Lab, await_end, is_alive, signal};

/// More trials than could end before the test acts, each long enough to be seen.
const MANY: &str = "run exchange --backend epoll --duration 1s --warmup 0 --repeat 500 --out run";
/// A trial that would outlast any test's patience, so that only ringlab can have ended it.
const ENDLESS: &str = "run exchange --backend epoll --duration 2m --out run";

/// An endless trial, which only the test can end, and then a brief one.
fn endless_then_brief(lab: &Lab) -> &'static str {
    let experiments = "[[experiment]]\nname = 'endless'\nduration = '2m'\n\
                       [[experiment]]\nname = 'brief'\nreceives = 2000";
    lab.write("two.toml", format!("workload = 'exchange'\nbackend = 'epoll'\n{experiments}"));
    "run two.toml --out run"
}

/// Cuts the plan down to one trial more than it has, and gives that number.
fn leave_one_trial(lab: &Lab) -> usize {
    let (mut manifest, trials) = (lab.manifest(), lab.read("run/trials.jsonl").lines().count() + 1);
    manifest["experiments"][0]["rounds"] = trials.into();
    lab.write("run/run.json", manifest.to_string());
    trials
}

fn assert_resumes_to(lab: &Lab, trials: usize) {
    let before = lab.read("run/trials.jsonl");
    lab.run("report run").exits(0).prints("The run is unfinished").says("--resume run");
    lab.run("run --resume run").exits(0);
    assert!(lab.read("run/trials.jsonl").starts_with(&before));
    assert_eq!(lab.statuses(), vec!["ok"; trials]);
    let records = lab.records();
    let slots: HashSet<_> =
        records.iter().map(|record| (&record["round"], &record["params"])).collect();
    assert_eq!(slots.len(), trials);
}

#[test]
fn ctrl_c_prints_the_table_so_far_and_resume_finishes() {
    let lab = Lab::new();
    let running = lab.start(lab.command(MANY));
    lab.await_records(1);
    let family = running.family();
    kill_process_group(running.pid(), Signal::INT).unwrap();
    running.finish().exits(130).prints("receives/s").prints("p99").says("--resume run");
    assert!(!family.into_iter().any(is_alive));
    assert_resumes_to(&lab, leave_one_trial(&lab));
}

#[test]
fn kill_9_keeps_finished_trials_and_resume_finishes() {
    let lab = Lab::new();
    let running = lab.start(lab.command(MANY));
    lab.await_records(1);
    signal(running.pid(), Signal::KILL);
    assert_eq!(running.finish().status, None);
    assert_resumes_to(&lab, leave_one_trial(&lab));
}

#[test]
fn no_child_outlives_a_killed_parent() {
    for (victims, how) in [
        (&[0][..], Signal::KILL),
        (&[0], Signal::TERM),
        (&[1], Signal::KILL),
        (&[1, 0], Signal::KILL),
    ] {
        let lab = Lab::new();
        let running = lab.start(lab.command(ENDLESS));
        let [node, trial] = running.family();
        for &victim in victims {
            signal([running.pid(), node][victim], how);
        }
        await_end(&[node, trial]);
    }
}

#[test]
fn a_lost_trial_or_node_costs_one_trial() {
    for (victim, how, cause) in [
        (1, Signal::KILL, "the trial process was killed by SIGKILL"),
        (1, Signal::STOP, "the trial process was stopped"),
        (0, Signal::KILL, "the node that ran the trial was killed by SIGKILL"),
        (0, Signal::STOP, "the node that ran the trial did not answer for 10 s"),
    ] {
        let lab = Lab::new();
        let running = lab.start(lab.command(endless_then_brief(&lab)));
        let family = running.family();
        signal(family[victim], how);
        running.finish().exits(1).prints(&format!("failed: {cause}")).says(cause);
        assert_eq!(lab.statuses(), ["failed", "ok"]);
        await_end(&family);
    }
}

#[test]
fn ctrl_z_ends_the_load_and_fg_runs_that_trial_again() {
    let lab = Lab::new();
    let running = lab.start(lab.command(ENDLESS));
    let before = running.family();
    kill_process_group(running.pid(), Signal::STOP).unwrap();
    await_end(&before);
    kill_process_group(running.pid(), Signal::CONT).unwrap();
    assert_ne!(running.family(), before);
    signal(running.pid(), Signal::INT);
    running.finish().exits(130);
    assert!(lab.records().is_empty(), "the suspension is no failed trial");
}

#[test]
fn a_replaced_binary_has_no_part_in_a_running_run() {
    let lab = Lab::new();
    let binary = lab.copy_binary();
    let running = lab.start(lab.program(&binary, endless_then_brief(&lab)));
    let [_, trial] = running.family();
    fs::remove_file(&binary).unwrap();
    lab.write("ringlab", "not a program");
    signal(trial, Signal::KILL);
    running.finish().exits(1);
    assert_eq!(lab.statuses(), ["failed", "ok"]);
}

#[test]
fn a_full_disk_keeps_whole_records_and_resume_finishes() {
    let (lab, args) = (Lab::new(), format!("{BRIEF} --backend epoll --repeat 100"));
    lab.run_after("ulimit -f 1", &args).exits(1).says("run.json").says("make room");

    // The limit is in blocks of 512 bytes, and lets run.json and a few records through.
    let probe = Lab::new();
    probe.run(&format!("{BRIEF} --backend epoll")).exits(0);
    let bytes = probe.read("run/run.json").len() + 2 * probe.read("run/trials.jsonl").len();
    let full = lab.run_after(&format!("ulimit -f {}", bytes / 512), &args);
    full.exits(1).says("trials.jsonl").says("make room").prints("receives/s");
    assert!((1..100).contains(&lab.records().len()));
    assert_resumes_to(&lab, 100);
}

#[test]
fn resume_mends_a_torn_line_and_keeps_the_planned_order() {
    let lab = Lab::new();
    lab.run(&format!("{BRIEF} --backend epoll --epoll-batch 1-3 --repeat 2")).exits(0);
    let order = || -> Vec<_> {
        lab.records()
            .iter()
            .map(|record| format!("{} {}", record["params"], record["seed"]))
            .collect()
    };
    let (planned, whole) = (order(), lab.read("run/trials.jsonl"));
    let second_end = whole.match_indices('\n').nth(1).unwrap().0;
    for cut in [second_end + 100, second_end] {
        lab.write("run/trials.jsonl", &whole[..cut]);
        lab.run("run --resume run --dry-run").exits(0).prints("4 trials to run");
        lab.run("run --resume run").exits(0);
        assert_eq!(order(), planned);
    }
    let finished = lab.records();
    lab.run("run --resume run").exits(0).prints("receives/s");
    assert_eq!(lab.records(), finished);
}

#[test]
fn a_run_is_resumed_by_one_ringlab_under_its_first_kernel() {
    let lab = Lab::new();
    let running = lab.start(lab.command(ENDLESS));
    running.family();
    lab.run("run --resume run").exits(2).says("another ringlab is writing");
    drop(running);

    let mut manifest = lab.manifest();
    manifest["machine"]["kernel"] = "2.6.32".into();
    lab.write("run/run.json", manifest.to_string());
    lab.run("run --resume run").exits(2).says("began with the kernel 2.6.32");
}
