//! Echo: a load generator sends requests, and checks that the same bytes come back.

mod pattern;
mod responder;

use std::hash::{BuildHasher, RandomState};

use pattern::{HEADER_SIZE, Pattern};
use responder::EchoResponder;
use ringlab_engine::metric::{Better, Merge, Metric, Unit};
use ringlab_engine::options::LISTEN;
use ringlab_engine::param::{Kind, Param, Params};
use ringlab_engine::{Error, Info, Outcome, Report, Result, Trial};

use super::Protocol;
use super::udp::TRANSPORT;
use crate::client::datagrams::STALE;
use crate::client::settings::{CONNECTIONS, PACING};
use crate::client::stats;
use crate::connection::Sizes;
use crate::lists::joined;

const PAYLOAD_SIZE: Param = Param::new(
    "payload_size",
    Kind::Size(1, 1 << 20),
    "Bytes in each request; on UDP from 8 to 65507, or 65527 over IPv6",
)
.default("64");

const BYTE_RATE: Metric =
    Metric::new("bytes_per_s", "both ways", Unit::BytesPerS, Better::Higher).merged(Merge::Rate);

const ECHOED: Metric = Metric::new("echoed_bytes", "echoed", Unit::Bytes, Better::Neither);

/// The echo protocol.
pub struct Echo {
    size: usize,
    seed: u64,
    nonce: u64,
    /// Under `serve` the size of a request is unknown.
    is_trial: bool,
}

impl Protocol for Echo {
    type Requester = Pattern;
    type Responder = EchoResponder;

    const INFO: Info = Info::new(
        "echo",
        "A load generator sends requests over TCP or UDP, and a server sends them back",
    )
    .params(joined![&[CONNECTIONS, PAYLOAD_SIZE], PACING])
    .metrics(joined![
        &[stats::OK_RATE, stats::OFFERED, stats::OK],
        stats::RESULTS,
        &[BYTE_RATE, stats::MISMATCHED, stats::LATE_REPLIES],
        stats::STEADINESS,
    ]);

    const SIZE_FLAG: &'static str = "--payload-size";

    const LISTS_ALL: bool = true;

    const SERVER_INFO: Info =
        Info::new("echo", "Send back whatever arrives, over TCP or UDP").metrics(&[ECHOED]);

    const EXAMPLES: &'static [&'static str] = &[
        "ringlab run echo --backend epoll,io_uring --rate 50%",
        "ringlab run echo --protocol udp --connections 1,64",
        "ringlab run echo --target 127.0.0.1:7007",
        "ringlab run echo --hosts server,client-1,client-2",
    ];

    const SERVER_EXAMPLES: &'static [&'static str] = &[
        "ringlab serve echo --listen 127.0.0.1:7007",
        "ringlab serve echo --protocol udp --backend epoll",
    ];

    fn new(&Trial { params, seed, .. }: &Trial<'_>) -> Result<Self> {
        let size = params.required(&PAYLOAD_SIZE, Params::number)? as usize;
        if size < 8 && params.text(&TRANSPORT) == Some("udp") {
            return Err(Error::Usage(
                "a datagram needs 8 bytes to name its request; raise --payload-size, or use \
                 --protocol tcp"
                    .to_owned(),
            ));
        }
        let (nonce, is_trial) =
            (RandomState::new().hash_one(()), params.get(LISTEN.name).is_none());
        Ok(Self { size, seed, nonce, is_trial })
    }

    fn sizes(&self) -> Sizes {
        Sizes { request: self.size, reply: self.size }
    }

    fn requester(&self, core: usize) -> Result<Pattern> {
        let mut rng = fastrand::Rng::with_seed(!self.seed ^ core as u64);
        Ok(Pattern::new(self.size, self.nonce, &mut rng))
    }

    fn responder(&self, _: usize) -> Result<EchoResponder> {
        Ok(EchoResponder::new(self.is_trial.then_some(self.size)))
    }

    fn report(&self, _: &[&Pattern], outcome: &Outcome, report: &mut Report) {
        report.set(&BYTE_RATE, outcome.rate().map(|rate| 2.0 * rate * self.size as f64));
        // Without a whole header, what a server has garbled may pass for stale.
        if let [Some(1..), Some(0), Some(0)] =
            [STALE, stats::OK, stats::LATE_REPLIES].map(|metric| report.count(&metric))
            && self.size < HEADER_SIZE
        {
            report.fail(
                "every reply was a mismatch: none named a request of this trial; check that the \
                 server sends back what it gets",
            );
        }
    }

    fn report_server(&self, responders: &[&EchoResponder], report: &mut Report) {
        report.set(&ECHOED, responders.iter().map(|core| core.echoed).sum::<u64>());
    }
}
