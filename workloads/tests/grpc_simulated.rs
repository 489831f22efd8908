//! What the gRPC server does over minutes, in virtual time.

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

/// A client that makes no call.
struct Idle<const ANSWERS: bool>(SocketAddr);

struct Listener {
    stream: StreamId,
    answers: bool,
    start: Nanos,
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
        Ok(Listener { stream, answers: ANSWERS, start: 0, log: Vec::new() })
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
        if let Some(payload) = bytes.strip_prefix(PING) {
            self.note("ping", cx);
            if self.answers {
                cx.write(stream, &[PONG, payload].concat());
            }
        }
        bytes.len()
    }

    fn on_stream_error(&mut self, _: StreamId, _: io::Error, cx: &mut Cx) {
        self.note("reset", cx);
    }

    fn end_turn(&mut self, _: &mut Cx) -> Option<Nanos> {
        None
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

#[test]
fn a_client_that_has_vanished_is_pinged_and_then_reset() {
    assert_eq!(log_of::<false>(), json!([["ping", 60], ["reset", 120]]));
}

#[test]
fn an_idle_client_that_answers_its_pings_stays() {
    assert_eq!(log_of::<true>(), json!([["ping", 60], ["ping", 120], ["ping", 180]]));
}
