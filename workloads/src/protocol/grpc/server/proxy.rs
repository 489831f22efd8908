//! One core of the server: its connections, its turns and its drain.

use std::collections::{BTreeSet, VecDeque};
use std::io;

use ringlab_engine::{Context, Nanos, Phase, StreamId, Worker};

use super::connection::{Arrival, Connection, LINGER};
use super::control::{Letter, Mail};
use super::desk::Desk;
use super::memory::Budget;
use super::settings::Settings;
use super::table::Table;
use super::tally::Tally;

type Cx = Context<Mail>;

/// `h2` encodes and frees the replies of this many calls before more are made. Their memory is then
/// still in the CPU's cache, and in the allocator's, which keeps only a few blocks of each size.
const CALLS_PER_POLL: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Life {
    Serving,
    /// Calls may go on until then.
    Draining(Nanos),
    /// Their last replies may leave until then.
    Leaving(Nanos),
    Over,
}

/// The worker of the gRPC server.
pub struct Proxy {
    desk: Desk,
    budget: Budget,
    /// By the index of their streams, each with the time of its next check.
    connections: Vec<Option<(Connection, Nanos)>>,
    /// One for each connection.
    checks: BTreeSet<(Nanos, usize)>,
    arrivals: VecDeque<Arrival>,
    phase: Phase,
    life: Life,
    drain_timeout: Nanos,
    /// The calls that had ended as of the last turn.
    ended: u64,
    has_alerted: bool,
}

impl Proxy {
    pub(super) fn new(core: usize, settings: &Settings, table: Table) -> Self {
        Self {
            desk: Desk::new(core, settings, table),
            budget: Budget::new(settings.call_memory),
            connections: Vec::new(),
            checks: BTreeSet::new(),
            arrivals: VecDeque::new(),
            phase: Phase::Warmup,
            life: Life::Serving,
            drain_timeout: settings.drain_timeout.as_nanos() as Nanos,
            ended: 0,
            has_alerted: false,
        }
    }

    pub(super) fn tally(&self) -> Tally {
        self.desk.tally
    }

    #[inline]
    fn connection(&mut self, index: usize) -> Option<&mut Connection> {
        self.connections[index].as_mut().map(|(connection, _)| connection)
    }

    /// Reads and answers all that a connection has, and writes once.
    #[inline]
    fn serve(&mut self, index: usize, now: Nanos, cx: &mut Cx) {
        let Some((connection, check)) = &mut self.connections[index] else { return };
        let was_closing = connection.is_closing();
        loop {
            connection.poll(&mut self.arrivals, now);
            // Cancellations come first, so that their places are free for the new calls.
            self.desk.poll_woken(now);
            for arrival in self.arrivals.drain(..self.arrivals.len().min(CALLS_PER_POLL)) {
                self.desk.begin(arrival, index, &connection.account, now);
            }
            let has_replies = self.desk.touched.last() == Some(&index);
            if has_replies {
                self.desk.touched.pop();
            } else if !connection.flush(cx) {
                break;
            }
        }
        if connection.is_closing() && !was_closing {
            self.checks.remove(&(std::mem::replace(check, now), index));
            self.checks.insert((now, index));
        }
    }

    /// Sets a connection's next check, or forgets the connection, which cancels its calls.
    fn reschedule(&mut self, index: usize, next: Option<Nanos>, now: Nanos) {
        let Some((_, check)) = &mut self.connections[index] else { return };
        self.checks.remove(&(*check, index));
        if let Some(next) = next {
            *check = next;
            self.checks.insert((next, index));
        } else {
            self.connections[index] = None;
            self.desk.poll_woken(now);
        }
    }

    fn check_connections(&mut self, now: Nanos, cx: &mut Cx) {
        while let Some(&(time, index)) = self.checks.first()
            && time <= now
        {
            let next = self.connection(index).and_then(|connection| connection.check(now, cx));
            self.reschedule(index, next, now);
            self.desk.touched.push(index);
        }
    }

    fn go_away(&mut self, index: usize, now: Nanos) {
        if let Some(connection) = self.connection(index) {
            connection.go_away(now);
            self.reschedule(index, Some(now), now);
        }
    }

    /// In a trial the phase of that name begins while clients still wait for replies.
    #[cold]
    fn drain(&mut self, now: Nanos, cx: &mut Cx) {
        match self.life {
            Life::Serving if !cx.is_held() => {
                self.life = Life::Draining(now + self.drain_timeout);
                self.desk.begin_drain(now);
                (0..self.connections.len()).for_each(|index| self.go_away(index, now));
            }
            Life::Draining(end) if now >= end => {
                self.life = Life::Leaving(now + 2 * LINGER);
                self.desk.end_drain(now);
            }
            Life::Leaving(end) if now >= end => {
                self.life = Life::Over;
                self.desk.end_drain(now);
                self.checks.clear();
                for (connection, _) in self.connections.iter_mut().filter_map(Option::take) {
                    self.desk.tally.reset += 1;
                    cx.reset(connection.stream);
                }
            }
            _ => {}
        }
    }
}

impl Worker for Proxy {
    type Mail = Mail;

    fn on_phase(&mut self, phase: Phase, _: &mut Cx) {
        self.phase = phase;
    }

    fn on_accept(&mut self, stream: StreamId, cx: &mut Cx) {
        let (index, now) = (stream.index(), cx.now());
        // After a GOAWAY instead, a gRPC client would reconnect at once, again and again.
        if self.life != Life::Serving {
            return cx.reset(stream);
        }
        if index >= self.connections.len() {
            self.connections.resize_with(index + 1, || None);
        }
        self.connections[index] = Some((Connection::new(stream, self.budget.account(), now), now));
        self.checks.insert((now, index));
    }

    #[inline]
    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        let (index, now) = (stream.index(), cx.now());
        // A place whose time is up is free for these calls, even if its timer has yet to fire.
        self.desk.catch_up(now, cx);
        let Some(connection) = self.connection(index) else { return bytes.len() };
        let was_closing = connection.is_closing();
        let taken = connection.receive(bytes, now, cx);
        if connection.is_closing() && !was_closing {
            self.reschedule(index, Some(now), now);
        }
        self.serve(index, now, cx);
        taken
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        let (index, now) = (stream.index(), cx.now());
        if let Some(connection) = self.connection(index) {
            connection.end_input(now);
        }
        self.serve(index, now, cx);
        self.reschedule(index, Some(now), now);
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        let (index, now) = (stream.index(), cx.now());
        if let Some(connection) = self.connection(index) {
            connection.note_progress(now);
        }
        self.serve(index, now, cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, _: io::Error, cx: &mut Cx) {
        self.reschedule(stream.index(), None, cx.now());
    }

    fn on_mail(&mut self, Mail(letter): Mail, cx: &mut Cx) {
        match letter {
            Letter::Notice(notice) => self.desk.notices.push_back(notice),
            Letter::Update(update) => {
                self.desk.update(&update, cx.now());
                update.acknowledge(cx.core());
            }
        }
    }

    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        self.desk.burn(cx);
        let now = cx.now();
        if self.phase == Phase::Drain {
            self.drain(now, cx);
        }
        self.check_connections(now, cx);
        self.desk.catch_up(now, cx);
        self.desk.touched.sort_unstable();
        self.desk.touched.dedup();
        while let Some(index) = self.desk.touched.pop() {
            self.serve(index, now, cx);
        }

        if self.desk.tally.out_of_memory > 0 && !std::mem::replace(&mut self.has_alerted, true) {
            cx.alert(
                "calls are being rejected for want of memory, not by a limit; bound the queue, or \
                 serve with more --call-memory",
            );
        }
        let ended = self.desk.tally.calls();
        let newly_ended = ended - std::mem::replace(&mut self.ended, ended);
        cx.count(if self.phase == Phase::Measure { newly_ended } else { 0 });
        let check = self.checks.first().map(|&(time, _)| time);
        self.desk.next_turn(now).into_iter().chain(check).min()
    }

    fn is_drained(&self) -> bool {
        let has_stopped_serving = self.life != Life::Serving;
        has_stopped_serving && self.checks.is_empty() && !self.desk.has_notices()
    }
}
