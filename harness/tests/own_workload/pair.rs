//! A generator that uploads some bytes over TCP, and a server that counts them.

use std::net::SocketAddr;
use std::time::Duration;

use ringlab::{
    Better, Client, Context, Error, Info, Limits, Metric, Nanos, Outcome, Report, Result, Setup,
    SharedPort, StreamId, Trial, Unit, Worker, Workload,
};

pub const BYTES: usize = 300_000;

const SENT: Metric = Metric::new("sent_bytes", "sent", Unit::Bytes, Better::Higher);
const RECEIVED: Metric = Metric::new("received_bytes", "received", Unit::Bytes, Better::Higher);

fn limits() -> Limits {
    let mut limits = Limits::default();
    (limits.streams, limits.reads_per_turn) = (1, 15);
    limits
}

pub struct Source(Vec<SocketAddr>);

impl Workload for Source {
    type Worker = Writer;

    const INFO: Info = Info::new("upload", "Uploads some bytes").metrics(&[SENT, RECEIVED]);

    fn new(trial: &Trial<'_>) -> Result<Self> {
        Ok(Self(trial.peers.to_vec()))
    }

    fn limits(&self) -> Limits {
        limits()
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Writer> {
        let stream = setup.connect(self.0[0], Duration::from_secs(10));
        let stream = stream.map_err(|error| Error::Failed(error.to_string()))?;
        Ok(Writer { stream, sent: 0, has_ended: false })
    }

    fn report(&self, writers: &[Writer], _: &Outcome, report: &mut Report) {
        report.set(&SENT, writers[0].sent);
    }
}

impl Client for Source {
    type Server = Sink;

    fn judge(report: &mut Report, _: &Report, server: Option<&Report>) {
        report.copy(&RECEIVED, server.unwrap());
    }
}

pub struct Writer {
    stream: StreamId,
    sent: usize,
    has_ended: bool,
}

impl Worker for Writer {
    type Mail = ();

    fn on_stream_end(&mut self, _: StreamId, _: &mut Context<()>) {
        self.has_ended = true;
    }

    fn end_turn(&mut self, cx: &mut Context<()>) -> Option<Nanos> {
        if self.sent < BYTES {
            self.sent += cx.write(self.stream, &vec![7; BYTES - self.sent]);
            if self.sent == BYTES {
                cx.shut_down(self.stream);
            }
        }
        None
    }

    fn is_drained(&self) -> bool {
        self.has_ended
    }
}

pub struct Sink(SharedPort);

impl Workload for Sink {
    type Worker = Reader;

    const INFO: Info = Info::new("upload", "Counts bytes").metrics(&[RECEIVED]);

    fn new(trial: &Trial<'_>) -> Result<Self> {
        Ok(Self(SharedPort::new((trial.ip(), 0).into())))
    }

    fn limits(&self) -> Limits {
        limits()
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Reader> {
        setup.listen(&self.0).map(|()| Reader(0))
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        vec![self.0.address()]
    }

    fn report(&self, readers: &[Reader], _: &Outcome, report: &mut Report) {
        report.set(&RECEIVED, readers[0].0);
    }
}

pub struct Reader(usize);

impl Worker for Reader {
    type Mail = ();

    fn on_stream_data(&mut self, _: StreamId, bytes: &[u8], _: &mut Context<()>) -> usize {
        self.0 += bytes.len();
        bytes.len()
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Context<()>) {
        cx.close(stream);
    }

    fn end_turn(&mut self, _: &mut Context<()>) -> Option<Nanos> {
        None
    }

    fn is_drained(&self) -> bool {
        true
    }
}
