//! One-way UDP, between ringlab's own processes and against other servers.

use std::net::UdpSocket;

use serde_json::Value;

use crate::echo::mocks::{self, ClosedPort};
use crate::echo::{BACKENDS, assert_warns, count, figure, record_of, with_server};
use crate::support::{Lab, assert_close, await_in_window};

fn flood(args: &str) -> Option<Value> {
    let record = record_of(&format!("flood {args}"), "datagrams_per_s")?;
    assert_eq!(count(&record, "sent"), count(&record, "received") + count(&record, "lost"));
    Some(record)
}

/// Loopback loses nothing on the way, so whatever is missing was dropped by a socket.
#[track_caller]
fn assert_lost_only_in_sockets(record: &Value) {
    let others = ["lost_at_sender", "lost_on_path", "duplicates", "reordered"];
    assert_eq!(others.map(|name| count(record, name)), [0; 4], "{}", record["metrics"]);
    assert_eq!(count(record, "lost"), count(record, "lost_in_socket"));
}

#[test]
fn every_backend_accounts_for_each_datagram() {
    for backend in BACKENDS.into_iter().chain(["epoll --epoll-scan"]) {
        let client = backend.split(' ').next().unwrap();
        let both =
            format!("--backend {backend} --client-backend {client} --cores 2 --client-cores 2");
        let Some(record) = flood(&format!("{both} --socket-buffer 2k --payload-size 100")) else {
            continue;
        };
        assert_lost_only_in_sockets(&record);
        assert_close(&record["metrics"]["bits_per_s"], 800.0 * figure(&record, "datagrams_per_s"));
    }
}

#[test]
fn a_rate_sends_exactly_its_datagrams() {
    let lab = Lab::new();
    let load = "--rate 5k --client-cores 3 --warmup 0 --duration 500ms";
    lab.run(&format!("run flood --backend epoll {load} --oversubscribe --out run")).exits(0);
    let record = &lab.records()[0];
    assert_eq!(count(record, "sent") + count(record, "unsent"), 2500);
    assert_lost_only_in_sockets(record);
}

#[test]
fn offload_on_the_side_that_has_no_use_for_it_is_refused() {
    let target = ClosedPort::new();
    let run = Lab::new().run(&format!("run flood --udp-gro --target {}", target.address));
    run.exits(2).says("give it to `ringlab serve flood`");
    Lab::new().run("serve flood --udp-gso").exits(2).says("sends no datagram");
}

#[test]
fn with_offload_the_counts_stay_in_datagrams() {
    for backend in BACKENDS {
        let both =
            format!("--backend {backend} --client-backend {backend} --payload-size 1400 --udp-gso");
        let Some(record) = flood(&both) else { continue };
        assert!(figure(&record, "datagrams_per_send") > 30.0);
        assert_lost_only_in_sockets(&record);
        if backend == "tokio-uring" {
            Lab::new()
                .run(&format!("run flood {both} --udp-gro"))
                .exits(1)
                .says("doesn't work on tokio-uring");
            continue;
        }
        let record = flood(&format!("{both} --udp-gro --ip-version 6")).unwrap();
        assert!(figure(&record, "datagrams_per_receive") > 30.0);
        assert_eq!([count(&record, "reordered"), count(&record, "duplicates")], [0; 2]);
        // How many datagrams a dropped packet held is unknown, and is not guessed.
        assert_eq!(record["metrics"]["lost_on_path"].is_null(), figure(&record, "lost") > 0.0);
    }
    let record = flood("--backend epoll --udp-gso --udp-gro --rate 100").unwrap();
    if figure(&record, "datagrams_per_send") < 1.5 {
        assert_warns(&record, "--udp-gso was hardly used");
        assert_warns(&record, "server: --udp-gro was hardly used");
    }
}

#[test]
fn a_search_ends_at_a_rate_within_its_limit_on_loss() {
    await_in_window("a rate without loss", |duration| {
        let lab = Lab::new();
        let args = "run flood --backend epoll --oversubscribe --socket-buffer 8k --slo loss=1%";
        let run = lab.run(&format!("{args} --warmup 0 --duration {duration} --out run"));
        if run.needs_longer_window() {
            return None;
        }
        run.exits(0).prints("Within the SLO loss=1%");
        let record = lab.records().pop().unwrap();
        assert!(figure(&record, "loss_share") <= 0.01 && record["effective"]["rate"].is_number());
        Some(())
    });
}

#[test]
fn serve_counts_for_each_generator_and_answers_no_datagram() {
    for args in
        ["--backend epoll --cores 2 --oversubscribe", "--backend io_uring --udp-gro --listen 0"]
    {
        let stranger = UdpSocket::bind("127.0.0.1:0").unwrap();
        let stopped = with_server(&format!("flood {args}"), |address| {
            let address = address.replace("0.0.0.0", "127.0.0.1");
            stranger.send_to(&[0; 64], &address).unwrap();
            for size in [16, 9000] {
                let record = flood(&format!("--target {address} --payload-size {size} --rate 2k"));
                assert_lost_only_in_sockets(&record.unwrap());
            }
        });
        stopped
            .map(|stopped| stopped.says("1 datagrams were of no flood").says("stopped: floods "));
        stranger.set_nonblocking(true).unwrap();
        assert!(stranger.recv(&mut [0]).is_err());
    }
}

#[test]
fn no_datagram_goes_to_a_host_that_has_not_agreed() {
    let (echo, sink) = loop {
        let echo = mocks::tcp("127.0.0.1:0", <[u8]>::to_vec);
        if let Ok(sink) = UdpSocket::bind(echo) {
            break (echo, sink);
        }
    };
    Lab::new().run(&format!("run flood --target {echo}")).exits(1).says("`ringlab serve flood`");
    sink.set_nonblocking(true).unwrap();
    assert!(sink.recv(&mut [0]).is_err());
    let closed = ClosedPort::new();
    Lab::new()
        .run(&format!("run flood --target {}", closed.address))
        .exits(1)
        .says("could not connect");
}

#[test]
fn a_flood_ends_as_soon_as_its_server_has_gone() {
    let (lab, generator) = (Lab::new(), Lab::new());
    let server = lab.start(lab.command("serve flood --backend epoll"));
    let address = server.address().unwrap();
    let run = generator
        .start(generator.command(&format!("run flood --target {address} --rate 1k --duration 1h")));
    run.family();
    drop(server);
    assert_eq!(run.finish().status, Some(1));
}
