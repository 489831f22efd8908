//! One core of the server over TCP: its connections, and their reading and writing.
//!
//! A client that doesn't read its replies is not read either. Unless a timeout applies, nothing
//! here reads the clock or allocates for a connection.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::marker::PhantomData;

use ringlab_engine::{Context, Nanos, Phase, Setup, StreamId, Worker};

use super::Settings;
use super::closing::Life;
use crate::connection::{Output, ProtocolError, Reassembly, Responder, Sink};

pub(super) struct Connection<C> {
    /// The protocol's part. Without it the connection is closing, and its input is dropped.
    pub session: Option<C>,
    pub output: Output,
    pub input: Reassembly,
    /// When the client last sent bytes, or made room for some that waited.
    pub heard_at: Nanos,
    /// When it was accepted; once it is closing, when it last had output.
    pub since: Nanos,
    /// The time of its timer.
    pub timer: Option<Nanos>,
    pub is_pinged: bool,
    pub has_input_ended: bool,
}

/// The worker of a server over TCP. One that takes mail of type `M` wraps it.
pub struct Connections<R: Responder, M = Infallible> {
    pub(crate) responder: R,
    pub(super) settings: Settings,
    /// At each stream's index. It grows within its capacity, so only what is needed is touched.
    pub(super) table: Vec<Option<Connection<R::Connection>>>,
    /// At most one for each connection.
    pub(super) timers: BTreeSet<(Nanos, usize)>,
    pub(crate) phase: Phase,
    pub(super) life: Life,
    pub(super) bad_requests: u64,
    pub(super) first_bad_request: Option<String>,
    /// The connections that were reset with replies unsent, by each of the two timeouts.
    pub(super) reset_in_drain: u64,
    pub(super) reset_when_idle: u64,
    mail: PhantomData<fn(M)>,
}

impl<R: Responder, M> Connections<R, M> {
    pub(crate) fn new(responder: R, settings: Settings, setup: &Setup<'_>) -> Self {
        Self {
            responder,
            settings,
            table: Vec::with_capacity(setup.streams()),
            timers: BTreeSet::new(),
            phase: Phase::Warmup,
            life: Life::Serving,
            bad_requests: 0,
            first_bad_request: None,
            reset_in_drain: 0,
            reset_when_idle: 0,
            mail: PhantomData,
        }
    }

    /// Lets the protocol write what it has for a connection, if that is still open.
    #[inline]
    pub(crate) fn flush(&mut self, index: usize, cx: &mut Context<M>) {
        if let Some(Connection { session: Some(session), output, .. }) = &mut self.table[index]
            && let Err(error) = self.responder.flush(session, &mut output.sink(self.phase, cx))
        {
            self.on_protocol_error(index, error, cx);
        }
    }

    /// When a connection next needs a turn.
    pub(crate) fn next_timer(&self) -> Option<Nanos> {
        self.timers.first().map(|&(time, _)| time)
    }

    #[cold]
    fn on_protocol_error(&mut self, index: usize, error: ProtocolError, cx: &mut Context<M>) {
        match error {
            ProtocolError::Incomplete => return,
            ProtocolError::Closed(_) => {}
            ProtocolError::Invalid(cause) | ProtocolError::WrongProtocol(cause) => {
                self.bad_requests += 1;
                self.first_bad_request.get_or_insert(cause);
                cx.alert(
                    "a connection was closed for a bad request; check that the clients and the \
                     server have the same options",
                );
            }
        }
        self.begin_close(index, cx);
    }
}

impl<R: Responder, M: Send + 'static> Worker for Connections<R, M> {
    type Mail = M;

    fn on_phase(&mut self, phase: Phase, _: &mut Context<M>) {
        self.phase = phase;
    }

    fn on_accept(&mut self, stream: StreamId, cx: &mut Context<M>) {
        // After a graceful close instead, a client would reconnect at once, again and again.
        if self.life != Life::Serving {
            return cx.reset(stream);
        }
        let (index, session) = (stream.index(), self.responder.accept(stream.index()));
        let has_timeout =
            self.settings.idle_timeout.is_some() || !self.responder.is_established(&session);
        let now = if has_timeout { cx.now() } else { 0 };
        if index >= self.table.len() {
            self.table.resize_with(index + 1, || None);
        }
        self.table[index] = Some(Connection {
            session: Some(session),
            output: Output::new(stream),
            input: Reassembly::default(),
            heard_at: now,
            since: now,
            timer: None,
            is_pinged: false,
            has_input_ended: false,
        });
        self.set_timer(index, has_timeout.then_some(now));
    }

    #[inline]
    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Context<M>) -> usize {
        let Some(Connection { session: Some(session), output, input, heard_at, .. }) =
            &mut self.table[stream.index()]
        else {
            return bytes.len();
        };
        if self.settings.idle_timeout.is_some() && !output.is_full() {
            *heard_at = cx.now();
        }
        let (mut taken, mut io) = (0, output.sink(self.phase, cx));
        while taken < bytes.len() && !io.is_full() {
            let parse = |bytes: &[u8], io: &mut _| self.responder.on_data(session, bytes, io);
            match input.parse(&bytes[taken..], self.settings.request_size, &mut io, parse) {
                Ok(more) => taken += more.unwrap_or(0),
                Err(error) => {
                    self.on_protocol_error(stream.index(), error, cx);
                    return bytes.len();
                }
            }
        }
        if taken > 0 {
            self.flush(stream.index(), cx);
        }
        taken
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Context<M>) {
        let Some(connection) = &mut self.table[stream.index()] else { return };
        connection.heard_at = cx.now();
        if !connection.output.flush(cx) {
            return;
        }
        if connection.session.is_none() {
            return cx.shut_down(stream);
        }
        self.flush(stream.index(), cx);
        cx.resume(stream);
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Context<M>) {
        let Some(connection) = &mut self.table[stream.index()] else { return };
        connection.has_input_ended = true;
        self.begin_close(stream.index(), cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, _: io::Error, cx: &mut Context<M>) {
        self.remove(stream.index(), cx);
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Context<M>) -> Option<Nanos> {
        // In a trial the phase of that name begins while clients still wait for replies.
        if self.phase == Phase::Drain && !cx.is_held() {
            self.advance_drain(cx);
        }
        if !self.timers.is_empty() {
            self.fire_timers(cx);
        }
        self.next_timer()
    }

    fn is_drained(&self) -> bool {
        self.settings.drain_timeout.is_none()
            || (self.life != Life::Serving && self.timers.is_empty())
    }
}
