//! Floods and streams over veth links with known faults, against the kernels' own counters.

use serde_json::Value;

use super::count;
use super::network::Network;
use crate::BACKENDS;

const BRIEFLY: &str = "--duration 400ms --warmup 100ms";

fn figure(record: &Value, name: &str) -> f64 {
    record["metrics"][name].as_f64().unwrap()
}

/// The interface that has a host's data address.
fn link(network: &Network, host: &str) -> String {
    let line = network.on(host, "ip -o address show to 10.2.0.0/24");
    line.split_whitespace().nth(1).unwrap().to_owned()
}

#[test]
fn a_floods_books_balance_against_the_kernels_and_the_firewall() {
    let Some(network) = Network::of(3) else { return };
    for backend in BACKENDS {
        let udp = |host, name| network.counter(host, &format!("Udp{name}"));
        let counters = || {
            [
                udp("h2", "OutDatagrams") + udp("h3", "OutDatagrams"),
                udp("h1", "InDatagrams"),
                udp("h1", "RcvbufErrors"),
            ]
        };
        // The probes of reachability are shorter, and are counted apart.
        network.drop_at("h1", "udp length 208 numgen inc mod 50 == 0");
        let before = counters();
        let load = format!(
            "--backend {backend} --client-backend {backend} --payload-size 200 --socket-buffer 4k"
        );
        let record =
            network.trial(&format!("flood {} {load} --rate 40k {BRIEFLY}", network.hosts()));
        let (after, filtered) = (counters(), network.heal("h1"));
        let [left, read, dropped] = [0, 1, 2].map(|at| after[at] - before[at]);
        let probes = read - count(&record, "received");
        assert!(probes <= 8, "{backend}: {probes}");
        assert_eq!(
            left - probes,
            count(&record, "sent") - count(&record, "lost_at_sender"),
            "{backend}"
        );
        assert_eq!(
            [count(&record, "lost_on_path"), count(&record, "lost_in_socket")],
            [filtered, dropped]
        );
        assert!(filtered.abs_diff((left - probes) / 50) <= 1 && filtered > 0);
    }
}

#[test]
fn a_full_queue_is_the_senders_loss_and_the_search_finds_the_links_rate() {
    let Some(network) = Network::of(2) else { return };
    let link = link(&network, "h2");
    // With their headers these datagrams have 1,000 bytes, so the link carries 2,000 a second.
    network.on("h2", &format!("tc qdisc add dev {link} root tbf rate 16mbit burst 10k limit 40k"));
    let flood =
        format!("flood {} --backend epoll --payload-size 958 --connections 8", network.hosts());
    let record = network.trial(&format!("{flood} --rate 6k {BRIEFLY}"));
    assert_eq!(count(&record, "lost"), count(&record, "lost_at_sender"));
    assert!(figure(&record, "loss_share") > 0.5 && figure(&record, "datagrams_per_s") < 2200.0);

    network.run(&format!("{flood} --slo loss=0 --duration 1s --warmup 0")).exits(0);
    let found = network.lab.records().pop().unwrap();
    assert!(count(&found, "lost") == 0 && found["effective"]["rate"].as_f64() < Some(2150.0));

    let too_long =
        network.run(&format!("flood {} --payload-size 2k --udp-gso {BRIEFLY}", network.hosts()));
    too_long.exits(1).says("needs datagrams that fit the path's MTU");
}

#[test]
fn a_stream_is_what_arrived_and_has_the_kernels_retransmits() {
    let Some(network) = Network::of(2) else { return };
    let stream = format!("stream {} --backend epoll --connections 4 {BRIEFLY}", network.hosts());
    network.drop_at("h1", "ip saddr 10.2.0.2 ip length gt 1000 numgen inc mod 200 == 0");
    let before = network.counter("h2", "TcpRetransSegs");
    let record = network.trial(&format!("{stream} --client-congestion reno"));
    let (retransmits, resent) =
        (network.counter("h2", "TcpRetransSegs") - before, count(&record, "tcp_retransmitted"));
    // A connection may resend between its last reading and its reset, and so may ssh.
    assert!(network.heal("h1") > 0 && resent > 0 && resent <= retransmits);
    assert!(resent + 200 >= retransmits, "{resent} of {retransmits}");

    let link = link(&network, "h2");
    network.on("h2", &format!("tc qdisc add dev {link} root tbf rate 80mbit burst 64k limit 256k"));
    let record = network.trial(&format!("{stream} --client-send-buffer 4m"));
    // The sockets take far more in that time than the link carries.
    assert!((1.0..82e6).contains(&figure(&record, "bits_per_s")), "{}", record["metrics"]);
    network.run(&format!("{stream} --protocol unix")).exits(2).says("reaches no other host");
    network
        .run(&format!("{stream} --ip-version 6"))
        .exits(2)
        .says("a host has the address 10.2.0.");
}
