//! What a protocol implements, and what it is given: bytes in, bytes out, and nothing else.
//!
//! A protocol never sees a socket or a `Context`. So the one generator and the one server can drive
//! any protocol, and a layer such as TLS can wrap one.

mod buffers;
mod datagram;
mod requester;
mod responder;
pub(crate) mod stranger;

use std::io::{Read, Write};
use std::ops::Range;

pub(crate) use buffers::{Output, Reassembly};
pub use datagram::{DatagramRequester, DatagramResponder, DatagramSink};
pub use requester::{Capacity, ClientIo, Loss, Request, RequestId, RequestResult, Requester};
pub use responder::{Drain, NoServer, RequestCounter, Responder, ServerIo};
use ringlab_engine::{Context, Nanos};

/// Why a parser took no message. All but the first end the connection.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProtocolError {
    /// The bytes are only the start of a message. They come again, with more behind them.
    Incomplete,
    /// The peer broke the protocol in this way, which fails a trial.
    Invalid(String),
    /// The protocol itself has ended the connection, for this reason.
    Closed(String),
    /// The peer speaks something else, so the trial fails at once.
    WrongProtocol(String),
}

/// The usual size of a request and of a reply, in bytes. Buffers are sized from these.
///
/// On a stream a message may be larger: up to 16 MiB, or twice this size if that is more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sizes {
    /// Of a request.
    pub request: usize,
    /// Of a reply.
    pub reply: usize,
}

/// The time of a trial, which is virtual in the simulator.
pub trait Clock {
    /// Reads the clock.
    fn now(&self) -> Nanos;

    /// The measuring window. An edge that is not known yet is `Nanos::MAX`.
    fn window(&self) -> Range<Nanos>;
}

impl<M> Clock for Context<M> {
    #[inline]
    fn now(&self) -> Nanos {
        Context::now(self)
    }

    #[inline]
    fn window(&self) -> Range<Nanos> {
        Context::window(self)
    }
}

/// A connection that blocks, for what a generator does before its load.
pub trait Link: Read + Write {}

impl<T: Read + Write> Link for T {}

/// The sending half of a connection.
pub trait Sink: Clock {
    /// Sends all of `bytes`. What the connection has no room for waits in memory.
    fn write(&mut self, bytes: &[u8]);

    /// The same, but with no copy if they lie in the requester's [constant](Requester::constant).
    #[doc(hidden)]
    fn write_constant(&mut self, bytes: &'static [u8]) {
        self.write(bytes);
    }

    /// Whether bytes wait for room. No request starts and no request is read until they have left,
    /// so only a protocol that writes of its own accord needs to ask.
    fn is_full(&self) -> bool;
}
