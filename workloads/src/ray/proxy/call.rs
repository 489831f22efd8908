//! A call that is under way, and the table of a core's calls.

use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;
use ringlab_engine::Nanos;

use super::reply::{Reply, ReplySender};
use super::request::Request;
use super::table::Entry;
use crate::protocol::grpc::wire::Wakeups;
use crate::ray::proxy::gate::Ticket;

pub(super) struct Call {
    /// The index of its connection.
    pub connection: usize,
    pub sender: ReplySender,
    pub arrival: Nanos,
    pub deadline: Option<Nanos>,
    /// When its request expires, it is to be dropped from its queue, or it has been served.
    pub alarm: Option<Nanos>,
    /// Whether the stats has it, which the steering of a scenario is no part of.
    pub counts: bool,
    pub state: CallState,
}

pub(super) enum CallState {
    Reading(Request),
    /// With the last that it was told of the service's health.
    Watching {
        service: String,
        told: Bytes,
    },
    AtGate {
        entry: Arc<Entry>,
        ticket: Ticket,
        reply: Reply,
        step: Step,
    },
    /// It has nothing at a gate, and is about to end.
    Over,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Queued,
    /// Until its alarm.
    Sleeping,
    /// For this much longer.
    Burning(Nanos),
    Held,
}

struct Slot {
    /// Empty also while the dispatcher has the call in hand.
    call: Option<Call>,
    /// The slot's index, under the number of calls that it has had.
    id: u64,
}

/// Grows to the most calls that there have been at once, which the memory's ceiling bounds.
#[derive(Default)]
pub(super) struct Calls {
    slots: Vec<Slot>,
    wakers: Vec<Waker>,
    free: Vec<usize>,
    pub wakeups: Wakeups,
}

impl Calls {
    /// Claims an empty slot.
    #[inline]
    pub fn claim(&mut self) -> usize {
        self.free.pop().unwrap_or_else(|| {
            let index = self.slots.len();
            self.slots.push(Slot { call: None, id: index as u64 });
            self.wakers.push(self.wakeups.waker(index));
            index
        })
    }

    #[inline]
    pub fn release(&mut self, index: usize) {
        self.slots[index].id = self.slots[index].id.wrapping_add(1 << 32);
        self.free.push(index);
    }

    #[inline]
    pub fn take(&mut self, index: usize) -> Option<Call> {
        self.slots[index].call.take()
    }

    #[inline]
    pub fn put(&mut self, index: usize, call: Call) {
        self.slots[index].call = Some(call);
    }

    #[inline]
    pub fn waker(&self, index: usize) -> &Waker {
        &self.wakers[index]
    }

    /// A name for the call in a slot, which no later call there has.
    #[inline]
    pub fn id(&self, index: usize) -> u64 {
        self.slots[index].id
    }

    /// The slot of a call, unless it has ended.
    #[inline]
    pub fn find(&self, id: u64) -> Option<usize> {
        Some(id as u32 as usize).filter(|&index| self.slots[index].id == id)
    }

    pub fn slots(&self) -> usize {
        self.slots.len()
    }
}
