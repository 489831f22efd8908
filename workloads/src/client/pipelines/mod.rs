//! A generator over TCP, for requests of one size whose replies have that size and come in order.

mod connections;
mod dialer;
mod sizes;

use std::convert::Infallible;
use std::io;

pub(crate) use connections::{Pipelines, RETRY};
pub(crate) use dialer::{Dialer, any_port, explain};
use ringlab_engine::{Context, Nanos, Phase, StreamId, Worker};

use super::RequestId;

pub(crate) type Cx = Context<Infallible>;

/// What the bytes of requests and replies are.
pub trait Messages: Send + 'static {
    /// Of each request, and of each reply.
    fn size(&self) -> usize;

    /// Writes a request from `offset` on, as far as the stream takes it, and says how far that was.
    fn write(&mut self, id: RequestId, offset: usize, stream: StreamId, cx: &mut Cx) -> usize;

    /// Takes the part of a connection's reply that begins at `offset`, or says what is wrong with it.
    fn read(
        &mut self,
        connection: usize,
        id: RequestId,
        offset: usize,
        part: &[u8],
        cx: &mut Cx,
    ) -> Result<(), String>;
}

impl<M: Messages> Worker for Pipelines<M> {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        if phase == Phase::Warmup {
            self.load.start(cx);
        }
    }

    #[inline]
    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        self.receive(stream, bytes, cx);
        bytes.len()
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        self.resume(stream, cx);
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        self.note_loss(stream, None, cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, error: io::Error, cx: &mut Cx) {
        self.note_loss(stream, Some(&error), cx);
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let now = cx.now();
        self.expire(now, cx);
        let retry = self.reconnect(now, cx);
        self.issue(now, cx);
        self.load.end_turn(true, now, cx).into_iter().chain(retry).min()
    }

    fn is_drained(&self) -> bool {
        self.load.is_drained()
    }
}
