//! One core's part of a workload, and what every backend promises it.

use std::io;

use crate::{Address, Context, Nanos, Phase, SocketId, StreamId};

/// A received datagram, borrowed for the length of one call.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Datagram<'a> {
    /// Where it arrived.
    pub socket: SocketId,
    /// Its bytes, which may be none, and are at most [`Limits::datagram_size`](crate::Limits::datagram_size).
    pub bytes: &'a [u8],
    /// Whether it was longer than that, and the rest is gone.
    pub truncated: bool,
    /// Its sender, if the socket was opened to learn that.
    pub source: Option<&'a Address>,
}

/// One core's part of a workload: a state machine that does no I/O.
///
/// Every backend keeps this contract, and the simulator uses all the freedom that it leaves.
///
/// - Work comes in turns: new phases, then mail, then what happened on sockets, then
///   [`end_turn`](Self::end_turn). A turn may be empty, and may come before any deadline.
/// - Each phase is announced once and in order, even one of no length. The first precedes every
///   other call, and follows the opening of every core's sockets.
/// - An accepted send is handed to the kernel without waiting for further sends, or is reported to
///   [`on_send_error`](Self::on_send_error). Datagrams may be lost, duplicated or reordered.
/// - After a send was refused, another turn follows as soon as there is room.
/// - Mail is never lost, and that of one sender arrives in order.
/// - A turn follows each deadline, never early and as soon as the backend's timers allow.
/// - A stream's bytes arrive in order, cut anywhere. Its end comes after the last of them, and
///   closes nothing. A reset is noticed only while the stream is read or written.
/// - Written bytes are handed to the kernel without waiting for more.
/// - A core stops once its worker is drained and all its datagrams have left. Its sockets and
///   streams close then, with whatever is still queued on streams.
///
/// An event that a worker has no method for is ignored.
#[allow(unused_variables, reason = "the names document the events")]
pub trait Worker: Send + 'static {
    /// What workers send to each other.
    type Mail: Send + 'static;

    /// A phase has begun.
    fn on_phase(&mut self, phase: Phase, cx: &mut Context<Self::Mail>) {}

    /// A datagram has arrived.
    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Context<Self::Mail>) {}

    /// The kernel has dropped `count` more datagrams that were meant for `socket`. A full buffer is
    /// noticed within about 10 ms of being read.
    fn on_dropped(&mut self, socket: SocketId, count: u64, cx: &mut Context<Self::Mail>) {}

    /// The kernel refused a datagram, which was not sent. On a socket with a peer this may also be
    /// the network's answer to an earlier one.
    fn on_send_error(&mut self, socket: SocketId, error: io::Error, cx: &mut Context<Self::Mail>) {}

    /// A connection has come in.
    fn on_accept(&mut self, stream: StreamId, cx: &mut Context<Self::Mail>) {}

    /// A [`Context::connect`] has succeeded.
    fn on_connect(&mut self, stream: StreamId, cx: &mut Context<Self::Mail>) {}

    /// Bytes have arrived. Says how many were taken. Leaving some pauses the stream's reading, and
    /// they are offered again after [`Context::resume`].
    fn on_stream_data(
        &mut self,
        stream: StreamId,
        bytes: &[u8],
        cx: &mut Context<Self::Mail>,
    ) -> usize {
        bytes.len()
    }

    /// The peer will send no more. The stream can still be written, and has yet to be closed.
    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Context<Self::Mail>) {}

    /// A stream that took only a part of a write has room again.
    fn on_writable(&mut self, stream: StreamId, cx: &mut Context<Self::Mail>) {}

    /// A stream could not connect, or was reset. It is closed.
    fn on_stream_error(
        &mut self,
        stream: StreamId,
        error: io::Error,
        cx: &mut Context<Self::Mail>,
    ) {
    }

    /// Mail has come from a worker.
    fn on_mail(&mut self, mail: Self::Mail, cx: &mut Context<Self::Mail>) {}

    /// Ends a turn: does whatever is due, and names the earliest time that needs another turn.
    fn end_turn(&mut self, cx: &mut Context<Self::Mail>) -> Option<Nanos>;

    /// Whether the trial may start. With [`Limits::prepares`](crate::Limits), it is asked after each
    /// turn until it says so.
    #[doc(hidden)]
    fn is_prepared(&self) -> bool {
        true
    }

    /// Whether nothing more can arrive. Asked after each turn of the drain.
    fn is_drained(&self) -> bool;
}
