//! The load generator at its limits, and against servers in trouble. The simulator has the rest.

use std::collections::VecDeque;
use std::net::{SocketAddr, UdpSocket};
use std::thread;

use serde_json::Value;

use crate::echo::{BACKENDS, assert_books_balance, figure, unless_refused};
use crate::support::{Lab, finish, skip};

const OWN: &str = "--oversubscribe --out run --warmup 0";

/// Sends whatever `answer` gives for each datagram. It ends with the test's process.
fn udp_server(
    mut answer: impl FnMut(&[u8], SocketAddr) -> Vec<(Vec<u8>, SocketAddr)> + Send + 'static,
) -> SocketAddr {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    thread::spawn(move || {
        let mut buffer = [0; 1024];
        while let Ok((length, from)) = socket.recv_from(&mut buffer) {
            for (reply, to) in answer(&buffer[..length], from) {
                socket.send_to(&reply, to).unwrap();
            }
        }
    });
    address
}

fn warns(record: &Value, words: &str) -> bool {
    record["warnings"].to_string().contains(words)
}

/// Sending them all would take longer than a drain may, and so fail the trial.
#[test]
fn a_rate_that_no_machine_keeps_ends_with_its_timeout() {
    let workloads = ["echo --protocol udp", "echo", "admission", "serialize --mode round-trip"];
    for (workload, backend) in workloads.into_iter().zip(BACKENDS.into_iter().cycle()) {
        let lab = Lab::new();
        let load = "--rate 100M --duration 1s --request-timeout 100ms --connections 2";
        let args = format!("run {workload} {OWN} {load} --client-backend {backend}");
        let Some(finished) = unless_refused(lab.run(&args)) else { continue };
        finished.exits(0);
        let record = &lab.records()[0];
        assert_books_balance(record);
        assert_eq!(record["metrics"]["offered"], 100_000_000);
        assert!(figure(record, "unsent") > 5e7 && warns(record, "expired unsent"), "{record}");
    }
}

#[test]
fn a_silent_server_fails_a_strict_run() {
    let (lab, target) = (Lab::new(), udp_server(|_, _| Vec::new()));
    let load = "--protocol udp --rate 50 --duration 500ms --request-timeout 200ms";
    lab.run(&format!("run echo {OWN} --target {target} {load} --strict"))
        .exits(1)
        .prints("nothing was answered in time: all 25 requests timed out");
    assert_eq!(lab.records()[0]["effective"]["client_target_address"], target.to_string());
}

/// Each request also brings back the one of the trial before, which had the same seed and id.
#[test]
fn replies_to_an_earlier_trial_are_neither_good_nor_a_mismatch() {
    let mut earlier = VecDeque::new();
    let target = udp_server(move |request, from| {
        earlier.push_back(request.to_vec());
        let stale = (earlier.len() > 20).then(|| earlier.pop_front().unwrap());
        stale.into_iter().chain([request.to_vec()]).map(|reply| (reply, from)).collect()
    });
    let lab = Lab::new();
    let load = "--protocol udp --connections 1 --rate 100 --duration 200ms --request-timeout 50s";
    lab.run(&format!("run echo {OWN} --target {target} {load} --payload-size 8,64,65 --repeat 2"))
        .exits(0);
    let records = lab.records();
    assert_eq!(records.len(), 6);
    for (nth, record) in records.iter().enumerate() {
        let counts = ["ok", "mismatched", "late_replies", "stale_replies"];
        let stale = if nth == 0 { 0 } else { 20 };
        assert_eq!(counts.map(|name| figure(record, name) as u64), [20, 0, 0, stale]);
        assert_eq!(warns(record, "earlier trial"), nth > 0);
    }
}

#[test]
fn a_server_that_garbles_the_shortest_datagrams_is_a_mismatch() {
    let target =
        udp_server(|request, from| vec![(request.iter().map(|byte| !byte).collect(), from)]);
    let load = "--protocol udp --payload-size 8 --rate 100 --duration 1s --request-timeout 1s";
    Lab::new().run(&format!("run echo {OWN} --target {target} {load}")).exits(1).prints("mismatch");
}

#[test]
fn a_reply_that_goes_to_another_cores_socket_is_a_mismatch() {
    let mut first = None;
    let target =
        udp_server(move |request, from| vec![(request.to_vec(), *first.get_or_insert(from))]);
    let load = "--protocol udp --client-cores 2 --connections 2 --rate 100 --duration 1s --request-timeout 1s";
    Lab::new().run(&format!("run echo {OWN} --target {target} {load}")).exits(1).prints("mismatch");
}

#[test]
fn several_generators_get_one_verdict_of_overload() {
    let lab = Lab::new();
    let load = "--service-time 50ms --max-ongoing-requests 1 --rate 100 --duration 500ms --request-timeout 50s";
    let hosts = "--hosts a=127.0.0.2,b=127.0.0.3,c=127.0.0.4 --repeat 1";
    let mut command = lab.command(&format!("run admission --out run --warmup 0 {load} {hosts}"));
    finish(command.args(["--launcher", "env HOST={host}"])).exits(0);
    let record = &lab.records()[0];
    let warnings = record["warnings"].to_string();
    assert_eq!(warnings.matches(" of 100 good replies a second").count(), 1, "{warnings}");
    assert_eq!(record["metrics"]["overloaded"], 1);
}

#[test]
fn a_small_count_in_an_open_loop_is_too_few_requests() {
    let args = format!("run serialize {OWN} --mode round-trip --batches 5 --rate 50");
    Lab::new().run(&args).exits(0).prints("too few requests: only 5");
}

#[test]
fn a_rate_need_not_be_whole() {
    let lab = Lab::new();
    lab.run(&format!("run echo {OWN} --rate 0.5,2.5 --duration 1s --repeat 1 --connections 1"))
        .exits(0);
    let mut found: Vec<_> = lab
        .records()
        .iter()
        .map(|own| {
            format!(
                "{} {} {}",
                own["params"]["rate"], own["effective"]["rate"], own["metrics"]["ok"]
            )
        })
        .collect();
    found.sort();
    assert_eq!(found, ["0.5 0.5 1", "2.5 2.5 3"]);
}

#[test]
fn open_and_closed_loops_load_the_same_server() {
    let tcp = ["stream_read_bytes", "stream_buffer_bytes", "reads_per_turn"];
    let udp = ["datagram_bytes", "socket_buffer_bytes", "datagrams_per_turn"];
    let shapes =
        [("echo", tcp), ("echo --protocol udp", udp), ("serialize --mode round-trip", tcp)];
    for (workload, names) in shapes {
        let [closed, open] = ["", "--rate 100"].map(|load| {
            let lab = Lab::new();
            lab.run(&format!("run {workload} {OWN} --backend epoll --duration 50ms {load}"))
                .exits(0);
            names.map(|name| lab.records()[0]["effective"][name].as_u64().expect(name))
        });
        assert_eq!(closed, open, "{workload}");
    }
}

#[test]
fn ipv6_carries_its_longest_datagram() {
    if UdpSocket::bind("[::1]:0").is_err() {
        return skip("loopback has no IPv6");
    }
    let (other_lab, lab) = (Lab::new(), Lab::new());
    let server = other_lab
        .start(other_lab.command("serve echo --protocol udp --backend epoll --listen [::1]:0"));
    let load = "--protocol udp --payload-size 65527 --connections 1 --rate 1 --duration 100ms --request-timeout 50s";
    lab.run(&format!("run echo {OWN} --target {} {load}", server.address().unwrap())).exits(0);
    assert_eq!(lab.records()[0]["metrics"]["ok"], 1);
    Lab::new().run(&format!("run echo {OWN} {load}")).exits(2).says("at most 65507");
}
