//! What the gRPC server does over minutes, in virtual time.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use ringlab_engine::sim::{self, Faults};
use ringlab_engine::{
    Context, Entry, Info, Limits, Nanos, Outcome, Phase, Report, Result, Setup, StreamId, Trial,
    Worker, Workload,
};
use ringlab_workloads::{Admission, GrpcServer};
use serde_json::{Value, json};

type Cx = Context<Infallible>;

/// The preface, and SETTINGS that change nothing.
const GREETING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const PING: &[u8] = b"\0\0\x08\x06\0\0\0\0\0";
const PONG: &[u8] = b"\0\0\x08\x06\x01\0\0\0\0";

const CALL: &str = "/ray.serve.UserDefinedService/__call__";
const WATCH: &str = "/grpc.health.v1.Health/Watch";
const REFLECT: &str = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
const EMPTY_MESSAGE: &[u8] = &[0; 5];
/// A request of reflection for the list of services.
const LIST_SERVICES: &[u8] = &[0, 0, 0, 0, 2, 0x3a, 0];

/// What a client sends after its greeting, each with its second.
type Script = Vec<(u64, Vec<u8>)>;

thread_local! {
    /// The simulator runs all on one thread.
    static SCRIPT: RefCell<Script> = RefCell::default();
}

/// A client that sends only its script.
struct Idle<const ANSWERS: bool>(SocketAddr);

struct Listener {
    stream: StreamId,
    answers: bool,
    start: Nanos,
    script: Script,
    /// What happened, in which second.
    log: Vec<(&'static str, u64)>,
}

impl<const ANSWERS: bool> Workload for Idle<ANSWERS> {
    type Worker = Listener;

    const INFO: Info = Info::new("idle", "");

    fn new(trial: &Trial<'_>) -> Result<Self> {
        Ok(Self(trial.peers[0]))
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.streams = 1;
        limits.reads_per_turn = 1;
        limits.patience = None;
        limits
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Listener> {
        let stream = setup.connect(self.0, Duration::from_secs(1)).unwrap();
        Ok(Listener { stream, answers: ANSWERS, start: 0, script: SCRIPT.take(), log: Vec::new() })
    }

    fn report(&self, listeners: &[Listener], _: &Outcome, report: &mut Report) {
        report.set_effective("log", json!(listeners[0].log));
    }
}

impl Listener {
    fn note(&mut self, event: &'static str, cx: &Cx) {
        self.log.push((event, (cx.now() - self.start) / 1_000_000_000));
    }
}

impl Worker for Listener {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        if phase == Phase::Warmup {
            self.start = cx.now();
            cx.write(self.stream, GREETING);
        }
    }

    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        let mut rest = bytes;
        while let &[_, high, low, kind, flags, ..] = rest {
            let frame;
            (frame, rest) = rest.split_at(9 + usize::from(u16::from_be_bytes([high, low])));
            if let Some(payload) = frame.strip_prefix(PING) {
                self.note("ping", cx);
                if self.answers {
                    cx.write(stream, &[PONG, payload].concat());
                }
            } else if kind <= 1 && flags & 1 == 1 {
                self.note("end", cx);
            }
        }
        bytes.len()
    }

    fn on_stream_error(&mut self, _: StreamId, _: io::Error, cx: &mut Cx) {
        self.note("reset", cx);
    }

    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        loop {
            let due = self.start + self.script.first()?.0 * 1_000_000_000;
            if due > cx.now() {
                return Some(due);
            }
            cx.write(self.stream, &self.script.remove(0).1);
        }
    }

    fn is_drained(&self) -> bool {
        true
    }
}

fn log_of<const ANSWERS: bool>() -> Value {
    let given = [("warmup", "0"), ("duration", "200s")];
    let point = Entry::of_pair::<Admission>().parse_point(&given).unwrap();
    let [_, client] =
        sim::run_pair::<GrpcServer, Idle<ANSWERS>>(&point, 1, Faults::default()).unwrap();
    client.effective["log"].clone()
}

fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
    [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, 1], payload].concat()
}

/// When the server ends a call whose body comes in these parts. An empty one is its end.
fn end_of(path: &str, parts: &[(u64, &[u8])]) -> Option<u64> {
    let fields = [(":method", "POST"), (":scheme", "http"), (":path", path)];
    let grpc = (path != "/").then_some(("content-type", "application/grpc"));
    let literal = |(name, value): (&str, &str)| {
        [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    };
    let head = frame(1, 4, &fields.into_iter().chain(grpc).flat_map(literal).collect::<Vec<_>>());
    let body = parts.iter().map(|&(second, part)| (second, frame(0, part.is_empty().into(), part)));
    SCRIPT.set([(1, head)].into_iter().chain(body).collect());
    log_of::<true>().as_array().unwrap().iter().find(|event| event[0] == "end")?[1].as_u64()
}

#[test]
fn a_request_that_never_ends_expires_however_it_trickles() {
    assert_eq!(end_of(CALL, &[]), Some(61));
    assert_eq!(end_of(CALL, &[(20, &[0]), (40, &[0]), (60, &[0])]), Some(61));
    assert_eq!(end_of(CALL, &[(30, EMPTY_MESSAGE)]), Some(61));
    assert_eq!(end_of("/", &[(30, b"plain")]), Some(61));
    assert_eq!(end_of(CALL, &[(30, EMPTY_MESSAGE), (59, &[])]), Some(59));
}

#[test]
fn a_stream_expires_only_in_the_middle_of_a_message() {
    assert_eq!(end_of(WATCH, &[(30, EMPTY_MESSAGE), (31, &[])]), None);
    let (first, second) = LIST_SERVICES.split_at(3);
    assert_eq!(end_of(REFLECT, &[(2, first), (3, second)]), None);
    assert_eq!(end_of(REFLECT, &[(2, first), (50, &[second, first].concat())]), Some(110));
}

#[test]
fn a_client_that_has_vanished_is_pinged_and_then_reset() {
    assert_eq!(log_of::<false>(), json!([["ping", 60], ["reset", 120]]));
}

#[test]
fn an_idle_client_that_answers_its_pings_stays() {
    assert_eq!(log_of::<true>(), json!([["ping", 60], ["ping", 120], ["ping", 180]]));
}
