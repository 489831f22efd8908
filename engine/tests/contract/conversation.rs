//! A client and a server that each run a small script over TCP.

use std::io;
use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use ringlab_engine::param::Params;
use ringlab_engine::{
    Address, Client, Context, Entry, Info, Limits, Nanos, Outcome, Phase, Report, Result, Setup,
    SharedPort, StreamId, Threading, Trial, Worker, Workload, sim,
};

use crate::backend::Backend;

mod edge_cases;

pub const BUFFER: usize = 40_000;

pub type Cx = Context<()>;

#[derive(Debug)]
pub enum Event<'a> {
    /// A client's first turn, with the server's address.
    Start(Address),
    Accept(StreamId),
    Connect(StreamId),
    /// All bytes count as taken, unless the script lowers the number.
    Data(StreamId, &'a [u8], &'a mut usize),
    End(StreamId),
    Writable(StreamId),
    Error(StreamId, io::ErrorKind),
    /// Comes about every millisecond.
    Tick,
}

pub trait Script: Default + Send + 'static {
    const IP: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
    const STREAMS: usize = 4;
    /// Whether a server gets a `Start` too, with its own address.
    const STARTS: bool = false;

    fn on(&mut self, event: Event<'_>, cx: &mut Cx);

    /// A client closes the window when it is done. A server's core doesn't stop before it is.
    fn is_done(&self) -> bool {
        true
    }

    fn verify(_cores: &[&Self]) {}
}

/// `C` has `S` as its server, if it is a client.
struct Side<C, S> {
    port: SharedPort,
    is_client: bool,
    scripts: PhantomData<fn() -> (C, S)>,
}

struct Actor<S> {
    script: S,
    server: Option<Address>,
    is_client: bool,
}

impl<C: Script, S: Script> Workload for Side<C, S> {
    type Worker = Actor<C>;
    const INFO: Info = Info::new("conversation", "");

    fn threading(trial: &Trial<'_>) -> Result<Threading> {
        let is_client = !trial.peers.is_empty();
        Ok(if is_client { Threading::Workers(1) } else { Threading::Accepted { may_limit: false } })
    }

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let address = trial.peers.first().copied().unwrap_or(SocketAddr::new(C::IP, 0));
        Ok(Self {
            port: SharedPort::new(address),
            is_client: !trial.peers.is_empty(),
            scripts: PhantomData,
        })
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.streams = C::STREAMS;
        limits.stream_buffer = BUFFER;
        limits.reads_per_turn = 15;
        limits.patience = None;
        limits.drain = Duration::from_secs(20);
        limits
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Actor<C>> {
        if !self.is_client {
            setup.listen(&self.port)?;
        }
        let server = (self.is_client || C::STARTS).then(|| self.port.address().into());
        Ok(Actor { script: C::default(), server, is_client: self.is_client })
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        vec![self.port.address()]
    }

    fn report(&self, actors: &[Actor<C>], _: &Outcome, _: &mut Report) {
        assert!(actors.iter().all(|actor| actor.script.is_done()));
        C::verify(&actors.iter().map(|actor| &actor.script).collect::<Vec<_>>());
    }
}

impl<C: Script, S: Script> Client for Side<C, S> {
    type Server = Side<S, C>;
}

impl<S: Script> Worker for Actor<S> {
    type Mail = ();

    fn on_phase(&mut self, _: Phase, cx: &mut Cx) {
        if let Some(server) = self.server.take() {
            self.script.on(Event::Start(server), cx);
        }
    }

    fn on_accept(&mut self, stream: StreamId, cx: &mut Cx) {
        self.script.on(Event::Accept(stream), cx);
    }

    fn on_connect(&mut self, stream: StreamId, cx: &mut Cx) {
        self.script.on(Event::Connect(stream), cx);
    }

    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        assert!(!bytes.is_empty());
        let mut taken = bytes.len();
        self.script.on(Event::Data(stream, bytes, &mut taken), cx);
        taken
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        self.script.on(Event::End(stream), cx);
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        self.script.on(Event::Writable(stream), cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, error: io::Error, cx: &mut Cx) {
        self.script.on(Event::Error(stream, error.kind()), cx);
    }

    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        self.script.on(Event::Tick, cx);
        if self.is_client && self.script.is_done() {
            cx.close_window();
        }
        Some(cx.now() + 1_000_000)
    }

    fn is_drained(&self) -> bool {
        self.script.is_done()
    }
}

/// Gives the trial's report, unless this machine can't run it.
pub fn converse<C: Script, S: Script>(backend: Backend) -> Option<Report> {
    let simulate = |point: &Params, seed, faults| {
        sim::run_pair::<Side<S, C>, Side<C, S>>(point, seed, faults).map(|[_, client]| client)
    };
    let times = [("warmup", "0"), ("duration", "20s")];
    let report = backend.run(Entry::of_pair::<Side<C, S>>(), &times, simulate)?.unwrap();
    assert_eq!(report.failure, None);
    Some(report)
}
