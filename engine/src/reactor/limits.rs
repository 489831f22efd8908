//! The bounds of a core's tables and pools.

use std::time::Duration;

use crate::sys::socket_options::{Offload, SocketOptions};
use crate::{Error, Result, StreamKind};

/// The most that a core's buffers for one turn get through `--read-size`.
const BYTES_PER_TURN: usize = 16 << 20;
const MOST_READS: usize = 4096;

/// The bounds from which the engine sizes its memory, before the clock starts.
///
/// Start from [`Limits::default`]. For UDP set `sockets`, `datagram_size` and `datagrams_per_turn`,
/// and for TCP `streams` and `reads_per_turn`.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Limits {
    /// UDP sockets on all cores together.
    pub sockets: usize,
    /// The longest datagram to send or receive, in bytes.
    pub datagram_size: usize,
    /// How many datagrams one core should be able to take in one turn. More wait in the kernel.
    pub datagrams_per_turn: usize,
    /// TCP streams that may be open at once, on all cores together. Each core gets an equal share.
    pub streams: usize,
    /// The bytes that may wait to leave on one stream. With any `streams`, at least 1.
    pub stream_buffer: usize,
    /// The most bytes to read from a stream at a time. With any `streams`, at least 1.
    pub stream_read: usize,
    /// How many reads of streams one core should be able to take in one turn.
    pub reads_per_turn: usize,
    /// The trial fails once no worker has had an event for this long.
    pub patience: Option<Duration>,
    /// The trial fails if its drain takes longer than this.
    pub drain: Duration,
    /// What its streams are.
    #[doc(hidden)]
    pub stream_kind: StreamKind,
    /// Whether a sender outruns the reading as a matter of course, so that buffers run out.
    #[doc(hidden)]
    pub is_one_way: bool,
    /// How long a core that has run out of events waits for more to gather, before it sleeps.
    #[doc(hidden)]
    pub coalesce: Duration,
    /// Whether the cores run before the window is known, and are ready only once their workers are
    /// [prepared](crate::Worker::is_prepared).
    #[doc(hidden)]
    pub prepares: bool,
    /// The user chooses this, and no workload knows of it.
    pub(crate) offload: Offload,
    /// As the workload has [said](crate::Workload::threading).
    pub(crate) threading: Threading,
}

/// How `--backend threads` gives each connection a thread, and a worker of its own. Those workers
/// get no mail, and may hear of a phase only with their next event or deadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Threading {
    /// It can't, for this reason, which follows "as".
    Refused(&'static str),
    /// The workload is set up as if for so many cores, each of which opens one socket.
    Workers(usize),
    /// Each connection that a core accepts gets a worker, which may have served others before.
    Accepted {
        /// Whether fewer than [`Limits::streams`] will do, if there can't be as many threads.
        may_limit: bool,
    },
}

impl Threading {
    /// What holds unless a workload says otherwise.
    pub const SHARED_STATE: Self = Self::Refused(
        "this workload counts over all sockets of a core, so its threads would share a lock",
    );
}

impl Default for Limits {
    /// No sockets or streams, five seconds of patience, and a minute to drain.
    fn default() -> Self {
        Self {
            sockets: 0,
            datagram_size: 0,
            datagrams_per_turn: 0,
            streams: 0,
            stream_buffer: 64 << 10,
            stream_read: 16 << 10,
            reads_per_turn: 0,
            patience: Some(Duration::from_secs(5)),
            drain: Duration::from_mins(1),
            stream_kind: StreamKind::Tcp,
            is_one_way: false,
            coalesce: Duration::ZERO,
            prepares: false,
            offload: Offload::default(),
            threading: Threading::SHARED_STATE,
        }
    }
}

impl Limits {
    /// One core's share, for which its backend is sized. More must still work.
    pub(crate) fn per_core(self, cores: usize) -> Self {
        let sockets = self.sockets.div_ceil(cores);
        // With receive offload each buffer takes 64 KiB, and holds many datagrams.
        let most = if self.offload.gro { (2 * sockets).clamp(31, 255) } else { usize::MAX };
        Self {
            sockets,
            datagrams_per_turn: self.datagrams_per_turn.min(most),
            streams: self.streams.div_ceil(cores),
            ..self
        }
    }

    /// Takes what the user has asked of the sockets.
    pub(crate) fn apply(&mut self, asked: &SocketOptions) {
        self.offload = asked.offload;
        self.stream_buffer = asked.write_buffer.unwrap_or(self.stream_buffer);
        if let Some(size) = asked.read_size {
            // A turn still takes as many bytes, and no more memory than any workload's.
            let reads = ((self.reads_per_turn + 1) * self.stream_read / size).min(MOST_READS);
            self.reads_per_turn = reads.max(self.reads_per_turn + 1).min(BYTES_PER_TURN / size) - 1;
            self.stream_read = size;
        }
    }

    /// Refuses sockets that would have no buffers.
    pub(crate) fn check(&self) -> Result<()> {
        let (udp, tcp) = (self.sockets > 0, self.streams > 0);
        let defaults = Self::default();
        for (is_used, name, value, usual) in [
            (udp, "datagrams_per_turn", self.datagrams_per_turn, 63),
            (tcp, "reads_per_turn", self.reads_per_turn, 63),
            (tcp, "stream_read", self.stream_read, defaults.stream_read),
            (tcp, "stream_buffer", self.stream_buffer, defaults.stream_buffer),
        ] {
            if is_used && value == 0 {
                return Err(Error::Usage(format!(
                    "the workload's Limits::{name} is 0; set it, as to {usual}"
                )));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_streams_need_their_buffers() {
        let tcp = Limits { streams: 1, reads_per_turn: 1, ..Limits::default() };
        assert_eq!(tcp.check(), Ok(()));
        for (name, limits) in [
            ("stream_read is 0", Limits { stream_read: 0, ..tcp }),
            ("stream_buffer is 0", Limits { stream_buffer: 0, ..tcp }),
        ] {
            assert!(matches!(limits.check(), Err(Error::Usage(text)) if text.contains(name)));
            assert_eq!(Limits { streams: 0, ..limits }.check(), Ok(()));
        }
    }
}
