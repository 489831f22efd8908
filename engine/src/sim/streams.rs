//! The simulator's TCP: pipes with a small window, which take and give bytes in any portions.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read};
use std::net::SocketAddr;

use crate::Nanos;

const WINDOW: usize = 256 << 10;
const DELAY: Nanos = 5_000;

/// One end of a connection. Its peer is at the neighbouring index.
#[derive(Default)]
struct End {
    input: VecDeque<u8>,
    /// When what is in `input` may be read.
    arrives: Nanos,
    peer_has_shut: bool,
    is_reset: bool,
    is_closed: bool,
}

#[derive(Default)]
pub(super) struct Wires {
    ends: Vec<End>,
    /// The cores that listen on each address.
    listeners: HashMap<SocketAddr, Vec<usize>>,
    /// The ends that wait for each core to accept them.
    backlogs: HashMap<usize, VecDeque<usize>>,
}

impl Wires {
    pub fn listen(&mut self, core: usize, mut address: SocketAddr) -> SocketAddr {
        if address.port() == 0 {
            address.set_port(1024 + self.listeners.len() as u16);
        }
        self.listeners.entry(address).or_default().push(core);
        address
    }

    /// The kernel's choice among listeners is far from even.
    pub fn connect(&mut self, to: SocketAddr, rng: &mut fastrand::Rng) -> io::Result<usize> {
        let cores = self.listeners.get(&to).ok_or(io::ErrorKind::ConnectionRefused)?;
        let core = cores[rng.usize(..cores.len()).min(rng.usize(..cores.len()))];
        let own = self.ends.len();
        self.ends.extend([End::default(), End::default()]);
        self.backlogs.entry(core).or_default().push_back(own + 1);
        Ok(own)
    }

    pub fn has_backlog(&self, core: usize) -> bool {
        self.backlogs.get(&core).is_some_and(|backlog| !backlog.is_empty())
    }

    pub fn accept(&mut self, core: usize) -> Option<usize> {
        self.backlogs.get_mut(&core)?.pop_front()
    }

    pub fn readable_at(&self, end: usize) -> Option<Nanos> {
        let end = &self.ends[end];
        (!end.input.is_empty() || end.peer_has_shut || end.is_reset).then_some(end.arrives)
    }

    pub fn is_writable(&self, end: usize) -> bool {
        self.ends[end].is_reset || self.ends[end ^ 1].input.len() < WINDOW
    }

    /// Call it only when the end is readable. No bytes are the end of the input.
    pub fn read(&mut self, end: usize, most: usize) -> io::Result<Vec<u8>> {
        let end = &mut self.ends[end];
        if end.is_reset {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        let mut bytes = vec![0; most.min(end.input.len())];
        end.input.read_exact(&mut bytes).map(|()| bytes)
    }

    pub fn write(&mut self, end: usize, bytes: &[u8], now: Nanos) -> io::Result<usize> {
        let [own, peer] = self.ends.get_disjoint_mut([end, end ^ 1]).expect("the ends differ");
        if own.is_reset {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        own.is_reset = peer.is_closed;
        if peer.input.is_empty() {
            peer.arrives = now + DELAY;
        }
        let len = bytes.len().min(WINDOW - peer.input.len());
        peer.input.extend(&bytes[..len]);
        Ok(len)
    }

    pub fn shut(&mut self, end: usize) {
        self.ends[end ^ 1].peer_has_shut = true;
    }

    /// As on Linux, a close with unread input is a reset.
    pub fn close(&mut self, end: usize, reset: bool) {
        let unread = std::mem::take(&mut self.ends[end].input);
        self.ends[end].is_closed = true;
        self.ends[end ^ 1].is_reset |= reset || !unread.is_empty();
        self.shut(end);
    }

    /// Something on the way resets both ends.
    pub fn cut(&mut self, end: usize) {
        for end in [end, end ^ 1] {
            self.ends[end].is_reset = true;
        }
    }
}
