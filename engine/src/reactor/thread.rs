//! What differs where each connection has a thread and a reactor of its own.
//!
//! Such a reactor has no inbox. The core's own thread has that: it accepts the connections, and
//! wakes the others when the window has changed.

use std::os::fd::OwnedFd;

use super::{Connection, Reactor, Worker};
use crate::Nanos;

/// How soon a thread without traffic looks for drops. A nearer deadline would cost its every read.
const DROPS_WHEN_IDLE: Nanos = 100_000_000;

/// On a connection's thread.
impl<W: Worker> Reactor<W> {
    pub fn is_preparing(&self) -> bool {
        self.state.is_preparing
    }

    /// When the next turn is due even without I/O, or `None` once it is to stop.
    #[inline]
    pub fn next_turn(&mut self) -> Option<Nanos> {
        if self.is_done() {
            self.state.hooks.on_stop();
            return None;
        }
        let drops = self.state.drops.due.max(self.state.turn_start + DROPS_WHEN_IDLE);
        Some(if self.is_owed_a_turn() { 0 } else { self.state.deadline.min(drops) })
    }
}

/// On the core's own thread.
impl<W: Worker> Reactor<W> {
    /// Finds a core for a connection that was just accepted, and gives it back if that is this one.
    pub fn keep_or_hand_over(&mut self, connection: OwnedFd) -> Option<OwnedFd> {
        match self.cx.shared.balancer.assign(self.cx.core()) {
            Some(core) if core == self.cx.core() => return Some(connection),
            Some(core) => self.hand_over(core, Connection::Real(connection)),
            None => self.count_refusal(),
        }
        None
    }

    /// Takes a connection that another core has handed over.
    pub fn handed_over(&self) -> Option<OwnedFd> {
        self.cx.shared.take_connection(self.cx.core()).map(Connection::into_fd)
    }
}
