//! A lab's own protocol: `get` of memcached's text protocol. It has only a parser and an encoder
//! for each side, and gets every load option, `--target`, `--hosts` and `serve` from ringlab.

use ringlab::protocol::{
    self, ClientIo, Protocol, ProtocolError, Request, RequestResult, Requester, Responder,
    ServerIo, Sizes,
};
use ringlab::{Better, Info, Kind, Metric, Outcome, Param, Params, Report, Trial, Unit};

const VALUE_SIZE: Param =
    Param::new("value_size", Kind::Size(0, 1 << 20), "Bytes in the key's value").default("100");
const MISSES: Metric = Metric::new("misses", "misses", Unit::Count, Better::Neither).shown();

const GET: &[u8] = b"get ringlab\r\n";
const END: &[u8] = b"END\r\n";

struct Memcache(usize);

impl Protocol for Memcache {
    type Requester = Getter;
    type Responder = Store;

    const INFO: Info = Info::new("memcache", "Gets one key over memcached's text protocol")
        .params(&[VALUE_SIZE])
        .metrics(&[MISSES]);
    const SERVER_INFO: Info = Info::new("memcache", "Serve one key").params(&[VALUE_SIZE]);
    const EXAMPLES: &[&str] = &["memcache run memcache --value-size 100,64k --rate 50%"];

    fn new(trial: &Trial<'_>) -> ringlab::Result<Self> {
        Ok(Self(trial.params.required(&VALUE_SIZE, Params::number)? as usize))
    }

    fn sizes(&self) -> Sizes {
        Sizes { request: GET.len(), reply: self.0 + 32 }
    }

    fn requester(&self, _core: usize) -> ringlab::Result<Getter> {
        Ok(Getter { value_size: self.0, misses: 0 })
    }

    fn responder(&self, _core: usize) -> ringlab::Result<Store> {
        let hit = format!("VALUE ringlab 0 {}\r\n{}\r\nEND\r\n", self.0, "x".repeat(self.0));
        Ok(Store { hit: hit.into_bytes() })
    }

    fn report(&self, getters: &[&Getter], _: &Outcome, report: &mut Report) {
        let misses: u64 = getters.iter().map(|getter| getter.misses).sum();
        report.set(&MISSES, misses);
        if misses > 0 {
            report.warn("some gets found no value; set the key `ringlab` on the server first");
        }
    }
}

/// The line that `bytes` begin with, including its end.
fn first_line(bytes: &[u8]) -> Result<&[u8], ProtocolError> {
    let end = bytes.iter().position(|&byte| byte == b'\n').ok_or(ProtocolError::Incomplete)?;
    Ok(&bytes[..=end])
}

struct Getter {
    value_size: usize,
    misses: u64,
}

impl Requester for Getter {
    type Connection = ();

    fn connect(&mut self) {}

    fn start(&mut self, (): &mut (), _: Request, io: &mut impl ClientIo) {
        io.write(GET);
    }

    fn on_data(&mut self, (): &mut (), bytes: &[u8], io: &mut impl ClientIo) -> Parsed {
        let invalid = || ProtocolError::Invalid("it was no value of --value-size".to_owned());
        let line = first_line(bytes)?;
        let mut end = 0;
        if let Some(fields) = line.strip_prefix(b"VALUE ringlab ") {
            let size = str::from_utf8(fields).ok().and_then(|text| text.split_whitespace().nth(1));
            let size = size.and_then(|size| size.parse::<usize>().ok());
            end =
                line.len() + size.filter(|&size| size == self.value_size).ok_or_else(invalid)? + 2;
        }
        if first_line(bytes.get(end..).ok_or(ProtocolError::Incomplete)?)? != END {
            return Err(invalid());
        }
        let is_measured = io.end_next(RequestResult::Good).is_some();
        self.misses += u64::from(is_measured && end == 0);
        Ok(end + END.len())
    }
}

struct Store {
    hit: Vec<u8>,
}

impl Responder for Store {
    type Connection = ();

    fn accept(&mut self, _index: usize) {}

    fn on_data(&mut self, (): &mut (), bytes: &[u8], io: &mut impl ServerIo) -> Parsed {
        let line = first_line(bytes)?;
        if !line.starts_with(b"get ") {
            io.write(b"ERROR\r\n");
            return Err(ProtocolError::Invalid("it was no get".to_owned()));
        }
        io.write(if line == GET { &self.hit } else { END });
        io.count(1);
        Ok(line.len())
    }
}

/// How many bytes a message took.
type Parsed = Result<usize, ProtocolError>;

fn main() -> std::process::ExitCode {
    ringlab::main(&[protocol::entry::<Memcache>()])
}
