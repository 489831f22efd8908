//! The `tokio` and `tokio-uring` backends: a task for each socket, and one for timers and mail.
//!
//! They use those crates as applications do, with their copies and allocations, so their figures
//! describe the crates and not the kernel interfaces under them.

mod conductor;
mod on_tokio;
mod on_tokio_uring;

use std::io;
use std::net::{SocketAddr, UdpSocket};

pub(crate) use on_tokio::Tokio;
pub(crate) use on_tokio_uring::TokioUring;

/// A runtime's UDP socket. Buffers pass by value, as a ring must own them.
trait AsyncUdp: Sized + 'static {
    fn adopt(socket: UdpSocket) -> io::Result<Self>;

    /// Gives a datagram's length, and its source at least if that is wanted.
    async fn receive(
        &self,
        buffer: Vec<u8>,
        source: bool,
    ) -> (io::Result<(usize, Option<SocketAddr>)>, Vec<u8>);

    /// Sends the first `len` bytes.
    async fn send(
        &self,
        buffer: Vec<u8>,
        len: usize,
        to: SocketAddr,
    ) -> (io::Result<usize>, Vec<u8>);
}
