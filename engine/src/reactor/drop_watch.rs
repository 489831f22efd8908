//! Finding the sockets that have dropped datagrams, without asking all of them all the time.
//!
//! A socket drops when its buffer is full, and a full buffer is then read. So a socket is asked
//! only once half a buffer has come out of it. A slow round-robin covers drops of any other cause.

use std::io;

use super::Hooks;
use crate::{Nanos, SocketId, UdpSocketInfo};

const PERIOD: Nanos = 10_000_000;

/// Well below the silence after which a drain gives up on what is missing.
const LONGEST_REST: Nanos = 250_000_000;

/// The round-robin visits every socket within this many periods.
const SWEEP_PERIODS: usize = 100;

struct Watched {
    arrivals: u32,
    /// The arrivals that make it worth asking.
    threshold: u32,
    drops: u32,
}

pub(super) struct DropWatch {
    sockets: Box<[Watched]>,
    /// When the next check is due.
    pub due: Nanos,
    round: usize,
}

impl DropWatch {
    pub fn new(sockets: &[UdpSocketInfo], datagram_size: usize) -> Self {
        // At most what the kernel charges for a datagram: its size rounded up to a power of two,
        // and the structures around it.
        let charge = 2 * datagram_size + 1024;
        let watched = |socket: &UdpSocketInfo| {
            let threshold = (socket.receive_buffer / charge / 2).max(1) as u32;
            Watched { arrivals: 0, threshold, drops: 0 }
        };
        Self { sockets: sockets.iter().map(watched).collect(), due: 0, round: 0 }
    }

    #[inline]
    pub fn note_arrival(&mut self, socket: SocketId) {
        self.sockets[socket.index()].arrivals += 1;
    }

    /// Asks every socket from now on, as the counts must be exact at the end.
    pub fn watch_all(&mut self) {
        self.due = 0;
        for socket in &mut self.sockets {
            socket.threshold = 0;
        }
    }

    /// Reports new drops, and says how many sockets it asked.
    pub fn check(
        &mut self,
        hooks: &dyn Hooks,
        mut report: impl FnMut(SocketId, u64),
    ) -> io::Result<u64> {
        self.round = (self.round + 1) % SWEEP_PERIODS;
        let mut asked = 0;
        for (index, socket) in self.sockets.iter_mut().enumerate() {
            if socket.arrivals < socket.threshold && index % SWEEP_PERIODS != self.round {
                continue;
            }
            let id = SocketId(index as u32);
            let drops = hooks.socket_drops(id)?;
            if drops != socket.drops {
                report(id, drops.wrapping_sub(socket.drops).into());
            }
            (socket.arrivals, socket.drops) = (0, drops);
            asked += 1;
        }
        Ok(asked)
    }

    /// Schedules the next check. With thousands of sockets a check outlasts a period, and it must
    /// not fill every turn.
    pub fn rest(&mut self, began: Nanos, ended: Nanos) {
        let rest = (3 * (ended - began)).clamp(PERIOD, LONGEST_REST);
        self.due = if self.sockets.is_empty() { Nanos::MAX } else { ended + rest };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_check_leaves_most_of_the_time_to_the_sockets() {
        const MS: Nanos = 1_000_000;
        let sockets = Box::new([Watched { arrivals: 0, threshold: 0, drops: 0 }]);
        let mut watch = DropWatch { sockets, due: 0, round: 0 };
        for (took, due) in [(0, 10), (1, 11), (30, 120), (400, 650)] {
            watch.rest(0, took * MS);
            assert_eq!(watch.due, due * MS);
        }
    }
}
