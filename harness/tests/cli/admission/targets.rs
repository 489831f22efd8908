//! `--target`: what is sent to anyone's server, and what is made of its answers.

use std::fs;
use std::time::Duration;

use h2::Reason;
use jiff::Timestamp;
use serde_json::Value;

use super::mock::{Answer, GOOD, Manner, Mock, PLAIN, stranger};
use super::{books, counts, last_record, warns};
use crate::echo::{BACKENDS, assert_within, figure, unless_refused};
use crate::support::{Finished, Lab, await_in_window, await_some, finish};

/// Exactly 60 calls.
const SIXTY: &str = "--warmup 0 --duration 300ms --rate 200 --connections 2";

fn aim(lab: &Lab, mock: &Mock, args: &str) -> Finished {
    lab.run(&format!("run admission --out run --target {} {args}", mock.address))
}

fn against(manner: Manner, args: &str) -> Value {
    let lab = Lab::new();
    aim(&lab, &Mock::start(manner), args).exits(0);
    last_record(&lab)
}

#[test]
fn a_call_has_its_method_metadata_body_and_timeout_and_no_secret_is_stored() {
    let (lab, mock) = (Lab::new(), Mock::start(PLAIN));
    lab.write("body.bin", "abc");
    let mut command = lab.command(&format!(
        "run admission --out run --target {} {SIXTY} --method a.B/C --request-body body.bin \
         --metadata X-Tag=a,b --metadata x-tag=c --metadata id-bin=AAE= --request-timeout 30s \
         --secret-metadata authorization=MADE_UP",
        mock.address
    ));
    let printed = finish(command.env("MADE_UP", "Bearer sesame")).exits(0).stdout;
    let record = last_record(&lab);
    assert_eq!(books(&record), [60, 0, 0, 0]);
    assert_eq!(record["effective"]["client_request_bytes"], 3);
    assert!(
        record["effective"]["client_request_sha256"].as_str().unwrap().starts_with("ba7816bf8f01")
    );
    assert!(
        ![printed, lab.read("run/run.json"), lab.read("run/trials.jsonl")]
            .concat()
            .contains("sesame")
    );

    let calls = &mock.log.lock().unwrap().calls;
    assert_eq!(calls.len(), 60);
    for call in calls {
        let all = |name| {
            call.headers().get_all(name).iter().map(|own| own.to_str().unwrap()).collect::<Vec<_>>()
        };
        assert_eq!(call.uri().to_string(), format!("http://{}/a.B/C", mock.address));
        assert_eq!(call.body(), b"\0\0\0\0\x03abc");
        assert_eq!(
            [all("x-tag"), all("id-bin"), all("te")].concat(),
            ["a,b", "c", "AAE=", "trailers"]
        );
        assert_eq!(all("authorization"), ["Bearer sesame"]);
        let micros: u64 = all("grpc-timeout")[0].strip_suffix('u').unwrap().parse().unwrap();
        assert!((20_000_000..=30_000_000).contains(&micros), "{micros}");
    }
}

#[test]
fn a_file_lists_metadata_and_names_the_body_from_its_own_folder() {
    let (lab, mock) = (Lab::new(), Mock::start(PLAIN));
    fs::create_dir(lab.path("plans")).unwrap();
    lab.write("plans/body.bin", "x");
    lab.write(
        "plans/own.toml",
        "workload = 'admission'\nrequest_body = 'body.bin'\nmetadata = ['a=1,2', 'cookie=3']\nrejected_status = [8, 'unavailable']",
    );
    lab.run(&format!("run plans/own.toml --out run --target {} {SIXTY}", mock.address)).exits(0);
    let record = last_record(&lab);
    assert_eq!(
        record["params"]["rejected_status"].to_string(),
        r#"["RESOURCE_EXHAUSTED","UNAVAILABLE"]"#
    );
    assert!(warns(&record, "--secret-metadata cookie=VARIABLE"));
    let call = &mock.log.lock().unwrap().calls[0];
    assert!(call.headers()["a"] == "1,2" && call.body().ends_with(b"\x01x"));
}

#[test]
fn a_body_that_changes_between_trials_is_warned_of() {
    let (lab, mock) = (Lab::new(), Mock::start(PLAIN));
    lab.write("body.bin", "one");
    let whole = aim(&lab, &mock, &format!("{SIXTY} --repeat 2 --request-body body.bin")).exits(0);
    assert!(!whole.stdout.contains("different"), "{}", whole.stdout);
    lab.write("run/trials.jsonl", format!("{}\n", lab.records()[0]));
    lab.write("body.bin", "two");
    lab.run("run --resume run").exits(0).prints("its trials sent different requests");
}

#[test]
fn every_kind_of_answer_lands_in_its_book_and_under_its_status() {
    const ANSWERS: [Answer; 12] = [
        GOOD,
        Answer::TrailersOnly(8),
        Answer::Messages(0, 0, Some(9)),
        Answer::Reset(Reason::REFUSED_STREAM),
        Answer::Http(503),
        Answer::Http(401),
        Answer::Messages(1, 3, None),
        Answer::Messages(2, 3, Some(0)),
        Answer::TrailersOnly(0),
        Answer::Reset(Reason::CANCEL),
        Answer::TrailersOnly(4),
        Answer::TrailersOnly(5),
    ];
    for backend in BACKENDS {
        let (lab, mock) =
            (Lab::new(), Mock::start(Manner { answer: |nth| ANSWERS[nth % 12], ..PLAIN }));
        let args =
            format!("{SIXTY} --client-backend {backend} --rejected-status 8,failed_precondition");
        let Some(finished) = unless_refused(aim(&lab, &mock, &args)) else { continue };
        finished.exits(0).prints("Calls by status").prints("NOT_FOUND p99").prints("unprocessed");
        let record = last_record(&lab);
        assert_eq!(books(&record), [5, 15, 35, 5]);
        let names = [
            "unprocessed",
            "status_unavailable",
            "status_internal",
            "status_unknown",
            "status_cancelled",
        ];
        assert_eq!(counts(&record, names), [5, 10, 10, 5, 5]);
        assert_within(&record, "failure_share", 0.666, 0.667);
        assert!(figure(&record, "status_unauthenticated_p50_ns") > 0.0);
        assert!(record["metrics"]["status_aborted_p50_ns"].is_null());
    }
}

#[test]
fn big_messages_pass_flow_control_and_an_oversize_reply_is_no_refusal() {
    let answer = |nth| Answer::Messages(1, (4 << 20) + nth % 2, Some(0));
    let (lab, mock) = (Lab::new(), Mock::start(Manner { answer, ..PLAIN }));
    lab.write("big", vec![1; 1 << 20]);
    let args = "--warmup 0 --duration 100ms --rate 60 --connections 1 --request-body big --request-timeout 50s";
    aim(&lab, &mock, args).exits(0).prints("a reply had 4194305 bytes");
    assert_eq!(books(&last_record(&lab)), [3, 0, 3, 0]);
    assert!(mock.log.lock().unwrap().calls.iter().all(|call| call.body().len() == 5 + (1 << 20)));
}

#[test]
fn an_expired_call_is_cancelled() {
    let (lab, mock) = (
        Lab::new(),
        Mock::start(Manner { answer: |nth| [Answer::Never, GOOD][nth.min(1)], ..PLAIN }),
    );
    aim(&lab, &mock, "--warmup 0 --duration 2s --rate 5 --connections 1 --request-timeout 1s")
        .exits(0);
    let [timed_out, expired] =
        counts(&last_record(&lab), ["timed_out", "status_deadline_exceeded"]);
    assert!(timed_out >= 1 && expired == timed_out, "{timed_out} {expired}");
    assert_eq!(await_some("the reset", || mock.log.lock().unwrap().resets.pop()), Reason::CANCEL);
}

#[test]
fn waiting_for_a_stream_is_inside_the_latency_and_is_reported() {
    let manner = Manner { streams: 1, delay: Duration::from_millis(20), ..PLAIN };
    let record = against(
        manner,
        "--warmup 0 --duration 100ms --rate 200 --connections 1 --request-timeout 50s",
    );
    assert_eq!(books(&record), [20, 0, 0, 0]);
    // A generator that is late finds a free stream more often, and waits for less long.
    assert_within(&record, "stream_waits", 10.0, 20.0);
    assert_within(&record, "latency_max_ns", 300e6, 50e9);
    assert_within(&record, "stream_wait_max_ns", 20e6, figure(&record, "latency_max_ns"));
}

#[test]
fn a_goaway_costs_no_call_and_a_dropped_connection_only_its_own() {
    let record =
        against(Manner { retires_after: 5, delay: Duration::from_millis(20), ..PLAIN }, SIXTY);
    assert_eq!(books(&record), [60, 0, 0, 0]);
    assert!(figure(&record, "connections_opened") > 2.0, "{record}");

    let record =
        against(Manner { drops_after: 5, ..PLAIN }, "--warmup 0 --duration 1s --connections 1");
    let [ok, rejected, failed, _] = books(&record);
    assert!(failed > 0 && ok / 4 >= failed - 1 && rejected == 0, "{record}");
    assert!(warns(&record, "UNAVAILABLE (the connection broke)"));
}

#[test]
fn a_server_that_goes_away_leaves_failures_and_no_refusals() {
    let (lab, mock) = (Lab::new(), Mock::start(PLAIN));
    let args = "--warmup 0 --duration 3s --rate 100 --connections 2 --rejected-status 14";
    let running = lab
        .start(lab.command(&format!("run admission --out run --target {} {args}", mock.address)));
    await_some("a call", || mock.log.lock().unwrap().calls.pop());
    drop(mock);
    running.finish().exits(0);
    let [ok, rejected, failed, timed_out] = books(&last_record(&lab));
    assert!(failed > 0 && rejected + timed_out == 0, "{ok} {rejected} {failed} {timed_out}");
}

#[test]
fn a_server_that_refuses_every_call_is_quoted() {
    let record = against(Manner { answer: |_| Answer::TrailersOnly(8), ..PLAIN }, SIXTY);
    assert_eq!(books(&record), [0, 60, 0, 0]);
    assert!(warns(&record, "every call was refused") && warns(&record, "no luck"));
}

#[test]
fn a_method_that_the_server_lacks_fails_the_trial() {
    let mock = Mock::start(Manner { answer: |_| Answer::TrailersOnly(12), ..PLAIN });
    aim(&Lab::new(), &mock, SIXTY)
        .exits(1)
        .prints("every reply was UNIMPLEMENTED \"no luck \"; check that --method");
}

#[test]
fn a_server_of_another_protocol_is_named_as_that() {
    for (greeting, sign) in [
        (&b"\x15\x03\x01\x00\x02\x02\x46"[..], "it answered in TLS"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "it answered in HTTP/1"),
        (b"220 mail ready\r\n", "it began with \"220 mail \""),
        (b"", "it sent no SETTINGS"),
    ] {
        let length = if greeting.is_empty() {
            "--duration 100ms --request-timeout 100ms"
        } else {
            "--duration 1h"
        };
        let args = format!(
            "run admission --out run --connections 1 {length} --target {}",
            stranger(greeting)
        );
        Lab::new().run(&args).exits(1).prints(&format!("did not answer in HTTP/2: {sign}"));
    }
}

#[test]
fn settle_parts_all_trials_and_calibrations_too() {
    let (mock, args) = (Mock::start(PLAIN), "--warmup 0 --connections 1 --rate 10% --repeat 2");
    aim(&Lab::new(), &mock, &format!("{args} --duration 200ms --settle 1m --dry-run"))
        .exits(0)
        .prints("about 4m");
    let lab = await_in_window("a capacity", |duration| {
        let lab = Lab::new();
        let ran = aim(&lab, &mock, &format!("{args} --duration {duration} --settle 500ms"));
        (!ran.needs_longer_window()).then(|| (lab, ran.exits(0)).0)
    });
    let window_ms = figure(&last_record(&lab), "elapsed_ns") as i128 / 1_000_000;
    assert!([250, 1000, 4000, 16_000].contains(&window_ms), "the pause is no part of it");
    let start =
        |record: &Value| record["started_at"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let starts: Vec<_> = lab.records().iter().map(start).collect();
    assert_eq!(starts.len(), 5);
    assert!(
        starts
            .windows(2)
            .all(|pair| pair[1].duration_since(pair[0]).as_millis() >= window_ms + 499),
        "{starts:?}"
    );
}
