//! The protocol layer under faults, with a protocol whose messages all differ in length.

use ringlab_engine::sim::{self, Faults, Standstill};
use ringlab_engine::{Info, Kind, Param, Params, Report, Trial};
use ringlab_workloads::{
    Capacity, ClientIo, Generator, Loss, Protocol, ProtocolError, Request, RequestId,
    RequestResult, Requester, Responder, Server, ServerIo, Sizes, entry,
};

const MS: u64 = 1_000_000;

const STYLE: Param = Param::new(
    "style",
    Kind::Choice(&["ordered", "swapped", "twice", "endless", "unknown", "once", "closing", "cut"]),
    "How the server answers",
)
.default("ordered");

/// A message is a line: an id, and as many dots as that id calls for.
#[derive(Clone)]
struct Lines(String);

fn line(id: u64, most_dots: u64) -> Vec<u8> {
    let dots = id.wrapping_mul(0x9e37_79b9_7f4a_7c15) % most_dots;
    format!("{id} {}\n", ".".repeat(dots as usize)).into_bytes()
}

const LONGEST_REQUEST: u64 = 300;
/// Far more than a stream's buffer, which is sized for a tenth of a request.
const LONGEST_REPLY: u64 = 50_000;

/// The id of the first line, and its length.
fn parse(bytes: &[u8], most_dots: u64) -> Result<(u64, usize), ProtocolError> {
    let space = bytes.iter().position(|&byte| byte == b' ').ok_or(ProtocolError::Incomplete)?;
    let id = str::from_utf8(&bytes[..space]).unwrap().parse().unwrap();
    let expected = line(id, most_dots);
    assert!(bytes.get(..expected.len()).ok_or(ProtocolError::Incomplete)? == expected);
    Ok((id, expected.len()))
}

impl Protocol for Lines {
    type Requester = Self;
    type Responder = Self;

    const INFO: Info = Info::new("lines", "").params(&[STYLE]);

    fn new(trial: &Trial<'_>) -> ringlab_engine::Result<Self> {
        Ok(Self(trial.params.required(&STYLE, Params::text)?.to_owned()))
    }

    fn sizes(&self) -> Sizes {
        Sizes { request: 30, reply: 30 }
    }

    fn requester(&self, _: usize) -> ringlab_engine::Result<Self> {
        Ok(self.clone())
    }

    fn responder(&self, _: usize) -> ringlab_engine::Result<Self> {
        Ok(self.clone())
    }
}

impl Requester for Lines {
    /// Whether it has had a request.
    type Connection = bool;

    fn connect(&mut self) -> bool {
        false
    }

    fn capacity(&mut self, is_used: &mut bool, _: usize) -> Capacity {
        if *is_used && self.0 == "once" { Capacity::Never } else { Capacity::Now }
    }

    fn on_lost(&mut self, _: bool, loss: Loss<'_>, io: &mut impl ClientIo) {
        if self.0 == "closing" && loss.is_orderly && loss.unparsed == b"until" {
            io.end_next(RequestResult::Good);
        }
    }

    fn start(&mut self, is_used: &mut bool, request: Request, io: &mut impl ClientIo) {
        *is_used = true;
        io.write(&line(request.id.to_bits(), LONGEST_REQUEST));
    }

    fn on_data(
        &mut self,
        _: &mut bool,
        bytes: &[u8],
        io: &mut impl ClientIo,
    ) -> Result<usize, ProtocolError> {
        if self.0 == "endless" {
            return Err(ProtocolError::Incomplete);
        }
        let (id, len) = parse(bytes, LONGEST_REPLY)?;
        let id = RequestId::from_bits(id);
        if self.0 == "ordered" {
            assert!(io.next_in_order().is_none_or(|next| next == id));
            io.end_next(RequestResult::Good);
        } else {
            io.end(id, RequestResult::Good);
        }
        Ok(len)
    }
}

impl Responder for Lines {
    /// A request whose reply is held back.
    type Connection = Option<u64>;

    fn accept(&mut self, _: usize) -> Option<u64> {
        None
    }

    fn on_data(
        &mut self,
        held: &mut Option<u64>,
        bytes: &[u8],
        io: &mut impl ServerIo,
    ) -> Result<usize, ProtocolError> {
        let (id, len) = parse(bytes, LONGEST_REQUEST)?;
        let ids = match (self.0.as_str(), held.take()) {
            ("swapped", None) => {
                *held = Some(id);
                vec![]
            }
            ("swapped", Some(first)) => vec![id, first],
            ("twice", _) => vec![id, id],
            ("endless", _) => (0..1000).collect(),
            ("unknown", _) => return Err(ProtocolError::Invalid("it was unknown".to_owned())),
            ("closing" | "cut", _) => {
                io.write(b"until");
                return Err(ProtocolError::Closed(String::new()));
            }
            _ => vec![id],
        };
        for id in ids {
            io.write(&line(id, LONGEST_REPLY));
        }
        io.count(1);
        Ok(len)
    }
}

/// The reports of the server and of the generator.
fn run(given: &str, seed: u64, faults: Faults) -> [Report; 2] {
    println!("seed {seed}: {given}");
    let words: Vec<_> = ["warmup", "0"].into_iter().chain(given.split_whitespace()).collect();
    let given: Vec<_> = words.chunks(2).map(|pair| (pair[0], pair[1])).collect();
    let point = entry::<Lines>().parse_point(&given).unwrap();
    sim::run_pair::<Server<Lines>, Generator<Lines>>(&point, seed, faults).unwrap()
}

fn counts<const N: usize>(report: &Report, names: [&str; N]) -> [u64; N] {
    names.map(|name| report.metrics[name].as_u64().unwrap())
}

#[test]
fn messages_of_any_length_arrive_whole_however_they_are_cut() {
    let faults = Faults { short_io: 0.5, blocked_sends: 0.1, ..Faults::default() };
    let shapes = ["", "pipeline 3", "requests_per_connection 3 close fin", "style swapped"];
    for (seed, shape) in (0..12).zip(shapes.into_iter().cycle()) {
        let given = format!("connections 2 rate 4000 duration 10ms {shape}");
        let [server, client] = run(&given, seed, faults);
        assert_eq!((&server.failure, &client.failure), (&None, &None));
        assert_eq!(counts(&client, ["offered", "ok"]), [40, 40]);
    }
}

#[test]
fn a_late_reply_is_not_taken_for_a_later_requests() {
    let standstill = Some(Standstill { core: 0, at: 10 * MS, lasts: 50 * MS });
    for style in ["ordered", "swapped"] {
        let given =
            format!("style {style} connections 1 rate 1000 duration 100ms request_timeout 20ms");
        let [_, client] = run(&given, 1, Faults { standstill, ..Faults::default() });
        let [ok, timed_out, late] = counts(&client, ["ok", "timed_out", "late_replies"]);
        assert!(client.failure.is_none() && (30..45).contains(&timed_out), "{client:?}");
        assert_eq!((ok + timed_out, late), (100, timed_out));
    }
}

#[test]
fn a_peer_that_breaks_the_protocol_fails_the_trial() {
    for (style, side, cause) in [
        ("twice", 1, "it answered no request"),
        ("endless", 1, "it had over 16777216 bytes"),
        ("unknown", 0, "a request was no good: it was unknown"),
    ] {
        let given = format!("style {style} connections 1 rate 1 duration 2s");
        let failure = run(&given, 1, Faults::default())[side].failure.clone();
        assert!(failure.as_ref().is_some_and(|own| own.contains(cause)), "{style}: {failure:?}");
    }
}

#[test]
fn only_connections_that_never_work_are_replaced_with_a_pause() {
    let closed_loop = |style| {
        let [_, client] =
            run(&format!("style {style} connections 1 duration 50ms"), 1, Faults::default());
        counts(&client, ["ok", "failed"])
    };
    for style in ["once", "closing"] {
        let [ok, failed] = closed_loop(style);
        assert!(ok > 50 && failed == 0, "{style}: {ok} good, {failed} failed");
    }
    assert_eq!(closed_loop("cut"), [0, 5]);
}
