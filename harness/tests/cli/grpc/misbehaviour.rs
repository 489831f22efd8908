//! Clients that break the rules or hoard memory get their refusal, and disturb nobody else.

use std::io::{ErrorKind, Read, Write};

use super::channel::{CALL, framed, text_field};
use super::frames::{self, DATA, END_STREAM, GOAWAY, HEADERS, PING, PREFACE, Raw, frame};
use super::{BACKPRESSURE, on_each_backend, on_epoll};
use crate::support::{await_some, first_core, sleeps};

const SMALL: &str = "--call-memory 32M";
/// That, and ample room for the program itself.
const MOST_GROWTH_MIB: usize = 64;

#[test]
fn http1_gets_an_answer_that_it_can_read() {
    on_each_backend("", |server| {
        let (mut socket, mut answer) = (frames::socket(server.address), String::new());
        socket.write_all(b"P").unwrap();
        let head = b"OST / HTTP/1.1\r\nhost: test\r\ncontent-length: 99999\r\n\r\n";
        socket.write_all(&[&head[..], &vec![0; 99_999]].concat()).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        assert!(
            head.starts_with("HTTP/1.1 505 ") && head.contains(&body.len().to_string()),
            "{head}"
        );
        assert!(body.contains("--http2-prior-knowledge"), "{body}");
        server.connect().assert_healthy();
    });
}

#[test]
fn a_malformed_frame_ends_its_connection_and_frees_its_calls() {
    on_each_backend("--state state", |server| {
        server.hold_app("");
        let polite = server.connect();
        for bad in [
            frame(DATA, 0, 0, b"on no stream"),
            frame(PING, 0, 0, b"short"),
            frame(HEADERS, 4, 3, &[0xff; 9]),
            frame(DATA, 0, 1, &vec![0; 20_000]),
        ] {
            let mut raw = Raw::new(server.address, 1 << 20);
            raw.send(&frames::call(1, "x"));
            server.await_calls(1, 0);
            raw.send(&bad);
            assert_ne!(raw.await_frame(GOAWAY).payload[4..8], [0; 4]);
            assert!(raw.read().is_none());
            server.await_calls(0, 0);
            polite.assert_healthy();
        }
    });
}

#[test]
fn what_http2_itself_refuses_is_no_call_and_the_connection_goes_on() {
    let stopped = on_epoll("", |server| {
        let channel = server.connect();
        let with_metadata = |bytes| channel.greet("x", &[("k", &"v".repeat(bytes))]).reply();
        assert_eq!(with_metadata(17_000).status, 431);
        with_metadata(16_000).greets("x");

        let mut raw = Raw::new(server.address, 1 << 20);
        raw.send(&frames::call_with(1, &[(":authority", "127.0.0.1:1,127.0.0.2:1")], "x"));
        assert_eq!(raw.await_frame(frames::RESET).payload, [0, 0, 0, 1]);
        raw.send(&frames::call_with(3, &[(":authority", "ringlab")], "x"));
        assert_eq!(raw.await_frame(DATA).payload, framed(&text_field("x")));
    });
    stopped.says("calls 2, ok 2");
}

#[test]
fn damaged_conversations_do_no_harm() {
    let good = [
        PREFACE,
        &frame(frames::SETTINGS, 0, 0, &[]),
        &frames::call(1, "one"),
        &frames::call(3, "two"),
    ]
    .concat();
    on_epoll("--state state", |server| {
        server.hold_app("--max-ongoing-requests 1");
        for at in 0..good.len() {
            for damage in [1, 4, 0x80] {
                let (mut socket, mut bytes) = (frames::socket(server.address), good.clone());
                bytes[at] ^= damage;
                socket.write_all(&bytes).unwrap();
                socket.shutdown(std::net::Shutdown::Write).unwrap();
                socket.read_to_end(&mut bytes).unwrap();
            }
        }
        server.await_calls(0, 0);
        server.connect().assert_healthy();
    });
}

#[test]
fn a_client_that_never_reads_is_not_read_either() {
    let name = "n".repeat(16_000);
    on_each_backend("", |server| {
        let (mut raw, before) = (Raw::new(server.address, 1 << 20), server.peak_mib());
        raw.0.set_nonblocking(true).unwrap();
        let mut stops_at = |call: u32| {
            let bytes = frames::call(2 * call + 1, &name);
            let (mut rest, mut is_server_idle) = (&bytes[..], false);
            while !rest.is_empty() {
                match raw.0.write(rest).map_err(|error| error.kind()) {
                    Ok(written) => (rest, is_server_idle) = (&rest[written..], false),
                    Err(ErrorKind::WouldBlock) if is_server_idle => return true,
                    Err(ErrorKind::WouldBlock) => {
                        server.connect().assert_healthy();
                        server.await_idle();
                        is_server_idle = true;
                    }
                    Err(error) => panic!("{error}"),
                }
            }
            false
        };
        assert!((0..10_000).any(&mut stops_at));
        server.connect().greet("x", &[]).reply().greets("x");
        assert!(server.peak_mib() < before + MOST_GROWTH_MIB);
    });
}

#[test]
fn replies_that_wait_for_a_window_have_a_ceiling() {
    let name = "n".repeat(16_000);
    let stopped = on_epoll(SMALL, |server| {
        let mut raw = Raw::new(server.address, 0);
        let mut is_refused = |call: u32| {
            raw.send(&frames::call(2 * call + 1, &name));
            raw.await_frame(HEADERS).flags & END_STREAM != 0
        };
        let taken = (0..4000).find(|&call| is_refused(call)).unwrap();
        assert!((900..1050).contains(&taken), "{taken} replies of 16 kB are half of 32 MiB");
        server.connect().greet(&name, &[]).reply().greets(&name);
    });
    stopped.says("1 calls were rejected for want of memory");
}

#[test]
fn health_checks_pass_though_greedy_connections_have_used_up_the_memory() {
    on_epoll(SMALL, |server| {
        let hoard = |_| {
            let (mut raw, mut streams) = (Raw::new(server.address, 0), (1..).step_by(2));
            for name in ["n".repeat(16_000), String::new()] {
                streams.find(|&stream| {
                    raw.send(&frames::call(stream, &name));
                    raw.await_frame(HEADERS).flags & END_STREAM != 0
                });
            }
            raw
        };
        let _greedy: Vec<_> = (0..24).map(hoard).collect();
        let polite = server.connect();
        polite.greet(&"n".repeat(16_000), &[]).reply().fails(8, BACKPRESSURE);
        polite.assert_healthy();
        assert_eq!(polite.get("/-/healthz").text(), (200, "success"));
        let has_warned = || server.lab.read("stderr").contains("calls are being rejected");
        await_some("the warning", || has_warned().then_some(()));
    });
}

#[test]
fn an_unlimited_queue_has_a_ceiling() {
    let name = "n".repeat(1 << 20);
    on_epoll(&format!("--state state {SMALL}"), |server| {
        server.hold_app("--max-ongoing-requests 1");
        let (greedy, polite, before) = (server.connect(), server.connect(), server.peak_mib());
        let queue = |queued| {
            let call = greedy.greet(&name, &[]);
            server.await_calls(1, queued);
            call
        };
        let queued: Vec<_> = (0..15).map(queue).collect();
        for _ in 0..80 {
            greedy.greet(&name, &[]).reply().fails(8, BACKPRESSURE);
        }
        let small = polite.greet("x", &[]);
        server.await_calls(1, 15);
        assert!(server.peak_mib() < before + MOST_GROWTH_MIB);
        server.endpoints("release app");
        small.reply().greets("x");
        for call in queued {
            call.reply().greets(&name);
        }
        greedy.greet(&name, &[]).reply().greets(&name);
    });
}

#[test]
fn half_sent_requests_take_no_place_and_have_a_ceiling() {
    let request = framed(&text_field(&"n".repeat(3 << 20)));
    on_epoll(&format!("--max-ongoing-requests 1 --max-queued-requests 1 {SMALL}"), |server| {
        let (greedy, before) = (server.connect(), server.peak_mib());
        let begin = |_| {
            let mut call = greedy.open_grpc(CALL, &[("grpc-timeout", "3S")]);
            call.send(&request[..request.len() - 1]);
            call
        };
        let calls: Vec<_> = (0..40).map(begin).collect();
        server.connect().greet("x", &[]).reply().greets("x");
        let codes: Vec<u8> = calls.into_iter().map(|call| call.reply().code()).collect();
        assert!(codes.iter().all(|code| [4, 8].contains(code)) && codes.contains(&4), "{codes:?}");
        assert!(server.peak_mib() < before + MOST_GROWTH_MIB);
    });
}

#[test]
fn idle_connections_cost_no_cpu_and_one_without_a_preface_is_closed() {
    on_epoll("", |server| {
        let idle: Vec<_> = (0..100).map(|_| server.connect()).collect();
        let mut silent = frames::socket(server.address);
        silent.write_all(&PREFACE[..9]).unwrap();
        idle.iter().for_each(super::Channel::assert_healthy);
        server.await_idle();
        let (core, before) = (first_core(server.pid), sleeps(first_core(server.pid)));
        assert_eq!(silent.read(&mut [0]).unwrap(), 0);
        // In those 10 s it looks at each connection once, when its preface is due.
        let wakeups = sleeps(core) - before;
        assert!(wakeups <= idle.len() as u64 + 10, "{wakeups} wake-ups");
        idle[0].assert_healthy();
    });
}
