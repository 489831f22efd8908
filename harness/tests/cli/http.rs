//! HTTP/1.1, between ringlab's own processes and against servers that misbehave.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::echo::{
    PATIENT, WITH_THREADS, assert_all_ok, assert_books_balance, assert_warns, count, figure, mocks,
    record_of, with_server,
};
use crate::support::{Lab, finish};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// A trial of 50 requests on one connection.
fn fifty(target: SocketAddr, args: &str) -> Value {
    let lab = Lab::new();
    let load =
        "--client-backend epoll --connections 1 --rate 250 --duration 200ms --warmup 0 --out run";
    lab.run(&format!("run http --target {target} {load} {args}")).exits(0);
    let record = lab.records().remove(0);
    assert_books_balance(&record);
    record
}

/// Answers with each of these in turn.
fn in_turn(replies: &'static [&'static str]) -> SocketAddr {
    let next = AtomicUsize::new(0);
    mocks::tcp("127.0.0.1:0", move |_| {
        replies[next.fetch_add(1, Ordering::Relaxed) % replies.len()].into()
    })
}

#[test]
fn every_backend_serves_and_loads_bodies_of_any_size() {
    let loads =
        ["--response-size 0 --pipeline 8", "--response-size 3m --payload-size 1m --pipeline 2"];
    for (backend, load) in WITH_THREADS.iter().flat_map(|backend| loads.map(|load| (backend, load)))
    {
        let args = format!(
            "http --backend {backend} --client-backend {backend} --connections 3 {PATIENT} {load}"
        );
        let Some(record) = record_of(&args, "ok") else { continue };
        assert_all_ok(&record);
        assert_eq!(count(&record, "status_2xx"), count(&record, "ok"));
        let size = record["params"]["response_size"].as_f64().unwrap();
        let rate = figure(&record, "body_bytes_per_s");
        assert!((rate - size * figure(&record, "ok_per_s")).abs() <= 1e-9 * rate);
    }
    assert_all_ok(
        &record_of(&format!("http --backend epoll --method head {PATIENT}"), "ok").unwrap(),
    );
}

#[test]
fn replies_are_counted_and_timed_by_status() {
    let target = in_turn(&[
        OK,
        "HTTP/1.1 302 Found\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 429 Slow\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 503 Busy\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    ]);
    let record = fifty(target, PATIENT);
    let names = [
        "ok",
        "rejected",
        "failed",
        "status_2xx",
        "status_3xx",
        "status_4xx",
        "status_5xx",
        "status_429",
    ];
    assert_eq!(names.map(|name| count(&record, name)), [20, 20, 10, 10, 10, 20, 10, 10]);
    assert!(figure(&record, "status_503_p99_ns") > 0.0);
    assert_warns(&record, "10 with 404");
}

#[test]
fn a_url_and_its_options_become_one_request_and_a_secret_is_stored_nowhere() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let requests = Arc::clone(&seen);
    let target = mocks::tcp("127.0.0.1:0", move |request| {
        requests.lock().unwrap().push(String::from_utf8_lossy(request).into_owned());
        OK.into()
    });
    let lab = Lab::new();
    lab.write("body", "a,b");
    let mut command = lab.command(&format!(
        "run http --target http://{target}/a?b=1,2 --request-body body --secret-header Authorization=WORD \
         --connections 1 --rate 1k --duration 50ms --warmup 0 {PATIENT} --out run"
    ));
    let run =
        finish(command.args(["--header", "Accept: a, b"]).env("WORD", "Bearer made-up")).exits(0);
    let request = format!(
        "POST /a?b=1,2 HTTP/1.1\r\nHost: {target}\r\naccept: a, b\r\nauthorization: Bearer made-up\r\n\
         content-length: 3\r\n\r\na,b"
    );
    // Each read had one request, though the loop is open.
    assert_eq!(*seen.lock().unwrap(), vec![request; 50]);
    lab.run("report run --html page.html").exits(0);
    let stored =
        ["run/run.json", "run/trials.jsonl", "page.html"].map(|name| lab.read(name)).concat();
    assert!(![stored, run.stdout, run.stderr].concat().contains("made-up"));
}

#[test]
fn only_an_idempotent_request_is_sent_again_when_a_server_closes_unannounced() {
    let target = mocks::closing(OK, 4);
    let get = fifty(target, PATIENT);
    assert_eq!(count(&get, "ok"), 50);
    assert_warns(&get, "closed connections unannounced");
    let post = fifty(target, &format!("{PATIENT} --method POST"));
    assert_eq!(["ok", "failed", "resent"].map(|name| count(&post, name)), [40, 10, 0]);
    let until_close = fifty(
        mocks::closing("HTTP/1.0 200 OK\r\n\r\nall of it", 1),
        &format!("{PATIENT} --response-size 9"),
    );
    assert_eq!(count(&until_close, "ok"), 50);
}

#[test]
fn a_bad_reply_costs_its_connection_and_is_named() {
    for (replies, cause) in [
        (
            &[OK, "HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n"],
            "Content-Length that is not one number",
        ),
        (&[OK, "HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"], "over --max-response-size"),
        (&[OK, "what?"], "neither HTTP/1.0 nor HTTP/1.1"),
    ] {
        let record = fifty(in_turn(replies), &format!("{PATIENT} --max-response-size 1k"));
        assert_eq!(["ok", "failed", "bad_replies"].map(|name| count(&record, name)), [25; 3]);
        assert_warns(&record, cause);
    }
    let cut_short = mocks::closing("HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nab", 1);
    assert_warns(&fifty(cut_short, PATIENT), "was cut short");
}

#[test]
fn a_connection_whose_reply_never_ends_is_replaced() {
    let target = in_turn(&["HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", OK]);
    let record =
        record_of(&format!("http --target {target} --connections 1 --request-timeout 50ms"), "ok")
            .unwrap();
    assert_eq!(count(&record, "bad_replies"), 0, "the next reply was taken for the rest of a body");
}

#[test]
fn nothing_is_pipelined_behind_a_request_that_has_timed_out() {
    let most = Arc::new(AtomicUsize::new(0));
    let seen = Arc::clone(&most);
    let target = mocks::tcp("127.0.0.1:0", move |requests| {
        seen.fetch_max(requests.windows(4).filter(|own| own == b"GET ").count(), Ordering::Relaxed);
        std::thread::sleep(std::time::Duration::from_millis(20));
        OK.into()
    });
    assert!(count(&fifty(target, "--request-timeout 50ms"), "timed_out") > 0);
    assert_eq!(most.load(Ordering::Relaxed), 1);
}

#[test]
fn another_protocol_and_another_size_are_named() {
    let run = |target: SocketAddr, args| {
        Lab::new()
            .run(&format!(
                "run http --target {target} --connections 1 --duration 200ms {PATIENT} {args}"
            ))
            .exits(1)
    };
    run(in_turn(&["-ERR unknown command\r\n"]), "").says("it speaks RESP");
    run(in_turn(&["\0\0\0\x04\0\0\0\0\0"]), "").says("it speaks HTTP/2");
    run(mocks::closing(OK, 0), "").says("never answered in HTTP/1.1");
    run(in_turn(&[OK]), "--response-size 3").says("had 2 bytes");
}

#[test]
fn what_cannot_be_sent_is_refused() {
    for (args, cause) in [
        (&["--header", "a: b\r\nc: d"][..], "line break"),
        (&["--secret-header", "a=BROKEN"], "line break"),
        (&["--secret-header", "a=RINGLAB_TEST_UNSET"], "holds no text"),
        (&["--path", "/\r\nc: d"], "line break"),
        (&["--authority", "a\r\nc: d"], "is no host"),
        (&["--method", "GET /"], "not a method"),
        (&["--target", "http://127.0.0.1:1/a", "--path", "/b"], "contradicts --path"),
        (&["--target", "127.0.0.1:1", "--service-time", "1ms"], "own server"),
    ] {
        let lab = Lab::new();
        finish(lab.command("run http --dry-run").args(args).env("BROKEN", "b\nc: d"))
            .exits(2)
            .says(cause);
    }
}

#[test]
fn serve_answers_a_half_closed_pipeline_whole_and_outlives_a_bad_request() {
    let served = with_server("http --backend epoll --response-size 5m", |address| {
        let ask = |request: &str| {
            let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
            stream.write_all(request.as_bytes()).unwrap();
            stream.shutdown(Shutdown::Write).unwrap();
            stream.read_to_string(&mut reply).unwrap();
            reply
        };
        assert!(ask("GET / HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 400 "));
        let replies = ask(&"GET / HTTP/1.1\r\nHost: a\r\n\r\n".repeat(3));
        let bodies = replies
            .split("HTTP/1.1 200 OK")
            .skip(1)
            .map(|own| own.split_once("\r\n\r\n").unwrap().1.len());
        assert_eq!(bodies.collect::<Vec<_>>(), [5 << 20; 3]);
        assert!(!replies.contains("1970"));
    });
    served.unwrap().says("it had no Host");
}
