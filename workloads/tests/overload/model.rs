//! A server whose behaviour is known exactly, and which logs what it really did.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::net::SocketAddr;

use ringlab_engine::{
    Address, Context, Datagram, Info, Limits, Nanos, Outcome, Report, Result, Setup, SharedPort,
    SocketId, StreamId, Trial, UdpOptions, Worker, Workload,
};

use crate::http2::{self, Event};

type Cx = Context<Infallible>;

/// Echo's default.
const REQUEST_SIZE: usize = 64;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Grpc,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Oldest,
    Newest,
    Random,
    /// The connection that came first.
    Priority,
}

#[derive(Debug, Clone, Copy)]
pub struct GoAway {
    /// How many calls each connection takes.
    pub after: u32,
    /// With a code and a text it closes at once, and answers none of them.
    pub error: Option<(u32, &'static str)>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Model {
    pub protocol: Protocol,
    pub order: Order,
    /// How many requests it serves at once.
    pub workers: usize,
    pub service: Nanos,
    pub is_exponential: bool,
    /// Connections from this number on get their replies so much later.
    pub starves: Option<(usize, Nanos)>,
    pub goaway: Option<GoAway>,
}

/// A request, with its times from the start of the window.
#[derive(Debug, Clone, Copy)]
pub struct Served {
    pub arrived: i64,
    pub answered: Option<i64>,
}

thread_local! {
    /// The simulator builds the server itself, on the test's thread.
    pub static MODEL: Cell<Model> = Cell::default();
    pub static LOG: RefCell<Vec<Served>> = RefCell::default();
}

pub struct ModelServer(SharedPort, u64);

impl Workload for ModelServer {
    type Worker = Queue;
    const INFO: Info = Info::new("model", "");

    fn new(trial: &Trial<'_>) -> Result<Self> {
        Ok(Self(SharedPort::new((trial.ip(), 0).into()), trial.seed))
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        (limits.sockets, limits.datagram_size, limits.datagrams_per_turn) = (1, REQUEST_SIZE, 1023);
        (limits.streams, limits.reads_per_turn, limits.stream_buffer) = (80, 63, 1 << 20);
        limits.patience = None;
        limits
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Queue> {
        let model = MODEL.get();
        if model.protocol == Protocol::Udp {
            let mut options = UdpOptions::new(self.0.address());
            (options.sources, options.receive_buffer) = (true, Some(64 << 20));
            setup.share_udp(&self.0, &options)?;
        } else {
            setup.listen(&self.0)?;
        }
        Ok(Queue {
            model,
            rng: fastrand::Rng::with_seed(self.1),
            peers: Vec::new(),
            waiting: VecDeque::new(),
            in_service: BTreeMap::new(),
            delayed: BTreeMap::new(),
            log: Vec::new(),
        })
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        vec![self.0.address()]
    }

    fn report(&self, queues: &[Queue], _: &Outcome, _: &mut Report) {
        LOG.set(queues[0].log.clone());
    }
}

#[derive(Default)]
struct Peer {
    stream: Option<StreamId>,
    address: Option<Address>,
    input: Vec<u8>,
    /// TCP's requests, which are answered in order whichever of them was served.
    unanswered: VecDeque<Request>,
    calls: u32,
    cancelled: HashSet<u32>,
}

#[derive(Clone)]
struct Request {
    /// Its place in the log.
    number: usize,
    peer: usize,
    call: u32,
    reply: Vec<u8>,
}

pub struct Queue {
    model: Model,
    rng: fastrand::Rng,
    peers: Vec<Peer>,
    waiting: VecDeque<Request>,
    /// By when they are done.
    in_service: BTreeMap<(Nanos, usize), Request>,
    delayed: BTreeMap<(Nanos, usize), Request>,
    log: Vec<Served>,
}

fn in_window(cx: &Cx) -> i64 {
    cx.now() as i64 - cx.window().start as i64
}

impl Queue {
    fn peer_of(&self, stream: StreamId) -> usize {
        self.peers.iter().position(|peer| peer.stream == Some(stream)).unwrap()
    }

    fn arrive(&mut self, peer: usize, call: u32, reply: Vec<u8>, cx: &Cx) {
        let request = Request { number: self.log.len(), peer, call, reply };
        self.log.push(Served { arrived: in_window(cx), answered: None });
        if self.model.protocol == Protocol::Tcp {
            self.peers[peer].unanswered.push_back(request.clone());
        }
        self.waiting.push_back(request);
    }

    fn take_call(&mut self, peer: usize, call: u32, request: &[u8], cx: &mut Cx) {
        let Some(stream) = self.peers[peer].stream else { return };
        let GoAway { after, error } =
            self.model.goaway.unwrap_or(GoAway { after: u32::MAX, error: None });
        self.peers[peer].calls += 1;
        if self.peers[peer].calls <= after {
            self.arrive(peer, call, http2::reply(call, request), cx);
        }
        if self.peers[peer].calls == after.max(1) {
            let (code, text) = error.unwrap_or_default();
            cx.write(stream, &http2::goaway(if after == 0 { 0 } else { call }, code, text));
            if error.is_some() {
                self.on_stream_end(stream, cx);
            }
        }
    }

    fn next(&mut self) -> Option<Request> {
        let last = self.waiting.len().checked_sub(1)?;
        self.waiting.remove(match self.model.order {
            Order::Oldest => 0,
            Order::Newest => last,
            Order::Random => self.rng.usize(..=last),
            Order::Priority => (0..=last).min_by_key(|&at| self.waiting[at].peer)?,
        })
    }

    fn answer(&mut self, served: Request, cx: &mut Cx) {
        let peer = &mut self.peers[served.peer];
        let request = peer.unanswered.pop_front().unwrap_or(served);
        match (peer.stream, peer.address) {
            _ if peer.cancelled.contains(&request.call) => return,
            (Some(stream), _) => assert_eq!(cx.write(stream, &request.reply), request.reply.len()),
            (_, Some(to)) => {
                cx.send(SocketId::default(), &to, REQUEST_SIZE)
                    .unwrap()
                    .copy_from_slice(&request.reply);
            }
            _ => return,
        }
        self.log[request.number].answered = Some(in_window(cx));
    }
}

impl Worker for Queue {
    type Mail = Infallible;

    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Cx) {
        let address = datagram.source.copied();
        let peer =
            self.peers.iter().position(|peer| peer.address == address).unwrap_or_else(|| {
                self.peers.push(Peer { address, ..Peer::default() });
                self.peers.len() - 1
            });
        self.arrive(peer, 0, datagram.bytes.to_vec(), cx);
    }

    fn on_accept(&mut self, stream: StreamId, cx: &mut Cx) {
        self.peers.push(Peer { stream: Some(stream), ..Peer::default() });
        if self.model.protocol == Protocol::Grpc {
            cx.write(stream, &http2::greeting());
        }
    }

    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        let peer = self.peer_of(stream);
        self.peers[peer].input.extend(bytes);
        if self.model.protocol == Protocol::Grpc {
            for event in http2::read(&mut self.peers[peer].input) {
                match event {
                    Event::Call(call, request) => self.take_call(peer, call, &request, cx),
                    Event::Cancel(call) => drop(self.peers[peer].cancelled.insert(call)),
                }
            }
        } else {
            while self.peers[peer].input.len() >= REQUEST_SIZE {
                let request = self.peers[peer].input.drain(..REQUEST_SIZE).collect();
                self.arrive(peer, 0, request, cx);
            }
        }
        bytes.len()
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        let peer = self.peer_of(stream);
        self.peers[peer].stream = None;
        cx.close(stream);
    }

    fn on_stream_error(&mut self, stream: StreamId, _: std::io::Error, _: &mut Cx) {
        let peer = self.peer_of(stream);
        self.peers[peer].stream = None;
    }

    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let (now, Model { workers, service, is_exponential, starves, .. }) = (cx.now(), self.model);
        while let Some(done) = self.in_service.first_entry().filter(|first| first.key().0 <= now) {
            let request = done.remove();
            let delay = starves.filter(|&(first, _)| request.peer >= first).unwrap_or_default().1;
            self.delayed.insert((now + delay, request.number), request);
        }
        while let Some(due) = self.delayed.first_entry().filter(|first| first.key().0 <= now) {
            let request = due.remove();
            self.answer(request, cx);
        }
        while self.in_service.len() < workers
            && let Some(request) = self.next()
        {
            let factor = if is_exponential { -(1.0 - self.rng.f64()).ln() } else { 1.0 };
            let done = now + (service as f64 * factor) as Nanos;
            self.in_service.insert((done, request.number), request);
        }
        self.in_service.keys().take(1).chain(self.delayed.keys().take(1)).map(|key| key.0).min()
    }

    fn is_drained(&self) -> bool {
        true
    }
}
