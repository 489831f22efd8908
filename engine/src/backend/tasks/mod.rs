//! The `tokio` and `tokio-uring` backends: a task for each socket, and one for timers and mail.
//!
//! They use those crates as applications do, with their copies and allocations, so their figures
//! describe the crates and not the kernel interfaces under them.

mod conductor;
mod datagrams;
mod on_tokio;
mod on_tokio_uring;
mod streams;
mod wildcard;

use std::cell::Ref;
use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{BorrowedFd, OwnedFd};

pub(crate) use on_tokio::Tokio;
pub(crate) use on_tokio_uring::TokioUring;

/// The sockets of a runtime. Buffers pass by value, as a ring must own them.
trait Runtime: 'static {
    type Udp: AsyncUdp;
    type Tcp: AsyncTcp;

    /// What to tell whoever serves on a wildcard address, if the runtime is not itself there.
    const WILDCARD_ALERT: Option<&str> = None;
}

trait AsyncUdp: Sized + 'static {
    fn adopt(socket: UdpSocket) -> io::Result<Self>;

    /// Gives a datagram's length, and its source at least if that is wanted.
    async fn receive(
        &self,
        buffer: Vec<u8>,
        source: bool,
    ) -> (io::Result<(usize, Option<SocketAddr>)>, Vec<u8>);

    /// Sends the first `len` bytes, to the socket's peer if there is no address.
    async fn send(
        &self,
        buffer: Vec<u8>,
        len: usize,
        to: Option<SocketAddr>,
    ) -> (io::Result<usize>, Vec<u8>);
}

trait AsyncTcp: Sized + 'static {
    type Listener: 'static;

    fn listen(listener: TcpListener) -> io::Result<Self::Listener>;
    async fn accept(listener: &Self::Listener) -> io::Result<Self>;
    async fn connect(to: SocketAddr) -> io::Result<Self>;
    fn adopt(connection: OwnedFd) -> io::Result<Self>;
    fn into_fd(self) -> io::Result<OwnedFd>;
    fn with_fd<T>(&self, action: impl FnOnce(BorrowedFd<'_>) -> T) -> T;

    async fn read(&self, buffer: Vec<u8>) -> (io::Result<usize>, Vec<u8>);

    /// Writes some of what `unsent` shows, which can't be held across a wait.
    async fn write<'a>(
        &self,
        unsent: impl Fn() -> Ref<'a, [u8]>,
        copy: &mut Vec<u8>,
    ) -> io::Result<usize>;

    /// Ends reads and writes whose futures were dropped, if that doesn't end them.
    fn interrupt(&self, _was_writing: bool) {}
}
