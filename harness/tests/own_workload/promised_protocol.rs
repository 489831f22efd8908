//! What `ringlab::protocol` promises, in a protocol whose parameters have names that ringlab gained
//! later. As in `promise.rs`, lines are only ever added.
#![allow(dead_code, reason = "most of it is checked by being compiled")]

use std::ops::Range;

use ringlab::protocol::{
    self, Capacity, ClientIo, Clock, DatagramRequester, DatagramResponder, DatagramSink, Drain,
    Loss, NoServer, Protocol, ProtocolError, Request, RequestCounter, RequestId, RequestResult,
    Requester, Responder, ServerIo, Sink, Sizes,
};
use ringlab::{
    Better, Entry, Info, Kind, Metric, Nanos, Outcome, Param, Params, Report, Result, Trial, Unit,
};
use serde_json::json;
use tempfile::TempDir;

type Parsed<T> = std::result::Result<T, ProtocolError>;

const AUTHORITY: Param =
    Param::new("authority", Kind::Count(1, 9), "How much it may do").default("1");
const TLS: Param = Param::new("tls", Kind::Switch, "Use thread-local storage").default("on");
const HANDSHAKES: Metric = Metric::new("tls_handshakes", "its own", Unit::Count, Better::Neither);

pub const ENTRY: Entry = protocol::entry::<Byte>();

/// Each request and each reply is one byte.
struct Byte(u64);

impl Protocol for Byte {
    type Requester = Self;
    type Responder = Self;

    const INFO: Info = Info::new("http", "Bytes").params(&[AUTHORITY, TLS]).metrics(&[HANDSHAKES]);
    const SERVER_INFO: Info = Info::new("http", "Bytes");
    const EXAMPLES: &'static [&'static str] = &[];
    const SERVER_EXAMPLES: &'static [&'static str] = &[];
    const SIZE_FLAG: &'static str = "a size of";
    const ALPN: Option<&'static str> = Some("byte");

    fn new(trial: &Trial<'_>) -> Result<Self> {
        trial.params.required(&AUTHORITY, Params::number).map(Self)
    }

    fn sizes(&self) -> Sizes {
        Sizes { request: 1, reply: 1 }
    }

    fn requester(&self, _: usize) -> Result<Self> {
        Ok(Self(0))
    }

    fn responder(&self, _: usize) -> Result<Self> {
        Ok(Self(0))
    }

    fn report(&self, _: &[&Self], _: &Outcome, report: &mut Report) {
        report.set(&HANDSHAKES, self.0);
    }

    fn report_server(&self, _: &[&Self], _: &mut Report) {}

    fn judge(_: &mut Report, _: &Report, _: Option<&Report>) {}
}

impl Requester for Byte {
    type Connection = ();

    fn connect(&mut self) {}

    fn capacity(&mut self, (): &mut (), _: usize) -> Capacity {
        Capacity::Now
    }

    fn start(&mut self, (): &mut (), _: Request, io: &mut impl ClientIo) {
        io.write(b"?");
    }

    fn on_data(&mut self, (): &mut (), _: &[u8], io: &mut impl ClientIo) -> Parsed<usize> {
        io.end_next(RequestResult::Good);
        Ok(1)
    }

    fn flush(&mut self, (): &mut (), _: &mut impl ClientIo) -> Parsed<()> {
        Ok(())
    }

    fn cancel(&mut self, (): &mut (), _: RequestId) -> bool {
        false
    }

    fn on_lost(&mut self, (): (), _: Loss<'_>, _: &mut impl ClientIo) {}

    fn on_unanswered(&mut self, _: Nanos) {}
}

impl Responder for Byte {
    type Connection = ();

    const HAS_FLOW_CONTROL: bool = false;

    fn accept(&mut self, _: usize) {}

    fn on_data(&mut self, (): &mut (), _: &[u8], io: &mut impl ServerIo) -> Parsed<usize> {
        io.write(b"!");
        io.count(1);
        Ok(1)
    }

    fn flush(&mut self, (): &mut (), _: &mut impl ServerIo) -> Parsed<()> {
        Ok(())
    }

    fn is_established(&self, (): &()) -> bool {
        true
    }

    fn keep_alive(&mut self, (): &mut ()) -> bool {
        false
    }

    fn may_close(&mut self, (): &mut (), _: Nanos) -> bool {
        true
    }

    fn on_close(&mut self, (): (), _: &mut impl ServerIo) {}

    fn on_drain(&mut self, _: Drain, _: Nanos) {}
}

const fn entries<P, Q>() -> [Entry; 2]
where
    P: Protocol<Requester: DatagramRequester, Responder: DatagramResponder>,
    Q: Protocol<Responder = NoServer>,
{
    [protocol::entry_with_udp::<P>(), protocol::entry_without_server::<Q>()]
}

fn calls<C: ClientIo, S: ServerIo>(client: &mut C, request: Request, loss: Loss<'_>) {
    let _: fn(&C) -> Nanos = Clock::now;
    let _: fn(&C) -> Range<Nanos> = Clock::window;
    let _: fn(&mut C, &[u8]) = Sink::write;
    let _: fn(&C) -> bool = Sink::is_full;
    let _: fn(&C) -> Option<RequestId> = C::next_in_order;
    let _: fn(&mut C, RequestResult) -> Option<Nanos> = C::end_next;
    let _: fn(&mut C, RequestId, RequestResult) -> Option<Nanos> = C::end;
    let _: fn(&mut C, RequestId) = C::resend;
    let _: fn(&mut C) = C::resend_all;
    let _: fn(&mut C, &str) = C::mismatch;
    client.note_error(String::new);
    let _: fn(&mut S, u64) = RequestCounter::count;
    let _: fn(&S) -> bool = S::is_measuring;
    let _: fn(&mut S, Nanos) = S::spend_cpu;
    let _: (RequestId, Nanos, bool) = (request.id, request.time_left, request.is_resent);
    let _: (&str, bool, &[u8]) = (loss.cause, loss.is_orderly, loss.unparsed);
}

const _: [fn(RequestId) -> u64; 2] = [RequestId::to_bits, RequestId::serial];
const _: fn(u64) -> RequestId = RequestId::from_bits;
const _: fn(RequestId) -> usize = RequestId::slot;
const _: [Capacity; 3] = [Capacity::Now, Capacity::Later, Capacity::Never];
const _: [Drain; 2] = [Drain::Begun, Drain::TimedOut];
const _: [RequestResult; 3] =
    [RequestResult::Rejected, RequestResult::Failed, RequestResult::TimedOut];
const _: [fn(String) -> ProtocolError; 3] =
    [ProtocolError::Invalid, ProtocolError::Closed, ProtocolError::WrongProtocol];
const _: &ProtocolError = &ProtocolError::Incomplete;

impl DatagramRequester for Byte {
    fn send(&mut self, _: RequestId, sink: &mut impl DatagramSink) {
        sink.send(1, |bytes: &mut [u8]| bytes.fill(0));
    }

    fn parse(&mut self, _: &[u8]) -> (RequestId, std::result::Result<RequestResult, &'static str>) {
        (RequestId::default(), Ok(RequestResult::Good))
    }

    fn is_stale(&self, _: &[u8], _: impl Fn(RequestId) -> bool) -> bool {
        false
    }
}

impl DatagramResponder for Byte {
    fn on_datagram(&mut self, _: &[u8], _: &mut (impl DatagramSink + RequestCounter)) {}
}

pub fn its_parameters_keep_their_names() {
    let results =
        crate::run(&TempDir::new().unwrap(), "http --authority 7 --tls on --oversubscribe", 0);
    let point = &results["points"][0];
    assert_eq!(
        json!([point["metrics"]["tls_handshakes"], point["metrics"]["tls_resumed"]]),
        json!([7, null])
    );
}
