//! The bytes between `h2` and one of the reactor's streams, bounded both ways.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll};

use bytes::{Buf, BytesMut};
use ringlab_engine::{Context, StreamId};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The most bytes that wait in each direction.
const CAPACITY: usize = 64 << 10;

#[derive(Default)]
struct Buffers {
    input: BytesMut,
    output: BytesMut,
    /// Whether the reactor keeps bytes that didn't fit.
    is_input_paused: bool,
    /// Whether `h2` keeps bytes that didn't fit.
    is_output_paused: bool,
    written: u64,
}

/// The worker's end. It wakes nobody, so after each event of its stream, `on_writable` too, and
/// after each batch of sends:
///
/// ```text
/// loop { poll h2's connection; if !pipe.flush(stream, cx) { break } }
/// ```
pub(crate) struct Pipe(Arc<Mutex<Buffers>>);

/// The end that `h2` is given. Its input never ends: at `on_stream_end`, drop the connection.
pub(crate) struct Transport(Pipe);

impl Pipe {
    pub fn new() -> (Self, Transport) {
        let buffers = Arc::default();
        (Self(Arc::clone(&buffers)), Transport(Self(buffers)))
    }

    /// Takes what fits of the bytes of `on_stream_data`, which is to return this count.
    pub fn feed(&self, bytes: &[u8]) -> usize {
        let buffers = &mut *self.buffers();
        let taken = fill(&mut buffers.input, bytes);
        buffers.is_input_paused = taken < bytes.len();
        taken
    }

    /// Writes what `h2` has sent, and resumes a paused input that has room again. Says whether
    /// `h2` has more to send and now has room for it.
    #[must_use]
    pub fn flush<M>(&self, stream: StreamId, cx: &mut Context<M>) -> bool {
        let buffers = &mut *self.buffers();
        if buffers.is_input_paused && buffers.input.len() < CAPACITY {
            buffers.is_input_paused = false;
            cx.resume(stream);
        }
        if buffers.output.is_empty() {
            return false;
        }
        let written = cx.write(stream, &buffers.output);
        discard(&mut buffers.output, written);
        buffers.written += written as u64;
        written > 0 && std::mem::take(&mut buffers.is_output_paused)
    }

    /// Whether the reactor has all that `h2` has sent, so that closing the stream loses nothing.
    pub fn is_flushed(&self) -> bool {
        self.buffers().output.is_empty()
    }

    /// How many bytes the reactor has taken so far.
    pub fn written(&self) -> u64 {
        self.buffers().written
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

    /// The worker closes the stream, once the connection has ended and the pipe is flushed.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
