//! What the tasks need of a runtime's sockets.

use std::cell::Ref;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{BorrowedFd, OwnedFd};

use socket2::{SockAddr, Socket};

use crate::sys::control::SendControl;
use crate::sys::stream::StreamSockets;

/// Buffers pass by value and come back with the result, as a ring must own them.
pub(super) type WithBuffer<T> = (io::Result<T>, Vec<u8>);

/// A datagram's length, and its source at least if that is wanted.
pub(super) type Received = (usize, Option<SocketAddr>);

pub(super) trait Runtime: 'static {
    type Udp: AsyncUdp;
    type Tcp: AsyncTcp;

    /// The alert for a server on a wildcard address, if UDP bypasses the runtime there.
    const WILDCARD_ALERT: Option<&str> = None;
}

pub(super) trait AsyncUdp: Sized + 'static {
    fn adopt(socket: UdpSocket) -> io::Result<Self>;

    async fn receive(&self, buffer: Vec<u8>, source: bool) -> WithBuffer<Received>;

    /// Sends the first `len` bytes, to the socket's peer if there is no address.
    async fn send(&self, buffer: Vec<u8>, len: usize, to: Option<SocketAddr>) -> WithBuffer<usize>;

    /// The same with control messages.
    async fn send_with_control(
        &self,
        buffer: Vec<u8>,
        len: usize,
        to: Option<SocketAddr>,
        control: SendControl,
    ) -> WithBuffer<usize>;
}

pub(super) trait AsyncTcp: Sized + 'static {
    type Listener: 'static;

    fn listen(listener: Socket) -> io::Result<Self::Listener>;
    async fn accept(listener: &Self::Listener) -> io::Result<Self>;
    async fn connect(sockets: &StreamSockets, to: &SockAddr) -> io::Result<Self>;
    fn adopt(connection: OwnedFd) -> io::Result<Self>;
    fn into_fd(self) -> io::Result<OwnedFd>;
    fn fd(&self) -> BorrowedFd<'_>;

    async fn read(&self, buffer: Vec<u8>) -> WithBuffer<usize>;

    /// Writes some of what `unsent` shows, which can't be held across a wait.
    async fn write<'a>(
        &self,
        unsent: impl Fn() -> Ref<'a, [u8]>,
        copy: &mut Vec<u8>,
    ) -> io::Result<usize>;

    /// The same for bytes that never change.
    async fn write_constant(&self, bytes: &'static [u8]) -> io::Result<usize>;

    /// Ends reads and writes whose futures were dropped, if that doesn't end them.
    fn interrupt(&self, _was_writing: bool) {}
}
