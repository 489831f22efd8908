//! What a worker may do before the clock starts: open its sockets.

use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::sys::socket::Sharing;
use crate::{Limits, Pattern, Result, StreamId, UdpOptions, UnixPath};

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

/// Where sockets come from: the kernel, or the simulator.
pub(crate) trait Network {
    /// Gives the socket's address and the size of its buffer.
    fn bind_udp(&mut self, options: &UdpOptions, sharing: Sharing) -> Result<(SocketAddr, usize)>;
    fn listen(&mut self, address: SocketAddr, sharing: Sharing) -> Result<SocketAddr>;
    /// Makes all `count` connections or none, with at most `window` handshakes at a time.
    fn connect(
        &mut self,
        to: SocketAddr,
        count: usize,
        window: usize,
        timeout: Duration,
    ) -> io::Result<()>;
    fn listen_unix(&mut self, path: &UnixPath) -> Result<()>;
    fn connect_unix(&mut self, to: &UnixPath, count: usize, timeout: Duration) -> io::Result<()>;
}

/// A port that all cores listen or receive on together.
#[derive(Debug)]
pub struct SharedPort(Mutex<(SocketAddr, Sharing)>);

impl SharedPort {
    /// With port 0, the first core that opens it gets one from the kernel.
    pub fn new(address: SocketAddr) -> Self {
        Self(Mutex::new((address, Sharing::First)))
    }

    /// The address, which has its real port once a core has opened it.
    pub fn address(&self) -> SocketAddr {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).0
    }

    /// `open` binds a socket, and gives its real address.
    fn open(&self, open: impl FnOnce(SocketAddr, Sharing) -> Result<SocketAddr>) -> Result<()> {
        let mut port = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *port = (open(port.0, port.1)?, Sharing::Later);
        Ok(())
    }
}

/// What a core has opened.
pub(crate) struct Opened {
    pub core: usize,
    /// How many streams it may have.
    pub streams: usize,
    pub sockets: Vec<UdpSocketInfo>,
    pub connections: usize,
    pub pattern: Pattern,
}

/// A core that is being set up.
pub struct Setup<'a> {
    cores: usize,
    network: &'a mut dyn Network,
    pub(crate) opened: Opened,
}

impl<'a> Setup<'a> {
    pub(crate) fn new(
        core: usize,
        cores: usize,
        limits: &Limits,
        network: &'a mut dyn Network,
    ) -> Self {
        let streams = limits.streams.div_ceil(cores);
        let (sockets, pattern) = (Vec::new(), Pattern::default());
        Self { cores, network, opened: Opened { core, streams, sockets, connections: 0, pattern } }
    }

    /// This core's number, from 0.
    pub fn core(&self) -> usize {
        self.opened.core
    }

    /// How many streams this core can have at once.
    pub fn streams(&self) -> usize {
        self.opened.streams
    }

    /// Opens a UDP socket on this core.
    pub fn open_udp(&mut self, options: &UdpOptions) -> Result<UdpSocketInfo> {
        self.bind(options, Sharing::Alone)
    }

    /// Opens a UDP socket on `port`, in place of the options' address. The kernel shares the
    /// senders out among the cores by a hash.
    pub fn share_udp(&mut self, port: &SharedPort, options: &UdpOptions) -> Result<UdpSocketInfo> {
        let index = self.opened.sockets.len();
        port.open(|address, sharing| {
            Ok(self.bind(&UdpOptions { address, ..*options }, sharing)?.address)
        })?;
        Ok(self.opened.sockets[index])
    }

    fn bind(&mut self, options: &UdpOptions, sharing: Sharing) -> Result<UdpSocketInfo> {
        let (address, receive_buffer) = self.network.bind_udp(options, sharing)?;
        let id = SocketId(self.opened.sockets.len() as u32);
        self.opened.sockets.push(UdpSocketInfo { id, address, receive_buffer });
        Ok(self.opened.sockets[id.index()])
    }

    /// Listens for TCP connections, which are spread evenly over all cores. Every core must do
    /// so. A core's own connects count among its [`streams`](Self::streams) too, and a connection
    /// that finds its core full is closed.
    pub fn listen(&mut self, port: &SharedPort) -> Result<()> {
        port.open(|address, sharing| self.network.listen(address, sharing))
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
        let window = (HANDSHAKES / self.cores).max(1);
        self.add_streams(count, |network| network.connect(to, count, window, timeout))
    }

    /// Like [`listen`](Self::listen) for a Unix socket. Its name can't be shared, so the first core
    /// accepts for all.
    #[doc(hidden)]
    pub fn listen_unix(&mut self, path: &UnixPath) -> Result<()> {
        if self.core() == 0 { self.network.listen_unix(path) } else { Ok(()) }
    }

    /// Like [`connect_all`](Self::connect_all) for a Unix socket, to which
    /// [`Context::connect`](crate::Context::connect) then goes with `Address::PEER`.
    #[doc(hidden)]
    pub fn connect_unix(
        &mut self,
        to: &UnixPath,
        count: usize,
        timeout: Duration,
    ) -> io::Result<Vec<StreamId>> {
        self.add_streams(count, |network| network.connect_unix(to, count, timeout))
    }

    /// Sets what [`Context::write_pattern`](crate::Context::write_pattern) sends.
    #[doc(hidden)]
    pub fn set_pattern(&mut self, pattern: Pattern) {
        self.opened.pattern = pattern;
    }

    fn add_streams(
        &mut self,
        count: usize,
        connect: impl FnOnce(&mut dyn Network) -> io::Result<()>,
    ) -> io::Result<Vec<StreamId>> {
        let first = self.opened.connections;
        assert!(count <= self.opened.streams - first, "more streams than the workload's limit");
        connect(self.network)?;
        self.opened.connections += count;
        Ok((first..first + count).map(StreamId::first_at).collect())
    }
}
