//! The server's half of a round trip: it decodes each batch, checks it, and encodes it again.

use std::convert::Infallible;
use std::net::SocketAddr;

use ringlab_engine::{
    Info, Limits, Nanos, Outcome, Report, Result, Setup, SharedPort, StreamId, Trial, Worker,
    Workload,
};

use super::frame::{self, HEADER};
use super::metrics;
use super::settings::Settings;
use super::stopwatch::{Call, Stopwatch, Times};
use crate::client;
use crate::client::pipelines::Cx;
use crate::ray::codec::{Codec, Record};

/// The server of a round trip.
pub struct Server {
    settings: Settings,
    limits: Limits,
    cores: usize,
    port: SharedPort,
}

impl Workload for Server {
    type Worker = Relay;

    const INFO: Info = Info::new(super::NAME, super::ABOUT).metrics(metrics::OF_SERVER);

    fn new(&Trial { params, cores, files_left, site, .. }: &Trial<'_>) -> Result<Self> {
        let settings = Settings::read(params)?;
        let load = client::settings::Settings::read(params, settings.batches)?;
        let limits = load.tcp_server_limits(settings.size_bound(), cores, files_left);
        Ok(Self { settings, limits, cores, port: SharedPort::new((site.ip(), 0).into()) })
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Relay> {
        setup.listen(&self.port)?;
        let (codec, encoded) = self.settings.warm_codec()?;
        Ok(Relay {
            codec,
            expected: self.settings.batch(),
            decoded: self.settings.batch(),
            largest_frame: HEADER + 2 * encoded.len(),
            encoded,
            peers: (0..setup.streams()).map(|_| Peer::default()).collect(),
            stopwatch: Stopwatch::new(self.settings.traces, self.cores),
            failure: None,
        })
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        vec![self.port.address()]
    }

    fn report(&self, relays: &[Relay], _: &Outcome, report: &mut Report) {
        Times::gather(relays.iter().map(|relay| &relay.stopwatch), report).report(report);
        crate::server::record_sizes(&self.limits, report);
        if let Some(cause) = relays.iter().find_map(|relay| relay.failure.as_ref()) {
            report.fail(format!("a request was no good: {cause}"));
        }
    }
}

#[derive(Default)]
struct Peer {
    /// A request that has come in part.
    request: Vec<u8>,
    /// A reply that has left in part: its batch, its id, and how much of its frame is written.
    reply: Vec<u8>,
    writing: Option<(u64, usize)>,
}

/// The worker of that server.
pub struct Relay {
    codec: Codec,
    /// The generator's batch, but for the time, which each process takes for itself.
    expected: Vec<Record>,
    decoded: Vec<Record>,
    encoded: Vec<u8>,
    largest_frame: usize,
    peers: Vec<Peer>,
    stopwatch: Stopwatch,
    failure: Option<String>,
}

impl Relay {
    /// Takes bytes up to the end of one frame, answers that if it is whole, and says how many.
    fn take(
        &mut self,
        stream: StreamId,
        bytes: &[u8],
        cx: &mut Cx,
    ) -> std::result::Result<usize, String> {
        let mut request = std::mem::take(&mut self.peers[stream.index()].request);
        let size =
            frame::peek(if request.is_empty() { bytes } else { &request }).map(|(size, _)| size);
        if size.is_some_and(|size| size > self.largest_frame) {
            return Err("it was far larger than a batch".to_owned());
        }
        let part = &bytes[..bytes.len().min(size.unwrap_or(HEADER) - request.len())];
        let frame = if request.is_empty() && Some(part.len()) == size {
            part
        } else {
            request.reserve_exact(size.unwrap_or(HEADER) - request.len());
            request.extend_from_slice(part);
            &request
        };
        if let Some((_, id)) = frame::peek(frame).filter(|&(size, _)| size == frame.len()) {
            self.answer(stream, id, &frame[HEADER..], cx)?;
            request.clear();
        }
        self.peers[stream.index()].request = request;
        Ok(part.len())
    }

    fn answer(
        &mut self,
        stream: StreamId,
        id: u64,
        batch: &[u8],
        cx: &mut Cx,
    ) -> std::result::Result<(), String> {
        let decode = || self.codec.decode(batch, &mut self.decoded);
        let (decoded, start, _) = self.stopwatch.time(Call::Decode, cx, decode);
        decoded.map_err(|error| error.to_string())?;
        let time = self.decoded.first().and_then(|record| record.ts);
        self.expected.iter_mut().for_each(|record| record.ts = time);
        if self.decoded != self.expected {
            return Err("it had other values than the benchmark's".to_owned());
        }
        self.encoded.clear();
        self.stopwatch
            .time(Call::Encode, cx, || self.codec.encode(&self.decoded, &mut self.encoded));
        cx.count(cx.is_in_window(start).into());

        let written = frame::write(id, &self.encoded, 0, stream, cx);
        if written < HEADER + self.encoded.len() {
            let peer = &mut self.peers[stream.index()];
            peer.reply.clone_from(&self.encoded);
            peer.writing = Some((id, written));
        }
        Ok(())
    }
}

impl Worker for Relay {
    type Mail = Infallible;

    fn on_accept(&mut self, stream: StreamId, _: &mut Cx) {
        let peer = &mut self.peers[stream.index()];
        peer.request.clear();
        peer.writing = None;
    }

    /// Takes no further request while a reply is backed up.
    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        let mut taken = 0;
        while taken < bytes.len() && self.peers[stream.index()].writing.is_none() {
            match self.take(stream, &bytes[taken..], cx) {
                Ok(len) => taken += len,
                Err(cause) => {
                    self.failure.get_or_insert(cause);
                    cx.reset(stream);
                    return bytes.len();
                }
            }
        }
        taken
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        let peer = &mut self.peers[stream.index()];
        if let Some((id, written)) = &mut peer.writing {
            *written += frame::write(*id, &peer.reply, *written, stream, cx);
            if *written == HEADER + peer.reply.len() {
                peer.writing = None;
                cx.resume(stream);
            }
        }
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        cx.close(stream);
    }

    fn end_turn(&mut self, _: &mut Cx) -> Option<Nanos> {
        None
    }

    fn is_drained(&self) -> bool {
        true
    }
}
