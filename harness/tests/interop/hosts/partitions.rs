//! Generators and servers that lose their data network and keep their login.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::count;
use super::network::Network;
use crate::support::await_some;

/// The manual's 11 s at most, and the rest for a busy machine.
const IN_TIME: Duration = Duration::from_secs(30);

const NEVER: u32 = 1 << 30;
const FROM_THE_START: RangeInclusive<u32> = 0..=NEVER;
const FROM_MIDWAY: RangeInclusive<u32> = 200..=NEVER;

const CLIENTS: [&str; 5] =
    ["echo", "echo --protocol udp", "admission", "routes", "serialize --mode round-trip"];

/// Drops these of the packets that reach a host over its data network. The kernel counts them, so
/// the cut falls in the same place however slow the machine is.
fn cut(network: &Network, host: &str, packets: RangeInclusive<u32>) {
    let (first, last) = packets.into_inner();
    network.drop_at(host, &format!("iifname data numgen inc mod {} {first}-{last}", NEVER + 1));
}

#[track_caller]
fn cause_of(network: &Network, args: &str) -> String {
    let logins = network.logins("h2");
    let running = network.start(&format!("{args} {} --connections 4", network.hosts()));
    await_some("a login", || (network.logins("h2") > logins).then_some(()));
    let start = Instant::now();
    running.finish().exits(1);
    assert!(start.elapsed() < IN_TIME, "{args}: {:?}", start.elapsed());
    assert_eq!(network.lab.statuses(), ["failed"], "{args}");
    network.lab.records()[0]["cause"].as_str().unwrap().to_owned()
}

/// Each has a network of its own, so that they can wait at the same time.
fn in_every_client(packets: &RangeInclusive<u32>) {
    let case = |workload: &str| {
        let Some(network) = Network::of(3) else { return };
        for (host, deaf) in [("h3", "h3"), ("h1", "h2 or h3")] {
            cut(&network, host, packets.clone());
            let args = format!("{workload} --rate 200 --duration 10m");
            let cause = cause_of(&network, &args);
            let expected = format!(
                "{host} is cut off, as for 5s nothing from the server on h1 reached {deaf};"
            );
            assert!(cause.starts_with(&expected), "{workload}: {cause}");
            network.heal(host);
        }
    };
    std::thread::scope(|scope| {
        for workload in CLIENTS {
            scope.spawn(move || case(workload));
        }
    });
}

#[test]
fn a_host_that_is_cut_off_from_the_start_is_named() {
    in_every_client(&FROM_THE_START);
}

#[test]
fn a_host_that_is_cut_off_midway_is_named() {
    in_every_client(&FROM_MIDWAY);
}

#[test]
fn a_cut_does_not_hide_behind_the_end_of_a_closed_loop() {
    let Some(network) = Network::of(2) else { return };
    cut(&network, "h2", FROM_MIDWAY);
    let cause = cause_of(&network, "echo --duration 2s --warmup 0 --request-timeout 50ms");
    assert!(cause.starts_with("h1 or h2 is cut off"), "{cause}");
}

#[test]
fn a_generator_of_a_target_is_named() {
    let Some(network) = Network::of(3) else { return };
    network.shell(
        "ip address add 10.2.0.254/24 dev data
        \"$0\" serve echo --listen 10.2.0.254:7000 >/dev/null 2>&1 &
        until ss --listening --tcp --numeric | grep -q :7000; do sleep 0.05; done",
    );
    let args = "echo --target 10.2.0.254:7000 --rate 400 --duration 10m";
    cut(&network, "h3", FROM_MIDWAY);
    let cause = cause_of(&network, args);
    assert!(cause.starts_with("h3 is cut off, as for 5s nothing from the target"), "{cause}");
}

#[test]
fn a_server_that_answers_nothing_for_long_is_not_cut_off() {
    let Some(network) = Network::of(2) else { return };
    let stuck = "admission --service-time 8s --max-queued-requests -1 --request-timeout 7s";
    let record =
        network.trial(&format!("{stuck} --rate 50 --duration 1s --warmup 0 {}", network.hosts()));
    assert!(count(&record, "timed_out") > 0 && count(&record, "ok") == 0, "{record}");
}

#[test]
fn a_slow_rate_is_no_silence() {
    // The last of seven generators waits for six seconds before its first request.
    let Some(network) = Network::of(8) else { return };
    for protocol in ["tcp", "udp"] {
        let slow = format!("echo --protocol {protocol} --rate 1 --duration 7s --warmup 0");
        let record = network.trial(&format!("{slow} {}", network.hosts()));
        assert_eq!([count(&record, "ok"), count(&record, "timed_out")], [7, 0]);
    }
}

#[test]
fn an_outage_that_heals_gets_a_warning() {
    let Some(network) = Network::of(2) else { return };
    // Two and a half seconds' worth of requests.
    cut(&network, "h1", 500..=1750);
    let args = format!("echo --protocol udp --rate 500 --duration 5s {}", network.hosts());
    network.run(&args).exits(0).says("not even the answer to a probe; check the network (on h2)");
}
