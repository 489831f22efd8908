//! `--target`, against servers that are sound, slow, lossy or wrong.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use ringlab_engine::histogram;
use serde_json::Value;

use super::mocks::{self, ClosedPort};
use super::{
    ECHO, PATIENT, PROTOCOLS, assert_all_ok, assert_books_balance, assert_within, figure,
    has_requests, trial, trial_until,
};
use crate::support::{Lab, list, skip};

const ANY_PORT: &str = "127.0.0.1:0";

#[test]
fn a_target_may_be_a_host_name_or_ipv6() {
    for (listen, host) in [(ANY_PORT, "localhost"), ("[::1]:0", "[::1]")] {
        if TcpListener::bind(listen).is_err() {
            skip("loopback has no IPv6");
            continue;
        }
        for protocol in PROTOCOLS {
            let port = mocks::either(protocol, listen, <[u8]>::to_vec).port();
            let target = format!("--target {host}:{port} --protocol {protocol}");
            let load = format!("--connections 4 --warmup 0 {PATIENT}");
            let record = trial_until(&format!("{target} {load}"), has_requests).unwrap();
            assert_all_ok(&record);
            let [client] = list(&record["processes"]) else { panic!("{record}") };
            assert_eq!(client["role"], "client");
            assert_eq!(record["metrics"]["cpu_ns"], client["metrics"]["cpu_ns"]);
            assert!(record["params"].get("backend").is_none());
        }
    }
}

#[test]
fn a_refusal_is_an_error_at_once() {
    let closed = ClosedPort::new();
    for protocol in PROTOCOLS {
        let (lab, address) = (Lab::new(), closed.address);
        // Only the refusal can end it within a test's patience.
        let endless = "--duration 1h --request-timeout 1h";
        let args = format!("{ECHO} --target {address} --protocol {protocol} {endless}");
        lab.start(lab.command(&args)).finish().exits(1).says("refused").says(&address.to_string());
    }
}

#[test]
fn the_generator_sends_nothing_but_its_load() {
    for protocol in PROTOCOLS {
        let heard = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&heard);
        let target = mocks::either(protocol, ANY_PORT, move |request| {
            // An empty datagram would be a probe too.
            count.fetch_add(request.len().max(1), Ordering::Relaxed);
            request.to_vec()
        });
        let load = format!(
            "--connections 3 --client-cores 4 --rate 100 --duration 1s --warmup 0 {PATIENT}"
        );
        let record = trial(&format!("--target {target} --protocol {protocol} {load}")).unwrap();
        assert_within(&record, "ok", 100.0, 100.0);
        assert_eq!(heard.load(Ordering::Relaxed), 100 * 64);
    }
}

/// A quarter of the requests are due during the pause, and wait from 1 s down to nothing.
/// A busy machine only adds to that. The exact figures are checked in the simulator.
#[test]
fn a_pause_delays_every_request_that_was_due_in_it() {
    let bytes = AtomicUsize::new(0);
    let target = mocks::tcp(ANY_PORT, move |request| {
        let before = bytes.fetch_add(request.len(), Ordering::Relaxed);
        if (before..before + request.len()).contains(&(1000 * 64)) {
            thread::sleep(Duration::from_secs(1));
        }
        request.to_vec()
    });
    let load = format!("--connections 1 --rate 1000 --duration 4s --warmup 0 {PATIENT}");
    let record = trial(&format!("--target {target} {load}")).unwrap();
    assert_within(&record, "ok", 4000.0, 4000.0);
    assert_within(&record, "latency_p99_ns", 9e8, f64::MAX);
    assert_within(&record, "latency_p90_ns", 5e8, f64::MAX);
}

#[test]
fn a_wrong_reply_is_a_mismatch_and_never_more_replies() {
    let too_long: fn(&[u8]) -> Vec<u8> = |request| request.repeat(16);
    let altered: fn(&[u8]) -> Vec<u8> = |request| {
        let mut reply = request.to_vec();
        *reply.last_mut().unwrap() ^= 1;
        reply
    };
    for (answer, protocol) in [too_long, altered].iter().flat_map(|a| PROTOCOLS.map(|p| (*a, p))) {
        let (lab, target) = (Lab::new(), mocks::either(protocol, ANY_PORT, answer));
        let load = "--connections 1 --rate 50 --duration 1s --warmup 0";
        lab.run(&format!("{ECHO} --target {target} --protocol {protocol} {load}")).exits(1);
        let record = &lab.records()[0];
        assert_books_balance(record);
        assert_within(record, "mismatched", 1.0, f64::MAX);
        assert_within(record, "ok", 0.0, 49.0);
    }
}

#[test]
fn lost_datagrams_time_out_and_enter_neither_rate_nor_latency() {
    let mut heard = 0_u32;
    let target = mocks::udp(ANY_PORT, move |request| {
        heard += 1;
        heard.is_multiple_of(10).then(|| request.to_vec())
    });
    let load = "--connections 1 --rate 500 --duration 2s --warmup 0 --request-timeout 2s";
    let record = trial(&format!("--target {target} --protocol udp {load}")).unwrap();
    assert_within(&record, "offered", 1000.0, 1000.0);
    // A busy machine may lose more. The exact figures are checked in the simulator.
    let ok = figure(&record, "ok");
    assert_within(&record, "ok", 1.0, 100.0);
    assert_within(&record, "timed_out", 1000.0 - ok, 1000.0 - ok);
    assert_within(&record, "ok_per_s", 0.0, ok / 2.0);
    let latencies = histogram::decode(record["histograms"]["latency"].as_str().unwrap()).unwrap();
    assert_eq!(record["metrics"]["ok"], latencies.len());
}

#[test]
fn a_lost_reply_does_not_stall_a_closed_loop() {
    // A loop that stalled would have no more than two replies and one timeout.
    let mut heard = 0_u32;
    let target = mocks::udp(ANY_PORT, move |request| {
        heard += 1;
        (!heard.is_multiple_of(3)).then(|| request.to_vec())
    });
    let load = "--connections 1 --warmup 0 --request-timeout 100ms";
    let goes_on = |record: &Value| figure(record, "timed_out") >= 2.0 && figure(record, "ok") > 2.0;
    trial_until(&format!("--target {target} --protocol udp {load}"), goes_on).unwrap();
}

#[test]
fn a_silent_server_gives_timeouts_and_no_latency() {
    for protocol in PROTOCOLS {
        let target = match protocol {
            "tcp" => mocks::tcp(ANY_PORT, |_| Vec::new()),
            _ => mocks::udp(ANY_PORT, |_| None),
        };
        let load = "--connections 2 --rate 40 --request-timeout 200ms --duration 500ms --warmup 0";
        let record = trial(&format!("--target {target} --protocol {protocol} {load}")).unwrap();
        assert_within(&record, "timed_out", 20.0, 20.0);
        assert_within(&record, "failure_share", 1.0, 1.0);
        assert!(record["metrics"]["latency_p99_ns"].is_null());
    }
}
