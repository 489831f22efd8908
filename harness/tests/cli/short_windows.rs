//! Trials of a few tens of milliseconds.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

use crate::support::{Lab, list, signal};

/// A busy machine may do nothing at all in a short window, which fails that trial.
fn good_records(lab: &Lab) -> Vec<Value> {
    let mut records = lab.records();
    records.retain(|record| record["status"] == "ok");
    assert!(!records.is_empty(), "no trial had figures");
    records
}

#[test]
fn what_the_kernel_counts_in_ticks_is_null_in_a_short_window() {
    let lab = Lab::new();
    lab.run("run exchange --backend epoll --duration 50ms,100ms --warmup 5ms --repeat 3 --out run");
    for record in good_records(&lab) {
        let (metrics, is_short) = (&record["metrics"], record["params"]["duration"] == "50ms");
        assert!(metrics["cpu_per_op_ns"].as_f64() > Some(0.0), "{record}");
        for name in ["cpu_user_ns", "cpu_system_per_op_ns"] {
            assert_eq!(metrics[name].is_null(), is_short, "{name}: {record}");
        }
        let of_host = ["steal_ns", "host_busy_ns"];
        assert!(!is_short || of_host.iter().all(|name| metrics[name].is_null()), "{record}");
    }
}

#[test]
fn a_busy_loop_on_the_trials_cpu_is_warned_of_in_a_short_window() {
    let (lab, cpu) = (Lab::new(), rustix::thread::sched_getcpu().to_string());
    let mut rival = Command::new("timeout");
    rival.args(["60", "taskset", "-c", &cpu, "sh", "-c", "while :; do :; done"]);
    let mut rival = rival.stdin(Stdio::null()).spawn().unwrap();
    lab.run(&format!(
        "run exchange --backend epoll --cpus {cpu} --duration 50ms --warmup 10ms --repeat 10 --out run"
    ));
    signal(Pid::from_child(&rival), Signal::TERM);
    rival.wait().unwrap();
    let records = good_records(&lab);
    let is_warned = |record: &&Value| list(&record["warning_kinds"]).contains(&json!("displaced"));
    let warned = records.iter().filter(is_warned).count();
    assert!(2 * warned > records.len(), "{warned} of {}", records.len());
}
