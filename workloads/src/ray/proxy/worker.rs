//! One core of the proxy: the server's connections, and the timers and mail of its calls.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use ringlab_engine::{Context, Nanos, Phase, Setup, StreamId, Worker};

use super::control::{Event, Mail};
use super::dispatcher::Dispatcher;
use super::memory::{Account, Budget};
use super::reply::Payload;
use super::settings::Settings;
use super::table::Table;
use crate::connection::{Drain, ProtocolError, Responder, ServerIo};
use crate::protocol::grpc::server::{NewCall, ServerSession};
use crate::protocol::tls::TlsResponder;
use crate::server::Connections;

type Cx = Context<Mail>;

/// `h2` encodes and frees the replies of this many calls before more are made. Their memory is then
/// still in the CPU's cache, and in the allocator's, which keeps only a few blocks of each size.
const CALLS_PER_POLL: usize = 8;

pub(super) struct Connection {
    index: usize,
    account: Arc<Account>,
    session: ServerSession<Payload>,
}

/// Hands the calls of a core's connections to its dispatcher.
pub(super) struct GrpcResponder {
    pub dispatcher: Dispatcher,
    budget: Budget,
    new_calls: VecDeque<NewCall<Payload>>,
}

impl Responder for GrpcResponder {
    type Connection = Connection;

    const HAS_FLOW_CONTROL: bool = true;

    fn accept(&mut self, index: usize) -> Connection {
        Connection { index, account: self.budget.account(), session: ServerSession::new() }
    }

    #[inline]
    fn on_data(
        &mut self,
        connection: &mut Connection,
        bytes: &[u8],
        io: &mut impl ServerIo,
    ) -> Result<usize, ProtocolError> {
        let taken = connection.session.feed(bytes, io)?;
        if taken < bytes.len() {
            self.flush(connection, io)?;
        }
        Ok(taken)
    }

    /// Reads and answers all that a connection has, and writes once.
    #[inline]
    fn flush(
        &mut self,
        Connection { index, account, session }: &mut Connection,
        io: &mut impl ServerIo,
    ) -> Result<(), ProtocolError> {
        let (Self { dispatcher, new_calls, .. }, now) = (self, io.now());
        // A permit whose time is up is free for these calls, even if its timer has yet to fire.
        dispatcher.catch_up(now);
        loop {
            session.poll(new_calls);
            // Cancellations come first, so that their permits are free for the new calls.
            dispatcher.poll_woken(now);
            for call in new_calls.drain(..new_calls.len().min(CALLS_PER_POLL)) {
                dispatcher.begin(call, *index, account, now);
            }
            let has_replies = dispatcher.touched.pop_if(|last| last == index).is_some();
            if !has_replies && !session.pipe.flush(io) {
                return session.check_open();
            }
        }
    }

    fn is_established(&self, connection: &Connection) -> bool {
        connection.session.is_established()
    }

    fn keep_alive(&mut self, connection: &mut Connection) -> bool {
        connection.session.ping()
    }

    fn may_close(&mut self, connection: &mut Connection, elapsed: Nanos) -> bool {
        connection.session.go_away(elapsed)
    }

    fn on_close(&mut self, connection: Connection, io: &mut impl ServerIo) {
        connection.session.pipe.empty_into(io);
        drop(connection);
        self.dispatcher.poll_woken(io.now());
    }

    fn on_drain(&mut self, step: Drain, now: Nanos) {
        match step {
            Drain::Begun => self.dispatcher.begin_drain(now),
            Drain::TimedOut => self.dispatcher.end_drain(now),
        }
    }
}

/// The worker of the gRPC server.
pub struct Proxy {
    pub(super) connections: Connections<TlsResponder<GrpcResponder>, Mail>,
    /// The calls that had ended as of the last turn.
    ended: u64,
    has_alerted: bool,
}

impl Proxy {
    pub(super) fn new(settings: &Settings, table: Table, setup: &Setup<'_>) -> Self {
        let responder = GrpcResponder {
            dispatcher: Dispatcher::new(setup.core(), settings, table),
            budget: Budget::new(settings.call_memory),
            new_calls: VecDeque::new(),
        };
        let responder = TlsResponder::new(responder, settings.tls.as_ref(), 0);
        let connections = Connections::new(responder, settings.server, setup);
        Self { connections, ended: 0, has_alerted: false }
    }

    #[inline]
    fn dispatcher(&mut self) -> &mut Dispatcher {
        &mut self.connections.responder.inner.dispatcher
    }
}

impl Worker for Proxy {
    type Mail = Mail;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        self.connections.on_phase(phase, cx);
    }

    fn on_accept(&mut self, stream: StreamId, cx: &mut Cx) {
        self.connections.on_accept(stream, cx);
    }

    #[inline]
    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        let taken = self.connections.on_stream_data(stream, bytes, cx);
        self.dispatcher().mail_notices(cx);
        taken
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        self.connections.on_stream_end(stream, cx);
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        self.connections.on_writable(stream, cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, error: io::Error, cx: &mut Cx) {
        self.connections.on_stream_error(stream, error, cx);
    }

    fn on_mail(&mut self, Mail(event): Mail, cx: &mut Cx) {
        match event {
            Event::Notice(notice) => self.dispatcher().notices.push_back(notice),
            Event::Update(update) => {
                self.dispatcher().update(&update, cx.now());
                update.acknowledge(cx.core());
            }
        }
    }

    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        self.dispatcher().burn(cx);
        self.connections.end_turn(cx);
        let (now, dispatcher) = (cx.now(), self.dispatcher());
        dispatcher.catch_up(now);
        dispatcher.touched.sort_unstable();
        dispatcher.touched.dedup();
        while let Some(index) = self.dispatcher().touched.pop() {
            self.connections.flush(index, cx);
        }
        self.dispatcher().mail_notices(cx);

        let stats = self.dispatcher().stats;
        if stats.out_of_memory > 0 && !std::mem::replace(&mut self.has_alerted, true) {
            cx.alert(
                "calls are being rejected for want of memory, not by a limit; bound the queue, or \
                 serve with more --call-memory",
            );
        }
        let newly_ended = stats.calls() - std::mem::replace(&mut self.ended, stats.calls());
        cx.count(if self.connections.phase == Phase::Measure { newly_ended } else { 0 });
        self.dispatcher().next_turn(now).into_iter().chain(self.connections.next_timer()).min()
    }

    fn is_drained(&self) -> bool {
        self.connections.is_drained() && !self.connections.responder.inner.dispatcher.has_notices()
    }
}
