//! One core of `stream`'s generator.
//!
//! A core sends once all its connections are welcomed, so that no greeting waits behind bulk bytes.
//! All connections go on until every one has its figure. A target opens each window when it reads
//! that connection's greeting, and the last windows would else end with the others' load gone.

use std::convert::Infallible;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use ringlab_engine::{Nanos, Phase, StreamId, Worker};

use super::flows::{Flows, Receiver};
use super::settings::Direction;
use super::wire::{GRACE, Hello, Receipt, WELCOME};
use crate::client::Cx;
use crate::one_way::words::{self, Reader};

/// No event says that another core has its figures, or that a stream has closed.
const TICK: Nanos = 500_000;

const NOT_OURS: &str = "the server is no server of this workload; use `ringlab serve stream`";

/// What a generator's cores share.
#[derive(Debug, Default)]
pub(super) struct Progress {
    /// The connections that have yet to get their last message.
    pub awaited: AtomicUsize,
    pub failure: OnceLock<String>,
}

enum State {
    Greeted,
    Sending,
    Receiving(Receiver),
    /// It sends on, and has the server's figure.
    Counted(Receipt),
}

pub(super) struct Connection {
    stream: StreamId,
    hello: Hello,
    reader: Reader,
    state: State,
}

impl Connection {
    pub fn new(stream: StreamId, hello: Hello) -> Self {
        Self { stream, hello, reader: Reader::default(), state: State::Greeted }
    }

    /// What its receiver got.
    pub fn result(&self) -> (Direction, Receipt) {
        let receipt = match &self.state {
            State::Receiving(receiver) => receiver.receipt,
            State::Counted(receipt) => *receipt,
            State::Greeted | State::Sending => Receipt::default(),
        };
        (self.hello.direction, receipt)
    }
}

/// The worker of `stream`'s generator.
pub struct ClientWorker {
    pub(super) flows: Flows,
    /// At each stream's index.
    pub(super) connections: Vec<Connection>,
    progress: Arc<Progress>,
    /// When it greeted, and how many connections have had no answer.
    began: Nanos,
    unwelcomed: usize,
    /// How far into the window the last answer came.
    pub(super) late_start: Nanos,
    is_draining: bool,
    is_closing: bool,
    is_closed: bool,
}

impl ClientWorker {
    pub(super) fn new(flows: Flows, connections: Vec<Connection>, progress: Arc<Progress>) -> Self {
        Self {
            flows,
            began: 0,
            unwelcomed: connections.len(),
            late_start: 0,
            connections,
            progress,
            is_draining: false,
            is_closing: false,
            is_closed: false,
        }
    }

    #[cold]
    fn fail(&self, cause: impl FnOnce() -> String, cx: &mut Cx) {
        self.progress.failure.get_or_init(cause);
        cx.close_window();
    }

    /// Gives what is wrong with the bytes.
    #[inline]
    fn receive(&mut self, index: usize, mut bytes: &[u8], cx: &mut Cx) -> Result<(), &'static str> {
        let Connection { hello, reader, state, .. } = &mut self.connections[index];
        while !bytes.is_empty() {
            let was_greeted = matches!(state, State::Greeted);
            *state = match state {
                State::Receiving(receiver) => {
                    self.flows.receive(receiver, &cx.window(), bytes, cx);
                    break;
                }
                State::Greeted => match (reader.message(&mut bytes), hello.direction) {
                    (None, _) => break,
                    (Some([WELCOME]), Direction::ToServer) => State::Sending,
                    (Some([WELCOME]), Direction::FromServer) => {
                        State::Receiving(Receiver::new(hello))
                    }
                    _ => return Err(NOT_OURS),
                },
                State::Sending => match reader.message(&mut bytes) {
                    Some(words) => State::Counted(Receipt::from_words(words).ok_or(NOT_OURS)?),
                    None => break,
                },
                State::Counted(_) => return Err(NOT_OURS),
            };
            self.unwelcomed -= usize::from(was_greeted);
            if !matches!(state, State::Sending) {
                self.progress.awaited.fetch_sub(1, Ordering::AcqRel);
            }
        }
        Ok(())
    }

    #[cold]
    fn start_sending(&mut self, cx: &mut Cx) {
        self.late_start = cx.now().saturating_sub(cx.window().start);
        for Connection { stream, hello, .. } in &self.connections {
            if hello.direction == Direction::ToServer {
                self.flows.start_sending(*stream, *hello, self.began);
            }
        }
    }

    #[cold]
    fn drain(&mut self, cx: &mut Cx) {
        let awaited = self.progress.awaited.load(Ordering::Acquire);
        if awaited > 0 && cx.now() > cx.window().end + GRACE * 2 / 3 {
            self.fail(|| format!(
                "{awaited} connections had no word from the server 10 s after the window; check \
                 that it is `ringlab serve stream`, and that its --max-connections are enough"
            ), cx);
        }
        // An outside server is metered while it still has its connections.
        let is_done = (awaited == 0 && !cx.is_held()) || self.progress.failure.get().is_some();
        if is_done && !std::mem::replace(&mut self.is_closing, true) {
            for Connection { stream, .. } in &self.connections {
                self.flows.stop_sending(*stream, cx);
                cx.reset(*stream);
            }
        }
        self.is_closed = self.is_closing && cx.open_streams() == 0;
    }
}

impl Worker for ClientWorker {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        self.flows.on_phase(phase, cx);
        self.is_draining = phase == Phase::Drain;
        let now = cx.now();
        for Connection { stream, hello, .. } in
            self.connections.iter_mut().filter(|_| phase == Phase::Warmup)
        {
            hello.window = words::window_from(now, cx);
            words::write(*stream, &hello.to_words(), cx);
            self.began = now;
        }
    }

    #[inline]
    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        let was_waiting = self.unwelcomed > 0;
        if let Err(cause) = self.receive(stream.index(), bytes, cx) {
            self.fail(|| cause.to_owned(), cx);
        } else if was_waiting && self.unwelcomed == 0 {
            self.start_sending(cx);
        }
        bytes.len()
    }

    #[inline]
    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        self.flows.send(stream.index(), cx);
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        self.on_stream_error(stream, io::Error::other("the server closed it"), cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, error: io::Error, cx: &mut Cx) {
        let has_figure = match self.connections[stream.index()].state {
            State::Receiving(_) => cx.now() >= cx.window().end,
            State::Counted(_) => true,
            State::Greeted | State::Sending => false,
        };
        if !has_figure {
            self.fail(|| format!(
                "a connection ended early ({error}); check that the server is `ringlab serve \
                 stream`, and that its --max-connections are enough"
            ), cx);
        }
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let next_write = self.flows.end_turn(cx);
        if !self.is_draining {
            return next_write;
        }
        self.drain(cx);
        Some(next_write.unwrap_or(Nanos::MAX).min(cx.now() + TICK))
    }

    fn is_drained(&self) -> bool {
        self.is_closed
    }
}
