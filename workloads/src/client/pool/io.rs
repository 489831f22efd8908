//! One connection of the pool, as its protocol sees it.

use std::ops::Range;

use ringlab_engine::Nanos;

use super::state::State;
use crate::client::Cx;
use crate::connection::{ClientIo, Clock, RequestId, RequestResult, Sink};

/// It lasts for one call of the protocol.
pub(super) struct Io<'a> {
    pub state: &'a mut State,
    pub index: usize,
    pub cx: &'a mut Cx,
    pub ended: Ended,
}

/// The requests that one call has ended. They share one reading of the clock.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Ended {
    pub count: usize,
    pub at: Nanos,
}

impl Io<'_> {
    fn is_in_flight(&self, id: RequestId) -> bool {
        self.state.load.channel_of(id).is_some()
            && self.state.slots[id].connection == Some(self.index as u32)
    }

    /// Takes a reply to a request that is in flight here, or with `None` to one that has timed out.
    #[inline]
    fn answer(&mut self, id: Option<RequestId>, result: RequestResult) -> Option<Nanos> {
        let connection = self.state.connection_mut(self.index);
        let late_ones = connection.awaited - connection.in_flight.len as u64;
        if id.is_none() && late_ones == 0 {
            self.mismatch("it answered no request");
            return None;
        }
        connection.awaited -= 1;
        connection.answered += 1;
        let Some(id) = id else {
            self.state.load.stats.late_replies += 1;
            return None;
        };
        if self.ended.count == 0 {
            self.ended.at = self.cx.now();
        }
        self.ended.count += 1;
        self.state.end(id, result, self.ended.at, self.cx)
    }
}

impl Clock for Io<'_> {
    #[inline]
    fn now(&self) -> Nanos {
        self.cx.now()
    }

    #[inline]
    fn window(&self) -> Range<Nanos> {
        self.cx.window()
    }
}

impl Sink for Io<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.state.connection_mut(self.index).output.write(bytes, self.cx);
    }

    fn write_constant(&mut self, bytes: &'static [u8]) {
        self.state.connection_mut(self.index).output.write_constant(bytes, self.cx);
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.state.connection(self.index).output.is_full()
    }
}

impl ClientIo for Io<'_> {
    #[inline]
    fn next_in_order(&self) -> Option<RequestId> {
        let connection = self.state.connection(self.index);
        let first = self.state.slots.first(&connection.in_flight)?;
        (first.sequence == connection.answered).then_some(first.id)
    }

    #[inline]
    fn end_next(&mut self, result: RequestResult) -> Option<Nanos> {
        self.answer(self.next_in_order(), result)
    }

    #[inline]
    fn end(&mut self, id: RequestId, result: RequestResult) -> Option<Nanos> {
        self.answer(Some(id).filter(|&id| self.is_in_flight(id)), result)
    }

    fn resend(&mut self, id: RequestId) {
        if self.is_in_flight(id) {
            self.state.connection_mut(self.index).awaited -= 1;
            self.state.requeue(id, self.cx.now());
        }
    }

    fn resend_all(&mut self) {
        while let Some(last) = self.state.slots.last(&self.state.connection(self.index).in_flight) {
            self.resend(last.id);
        }
    }

    fn note_error(&mut self, explain: impl FnOnce() -> String) {
        self.state.load.stats.first_error.get_or_insert_with(explain);
    }

    fn mismatch(&mut self, how: &str) {
        self.state.load.stats.mismatch(how);
    }
}
