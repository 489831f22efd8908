//! What a reactor needs from the code that runs its core.

use std::io;
use std::os::fd::RawFd;

use super::{Counters, Phase, SocketId};
use crate::Result;

/// Each is called on the core's own thread. Those of streams say how many system calls they made.
#[allow(unused_variables, reason = "the names document the events")]
pub(crate) trait Hooks: Send {
    /// Reads a socket's count of drops, which wraps.
    fn socket_drops(&self, socket: SocketId) -> io::Result<u32>;

    /// The backend has all that it needs.
    fn on_ready(&mut self) -> Result<()> {
        Ok(())
    }

    /// A phase is about to be announced.
    fn on_phase(&mut self, phase: Phase, counters: &Counters) {}

    /// A stream is connected. Its socket stays open until [`Self::on_closing`] or [`Self::on_stop`].
    fn on_established(&mut self, index: usize, fd: RawFd, is_accepted: bool) -> io::Result<u64> {
        Ok(0)
    }

    /// Whether a new connection must be told of through [`Self::on_established`].
    fn needs_descriptor(&mut self) -> bool {
        true
    }

    /// Whether [`Self::on_read`] is to be called.
    fn follows_reads(&self) -> bool {
        false
    }

    /// Bytes were read from a stream.
    fn on_read(&mut self, index: usize) -> io::Result<u64> {
        Ok(0)
    }

    /// A stream's socket is about to be closed, whether or not it was ever connected.
    fn on_closing(&mut self, index: usize) -> u64 {
        0
    }

    /// The last turn has ended.
    fn on_stop(&mut self) {}
}
