//! Settling the pool's connections, and replacing those that are spent, retired or lost.

use ringlab_engine::{Nanos, StreamId};

use super::Pool;
use super::io::{Ended, Io};
use super::lists::List;
use super::start::Stage;
use super::state::Connection;
use crate::client::Cx;
use crate::connection::{
    Capacity, Loss, Output, ProtocolError, Reassembly, RequestResult, Requester,
};

/// How long a channel whose connection never worked waits for its next try.
const RETRY: Nanos = 10_000_000;

impl<R: Requester> Pool<R> {
    pub(super) fn attach(&mut self, channel: usize, stream: StreamId) {
        let (state, index) = (&mut self.state, stream.index());
        self.sessions[index] = Some(self.requester.connect());
        state.connections[index] = Some(Connection {
            channel,
            output: Output::new(stream),
            input: Reassembly::default(),
            in_flight: List::default(),
            started: 0,
            answered: 0,
            awaited: 0,
            has_received: false,
            is_dirty: false,
        });
        state.channels[channel].connection = Some(index);
        state.channels[channel].is_failing = false;
        state.load.open(channel, state.channels[channel].queue.len);
        state.mark_dirty(index);
    }

    #[inline]
    pub(super) fn settle(&mut self, cx: &mut Cx) {
        while let Some(index) = self.state.dirty.pop() {
            if self.state.connections[index].is_some() {
                self.settle_one(index, cx);
            }
            if !self.state.vacant.is_empty() && self.reconnect(cx.now(), cx) {
                self.issue(cx.now(), cx);
            }
        }
    }

    #[inline]
    fn settle_one(&mut self, index: usize, cx: &mut Cx) {
        let channel = self.state.connection(index).channel;
        let is_current = |pool: &Self| pool.state.channels[channel].connection == Some(index);
        if is_current(self) && self.state.load.is_spent(channel) {
            self.state.channels[channel].connection = None;
            self.state.vacant.push_back(channel);
            return self.close(index, cx);
        }
        if is_current(self) {
            self.start_queued(index, cx);
        }
        self.state.connection_mut(index).is_dirty = false;
        let (flushed, ended) =
            self.call(index, cx, |requester, session, io| requester.flush(session, io));
        if let Err(error) = flushed {
            return self.on_protocol_error(index, error, cx);
        }
        self.refill(ended, cx);
        // Flushing may have changed its capacity.
        if is_current(self) {
            self.start_queued(index, cx);
        }
        if !is_current(self) && self.state.connection(index).in_flight.len == 0 {
            self.close(index, cx);
        }
    }

    /// Starts as many of its channel's queued requests as a connection takes.
    #[inline]
    fn start_queued(&mut self, index: usize, cx: &mut Cx) {
        let channel = self.state.connection(index).channel;
        loop {
            let first = self.state.slots.first(&self.state.channels[channel].queue);
            match (first.map(|slot| slot.id), self.capacity(index)) {
                (_, Capacity::Never) => {
                    self.state.channels[channel].is_failing |=
                        self.state.connection(index).started == 0;
                    let cause = "the server took no requests on a new connection";
                    return self.vacate(channel, cause, RequestResult::Failed, cx);
                }
                (Some(id), Capacity::Now) => {
                    let now = cx.now();
                    if now < self.state.load.deadline(id) {
                        self.state.unlink(id, now);
                        self.start(id, index, now, cx);
                    } else {
                        self.state.end(id, RequestResult::TimedOut, now, cx);
                    }
                }
                _ => return,
            }
        }
    }

    /// Closes a connection that is spent or retired, as `--close` says.
    fn close(&mut self, index: usize, cx: &mut Cx) {
        let Connection { output, awaited, .. } = self.remove(index);
        // One that still has output could wait for ever to be closed.
        if self.state.load.settings.closes_with_reset || awaited > 0 || output.is_full() {
            cx.reset(output.stream);
        } else {
            cx.close(output.stream);
        }
    }

    fn remove(&mut self, index: usize) -> Connection {
        self.sessions[index] = None;
        self.state.connections[index].take().expect("the connection is open")
    }

    #[cold]
    pub(super) fn on_protocol_error(&mut self, index: usize, error: ProtocolError, cx: &mut Cx) {
        let stats = &mut self.state.load.stats;
        let cause = match error {
            ProtocolError::Incomplete => return,
            ProtocolError::Closed(cause) => {
                return self.lose(index, &cause, false, RequestResult::Failed, cx);
            }
            ProtocolError::Invalid(how) => {
                stats.mismatch(&how);
                how
            }
            ProtocolError::WrongProtocol(cause) => {
                stats.fatal.get_or_insert_with(|| cause.clone());
                cx.close_window();
                cause
            }
        };
        // Such bytes don't show that the server works.
        self.state.connection_mut(index).has_received = false;
        self.lose(index, &cause, false, RequestResult::Failed, cx);
    }

    /// A connection has ended unasked. Its requests end with `result`, unless the protocol ends them.
    #[cold]
    pub(super) fn lose(
        &mut self,
        index: usize,
        cause: &str,
        is_orderly: bool,
        result: RequestResult,
        cx: &mut Cx,
    ) {
        let session = self.sessions[index].take().expect("the connection is open");
        let input = std::mem::take(&mut self.state.connection_mut(index).input);
        let mut io = Io { state: &mut self.state, index, cx, ended: Ended::default() };
        self.requester.on_lost(
            session,
            Loss { cause, is_orderly, unparsed: input.kept() },
            &mut io,
        );
        self.end_all(|pool| pool.state.connection(index).in_flight, cause, result, cx);

        let Connection { channel, output, .. } = self.state.connection(index);
        let (channel, has_worked) = (*channel, self.state.connection(index).has_worked());
        cx.reset(output.stream);
        self.state.channels[channel].is_failing |= !has_worked;
        if self.state.channels[channel].connection == Some(index) {
            self.vacate(channel, &format!("no connection to the server: {cause}"), result, cx);
        }
        self.remove(index);
    }

    /// Takes a channel's connection from it. Its queue moves to the next one, unless it is failing:
    /// then the queue ends with `result`, and the channel pauses.
    #[cold]
    fn vacate(&mut self, channel: usize, cause: &str, result: RequestResult, cx: &mut Cx) {
        self.state.channels[channel].connection = None;
        if !std::mem::take(&mut self.state.channels[channel].is_failing) {
            return self.state.vacant.push_back(channel);
        }
        self.state.load.close(channel);
        self.state.retries.push_back((cx.now() + RETRY, channel));
        self.end_all(|pool| pool.state.channels[channel].queue, cause, result, cx);
    }

    fn end_all(
        &mut self,
        list: impl Fn(&Self) -> List,
        cause: &str,
        result: RequestResult,
        cx: &mut Cx,
    ) {
        let now = cx.now();
        while let Some(id) = self.state.slots.first(&list(self)).map(|slot| slot.id) {
            self.state.load.stats.first_error.get_or_insert_with(|| cause.to_owned());
            if let Some(latency) = self.state.end(id, result, now, cx) {
                self.requester.on_unanswered(latency);
            }
        }
    }

    /// Opens the connections that are missing, and says whether there were any.
    #[inline]
    pub(super) fn reconnect(&mut self, now: Nanos, cx: &mut Cx) -> bool {
        if self.stage != Stage::Loading {
            return false;
        }
        while let Some(&(_, channel)) = self.state.retries.front().filter(|own| own.0 <= now) {
            self.state.retries.pop_front();
            self.state.vacant.push_back(channel);
        }
        let mut has_opened = false;
        while let Some(&channel) = self.state.vacant.front() {
            if self.state.load.has_more(now, cx) || self.state.channels[channel].queue.len > 0 {
                let Some(stream) = cx.connect(&self.server) else { break };
                self.attach(channel, stream);
                has_opened = true;
            } else {
                self.state.channels[channel].is_idle = true;
            }
            self.state.vacant.pop_front();
        }
        has_opened
    }
}
