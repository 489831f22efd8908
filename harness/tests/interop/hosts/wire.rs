//! A wire that loses datagrams, or brings others.

use super::count;
use super::network::Network;

/// The exchange's own datagrams of 256 bytes, and not its probes.
const PAYLOADS: &str = "udp length 264";
const ONE_IN_100: &str = "numgen random mod 100 0";

#[test]
fn what_the_wire_loses_is_counted_exactly_and_replaced() {
    let Some(network) = Network::of(2) else { return };
    for backend in ["epoll", "io_uring"] {
        for host in ["h1", "h2"] {
            network.drop_at(host, &format!("{PAYLOADS} {ONE_IN_100}"));
        }
        let record = network
            .trial(&format!("exchange {} --backend {backend} --receives 50k", network.hosts()));
        let lost = network.heal("h1") + network.heal("h2");
        // Far more than the 128 that were in flight, so the trial lived on replacements.
        assert!(lost > 300, "{lost}");
        assert_eq!(count(&record, "lost"), lost, "{backend}");
        assert_eq!(count(&record, "sent"), count(&record, "received") + lost, "{backend}");
        assert!(count(&record, "replaced") + 128 >= lost, "{}", record["metrics"]);
    }
}

#[test]
fn a_lost_request_times_out() {
    let Some(network) = Network::of(2) else { return };
    network.drop_at("h1", &format!("meta l4proto udp {ONE_IN_100}"));
    let load = "--protocol udp --rate 2000 --duration 1s --warmup 0s --request-timeout 2s";
    let record = network.trial(&format!("echo {} {load}", network.hosts()));
    assert_eq!(count(&record, "timed_out"), network.heal("h1"));
    assert_eq!(count(&record, "ok") + count(&record, "timed_out"), count(&record, "offered"));
}

#[test]
fn a_strangers_datagrams_are_counted_and_ignored() {
    let Some(network) = Network::of(3) else { return };
    let running =
        network.start("exchange --hosts h1=10.2.0.1,h2=10.2.0.2 --participants 4 --duration 3s");
    network.await_traffic("h1");
    let sockets = network.on("h1", "ss --no-header --listening --udp --numeric");
    let addresses = sockets.split_whitespace().filter(|word| word.starts_with("10.2.0.1:"));
    for address in addresses {
        for size in [1, 256, 1400] {
            let sink = address.replace(':', "/");
            network.on("h3", &format!("bash -c 'head -c {size} /dev/urandom >/dev/udp/{sink}'"));
        }
    }
    running.finish().exits(0);
    let (record, sent) = (&network.lab.records()[0], network.counter("h3", "UdpOutDatagrams"));
    assert!(sent >= 12, "{sockets}");
    assert_eq!(count(record, "strangers"), sent);
    assert_eq!((count(record, "sent"), count(record, "corrupt")), (count(record, "received"), 0));
    assert_eq!(network.counter("h3", "UdpNoPorts"), 0, "a stranger was answered");
}
