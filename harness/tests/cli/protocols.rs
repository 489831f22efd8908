//! What the one generator and the one server give every protocol.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use rustix::process::Signal;

use crate::echo::{PATIENT, figure};
use crate::support::{Lab, Running, await_some, signal};

/// Each server, with the workload that loads it.
const PROTOCOLS: [(&str, &str); 3] =
    [("echo", "echo"), ("serialize", "serialize --mode round-trip"), ("grpc", "admission")];

fn serve<'a>(lab: &'a Lab, args: &str) -> (Running<'a>, SocketAddr) {
    let server = lab.start(lab.command(&format!("serve {args} --backend epoll")));
    let address = server.address().unwrap();
    (server, address)
}

fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
    stream
}

/// A draining server resets new connections, and echoes nothing on them.
fn await_drain(address: SocketAddr, request: &[u8]) {
    await_some("the drain", || {
        let answered = TcpStream::connect(address)
            .and_then(|mut new| new.write_all(request).and_then(|()| new.read_exact(&mut [0])));
        answered.err()
    });
}

/// A frame of serialize, with the id 0.
fn frame_of(lab: &Lab) -> Vec<u8> {
    lab.run("run serialize --batches 1 --repeat 1 --dump batch").exits(0);
    let batch = std::fs::read(lab.path("batch")).unwrap();
    [&(batch.len() as u32).to_le_bytes()[..], &[0; 8], &batch].concat()
}

#[test]
fn every_server_is_a_target_under_churn() {
    for (name, workload) in PROTOCOLS {
        let lab = Lab::new();
        let (server, address) = serve(&lab, name);
        for close in ["reset", "fin"] {
            let client = Lab::new();
            let load = "--connections 1 --rate 100 --duration 200ms --warmup 0 --repeat 1";
            let args = format!(
                "run {workload} --target {address} --client-backend epoll --out run {load} \
                 --requests-per-connection 4 --close {close} {PATIENT}"
            );
            client.run(&args).exits(0);
            let figures = ["offered", "ok", "connections_opened"];
            assert_eq!(figures.map(|own| figure(&client.records()[0], own) as u64), [20, 20, 5]);
        }
        signal(server.pid(), Signal::TERM);
        let said = server.finish().exits(0).stderr;
        assert!(!said.contains("bad request") && !said.contains("were reset"), "{said}");
    }
}

#[test]
fn every_server_closes_an_idle_connection() {
    for (name, _) in PROTOCOLS {
        let lab = Lab::new();
        let (_server, address) = serve(&lab, &format!("{name} --idle-timeout 50ms"));
        assert_eq!(connect(address).read(&mut [0]).unwrap(), 0, "{name}");
    }
}

#[test]
fn a_request_that_has_begun_is_answered_in_the_drain() {
    let (frame, lab) = (frame_of(&Lab::new()), Lab::new());
    let (server, address) = serve(&lab, "serialize --drain-timeout 1h");
    let (mut client, mut reply) = (connect(address), vec![0; frame.len()]);
    // The first reply shows that the server has read the start of the second request too.
    client.write_all(&[&frame[..], &frame[..20]].concat()).unwrap();
    client.read_exact(&mut reply).unwrap();
    signal(server.pid(), Signal::TERM);
    await_drain(address, &frame);

    client.write_all(&frame[20..]).unwrap();
    reply.clear();
    client.read_to_end(&mut reply).unwrap();
    assert!(reply == frame, "{} of {} bytes came back", reply.len(), frame.len());
    server.finish().exits(0);
}

#[test]
fn the_drain_resets_a_client_that_never_reads_and_says_so() {
    let lab = Lab::new();
    let (server, address) = serve(&lab, "echo --drain-timeout 0");
    let (mut client, chunk) = (connect(address), vec![7; 1 << 20]);
    client.write_all(b"?").and_then(|()| client.read_exact(&mut [0])).unwrap();
    client.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
    assert!((0..256).any(|_| client.write_all(&chunk).is_err()));
    signal(server.pid(), Signal::TERM);
    server.finish().exits(0).says("1 connections were reset at the end of the drain");
}

#[test]
fn an_idle_timeout_that_discards_replies_says_so() {
    let lab = Lab::new();
    let (server, address) = serve(&lab, "echo --idle-timeout 2s");
    let (mut client, chunk) = (connect(address), vec![7; 1 << 20]);
    assert!((0..256).any(|_| client.write_all(&chunk).is_err()));
    signal(server.pid(), Signal::TERM);
    server.finish().exits(0).says("1 connections were reset with replies unsent");
}

#[test]
fn a_bad_request_costs_its_connection_and_is_warned_of() {
    let (frame, lab) = (frame_of(&Lab::new()), Lab::new());
    let (server, address) = serve(&lab, "serialize");
    let mut stranger = connect(address);
    stranger.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(stranger.read(&mut [0]).unwrap(), 0);
    server.await_words("closed for a bad request");
    let mut client = connect(address);
    client.write_all(&frame).and_then(|()| client.read_exact(&mut vec![0; frame.len()])).unwrap();
    signal(server.pid(), Signal::TERM);
    server
        .finish()
        .exits(0)
        .says("stopped: requests 1,")
        .says("such as: it was far larger than a batch");
}

#[test]
fn options_that_would_have_no_effect_are_refused() {
    for option in ["--idle-timeout 1s", "--drain-timeout 1s", "--max-connections 5"] {
        let refused = Lab::new().run(&format!("serve echo --protocol udp {option}"));
        refused.exits(2).says("UDP has no connections").says(option.split(' ').next().unwrap());
    }
    Lab::new().run("run admission --close fin").exits(2).says("needs --requests-per-connection");
}
