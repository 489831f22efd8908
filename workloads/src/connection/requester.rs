//! The client's end of a protocol on a stream.

use ringlab_engine::Nanos;

use super::{ProtocolError, Sink};

/// Names a request, also after it has ended. Ids are unique within one core.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RequestId(pub(crate) u64);

impl RequestId {
    pub(crate) const SERIAL_BITS: u32 = 40;

    /// The id as it can travel on the wire.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0
    }

    /// Any bits may be given, as they may come from the network.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// A small index that no other request under way has, for keeping a request's state in a `Vec`.
    #[inline]
    pub fn slot(self) -> usize {
        (self.0 >> Self::SERIAL_BITS) as usize
    }

    /// How many requests its core had issued before it.
    #[inline]
    pub fn serial(self) -> u64 {
        self.0 & ((1 << Self::SERIAL_BITS) - 1)
    }
}

/// A request that is to be sent now.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Request {
    /// Its name.
    pub id: RequestId,
    /// Until the generator gives it up.
    pub time_left: Nanos,
    /// Whether it has been [sent before](ClientIo::resend).
    pub is_resent: bool,
}

/// How a request ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestResult {
    /// It counts in `ok`, and its latency is recorded.
    Good,
    /// The server turned it away.
    Rejected,
    /// The server answered with an error.
    Failed,
    /// The generator or the server gave it up.
    TimedOut,
}

/// Whether a connection can take another request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Capacity {
    /// It can.
    Now,
    /// It can't until more has come from the server.
    Later,
    /// It is to be replaced, and is closed once its requests have ended.
    Never,
}

/// How a connection ended unasked.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Loss<'a> {
    /// In words.
    pub cause: &'a str,
    /// Whether the server closed it in good order, so that all it sent has arrived.
    pub is_orderly: bool,
    /// What had come of a message that was still incomplete.
    pub unparsed: &'a [u8],
}

/// What a [`Requester`] can do with one connection.
///
/// Both ways to end a request give its latency, if it was due in the window and ended in time. A
/// protocol's own counts should cover just those requests.
pub trait ClientIo: Sink {
    /// Where replies come in order, the request that the next one answers. `None` means that it has
    /// timed out: its reply is still to be parsed and [ended](Self::end_next), and counts as late.
    fn next_in_order(&self) -> Option<RequestId>;

    /// Ends the request that the next reply in order answers.
    fn end_next(&mut self, result: RequestResult) -> Option<Nanos>;

    /// Ends a request, where replies name theirs.
    fn end(&mut self, id: RequestId, result: RequestResult) -> Option<Nanos>;

    /// Has a request started again, as the server has not processed it. Its latency runs on. Giving
    /// several is quickest from the newest to the oldest.
    fn resend(&mut self, id: RequestId);

    /// The same for all that are in flight on this connection.
    fn resend_all(&mut self) {
        while let Some(id) = self.next_in_order() {
            self.resend(id);
        }
    }

    /// Explains why requests fail. The first explanation becomes a warning.
    fn note_error(&mut self, explain: impl FnOnce() -> String);

    /// Fails the trial for a reply with wrong contents, and keeps the connection.
    fn mismatch(&mut self, how: &str);
}

/// One core's client end of a protocol: it encodes requests, and parses replies.
#[allow(unused_variables, reason = "the names document the events")]
pub trait Requester: Send + 'static {
    /// What it keeps for each connection.
    type Connection: Send + 'static;

    /// A connection is being opened. Requests may start on it at once.
    fn connect(&mut self) -> Self::Connection;

    /// Bytes that the kernel may read for as long as the core runs.
    #[doc(hidden)]
    fn constant(&self) -> Option<&'static [u8]> {
        None
    }

    /// Whether its handshake is complete.
    #[doc(hidden)]
    fn is_established(&self, connection: &Self::Connection) -> bool {
        true
    }

    /// Asked before each request, with the number of replies that are still to come, late ones
    /// included. `--pipeline` is kept without this.
    fn capacity(&mut self, connection: &mut Self::Connection, in_flight: usize) -> Capacity {
        Capacity::Now
    }

    /// Writes a request.
    fn start(
        &mut self,
        connection: &mut Self::Connection,
        request: Request,
        io: &mut impl ClientIo,
    );

    /// Parses a reply at the start of `bytes`, ends its request, and says how many bytes it took.
    /// It is called again for the rest. Taking none while the sink is full pauses the reading.
    fn on_data(
        &mut self,
        connection: &mut Self::Connection,
        bytes: &[u8],
        io: &mut impl ClientIo,
    ) -> Result<usize, ProtocolError>;

    /// Writes what it has held back. This follows every other event of a connection, or batch of them.
    fn flush(
        &mut self,
        connection: &mut Self::Connection,
        io: &mut impl ClientIo,
    ) -> Result<(), ProtocolError> {
        Ok(())
    }

    /// A request has timed out. Says whether it could be cancelled, so that no reply will come.
    fn cancel(&mut self, connection: &mut Self::Connection, id: RequestId) -> bool {
        false
    }

    /// A connection has ended unasked. The requests that this doesn't end or resend then fail.
    fn on_lost(&mut self, connection: Self::Connection, loss: Loss<'_>, io: &mut impl ClientIo) {}

    /// The generator has failed a request of the window after `latency`, for want of a connection.
    fn on_unanswered(&mut self, latency: Nanos) {}
}
