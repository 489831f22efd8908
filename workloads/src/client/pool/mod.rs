//! One core of the load generator over TCP, for any protocol.
//!
//! The load gives each request to a *channel*, which is one of `--connections`. The request starts
//! on the channel's connection if that has capacity, and otherwise waits in the channel's queue.
//!
//! Every event marks the connections that it touched as dirty. *Settling* one starts its queued
//! requests, has the protocol flush, and replaces it if it is done. A closed loop settles at the end
//! of the turn, which batches best. An open loop settles at once, as its lag is measured before the
//! flush, and so does one under churn, whose slots would otherwise stand empty.

mod connections;
mod io;
mod lists;
mod start;
mod state;

use std::convert::Infallible;
use std::io::{Error, ErrorKind};

use io::{Ended, Io};
use ringlab_engine::{Address, Nanos, Pattern, Phase, Result, Setup, StreamId, Worker};
use start::Stage;
pub(crate) use state::QueueWaits;
use state::State;

use super::idle::Idle;
use super::settings::USUAL_DEPTH;
use super::{Cx, Dialer, Load, MOST_PER_TURN, Plan};
use crate::connection::{Capacity, RequestId, RequestResult, Requester};

/// The worker of a load generator over TCP.
pub struct Pool<R: Requester> {
    pub(crate) requester: R,
    /// The protocol's part of each of the state's connections.
    sessions: Vec<Option<R::Connection>>,
    state: State,
    pub(crate) idle: Idle,
    server: Address,
    reply_size: usize,
    stage: Stage,
}

impl<R: Requester> Pool<R> {
    /// Connects one core's part of the load. Replies usually have `reply_size`.
    pub(crate) fn connect(
        requester: R,
        reply_size: usize,
        (plan, dialer): (&Plan, &Dialer),
        setup: &mut Setup<'_>,
    ) -> Result<Self> {
        let channels = plan.split.connections_of(setup.core()).len();
        let load = plan.load(setup.core(), channels * USUAL_DEPTH)?;
        if let Some(bytes) = requester.constant() {
            setup.set_pattern(Pattern { bytes, period: bytes.len() });
        }
        let streams = dialer.connect_all(channels, setup)?;
        let mut pool = Self {
            requester,
            sessions: (0..setup.streams()).map(|_| None).collect(),
            state: State::new(load, channels, setup.streams()),
            idle: Idle::default(),
            server: dialer.peer(),
            reply_size,
            stage: Stage::Preparing { next: 0, since: None },
        };
        for (channel, stream) in streams.into_iter().enumerate() {
            pool.attach(channel, stream);
        }
        Ok(pool)
    }

    pub(crate) fn load(&self) -> &Load {
        &self.state.load
    }

    pub(crate) fn waits(&self) -> &QueueWaits {
        &self.state.waits
    }

    /// Calls the protocol for a connection. Also gives the requests that it ended.
    #[inline]
    fn call<T>(
        &mut self,
        index: usize,
        cx: &mut Cx,
        act: impl FnOnce(&mut R, &mut R::Connection, &mut Io<'_>) -> T,
    ) -> (T, Ended) {
        let session = self.sessions[index].as_mut().expect("the connection is open");
        let mut io = Io { state: &mut self.state, index, cx, ended: Ended::default() };
        (act(&mut self.requester, session, &mut io), io.ended)
    }

    #[inline]
    fn capacity(&mut self, index: usize) -> Capacity {
        let connection = self.state.connection(index);
        let session = self.sessions[index].as_mut().expect("the connection is open");
        match self.requester.capacity(session, connection.awaited as usize) {
            Capacity::Now if connection.output.is_full() => Capacity::Later,
            capacity => capacity,
        }
    }

    /// Starts or queues the requests that are due.
    #[inline]
    fn issue(&mut self, now: Nanos, cx: &mut Cx) {
        if self.stage != Stage::Loading {
            return;
        }
        for _ in 0..MOST_PER_TURN {
            let Some((id, channel, now)) = self.state.load.issue(now, cx) else { break };
            self.state.slots.insert(id);
            let own = &self.state.channels[channel];
            let connection = own.connection.filter(|_| own.queue.len == 0);
            if let Some(index) = connection.filter(|&own| self.capacity(own) == Capacity::Now) {
                self.start(id, index, now, cx);
            } else {
                self.state.slots[id].queued_at = now;
                self.state.slots.push(&mut self.state.channels[channel].queue, id);
            }
            self.state.mark_channel_dirty(channel);
        }
    }

    /// A closed loop's next requests are due as the last ones end.
    #[inline]
    fn refill(&mut self, ended: Ended, cx: &mut Cx) {
        if !self.state.load.settings.is_open_loop {
            (0..ended.count.div_ceil(MOST_PER_TURN)).for_each(|_| self.issue(ended.at, cx));
        }
    }

    #[inline]
    fn start(&mut self, id: RequestId, index: usize, now: Nanos, cx: &mut Cx) {
        let request = self.state.put_in_flight(id, index, now);
        self.call(index, cx, |requester, session, io| requester.start(session, request, io));
    }

    /// Ends the requests whose time is up. Their connections stay, as later replies may be on time.
    #[inline]
    fn expire(&mut self, now: Nanos, cx: &mut Cx) {
        while let Some(id) = self.state.load.next_expired(now, cx) {
            if let Some(index) = self.state.slots[id].connection.map(|index| index as usize)
                && self.call(index, cx, |requester, session, _| requester.cancel(session, id)).0
            {
                self.state.connection_mut(index).awaited -= 1;
            }
            self.state.end(id, RequestResult::TimedOut, now, cx);
        }
    }

    #[inline]
    fn is_idle(&self, stream: StreamId) -> bool {
        self.state.connections[stream.index()].is_none()
    }

    /// Says how many of the bytes were taken.
    #[inline]
    fn receive(&mut self, index: usize, bytes: &[u8], cx: &mut Cx) -> usize {
        let connection = self.state.connection_mut(index);
        connection.has_received = true;
        let (mut input, size) = (std::mem::take(&mut connection.input), self.reply_size);
        let mut taken = 0;
        while taken < bytes.len() {
            let (parsed, ended) = self.call(index, cx, |requester, session, io| {
                let parse = |bytes: &[u8], io: &mut Io<'_>| requester.on_data(session, bytes, io);
                input.parse(&bytes[taken..], size, io, parse)
            });
            match parsed {
                Ok(Some(more)) => taken += more,
                Ok(None) => break,
                Err(error) => {
                    self.on_protocol_error(index, error, cx);
                    return bytes.len();
                }
            }
            self.refill(ended, cx);
        }
        self.state.connection_mut(index).input = input;
        self.state.mark_dirty(index);
        taken
    }
}

impl<R: Requester> Worker for Pool<R> {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        if phase == Phase::Warmup && cx.window().start != Nanos::MAX {
            self.begin_load(cx);
        }
    }

    #[inline]
    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        if self.is_idle(stream) {
            return bytes.len();
        }
        let taken = self.receive(stream.index(), bytes, cx);
        if self.state.load.settings.is_open_loop {
            self.issue(cx.now(), cx);
            self.settle(cx);
        } else if self.state.load.settings.requests_per_connection.is_some() {
            self.settle(cx);
        }
        taken
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        if self.state.connection_mut(stream.index()).output.flush(cx) {
            cx.resume(stream);
            self.state.mark_dirty(stream.index());
            self.settle(cx);
        }
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        if self.is_idle(stream) {
            return self.idle.on_lost(stream, cx);
        }
        let cause = "the server closed a connection";
        self.lose(stream.index(), cause, true, RequestResult::Failed, cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, error: Error, cx: &mut Cx) {
        if self.is_idle(stream) {
            return self.idle.on_lost(stream, cx);
        }
        let mut cause = error.to_string();
        if error.kind() == ErrorKind::AddrNotAvailable {
            cause += ", as the generator's ports have run out; use --close reset, or towards \
                      another host set net.ipv4.tcp_tw_reuse to 1";
        }
        // Where refusals are the expected result, a server that is down must not pass for one.
        let is_refusal = error.kind() == ErrorKind::ConnectionRefused
            && !self.state.load.settings.expects_overload;
        let result = if is_refusal { RequestResult::Rejected } else { RequestResult::Failed };
        self.lose(stream.index(), &cause, false, result, cx);
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        if self.stage != Stage::Loading
            && let Some(due) = self.prepare(cx)
        {
            return Some(due);
        }
        let now = cx.now();
        self.expire(now, cx);
        // A new connection gets requests before it is known to work, so a dead server shows as failures.
        self.reconnect(now, cx);
        self.issue(now, cx);
        self.settle(cx);
        let retry = self.state.retries.front().map(|&(due, _)| due);
        let due = self.state.load.end_turn(true, now, cx);
        let closing = if self.state.load.is_drained() { self.idle.close(cx) } else { None };
        due.into_iter().chain(retry).chain(closing).min()
    }

    fn is_prepared(&self) -> bool {
        !matches!(self.stage, Stage::Preparing { .. })
    }

    fn is_drained(&self) -> bool {
        self.state.load.is_drained() && self.idle.is_closed()
    }
}
