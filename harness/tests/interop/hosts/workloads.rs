//! Each workload over ssh, with its figures against the kernels' own counters.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use super::count;
use super::network::Network;
use crate::BACKENDS;
use crate::support::{list, skip};

const BRIEFLY: &str = "--duration 300ms --warmup 100ms";

/// The hosts' clocks lie over a day apart, so a time that is made from two is far above this.
const PLAUSIBLE: u64 = 10_000_000_000;

fn roles(record: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let role = |process: &Value| text(&process["role"]) + " on " + &text(&process["host"]);
    list(&record["processes"]).iter().map(role).collect()
}

#[track_caller]
fn assert_one_clock(record: &Value, latency: &str) {
    for time in [&format!("{latency}_p50_ns"), &format!("{latency}_max_ns"), "window_skew_ns"] {
        assert!((1..PLAUSIBLE).contains(&count(record, time)), "{time}: {}", record["metrics"]);
    }
    assert!(count(record, "elapsed_ns") < PLAUSIBLE);
}

/// Each host has a share, and the shares make the whole.
#[track_caller]
fn assert_shared(record: &Value, processes: &[Value], metric: &str) {
    let shares: Vec<u64> = processes.iter().map(|process| count(process, metric)).collect();
    assert!(!shares.contains(&0), "{metric}: {shares:?}");
    assert_eq!(shares.iter().sum::<u64>(), count(record, metric));
}

#[test]
fn the_hosts_have_clocks_of_their_own() {
    if !Path::new("/proc/self/ns/time").exists() {
        return skip("this kernel has no time namespaces");
    }
    let Some(network) = Network::of(2) else { return };
    let offsets =
        network.shell("for host in h1 h2; do ssh $host cat /proc/self/timens_offsets; done");
    let offsets = offsets.lines().filter_map(|line| line.strip_prefix("monotonic"));
    assert_eq!(offsets.collect::<HashSet<_>>().len(), 2);
}

#[test]
fn the_exchange_on_two_hosts_agrees_with_their_kernels() {
    let Some(network) = Network::of(2) else { return };
    for backend in BACKENDS {
        let before = network.total("UdpOutDatagrams");
        let record = network
            .trial(&format!("exchange {} --backend {backend} --receives 20k", network.hosts()));
        assert_one_clock(&record, "round_trip");
        assert!(record["metrics"]["latency_p50_ns"].is_null());
        assert_shared(&record, list(&record["processes"]), "receives");
        assert_eq!(count(&record, "receives") - count(&record, "receives_overshoot"), 20_000);
        assert_eq!(count(&record, "sent"), count(&record, "received"), "{backend}");
        let sent = network.total("UdpOutDatagrams") - before;
        assert_eq!(count(&record, "sent") + count(&record, "probes"), sent, "{backend}");
    }
    let manifest = network.lab.manifest();
    for (host, name) in list(&manifest["hosts"]).iter().zip(["h1", "h2"]) {
        assert_eq!([&host["name"], &host["machine"]["hostname"]], [name; 2]);
    }
    network.await_silence();
}

#[test]
fn echo_and_admission_have_their_server_on_the_first_host() {
    let Some(network) = Network::of(2) else { return };
    for workload in ["echo", "echo --protocol udp", "admission", "echo --rate 2000"] {
        let record = network.trial(&format!("{workload} {} {BRIEFLY}", network.hosts()));
        assert_eq!(roles(&record), ["server on h1", "client on h2"]);
        assert_one_clock(&record, "latency");
        assert_eq!(count(&record, "ok"), count(&record, "offered"), "{workload}");
    }
    // Three of them use TCP with 64 connections each, and each of the four logs in. A generator
    // also probes its server's host after its window, and in it whenever it hears nothing.
    let probes = network.counter("h1", "TcpPassiveOpens") - (3 * 64 + 4);
    assert!((3..64).contains(&probes), "{probes}");
}

#[test]
fn eight_hosts_each_do_their_share() {
    let Some(network) = Network::of(8) else { return };
    let hosts = network.hosts();
    let record = network.trial(&format!("exchange {hosts} --duration 1s --warmup 200ms"));
    assert_eq!(list(&record["processes"]).len(), 8);
    assert_one_clock(&record, "round_trip");
    assert_shared(&record, list(&record["processes"]), "receives");
    let sent = count(&record, "sent") + count(&record, "probes");
    assert_eq!((sent, count(&record, "lost")), (network.total("UdpOutDatagrams"), 0));

    let record = network.trial(&format!("echo {hosts} --rate 2100 --duration 1s --warmup 200ms"));
    assert_eq!(roles(&record)[..2], ["server on h1", "client on h2"]);
    assert_eq!(list(&network.lab.manifest()["hosts"]).len(), 8);
    assert_one_clock(&record, "latency");
    assert_shared(&record, &list(&record["processes"])[1..], "ok");
    assert!(count(&record, "ok").abs_diff(2100) <= 7, "{}", record["metrics"]);
    network.await_silence();
}

#[test]
fn a_host_goes_by_its_name_or_by_an_ipv6_address() {
    let Some(network) = Network::of(2) else { return };
    network.trial("exchange --hosts h1,h2 --receives 2000");
    assert_eq!(network.lab.manifest()["hosts"][1]["address"], "10.1.0.2");
    let hosts = "--hosts h1=fd00::1,h2=fd00::2";
    let record = network.trial(&format!("exchange {hosts} --ip-version 6 --receives 2000"));
    let sent = count(&record, "sent") + count(&record, "probes");
    assert_eq!(sent, network.total("Udp6OutDatagrams"));
    network.trial(&format!("echo {hosts} {BRIEFLY}"));
}

/// With GRO on, a veth receives through NAPI as a card does, if its peer leaves segmenting to it.
#[test]
fn busy_polling_takes_packets_from_a_queue_or_says_that_there_is_none() {
    if rustix::thread::sched_getaffinity(None).unwrap().count() < 2 {
        return skip("a packet can arrive during a poll only from another CPU");
    }
    let Some(network) = Network::of(2) else { return };
    let run = |options: &str| {
        let load = "--rate 500 --connections 2 --duration 1s --warmup 200ms";
        network.trial(&format!("echo {} {load} {options}", network.hosts()))
    };
    let has_warned = |record: &Value| record["warnings"].to_string().contains("nothing to poll");
    let without_queue = run("--uring-napi 10ms");
    assert!(has_warned(&without_queue));
    assert_eq!(without_queue["effective"]["uring_napi_cores"], 0);

    network.on("h1", "ethtool --features data gro on");
    network.shell("ethtool --features data1 tso off");
    let polled = || network.counter("h1", "TcpExtBusyPollRxPackets");
    assert!(run("")["metrics"]["idle_share"].is_number());
    assert_eq!(polled(), 0);
    for (name, options) in [
        ("uring", "--protocol tcp"),
        ("uring", "--protocol udp --uring-napi-prefer"),
        ("epoll", "--backend epoll --protocol tcp"),
        ("epoll", "--backend epoll --protocol udp --epoll-napi-prefer"),
    ] {
        let before = polled();
        let record = run(&format!("--{name}-napi 10ms {options}"));
        assert!(!has_warned(&record), "{options}");
        assert_eq!(record["effective"][format!("{name}_napi_cores")], 1);
        assert_eq!(record["effective"][format!("{name}_napi_ns")], 10_000_000);
        assert!(record["metrics"]["idle_share"].is_null());
        assert!(polled() > before, "{options}");
    }
}
