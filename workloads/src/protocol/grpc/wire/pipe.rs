//! The bytes between `h2` and a connection, bounded both ways.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::connection::Sink;

/// The most bytes that wait in each direction.
const CAPACITY: usize = 64 << 10;

#[derive(Default)]
struct Buffers {
    input: BytesMut,
    output: BytesMut,
    /// Whether `h2` keeps bytes that didn't fit.
    is_output_paused: bool,
}

/// The protocol's end. It wakes nobody, so after each event of its connection, and after each batch
/// of sends:
///
/// ```text
/// loop { poll h2's connection; if !pipe.flush(sink) { break } }
/// ```
pub(crate) struct Pipe(Arc<Mutex<Buffers>>);

/// The end that `h2` is given. Its input never ends: when the peer closes, drop the connection.
pub(crate) struct Transport(Pipe);

impl Pipe {
    pub fn new() -> (Self, Transport) {
        let buffers = Arc::default();
        (Self(Arc::clone(&buffers)), Transport(Self(buffers)))
    }

    /// Takes what fits of the peer's bytes. `h2` reads them all unless the sink is full.
    pub fn feed(&self, bytes: &[u8]) -> usize {
        fill(&mut self.buffers().input, bytes)
    }

    /// Writes what `h2` has sent, unless the sink is full. Says whether `h2` has more to send.
    #[must_use]
    pub fn flush(&self, sink: &mut impl Sink) -> bool {
        !sink.is_full() && self.empty_into(sink)
    }

    /// The same, however full the sink is.
    pub fn empty_into(&self, sink: &mut impl Sink) -> bool {
        let buffers = &mut *self.buffers();
        if !buffers.output.is_empty() {
            sink.write(&buffers.output);
            buffers.output.clear();
        }
        std::mem::take(&mut buffers.is_output_paused)
    }

    /// Only one thread has both ends. The lock is there because a worker has to be `Send`.
    fn buffers(&self) -> MutexGuard<'_, Buffers> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn fill(buffer: &mut BytesMut, bytes: &[u8]) -> usize {
    let taken = bytes.len().min(CAPACITY - buffer.len());
    buffer.extend_from_slice(&bytes[..taken]);
    taken
}

fn discard(buffer: &mut BytesMut, len: usize) {
    // Clearing keeps the same bytes in use, and so in the cache.
    if len == buffer.len() { buffer.clear() } else { buffer.advance(len) }
}

impl AsyncRead for Transport {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let buffers = &mut *self.0.buffers();
        if buffers.input.is_empty() {
            return Poll::Pending;
        }
        let len = buffers.input.len().min(into.remaining());
        into.put_slice(&buffers.input[..len]);
        discard(&mut buffers.input, len);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Transport {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let buffers = &mut *self.0.buffers();
        let taken = fill(&mut buffers.output, bytes);
        if taken == 0 && !bytes.is_empty() {
            buffers.is_output_paused = true;
            return Poll::Pending;
        }
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The generator or the server closes the connection, once `h2` has ended.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
