//! Counting receives in the counter that all cores share.
//!
//! A receive is recorded only once the counter has credited it, so that the rate, the latencies and
//! the shares all describe the very same receives.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam_utils::CachePadded;
use ringlab_engine::{Context, Nanos, SocketId};

pub(super) type Counter = CachePadded<AtomicU64>;

#[derive(Debug, Clone, Copy)]
pub(super) struct Receive {
    pub socket: SocketId,
    pub time: Nanos,
    pub latency: Option<Nanos>,
}

pub(super) struct Tally {
    counter: Arc<Counter>,
    /// The count that stops the clock.
    target: u64,
    /// Receives that wait to be added.
    batch: Vec<Receive>,
    batch_size: usize,
    /// The credited receives of each of this core's sockets.
    pub by_socket: Vec<u64>,
}

impl Tally {
    pub fn new(
        counter: Arc<Counter>,
        target: Option<u64>,
        batch_size: usize,
        sockets: usize,
    ) -> Self {
        let (target, batch) = (target.unwrap_or(u64::MAX), Vec::with_capacity(batch_size));
        Self { counter, target, batch, batch_size, by_socket: vec![0; sockets] }
    }

    #[inline]
    pub fn count(&mut self, receive: Receive, cx: &mut Context<Infallible>) {
        self.batch.push(receive);
        if self.batch.len() == self.batch_size {
            self.add_batch(cx);
        }
    }

    /// The add that crosses the target is credited up to it. The rest belongs to the drain.
    #[inline]
    pub fn add_batch(&mut self, cx: &mut Context<Infallible>) {
        let added = self.batch.len() as u64;
        if added == 0 {
            return;
        }
        let missing = self.target.saturating_sub(self.counter.fetch_add(added, Ordering::AcqRel));
        if (1..=added).contains(&missing) {
            cx.close_window();
        }
        for receive in self.batch.drain(..).take(missing.min(added) as usize) {
            cx.record(receive.time, receive.latency);
            self.by_socket[receive.socket.index()] += 1;
        }
    }
}
