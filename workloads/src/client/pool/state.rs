//! Which request is on which connection or in which queue. Nothing here calls the protocol.

use std::collections::VecDeque;

use ringlab_engine::Nanos;
use ringlab_engine::histogram::{self, Histogram};

use super::lists::{List, Slot, Slots};
use crate::client::{Cx, Load};
use crate::connection::{Output, Reassembly, Request, RequestId, RequestResult};

/// One of `--connections`. It outlasts the connections that serve it in turn.
#[derive(Default)]
pub(super) struct Channel {
    /// The connection that takes its new requests, if it has one.
    pub connection: Option<usize>,
    /// Its requests that have yet to start, oldest first.
    pub queue: List,
    /// Whether it got no new connection, as it had nothing left to send.
    pub is_idle: bool,
    /// Whether one of its connections was lost before it had worked, and it has yet to pause.
    pub is_failing: bool,
}

pub(super) struct Connection {
    pub channel: usize,
    pub output: Output,
    pub input: Reassembly,
    /// In the order in which they started.
    pub in_flight: List,
    /// The requests that have started, the replies that have come, and those that are still to
    /// come, if only late. A request that was cancelled or given back gets none.
    pub started: u64,
    pub answered: u64,
    pub awaited: u64,
    pub has_received: bool,
    pub is_dirty: bool,
}

impl Connection {
    /// Whether the server has spoken, and the protocol has dealt with a request.
    pub fn has_worked(&self) -> bool {
        self.has_received && self.awaited < self.started
    }
}

/// How long requests of the window waited for a connection to have capacity.
pub(crate) struct QueueWaits {
    /// Of those that had to wait.
    pub times: Histogram,
    pub total: u128,
    /// The requests that were sent again.
    pub resent: u64,
}

impl Default for QueueWaits {
    fn default() -> Self {
        Self { times: histogram::empty(3), total: 0, resent: 0 }
    }
}

pub(super) struct State {
    pub load: Load,
    pub waits: QueueWaits,
    pub slots: Slots,
    pub channels: Vec<Channel>,
    /// At each stream's index. One that its channel has replaced stays until its requests end.
    pub connections: Vec<Option<Connection>>,
    /// The connections to which something has happened since they were last settled.
    pub dirty: Vec<usize>,
    /// Channels to connect at once, and those to try again at a time.
    pub vacant: VecDeque<usize>,
    pub retries: VecDeque<(Nanos, usize)>,
}

const IS_OPEN: &str = "a connection outlasts its requests and events";

impl State {
    pub fn new(load: Load, channels: usize, streams: usize) -> Self {
        Self {
            waits: QueueWaits::default(),
            slots: Slots::new(load.slots()),
            load,
            channels: (0..channels).map(|_| Channel::default()).collect(),
            connections: (0..streams).map(|_| None).collect(),
            dirty: Vec::with_capacity(streams),
            vacant: VecDeque::with_capacity(channels),
            retries: VecDeque::with_capacity(channels),
        }
    }

    #[inline]
    pub fn connection(&self, index: usize) -> &Connection {
        self.connections[index].as_ref().expect(IS_OPEN)
    }

    #[inline]
    pub fn connection_mut(&mut self, index: usize) -> &mut Connection {
        self.connections[index].as_mut().expect(IS_OPEN)
    }

    #[inline]
    pub fn mark_dirty(&mut self, index: usize) {
        if !std::mem::replace(&mut self.connection_mut(index).is_dirty, true) {
            self.dirty.push(index);
        }
    }

    #[inline]
    pub fn mark_channel_dirty(&mut self, channel: usize) {
        if let Some(index) = self.channels[channel].connection {
            self.mark_dirty(index);
        }
    }

    /// Puts a request that is in no list on a connection.
    #[inline]
    pub fn put_in_flight(&mut self, id: RequestId, index: usize, now: Nanos) -> Request {
        let connection = self.connections[index].as_mut().expect(IS_OPEN);
        self.slots.push(&mut connection.in_flight, id);
        let slot = &mut self.slots[id];
        (slot.connection, slot.sequence) = (Some(index as u32), connection.started);
        connection.started += 1;
        connection.awaited += 1;
        let time_left = self.load.deadline(id).saturating_sub(now);
        Request { id, time_left, is_resent: slot.is_resent }
    }

    /// Takes a request out of its queue, or off its connection.
    #[inline]
    pub fn unlink(&mut self, id: RequestId, now: Nanos) {
        let channel = self.load.channel_of(id).expect("it is under way");
        if let Some(index) = self.slots[id].connection.take().map(|index| index as usize) {
            let connection = self.connections[index].as_mut().expect(IS_OPEN);
            self.slots.remove(&mut connection.in_flight, id);
            self.mark_dirty(index);
        } else {
            self.slots.remove(&mut self.channels[channel].queue, id);
            self.slots[id].waited += now.saturating_sub(self.slots[id].queued_at);
        }
        self.mark_channel_dirty(channel);
    }

    /// Moves a request from its connection back to its channel's queue.
    #[cold]
    pub fn requeue(&mut self, id: RequestId, now: Nanos) {
        let channel = self.load.channel_of(id).expect("it is under way");
        self.unlink(id, now);
        (self.slots[id].is_resent, self.slots[id].queued_at) = (true, now);
        self.slots.insert_by_age(&mut self.channels[channel].queue, id);
        if std::mem::take(&mut self.channels[channel].is_idle) {
            self.vacant.push_back(channel);
        }
    }

    /// Ends a request wherever it is. See [`Load::end`].
    #[inline]
    pub fn end(
        &mut self,
        id: RequestId,
        result: RequestResult,
        now: Nanos,
        cx: &mut Cx,
    ) -> Option<Nanos> {
        self.unlink(id, now);
        let Slot { waited, is_resent, .. } = self.slots[id];
        if (waited > 0 || is_resent) && cx.is_in_window(self.load.due(id)) {
            self.waits.resent += u64::from(is_resent);
            self.waits.total += u128::from(waited);
            if waited > 0 {
                self.waits.times.saturating_record(waited);
            }
        }
        self.load.end(id, result, now, cx)
    }
}
