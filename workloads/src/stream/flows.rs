//! One core's bulk bytes, on either side: sending them on time, checking them, and counting them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use ringlab_engine::{Nanos, Pattern, Phase, Setup, StreamId};

use super::wire::{Hello, Receipt};
use crate::client::Cx;
use crate::constant::{self, PERIOD};

/// An operation, in bytes.
pub(super) const KIB: u64 = 1024;

/// What a core's streams queue in a turn, unless more has arrived in it. A backend may bound the reads
/// of a turn, and many senders would then starve them. Each that has its turn queues one write or more.
const BYTES_PER_TURN: u64 = 1 << 20;
const MOST_WRITES: u64 = 64;

struct Sender {
    stream: StreamId,
    hello: Hello,
    first_due: Nanos,
    /// The writes that were queued, and how many of their bytes are counted.
    writes: u64,
    counted: u64,
    /// The time of its entry in the timers, if it has one.
    timer: Option<Nanos>,
}

/// The receiving end of one connection.
pub(super) struct Receiver {
    /// `None` if the bytes are not checked.
    offset: Option<u64>,
    pub receipt: Receipt,
}

impl Receiver {
    pub fn new(hello: &Hello) -> Self {
        Self { offset: hello.checks.then_some(hello.offset.into()), receipt: Receipt::default() }
    }
}

pub(super) struct Flows {
    pattern: Pattern,
    /// At each stream's index. It grows within its capacity.
    senders: Vec<Option<Sender>>,
    sending: u64,
    timers: BinaryHeap<Reverse<(Nanos, u32)>>,
    /// The bytes that were queued and that arrived in this turn.
    queued: u64,
    arrived: u64,
    allowance: u64,
    is_measuring: bool,
    /// All that it received and sent between the two readings of its CPU time.
    pub received: u64,
    pub sent: u64,
}

impl Flows {
    pub fn new(longest_write: u32, setup: &mut Setup<'_>) -> Self {
        let pattern = constant::pattern((longest_write as usize).max(PERIOD));
        setup.set_pattern(pattern);
        Self {
            pattern,
            senders: Vec::with_capacity(setup.streams()),
            sending: 0,
            timers: BinaryHeap::with_capacity(2 * setup.streams()),
            queued: 0,
            arrived: 0,
            allowance: BYTES_PER_TURN,
            is_measuring: false,
            received: 0,
            sent: 0,
        }
    }

    pub fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        (0..self.senders.len()).for_each(|index| self.count_sent(index, cx));
        self.is_measuring = phase == Phase::Measure;
    }

    #[inline]
    pub fn receive(
        &mut self,
        own: &mut Receiver,
        window: &Range<Nanos>,
        bytes: &[u8],
        cx: &mut Cx,
    ) {
        let (now, len) = (cx.now(), bytes.len() as u64);
        self.arrived += len;
        own.receipt.bytes += if window.contains(&now) { len } else { 0 };
        if let Some(offset) = &mut own.offset {
            own.receipt.has_mismatch |= !constant::matches(self.pattern, *offset, bytes);
            *offset += len;
        }
        if self.is_measuring {
            cx.record_many(now.min(cx.window().end), add_kib(&mut self.received, len));
        }
    }

    /// The first write follows at the end of the turn.
    pub fn start_sending(&mut self, stream: StreamId, hello: Hello, now: Nanos) {
        let (index, first_due) = (stream.index(), now.saturating_add(hello.delay));
        if index >= self.senders.len() {
            self.senders.resize_with(index + 1, || None);
        }
        self.senders[index] =
            Some(Sender { stream, hello, first_due, writes: 0, counted: 0, timer: None });
        self.sending += 1;
        self.set_timer(index, first_due);
    }

    pub fn stop_sending(&mut self, stream: StreamId, cx: &mut Cx) {
        if let Some(Some(_)) = self.senders.get(stream.index()) {
            self.count_sent(stream.index(), cx);
            self.senders[stream.index()] = None;
            self.sending -= 1;
        }
    }

    #[inline]
    fn count_sent(&mut self, index: usize, cx: &mut Cx) {
        let Some(sender) = &mut self.senders[index] else { return };
        let queued = sender.writes * u64::from(sender.hello.write_size);
        let taken = queued - u64::from(cx.unsent_pattern(sender.stream));
        let new = taken - std::mem::replace(&mut sender.counted, taken);
        if self.is_measuring {
            cx.count(add_kib(&mut self.sent, new));
        }
    }

    /// Queues the writes that are due, once the kernel has taken the last ones.
    #[inline]
    pub fn send(&mut self, index: usize, cx: &mut Cx) {
        let Some(Some(sender)) = self.senders.get(index) else { return };
        if sender.timer.is_some() || cx.unsent_pattern(sender.stream) > 0 {
            return;
        }
        self.count_sent(index, cx);
        if self.queued >= self.allowance {
            return self.set_timer(index, cx.now());
        }
        let sender = self.senders[index].as_mut().expect("it was there");
        let Hello { write_size, offset, interval, .. } = sender.hello;
        let size = u64::from(write_size);
        let mut writes = (BYTES_PER_TURN / self.sending / size).clamp(1, MOST_WRITES);
        if interval > 0.0 {
            let next = sender.first_due.saturating_add((sender.writes as f64 * interval) as Nanos);
            let Some(late) = cx.now().checked_sub(next) else { return self.set_timer(index, next) };
            writes = writes.min(((late as f64 / interval) as u64).saturating_add(1));
        }
        let from = u64::from(offset) + sender.writes * size;
        cx.write_pattern(sender.stream, from, (writes * size) as u32, write_size);
        sender.writes += writes;
        self.queued += writes * size;
    }

    fn set_timer(&mut self, index: usize, time: Nanos) {
        if self.timers.len() == self.timers.capacity() {
            // The timers of streams that have ended.
            let senders = &self.senders;
            self.timers.retain(|&Reverse((time, index))| {
                senders[index as usize].as_ref().is_some_and(|own| own.timer == Some(time))
            });
        }
        self.senders[index].as_mut().expect("only a sender has a timer").timer = Some(time);
        self.timers.push(Reverse((time, index as u32)));
    }

    /// Makes the writes whose time has come, and says when the next one's does.
    #[inline]
    pub fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        (self.queued, self.allowance) = (0, std::mem::take(&mut self.arrived).max(BYTES_PER_TURN));
        let now = if self.timers.is_empty() { return None } else { cx.now() };
        loop {
            let &Reverse((time, index)) = self.timers.peek()?;
            if time > now || self.queued >= self.allowance {
                return Some(time);
            }
            self.timers.pop();
            let sender = self.senders[index as usize].as_mut();
            if sender.is_some_and(|own| own.timer.take_if(|own| *own == time).is_some()) {
                self.send(index as usize, cx);
            }
        }
    }
}

/// Adds bytes to a total, and says how many operations they complete.
#[inline]
fn add_kib(total: &mut u64, bytes: u64) -> u64 {
    let before = *total / KIB;
    *total += bytes;
    *total / KIB - before
}
