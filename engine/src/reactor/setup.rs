//! What a worker may do before the clock starts: open its sockets.

use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::{Result, StreamId};

/// The handshakes that all cores together have under way: half of a common listen backlog.
const HANDSHAKES: usize = 64;

/// One of a core's sockets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SocketId(pub(crate) u32);

impl SocketId {
    /// How many sockets its core had opened before it.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How to open a UDP socket.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct UdpOptions {
    /// Where to bind it. Port 0 lets the kernel pick.
    pub address: SocketAddr,
    /// What to ask for as `SO_RCVBUF`, in place of the kernel's default.
    pub receive_buffer: Option<usize>,
    /// Whether datagrams come with their sender's address, which has a cost. On a wildcard address,
    /// what [`on_datagram`](crate::Worker::on_datagram) sends back to the sender then leaves from
    /// the address that was asked.
    pub sources: bool,
    /// The only address to hear from, and to send to as [`Address::PEER`](crate::Address::PEER).
    pub peer: Option<SocketAddr>,
}

impl UdpOptions {
    /// The kernel's default buffer, no sources and no peer.
    pub fn new(address: SocketAddr) -> Self {
        Self { address, receive_buffer: None, sources: false, peer: None }
    }

    /// Whether the socket may answer, and has more than one address to answer from.
    pub(crate) fn needs_packet_info(&self) -> bool {
        self.sources && self.peer.is_none() && self.address.ip().to_canonical().is_unspecified()
    }
}

/// An open UDP socket.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct UdpSocketInfo {
    /// Its name in events and sends.
    pub id: SocketId,
    /// The address that it really has.
    pub address: SocketAddr,
    /// The buffer that it really has. Linux doubles what it grants, to hold its own overhead.
    pub receive_buffer: usize,
}

/// Where sockets come from: the kernel, or the simulator. `joins` says whether a socket of a shared
/// port comes after the first.
pub(crate) trait Network {
    /// Gives the socket's address and the size of its buffer.
    fn bind_udp(
        &mut self,
        options: &UdpOptions,
        joins: Option<bool>,
    ) -> Result<(SocketAddr, usize)>;
    fn listen(&mut self, address: SocketAddr, joins: bool) -> Result<SocketAddr>;
    /// Makes all `count` connections or none, with at most `window` handshakes at a time.
    fn connect(
        &mut self,
        to: SocketAddr,
        count: usize,
        window: usize,
        timeout: Duration,
    ) -> io::Result<()>;
}

/// A port that all cores listen or receive on together.
#[derive(Debug)]
pub struct SharedPort(Mutex<(SocketAddr, bool)>);

impl SharedPort {
    /// With port 0, the first core that opens it gets one from the kernel.
    pub fn new(address: SocketAddr) -> Self {
        Self(Mutex::new((address, false)))
    }

    /// The address, which has its real port once a core has opened it.
    pub fn address(&self) -> SocketAddr {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).0
    }

    fn open<T>(&self, open: impl FnOnce(SocketAddr, bool) -> Result<(SocketAddr, T)>) -> Result<T> {
        let (address, is_open) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let opened;
        (*address, opened) = open(*address, *is_open)?;
        *is_open = true;
        Ok(opened)
    }
}

/// What a core has opened.
#[derive(Default)]
pub(crate) struct Opened {
    pub sockets: Vec<UdpSocketInfo>,
    pub connections: usize,
}

/// A core that is being set up.
pub struct Setup<'a> {
    core: usize,
    cores: usize,
    streams: usize,
    network: &'a mut dyn Network,
    pub(crate) opened: Opened,
}

impl<'a> Setup<'a> {
    pub(crate) fn new(
        core: usize,
        cores: usize,
        streams: usize,
        network: &'a mut dyn Network,
    ) -> Self {
        Self { core, cores, streams, network, opened: Opened::default() }
    }

    /// This core's number, from 0.
    pub fn core(&self) -> usize {
        self.core
    }

    /// How many streams this core can have at once.
    pub fn streams(&self) -> usize {
        self.streams
    }

    /// Opens a UDP socket on this core.
    pub fn open_udp(&mut self, options: &UdpOptions) -> Result<UdpSocketInfo> {
        let bound = self.network.bind_udp(options, None)?;
        Ok(self.add(bound))
    }

    /// Opens a UDP socket on `port`, in place of the options' address. The kernel shares the
    /// senders out among the cores by a hash.
    pub fn share_udp(&mut self, port: &SharedPort, options: &UdpOptions) -> Result<UdpSocketInfo> {
        let bound = port.open(|address, joins| {
            let bound = self.network.bind_udp(&UdpOptions { address, ..*options }, Some(joins))?;
            Ok((bound.0, bound))
        })?;
        Ok(self.add(bound))
    }

    fn add(&mut self, (address, receive_buffer): (SocketAddr, usize)) -> UdpSocketInfo {
        let id = SocketId(self.opened.sockets.len() as u32);
        self.opened.sockets.push(UdpSocketInfo { id, address, receive_buffer });
        self.opened.sockets[id.index()]
    }

    /// Listens for TCP connections, which are spread evenly over all cores. Every core must do
    /// so. A core's own connects count among its [`streams`](Self::streams) too, and a connection
    /// that finds its core full is closed.
    pub fn listen(&mut self, port: &SharedPort) -> Result<()> {
        port.open(|address, joins| Ok((self.network.listen(address, joins)?, ())))
    }

    /// Makes a TCP connection, and waits for it. The stream is open from the first phase on.
    ///
    /// # Panics
    ///
    /// If the core has all its [`streams`](Self::streams) already.
    pub fn connect(&mut self, to: SocketAddr, timeout: Duration) -> io::Result<StreamId> {
        Ok(self.connect_all(to, 1, timeout)?[0])
    }

    /// Like [`connect`](Self::connect) for `count` connections, several of which are under way at
    /// a time. `timeout` is for each. If one fails, none is kept.
    #[doc(hidden)]
    pub fn connect_all(
        &mut self,
        to: SocketAddr,
        count: usize,
        timeout: Duration,
    ) -> io::Result<Vec<StreamId>> {
        let first = self.opened.connections;
        assert!(count <= self.streams - first, "more streams than the workload's limit");
        self.network.connect(to, count, (HANDSHAKES / self.cores).max(1), timeout)?;
        self.opened.connections += count;
        Ok((first..first + count).map(StreamId::first_at).collect())
    }
}
