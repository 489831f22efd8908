//! Replies of their own size, service times, idle connections and Unix sockets.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream, UdpSocket};
use std::os::unix::net::UnixStream;

use super::{
    BACKENDS, ECHO, PATIENT, WITH_THREADS, assert_all_ok, assert_warns, count, figure, mocks,
    record_of, with_server,
};
use crate::support::Lab;

const MAGIC: &[u8] = b"\xffshape1\0";

fn echo(args: &str) -> Option<serde_json::Value> {
    record_of(&format!("echo {PATIENT} {args}"), "ok").inspect(assert_all_ok)
}

#[test]
fn every_backend_answers_with_the_size_and_the_work_that_were_asked_for() {
    for backend in WITH_THREADS {
        for (protocol, reply) in [("tcp", 16 << 20), ("udp", 1400), ("unix", 300_000)] {
            let both = format!("--backend {backend} --client-backend {backend} --cores 2");
            let shape = format!("--response-size {reply} --service-time 500us --connections 2");
            let Some(record) = echo(&format!("{both} --protocol {protocol} {shape}")) else {
                continue;
            };
            let each = figure(&record, "bytes_per_s") / figure(&record, "ok_per_s");
            assert!((each - f64::from(64 + reply)).abs() < 0.01, "{each}");
            assert!(figure(&record, "latency_p50_ns") >= 500_000.0);
        }
    }
}

#[test]
fn unix_connections_are_replaced_and_shared_out_as_those_of_tcp_are() {
    for backend in WITH_THREADS {
        let both = format!("--backend {backend} --client-backend {backend} --cores 2");
        let Some(record) = echo(&format!("{both} --protocol unix --connections 6")) else {
            continue;
        };
        assert_eq!(count(&record, "connection_spread"), 0);
        assert!(record["metrics"]["tcp_rtt_ns"].is_null());
        let record =
            echo(&format!("{both} --protocol unix --connections 2 --requests-per-connection 1"));
        assert!(record.is_none_or(|own| figure(&own, "connections_opened") >= figure(&own, "ok")));
    }
}

#[test]
fn an_idle_connection_costs_the_server_under_2_kib() {
    const IDLE: f64 = 10_000.0;
    for backend in BACKENDS {
        let with = |idle: f64| {
            echo(&format!("--backend {backend} --connections 2 --idle-connections {idle}"))
        };
        let Some((few, many)) = with(0.0).zip(with(IDLE)) else { continue };
        assert_eq!(count(&many, "connections_opened"), IDLE as u64 + 2);
        let each = (figure(&many, "max_rss_bytes") - figure(&few, "max_rss_bytes")) / IDLE;
        assert!(each < 2048.0, "{backend}: {each} bytes");
    }
}

#[test]
fn a_server_that_closes_idle_connections_is_named() {
    with_server("echo --backend epoll --max-connections 3", |address| {
        let record = echo(&format!("--target {address} --connections 1 --idle-connections 5"));
        assert_warns(&record.unwrap(), "the server closed 3 idle connections");
    });
}

#[test]
fn serve_takes_each_clients_shape_and_amplifies_only_if_it_may() {
    let shape = "--connections 2 --response-size 1k --service-time 1ms";
    for args in ["", "--protocol udp --allow-amplification", "--protocol unix", "--ip-version 6"] {
        with_server(&format!("echo --backend epoll {args}"), |address| {
            let protocol = if args.contains("udp") { "--protocol udp" } else { "" };
            let record = echo(&format!("--target {address} {protocol} {shape}")).unwrap();
            assert!(figure(&record, "latency_p50_ns") >= 1e6);
            echo(&format!("--target {address} {protocol}"));
        });
    }
    let stopped = with_server("echo --backend epoll --protocol udp", |address| {
        let target = format!("--target udp://{address} --connections 1");
        Lab::new()
            .run(&format!("{ECHO} {target} --response-size 65"))
            .exits(1)
            .says("--allow-amplification");
        echo(&format!("{target} --payload-size 1k --response-size 8"));
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let request = [&[7; 16], MAGIC, &60_000_u32.to_le_bytes(), &[0; 4]].concat();
        socket.send_to(&request, address).unwrap();
        assert_eq!(socket.recv(&mut vec![0; 65_536]).unwrap(), request.len());
    });
    stopped.unwrap().says("2 datagrams asked for a larger reply");
}

#[test]
fn a_plain_echo_server_is_refused_what_it_cannot_honour_and_only_that() {
    for protocol in ["tcp", "udp"] {
        let address = mocks::either(protocol, "127.0.0.1:0", <[u8]>::to_vec);
        let target = format!("--target {address} --protocol {protocol} --connections 1");
        for option in ["--response-size 32", "--response-size 1k", "--service-time 1us"] {
            Lab::new()
                .run(&format!("{ECHO} {target} {option}"))
                .exits(1)
                .says("need a server that knows them");
        }
        echo(&format!("{target} --response-size 64 --service-time 0"));
    }
}

#[test]
fn bytes_that_only_begin_like_a_greeting_are_echoed_at_once() {
    with_server("echo --backend epoll", |address| {
        let mut stream = TcpStream::connect(address).unwrap();
        for part in [&MAGIC[..1], &MAGIC[1..7], b"no", MAGIC, &[1; 12]] {
            let mut reply = vec![0; part.len()];
            stream.write_all(part).and_then(|()| stream.read_exact(&mut reply)).unwrap();
            assert_eq!(reply, part);
        }
    });
}

#[test]
fn a_client_that_half_closes_gets_its_large_replies_whole() {
    const REPLY: u32 = 3 << 20;
    for backend in WITH_THREADS {
        with_server(&format!("echo --backend {backend}"), |address| {
            let (mut stream, mut replies) = (TcpStream::connect(address).unwrap(), Vec::new());
            let shape = [REPLY, 0, 1].map(u32::to_le_bytes);
            stream.write_all(&[MAGIC, shape.as_flattened(), b"abc"].concat()).unwrap();
            stream.shutdown(Shutdown::Write).unwrap();
            stream.read_to_end(&mut replies).unwrap();
            let names: Vec<u8> =
                replies[20..].chunks(REPLY as usize).map(|reply| reply[0]).collect();
            assert_eq!((replies.len(), &names[..]), (20 + 3 * REPLY as usize, &b"abc"[..]));
        });
    }
}

#[test]
fn a_unix_socket_is_a_file_while_its_server_runs_and_replaces_no_other() {
    let lab = Lab::new();
    let path = lab.path("echo.sock");
    let listen = format!("echo --backend epoll --listen {}", path.display());
    with_server(&listen, |_| {
        let (mut stream, mut reply) = (UnixStream::connect(&path).unwrap(), [0; 2]);
        stream.write_all(b"hi").and_then(|()| stream.read_exact(&mut reply)).unwrap();
        assert_eq!(&reply, b"hi");
        lab.run(&format!("serve {listen}")).exits(1).says("remove it if its server has gone");
        assert!(path.exists());
    });
    assert!(lab.is_empty());
    lab.run(&format!("{ECHO} --target unix:{}", path.display()))
        .exits(1)
        .says("could not connect to /");
}

#[test]
fn shapes_that_cannot_be_had_are_refused() {
    for (args, cause) in [
        ("--response-size 17m", "a size from 1 to 16777216 bytes"),
        ("--service-time 2s", "a time from 0s to 1s"),
        ("--protocol udp --response-size 7", "raise --response-size"),
        ("--protocol udp --response-size 64k", "use --response-size 65507 or less"),
        ("--protocol udp --idle-connections 1", "UDP has no connections"),
        ("--target udp://127.0.0.1:7 --payload-size 16 --service-time 1us", "needs 32 bytes"),
        ("--protocol unix --target 127.0.0.1:7", "is no Unix socket"),
        ("--protocol tcp --target unix:/tmp/a", "contradicts --protocol tcp"),
        ("--protocol unix --server a=true", "a Unix socket has none"),
    ] {
        Lab::new().run(&format!("{ECHO} --dry-run {args}")).exits(2).says(cause);
    }
    Lab::new().run("serve echo --allow-amplification").exits(2).says("is about datagrams");
    Lab::new().run("run admission --target unix:/tmp/a").exits(2).says("this workload uses IP");
}
