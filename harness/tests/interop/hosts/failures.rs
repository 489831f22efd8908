//! Hosts that die or are cut off. Each case starts in the second trial of a run.

use std::time::{Duration, Instant};

use super::network::Network;
use crate::support::Running;

/// The manual's 10 s, and as much again for a busy machine.
const IN_TIME: Duration = Duration::from_secs(20);

fn in_second_trial<'a>(network: &'a Network, workload: &str, trials: usize) -> Running<'a> {
    let running =
        network.start(&format!("{workload} {} --duration 2s --repeat {trials}", network.hosts()));
    network.lab.await_records(1);
    network.await_traffic("h2");
    running
}

/// Why the second trial failed, which it must do in time.
#[track_caller]
fn await_failure(network: &Network) -> String {
    let start = Instant::now();
    network.lab.await_records(2);
    assert!(start.elapsed() < IN_TIME, "{:?}", start.elapsed());
    assert_eq!(network.lab.statuses()[..2], ["ok", "failed"]);
    network.lab.records()[1]["cause"].as_str().unwrap().to_owned()
}

#[test]
fn a_killed_node_fails_one_trial_and_is_launched_again() {
    let Some(network) = Network::of(2) else { return };
    let running = in_second_trial(&network, "exchange", 3);
    let [node] = network.processes("h2", "node").try_into().unwrap();
    network.shell(&format!("kill -KILL {node}"));
    let cause = await_failure(&network);
    assert!(cause.starts_with("host h2 was lost"), "{cause}");
    running.finish().exits(1).says(&cause);
    assert_eq!(network.lab.statuses(), ["ok", "failed", "ok"]);
    assert_eq!([network.logins("h1"), network.logins("h2")], [1, 2]);
    network.await_silence();
}

#[test]
fn a_host_without_its_data_network_is_named_and_keeps_its_node() {
    let Some(network) = Network::of(4) else { return };
    let running =
        network.start(&format!("exchange {} --receives 200k --repeat 3", network.hosts()));
    network.lab.await_records(1);
    network.await_traffic("h2");
    network.shell("ip link set data3 nomaster");
    let cause = await_failure(&network);
    network.shell("ip link set data3 master data");
    assert!(cause.contains("h3 is cut off"), "{cause}");
    running.finish().exits(1);
    assert_eq!(network.lab.statuses(), ["ok", "failed", "ok"]);
    assert_eq!(network.logins("h3"), 1);
}

#[test]
fn a_host_that_is_cut_off_from_everything_is_named_and_stops_by_itself() {
    let Some(network) = Network::of(2) else { return };
    let running = in_second_trial(&network, "echo --protocol udp --rate 5000", 2);
    network.drop_at("h2", "");
    network.shell("ip link set login2 nomaster");
    let cause = await_failure(&network);
    assert_eq!(cause, "host h2 did not answer for 10 s");
    running.finish().exits(1);
    network.await_silence();
}

#[test]
fn nothing_outlives_a_harness_that_is_killed_or_interrupted() {
    let Some(network) = Network::of(2) else { return };
    for (workload, signal, status) in
        [("exchange", "KILL", None), ("echo --protocol udp", "INT", Some(130))]
    {
        let running = network.start(&format!("{workload} {} --duration 10m", network.hosts()));
        network.await_traffic("h2");
        assert_eq!(network.processes("h1", "").len(), 2, "a node and its trial");
        network.shell(&format!("kill -{signal} $(cat pid)"));
        assert_eq!(running.finish().status, status);
        network.await_silence();
        assert_eq!(network.shell("ss --no-header --tcp state established"), "");
    }
}

/// The hosts get no word of its end, and still reach each other.
#[test]
fn nothing_outlives_a_harness_that_vanishes() {
    let Some(network) = Network::of(2) else { return };
    let running = network.start(&format!("exchange {} --duration 10m", network.hosts()));
    network.await_traffic("h2");
    network.shell("ip link set login down; kill -KILL $(cat pid)");
    let start = Instant::now();
    running.finish();
    network.await_traffic("h2");
    network.await_silence();
    assert!(start.elapsed() < IN_TIME, "{:?}", start.elapsed());
}
