//! The exchange on real sockets, and what a trial records of it.

use std::fs;
use std::net::{SocketAddr, UdpSocket};
use std::process::{Command, Stdio};

use rustix::process::Pid;
use serde_json::Value;

use crate::support::{Lab, await_some, list, signal, skip};

const ALL: &str = "run exchange --out run --repeat 1 --backend epoll,io_uring,tokio,tokio-uring";

/// The records of the points that this machine can run.
pub fn good_records(lab: &Lab, args: &str) -> Vec<Value> {
    lab.run(args).exits(0);
    let (skipped, good): (Vec<_>, _) =
        lab.records().into_iter().partition(|record| record["status"] == "skipped");
    for record in skipped {
        skip(record["cause"].as_str().unwrap());
    }
    good
}

/// Runs the exchange to ever larger counts, until all its points show what takes time to happen.
#[track_caller]
pub fn await_receives(args: &str, is_shown: impl Fn(&Value) -> bool) {
    let all_show = |receives| {
        let records = good_records(&Lab::new(), &format!("{args} --receives {receives}"));
        records.iter().filter(|record| is_shown(record)).count() == records.len()
    };
    assert!(["200", "5k", "100k", "2M"].into_iter().any(all_show), "no count was large enough");
}

pub fn number(record: &Value, name: &str) -> f64 {
    record["metrics"][name].as_f64().unwrap_or_else(|| panic!("no {name} in {record}"))
}

pub fn warns(record: &Value, words: &str) -> bool {
    list(&record["warnings"]).iter().any(|warning| warning.as_str().unwrap().contains(words))
}

/// The drops and the replacements of which a record warns.
#[track_caller]
pub fn warned_drops(record: &Value) -> [u64; 2] {
    let mut warnings = list(&record["warnings"]).iter().filter_map(Value::as_str);
    let warning = warnings.find(|warning| warning.starts_with("sockets dropped"));
    let words = warning.unwrap_or_else(|| panic!("no warning of drops in {record}")).split(' ');
    words.filter_map(|word| word.parse().ok()).collect::<Vec<_>>().try_into().unwrap()
}

#[test]
fn every_backend_counts_exactly_and_balances_its_books() {
    let sweep =
        "--cores 1,3 --oversubscribe --ip-version 4,6 --counter batched,each --receives 3001";
    for record in good_records(&Lab::new(), &format!("{ALL} {sweep}")) {
        let metrics = &record["metrics"];
        assert_eq!(metrics["receives"], 3001);
        assert_eq!(metrics["sent"], metrics["received"]);
        assert!(["dropped", "lost", "corrupt"].iter().all(|name| metrics[name] == 0), "{metrics}");
        let cores = list(&record["processes"][0]["cores"]);
        assert_eq!(
            cores.iter().map(|core| core["operations"].as_u64().unwrap()).sum::<u64>(),
            3001
        );
        let latencies = ["p50", "p90", "p99", "p999", "max"];
        assert!(latencies.map(|at| number(&record, &format!("latency_{at}_ns"))).is_sorted());
        assert!(number(&record, "latency_max_ns") < 1.001 * number(&record, "elapsed_ns"));
    }
}

#[test]
fn the_smallest_and_the_largest_payloads_go_round() {
    let sweep =
        "--payload-size 8,65504 --scramble uniform,original --participants 1 --receives 300";
    for record in good_records(&Lab::new(), &format!("{ALL} {sweep}")) {
        assert_eq!(record["metrics"]["receives"], 300);
        assert!(warns(&record, "under 16 for each core"));
    }
}

#[test]
fn drops_are_counted_replaced_and_warned_of() {
    // Each buffer holds a few datagrams, so most of the first 400 are dropped at once.
    let load = "--participants 2 --in-flight 100 --socket-buffer 4k";
    let has_replaced = |record: &Value| {
        let [dropped, replaced] = warned_drops(record);
        assert_eq!(record["metrics"]["dropped"], dropped);
        assert_eq!(
            record["metrics"]["sent"],
            record["metrics"]["received"].as_u64().unwrap() + dropped
        );
        assert!((replaced..=replaced + 400).contains(&dropped), "{record}");
        assert_eq!(record["effective"]["socket_buffer_bytes"], 8192);
        // Only replacements can make more drops than the load.
        dropped > 400
    };
    await_receives(&format!("{ALL} {load}"), has_replaced);
}

#[test]
fn a_capped_buffer_and_a_small_ring_are_warned_of() {
    let args = "run exchange --out run --receives 5k --backend epoll,io_uring --repeat 1 \
                --socket-buffer 1000m --uring-entries 1 --uring-buffers 8";
    for record in good_records(&Lab::new(), args) {
        let is_capped = record["effective"]["socket_buffer_bytes"] != 2000_u64 << 20;
        assert_eq!(warns(&record, "net.core.rmem_max"), is_capped);
        let is_ring = record["params"]["backend"] == "io_uring";
        for (metric, remedy) in [("cq_overflows", "entries"), ("buffer_exhaustions", "buffers")] {
            assert_eq!(number(&record, metric) > 0.0, is_ring);
            assert_eq!(warns(&record, &format!("raise --uring-{remedy}")), is_ring);
        }
    }
}

/// The address of one of a process's own UDP sockets.
pub fn a_socket_of(pid: Pid) -> Option<SocketAddr> {
    let links = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    let targets: Vec<_> = links.filter_map(|link| fs::read_link(link.path()).ok()).collect();
    fs::read_to_string("/proc/net/udp").unwrap().lines().find_map(|line| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let is_its = targets.contains(&format!("socket:[{}]", columns[9]).into());
        let (ip, port) = columns.get(1).filter(|_| is_its)?.split_once(':')?;
        let ip = u32::from_str_radix(ip, 16).ok()?.to_ne_bytes();
        Some((ip, u16::from_str_radix(port, 16).ok()?).into())
    })
}

#[test]
fn a_wrong_size_or_a_corrupt_payload_fails_the_trial() {
    for (len, cause) in [(255, "wrong size: 255"), (9000, "wrong size: over 256"), (256, "corrupt")]
    {
        let lab = Lab::new();
        let running =
            lab.start(lab.command("run exchange --backend epoll --duration 1m --out run"));
        let [_, trial] = running.family();
        let address = await_some("a socket", || a_socket_of(trial));
        UdpSocket::bind("127.0.0.1:0").unwrap().send_to(&vec![0; len], address).unwrap();
        running.finish().exits(1).says(cause);
        assert_eq!(lab.statuses(), ["failed"]);
    }
}

#[test]
fn cpu_time_covers_the_window_and_includes_a_kernel_poller() {
    let args = "run exchange --out run --repeat 1 --backend epoll,io_uring --uring-sqpoll \
                --oversubscribe --receives 10k --warmup 600ms";
    for record in good_records(&Lab::new(), args) {
        let own = record["processes"][0]["cores"][0]["cpu_ns"].as_f64().unwrap();
        let [cpu, user, system] =
            ["cpu_ns", "cpu_user_ns", "cpu_system_ns"].map(|n| number(&record, n));
        assert!((cpu - user - system).abs() < 1.0, "{record}");
        // A thread can't run for longer than the window, but for the turn in which that ends.
        assert!(own < 1.5 * number(&record, "elapsed_ns"), "{record}");
        assert!((number(&record, "cpu_per_op_ns") * number(&record, "receives") - cpu).abs() < 1.0);
        let has_poller = list(&record["effective"]["threads"]).len() == 2;
        assert_eq!(has_poller, record["params"]["backend"] == "io_uring");
        assert_eq!(cpu > 1.2 * own, has_poller, "{cpu} of the process, {own} of its worker");
    }
}

#[test]
fn another_process_on_a_trials_cpu_shows_in_the_table() {
    let lab = Lab::new();
    let cpu = rustix::thread::sched_getcpu().to_string();
    let mut rival = Command::new("timeout");
    rival.args(["20", "taskset", "-c", &cpu, "sh", "-c", "while :; do :; done"]);
    let mut rival = rival.stdin(Stdio::null()).spawn().unwrap();
    let run =
        lab.run(&format!("run exchange --backend epoll --cpus {cpu} --duration 1s --out run"));
    signal(Pid::from_child(&rival), rustix::process::Signal::TERM);
    rival.wait().unwrap();
    run.exits(0).prints("disturbed: other processes took").prints(&format!("of CPU {cpu};"));
    // Waiting for the CPU is not idleness.
    assert_eq!(lab.records()[0]["metrics"]["idle_share"], 0.0);
}
