//! One core of the generator: which call is where, and what each event does to them.

mod calls;
mod lanes;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::task::Waker;

use http::HeaderValue;
use ringlab_engine::{Address, Nanos, Phase, StreamId, Worker};

use super::{Books, Ending, Link, Reply, Template};
use crate::client::pipelines::Cx;
use crate::client::{Load, RequestId};
use crate::protocol::grpc::wire::Wakeups;

/// One of the load's connections. It outlasts the links that serve it in turn.
#[derive(Default)]
struct Lane {
    /// The link that takes its new calls, if it has one.
    link: Option<usize>,
    /// Whether a call has begun on that link.
    has_worked: bool,
    /// Whether it got no new link, as it had nothing left to send.
    is_idle: bool,
    /// Its calls that have no stream yet, oldest first.
    waiting: VecDeque<RequestId>,
    is_stirred: bool,
}

/// What is kept at a request's [place](RequestId::place).
struct Place {
    waker: Waker,
    id: RequestId,
    due: Nanos,
    /// Since when it has been without a stream, and for how long it was before that.
    waiting_since: Nanos,
    waited: Nanos,
    was_resent: bool,
    template: usize,
    /// From when the call has a stream, with the link of that.
    reply: Option<(Reply, usize)>,
}

/// A link of a lane.
struct Attached {
    link: Link,
    lane: usize,
    /// The calls that began on it, less those that a GOAWAY gave back.
    taken: u64,
}

/// The worker of a gRPC load generator.
pub struct Generator {
    pub(super) load: Load,
    pub(super) books: Books,
    templates: Vec<Template>,
    next_template: usize,
    /// The last `grpc-timeout` that went out, and its time.
    last_timeout: Option<(Nanos, HeaderValue)>,
    places: Vec<Place>,
    wakeups: Wakeups,
    woken: Vec<usize>,
    server: Address,
    lanes: Vec<Lane>,
    /// At each stream's index. After a GOAWAY a link stays for the calls that it has.
    links: Vec<Option<Attached>>,
    /// Calls that a GOAWAY has just given back, each with its link.
    returned: Vec<(RequestId, usize, Ending)>,
    /// The lanes that may have something to send.
    stirred: Vec<usize>,
    /// Lanes to connect at once, and those to try again at a time.
    vacant: VecDeque<usize>,
    retries: VecDeque<(Nanos, usize)>,
}

impl Generator {
    pub(super) fn new(
        load: Load,
        books: Books,
        templates: Vec<Template>,
        server: SocketAddr,
        streams: &[StreamId],
        most_streams: usize,
    ) -> Self {
        let mut generator = Self {
            load,
            books,
            templates,
            next_template: 0,
            last_timeout: None,
            places: Vec::new(),
            wakeups: Wakeups::default(),
            woken: Vec::new(),
            server: server.into(),
            lanes: streams.iter().map(|_| Lane::default()).collect(),
            links: (0..most_streams).map(|_| None).collect(),
            returned: Vec::new(),
            stirred: Vec::with_capacity(streams.len()),
            vacant: VecDeque::with_capacity(streams.len()),
            retries: VecDeque::with_capacity(streams.len()),
        };
        for (lane, &stream) in streams.iter().enumerate() {
            generator.attach(lane, stream);
        }
        generator
    }
}

impl Worker for Generator {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        if phase == Phase::Warmup {
            self.load.start(cx);
        }
    }

    #[inline]
    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        let taken = self.receive(stream.index(), bytes, cx);
        // A closed loop's next calls are due, and the other streams' reads must not delay them.
        if !self.load.is_open_loop() && taken == bytes.len() {
            self.serve_stirred(cx);
        }
        taken
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        self.attend(stream.index(), cx);
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        self.lose(stream.index(), "it closed the connection", cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, error: io::Error, cx: &mut Cx) {
        self.lose(stream.index(), &error.to_string(), cx);
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let now = cx.now();
        self.expire(now, cx);
        // A new link gets calls before it is known to work, so that a dead server shows as failures.
        self.reconnect(now, cx);
        self.issue(now, cx);
        self.serve_stirred(cx);
        let retry = self.retries.front().map(|&(due, _)| due);
        self.load.end_turn(true, now, cx).into_iter().chain(retry).min()
    }

    fn is_drained(&self) -> bool {
        self.load.is_drained()
    }
}
