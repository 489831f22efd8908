//! The simulator's clock and sockets, and the datagrams between them.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard};

use super::Faults;
use super::streams::Wires;
use crate::{Address, Nanos, SocketId, UdpOptions};

/// As on Linux: the default buffer, and about what a datagram costs on top of its bytes.
const DEFAULT_BUFFER: usize = 212_992;
const OVERHEAD: usize = 1024;

const SAMPLES: usize = 100;

/// What the simulated network did, to check a workload's counts against.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Sends that it accepted.
    pub sent: u64,
    /// Datagrams that it handed to workers.
    pub delivered: u64,
    /// Datagrams that sockets dropped.
    pub dropped: u64,
    /// Datagrams that vanished.
    pub lost: u64,
    /// The nanoseconds from each delivered datagram's send to its delivery, summed.
    pub under_way: Nanos,
}

pub(super) struct Datagram {
    pub socket: SocketId,
    pub bytes: Vec<u8>,
    pub source: Option<Address>,
    /// When a worker sent it. A stranger's is in no count.
    sent: Option<Nanos>,
}

pub(super) struct Socket {
    address: Address,
    sources: bool,
    peer: Option<Address>,
    /// What is left of its buffer. As on Linux, the last datagram may overdraw it.
    room: isize,
    pub drops: u32,
}

#[derive(Default)]
pub(super) struct UdpStack {
    pub sockets: Vec<Socket>,
    /// By time of arrival, and then in the order of sending.
    arrivals: BTreeMap<(Nanos, u64), Datagram>,
}

pub(super) struct World {
    pub now: Nanos,
    pub wires: Wires,
    pub traffic: Traffic,
    /// If set, `traffic` is only of the datagrams that were sent with this length.
    pub counted_length: Option<usize>,
    /// The first datagrams that were sent.
    pub samples: Vec<Vec<u8>>,
    pub cores: Vec<UdpStack>,
    routes: HashMap<Address, (usize, SocketId)>,
    pub faults: Faults,
    rng: fastrand::Rng,
    serial: u64,
}

pub(super) fn lock(world: &Mutex<World>) -> MutexGuard<'_, World> {
    world.lock().expect("there is only one thread")
}

impl World {
    pub fn new(faults: Faults, seed: u64) -> Self {
        Self {
            now: super::START,
            wires: Wires::default(),
            traffic: Traffic::default(),
            counted_length: None,
            samples: Vec::new(),
            cores: Vec::new(),
            routes: HashMap::new(),
            faults,
            rng: fastrand::Rng::with_seed(seed),
            serial: 0,
        }
    }

    /// Gives the core's number, and its own random numbers.
    pub fn add_core(&mut self) -> (usize, fastrand::Rng) {
        self.cores.push(UdpStack::default());
        (self.cores.len() - 1, self.rng.fork())
    }

    pub fn bind(&mut self, core: usize, options: &UdpOptions) -> (SocketAddr, usize) {
        let address = SocketAddr::new(options.address.ip(), 1024 + self.routes.len() as u16);
        let buffer = options.receive_buffer.map_or(DEFAULT_BUFFER, |asked| 2 * asked);
        let sockets = &mut self.cores[core].sockets;
        self.routes.insert(address.into(), (core, SocketId(sockets.len() as u32)));
        let (sources, peer, room) =
            (options.sources, options.peer.map(Address::from), buffer as isize);
        sockets.push(Socket { address: address.into(), sources, peer, room, drops: 0 });
        (address, buffer)
    }

    pub fn send(
        &mut self,
        core: usize,
        socket: SocketId,
        bytes: &[u8],
        to: Address,
    ) -> io::Result<()> {
        let now = self.now;
        let to = self.cores[core].sockets[socket.index()].peer.unwrap_or(to);
        if SocketAddr::from(to).port() == 0 || self.happens(self.faults.send_error) {
            return Err(io::Error::from_raw_os_error(libc::EINVAL));
        }
        let sent = self.counted_length.is_none_or(|len| len == bytes.len()).then_some(now);
        self.traffic.sent += u64::from(sent.is_some());
        if self.samples.len() < SAMPLES {
            self.samples.push(bytes.to_vec());
        }
        let source = self.cores[core].sockets[socket.index()].address;
        let is_cut = self.faults.cut.is_some_and(|cut| cut.swallows(source, to, bytes.len(), now));
        let route = self.routes.get(&to).copied().filter(|_| !is_cut);
        let Some(route) = route.filter(|_| !self.happens(self.faults.loss)) else {
            self.traffic.lost += u64::from(sent.is_some());
            return Ok(());
        };
        let mut bytes = self.carry(bytes);
        if self.happens(self.faults.truncation) {
            bytes.pop();
        }
        if self.happens(self.faults.duplication) {
            self.enqueue(route, bytes.clone(), source, sent);
        }
        self.enqueue(route, bytes, source, sent);
        Ok(())
    }

    /// Sends a stranger's datagram to any socket.
    pub fn send_as_stranger(&mut self, bytes: &[u8]) {
        let core = self.rng.usize(..self.cores.len());
        let socket = SocketId(self.rng.u32(..self.cores[core].sockets.len() as u32));
        self.enqueue((core, socket), bytes.to_vec(), Address::default(), None);
    }

    fn enqueue(
        &mut self,
        (core, id): (usize, SocketId),
        bytes: Vec<u8>,
        from: Address,
        sent: Option<Nanos>,
    ) {
        let (dropped, held_up) =
            (self.happens(self.faults.drop), self.happens(self.faults.reordering));
        let core = &mut self.cores[core];
        let socket = &mut core.sockets[id.index()];
        if dropped || socket.room <= 0 {
            socket.drops += 1;
            self.traffic.dropped += u64::from(sent.is_some());
            return;
        }
        socket.room -= (bytes.len() + OVERHEAD) as isize;
        let extra = if held_up { self.rng.u64(..500_000) } else { 0 };
        let arrival = self.now + 5_000 + self.faults.delay + extra;
        self.serial += 1;
        let source = socket.sources.then_some(from);
        core.arrivals.insert((arrival, self.serial), Datagram { socket: id, bytes, source, sent });
    }

    pub fn next_arrival(&self, core: usize) -> Option<Nanos> {
        self.cores[core].arrivals.first_key_value().map(|(&(time, _), _)| time)
    }

    pub fn receive(&mut self, core: usize) -> Option<Datagram> {
        let (core, now) = (&mut self.cores[core], self.now);
        let datagram = core.arrivals.first_entry().filter(|first| first.key().0 <= now)?.remove();
        core.sockets[datagram.socket.index()].room += (datagram.bytes.len() + OVERHEAD) as isize;
        if let Some(sent) = datagram.sent {
            self.traffic.delivered += 1;
            self.traffic.under_way += now - sent;
        }
        Some(datagram)
    }

    pub fn connect(&mut self, to: SocketAddr) -> io::Result<usize> {
        self.wires.connect(to, &mut self.rng)
    }

    pub fn write(&mut self, end: usize, bytes: &[u8]) -> io::Result<usize> {
        if self.happens(self.faults.reset) {
            self.wires.cut(end);
        }
        let len = self.portion(bytes.len());
        let bytes = self.carry(&bytes[..len]);
        self.wires.write(end, &bytes, self.now)
    }

    /// How many of `len` bytes a read or a write moves.
    pub fn portion(&mut self, len: usize) -> usize {
        let most = len.min(1 << self.rng.u32(..20));
        if self.happens(self.faults.short_io) { self.rng.usize(1..=most) } else { len }
    }

    fn carry(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        if !bytes.is_empty() && self.happens(self.faults.corruption) {
            let bit = self.rng.usize(..8 * bytes.len());
            bytes[bit / 8] ^= 1 << (bit % 8);
        }
        bytes
    }

    fn happens(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.rng.f64() < probability
    }
}
