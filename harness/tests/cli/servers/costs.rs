//! What a server is found to cost. It burns time by its threads' own clocks, so the figures hold on
//! a busy machine.

use serde_json::Value;

use super::{PROGRAM, command, figure, has_warning, light, run, server};
use crate::confinement::run_refusing;
use crate::support::{Lab, await_in_window, finish, skip};

/// A deep pipeline makes what a read and a write cost small beside what is burnt.
const DEEP: &str = "run echo --connections 2 --pipeline 16 --payload-size 64 --out run";
const CHURN: &str =
    "run echo --connections 2 --payload-size 64 --requests-per-connection 4 --out run";

/// The records of a run in whose every window the servers answered this many requests.
fn with_replies(args: &str, servers: &[String], least: f64) -> Vec<Value> {
    await_in_window("enough replies", |duration| {
        let lab = Lab::new();
        let finished = run(&lab, &format!("{args} --warmup 50ms --duration {duration}"), servers);
        let is_enough = |record: &Value| {
            record["metrics"]["ok"].as_f64() >= Some(least) && !has_warning(record, "ms late")
        };
        (!finished.needs_longer_window()).then(|| finished.exits(0))?;
        Some(lab.records()).filter(|records| records.iter().all(is_enough))
    })
}

fn cost_of(records: &[Value], variant: &str) -> f64 {
    let own = records.iter().filter(|record| record["variant"] == variant);
    let mut costs: Vec<f64> = own.map(|record| figure(record, "cpu_per_op_ns")).collect();
    costs.sort_by(f64::total_cmp);
    costs[costs.len() / 2]
}

#[test]
fn a_server_that_burns_20_microseconds_costs_that_much_more() {
    let servers = ["", "burn=20", "burn=20 threads"].map(server);
    let records = with_replies(&format!("{DEEP} --repeat 1"), &servers, 2000.0);
    for burner in ["s1", "s2"] {
        let more = cost_of(&records, burner) - cost_of(&records, "s0");
        assert!((17_000.0..23_000.0).contains(&more), "{burner} costs {more} ns more");
    }
    for record in &records {
        let [all, user, system] =
            ["cpu_ns", "cpu_user_ns", "cpu_system_ns"].map(|name| figure(record, name) as u64);
        assert_eq!(user + system, all);
        assert!(figure(record, "context_switches") >= figure(record, "wakeups"));
        assert!(figure(record, "total_cpu_per_op_ns") > figure(record, "cpu_per_op_ns"));
        assert!(record["metrics"]["syscalls"].is_null() && !has_warning(record, "came or went"));
    }
}

#[test]
fn threads_and_children_that_end_in_the_window_are_counted() {
    let servers = ["burn=500 threads", "burn=500 reap", "burn=500"].map(server);
    let records = with_replies(&format!("{CHURN} --repeat 1"), &servers[..2], 200.0);
    // Without perf, a reaping parent's ticks may be a fifth off.
    for variant in ["s0", "s1"] {
        let cost = cost_of(&records, variant);
        assert!((400_000.0..1_000_000.0).contains(&cost), "{variant} costs {cost} ns");
    }
    let [record] = &with_replies(CHURN, &servers[2..], 200.0)[..] else { panic!("one trial") };
    if has_warning(record, "is unknown") {
        return skip("perf is not allowed");
    }
    assert!(has_warning(record, "its CPU time is perf's"), "{record}");
    assert!(figure(record, "cpu_per_op_ns") > 450_000.0, "{record}");
}

#[test]
fn without_perf_the_time_of_discarded_children_is_unknown_and_not_too_low() {
    let record = await_in_window("a child's end", |duration| {
        let lab = Lab::new();
        let file = format!("workload = 'echo'\nserver = \"{}\"", server("burn=500"));
        lab.write("churn.toml", file);
        let args = CHURN.replace("echo", "churn.toml --allow-commands --warmup 0");
        let args = format!("{args} --duration {duration}");
        run_refusing(&lab, (libc::SYS_perf_event_open, Vec::new()), libc::EACCES, &args);
        lab.records().pop().filter(|record| record["metrics"]["ok"].as_u64() > Some(20))
    });
    assert!(has_warning(&record, "its CPU time is unknown"), "{record}");
    assert!(record["metrics"]["cpu_per_op_ns"].is_null());
    assert!(record["metrics"]["context_switches"].is_null());
}

#[test]
fn the_forks_for_many_connections_come_before_the_window() {
    let lab = Lab::new();
    let flags = light("--duration 100ms").replace("--connections 2", "--connections 400");
    run(&lab, &flags, &[server("")]).exits(0);
    let record = lab.records().remove(0);
    // Each fork would add a switch or more to those of the 20 requests.
    let switches = record["metrics"]["context_switches"].as_u64();
    assert!(switches.is_some_and(|all| all < 200) || has_warning(&record, "ms late"), "{record}");
}

#[test]
fn peak_memory_is_that_of_all_children_and_a_wrapper_may_fork() {
    let lab = Lab::new();
    let mut ringlab = command(&lab, &light("--warmup 200ms"), &[server("touch=16")]);
    ringlab.args(["--wrapper", r#"s0=sh -c 'echo wrapped; "$@"; exit' sh"#]);
    finish(&mut ringlab).exits(0);
    let mebibytes = figure(&lab.records()[0], "max_rss_bytes") / f64::from(1 << 20);
    assert!((32.0..40.0).contains(&mebibytes), "{mebibytes}");
    assert!(lab.read("run/servers/s0.log").contains("wrapped\nlistening on 127.0.0.1:"));
}

#[test]
fn a_server_that_is_already_running_is_metered_by_its_number() {
    let (home, idle_home) = (Lab::new(), Lab::new());
    let running = home.start(home.program(&*PROGRAM, "127.0.0.1 0 burn=20"));
    let idle = idle_home.start(idle_home.program(&*PROGRAM, "127.0.0.1 0"));
    let (address, _) = (running.address().unwrap(), idle.address().unwrap());
    let args = |pid| format!("{DEEP} --target {address} --target-pid {pid}");
    let record = with_replies(&args(running.pid()), &[], 2000.0).remove(0);
    assert!((19_000.0..26_000.0).contains(&figure(&record, "cpu_per_op_ns")), "{record}");
    assert!(!has_warning(&record, "doesn't listen"), "{record}");

    await_in_window("a reply", |duration| {
        let run =
            Lab::new().run(&format!("{} --warmup 50ms --duration {duration}", args(idle.pid())));
        let is_found = run.stderr.contains("another process answered");
        is_found.then(|| run.exits(1).says("doesn't listen on"))
    });
}
