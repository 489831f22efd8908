//! `--resume` asks for more, and keeps what a run has.

use rustix::process::{Signal, kill_process_group};

use super::{EXACT, NOISY, trials};
use crate::support::Lab;

#[test]
fn a_finished_run_takes_more_rounds_and_then_a_precision() {
    let lab = Lab::new();
    lab.run(&format!("{EXACT} --participants 2,4 --repeat 2")).exits(0);
    lab.run("run --resume run --budget 1m").exits(2).says("--precision");
    lab.run("run --resume run --repeat 1").exits(2).says("2 or more");
    lab.run("run --resume run --precision 1% --dry-run").exits(0).prints("to ±1%");
    for (flags, rounds) in
        [("--repeat 5", 5), ("--precision 50% --budget 10m", 20), ("--repeat 24", 24)]
    {
        let before = lab.read("run/trials.jsonl");
        let results = lab.run(&format!("run --resume run {flags} --format json")).json();
        assert!(lab.read("run/trials.jsonl").starts_with(&before));
        assert_eq!(trials(&lab).len(), 2 * rounds);
        assert_eq!(results["comparisons"][0]["rounds"], rounds);
        assert_eq!(
            lab.run("report run --format json").json()["comparisons"],
            results["comparisons"]
        );
    }
    let compared = lab.run("compare run run --format json");
    assert!(!compared.stdout.contains("no record"), "{compared:?}");
}

#[test]
fn an_interrupted_run_is_unfinished_until_it_is_resumed() {
    let lab = Lab::new();
    let running = lab.start(lab.command(&format!("{NOISY} --budget 1h")));
    lab.await_records(3);
    kill_process_group(running.pid(), Signal::INT).unwrap();
    running.finish().exits(130).prints("unfinished").says("--resume run");
    let (before, count) = (lab.read("run/trials.jsonl"), trials(&lab).len());
    let results = lab.run("run --resume run --budget 2s --format json").json();
    assert_eq!(results["missing_trials"], 0);
    assert!(lab.read("run/trials.jsonl").starts_with(&before));
    assert!(trials(&lab).len() > count && trials(&lab).len().is_multiple_of(2));
}
