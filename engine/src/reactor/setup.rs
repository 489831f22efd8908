//! What a worker may do before the clock starts: open its sockets.

use std::net::SocketAddr;

use crate::Result;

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
    /// Whether datagrams come with their sender's address, which has a cost.
    pub sources: bool,
}

impl UdpOptions {
    /// The kernel's default buffer, and no sources.
    pub fn new(address: SocketAddr) -> Self {
        Self { address, receive_buffer: None, sources: false }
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

/// Binds a socket, and returns its address and the size of its buffer.
type Bind<'a> = dyn FnMut(&UdpOptions) -> Result<(SocketAddr, usize)> + 'a;

/// A core that is being set up.
pub struct Setup<'a> {
    core: usize,
    bind: &'a mut Bind<'a>,
    pub(crate) sockets: Vec<UdpSocketInfo>,
}

impl<'a> Setup<'a> {
    pub(crate) fn new(core: usize, bind: &'a mut Bind<'a>) -> Self {
        Self { core, bind, sockets: Vec::new() }
    }

    /// This core's number, from 0.
    pub fn core(&self) -> usize {
        self.core
    }

    /// Opens a UDP socket on this core.
    pub fn open_udp(&mut self, options: &UdpOptions) -> Result<UdpSocketInfo> {
        let (address, receive_buffer) = (self.bind)(options)?;
        let id = SocketId(self.sockets.len() as u32);
        let info = UdpSocketInfo { id, address, receive_buffer };
        self.sockets.push(info);
        Ok(info)
    }
}
