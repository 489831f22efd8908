//! Finding the sockets that have dropped datagrams, without asking all of them all the time.
//!
//! A socket drops when its buffer is full, and a full buffer is then read. So a socket is asked
//! only once half a buffer has come out of it. A slow rota covers drops of any other cause.

use std::io;

use crate::{Nanos, SocketId, UdpSocketInfo};

const PERIOD: Nanos = 10_000_000;

/// The rota visits every socket within this many periods.
const ROTA_PERIODS: usize = 100;

/// Reads a socket's count of drops, which wraps.
pub(crate) type DropProbe = Box<dyn FnMut(SocketId) -> io::Result<u32> + Send>;

struct Watched {
    arrivals: u32,
    /// The arrivals that make it worth asking.
    threshold: u32,
    drops: u32,
}

pub(super) struct DropWatch {
    sockets: Box<[Watched]>,
    probe: DropProbe,
    due: Nanos,
    round: usize,
}

impl DropWatch {
    pub fn new(sockets: &[UdpSocketInfo], datagram_size: usize, probe: DropProbe) -> Self {
        // At most what the kernel charges for a datagram: its size rounded up to a power of two,
        // and the structures around it.
        let charge = 2 * datagram_size + 1024;
        let watched = |socket: &UdpSocketInfo| {
            let threshold = (socket.receive_buffer / charge / 2).max(1) as u32;
            Watched { arrivals: 0, threshold, drops: 0 }
        };
        Self { sockets: sockets.iter().map(watched).collect(), probe, due: 0, round: 0 }
    }

    #[inline]
    pub fn due(&self) -> Nanos {
        self.due
    }

    #[inline]
    pub fn note_arrival(&mut self, socket: SocketId) {
        self.sockets[socket.index()].arrivals += 1;
    }

    /// Asks every socket from now on, as the books must be exact at the end.
    pub fn watch_all(&mut self) {
        self.due = 0;
        for socket in &mut self.sockets {
            socket.threshold = 0;
        }
    }

    /// Reports new drops, and says how many sockets it asked.
    pub fn check(&mut self, now: Nanos, mut report: impl FnMut(SocketId, u64)) -> io::Result<u64> {
        self.due = if self.sockets.is_empty() { Nanos::MAX } else { now + PERIOD };
        self.round = (self.round + 1) % ROTA_PERIODS;
        let mut asked = 0;
        for (index, socket) in self.sockets.iter_mut().enumerate() {
            if socket.arrivals < socket.threshold && index % ROTA_PERIODS != self.round {
                continue;
            }
            let id = SocketId(index as u32);
            let drops = (self.probe)(id)?;
            if drops != socket.drops {
                report(id, drops.wrapping_sub(socket.drops).into());
            }
            (socket.arrivals, socket.drops) = (0, drops);
            asked += 1;
        }
        Ok(asked)
    }
}
