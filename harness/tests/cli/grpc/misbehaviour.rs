//! Clients that break the rules or hoard memory get their refusal, and disturb nobody else.

use std::io::{ErrorKind, Read, Write};
use std::time::Duration;

use super::channel::{CALL, framed, text_field};
use super::frames::{self, DATA, END_STREAM, GOAWAY, HEADERS, PING, PREFACE, Raw, frame};
use super::{BACKPRESSURE, on_each_backend, on_epoll};
use crate::support::await_some;

const SMALL: &str = "--call-memory 32M";
/// That, and ample room for the program itself.
const MOST_GROWTH_MIB: usize = 64;

#[test]
fn http1_gets_an_answer_that_it_can_read() {
    on_each_backend("", |server| {
        let (mut socket, mut answer) = (frames::socket(server.address), String::new());
        socket.write_all(b"P").unwrap();
        socket.write_all(b"OST / HTTP/1.1\r\nhost: test\r\ncontent-length: 99999\r\n\r\n").unwrap();
        socket.write_all(&vec![0; 99_999]).unwrap();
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
        raw.0.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
        let write = |call: u32| raw.0.write_all(&frames::call(2 * call + 1, &name)).err();
        assert_eq!(
            (0..10_000).find_map(write).map(|error| error.kind()),
            Some(ErrorKind::WouldBlock)
        );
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
        assert!(server.is_idle());
        assert_eq!(silent.read(&mut [0]).unwrap(), 0);
        idle[0].assert_healthy();
    });
}
