//! The server's end of a protocol on a stream.

use ringlab_engine::Nanos;

use super::{ProtocolError, Sink};

/// How a server does and counts its work.
pub trait RequestCounter {
    /// Counts requests that were served. The server's costs for each operation come from this.
    fn count(&mut self, requests: u64);

    /// Whether the window is open, outside of which nothing is counted.
    fn is_measuring(&self) -> bool;

    /// Keeps the core busy for this long, as a request's own work would.
    fn spend_cpu(&mut self, time: Nanos);
}

/// What a [`Responder`] can do with one connection.
pub trait ServerIo: Sink + RequestCounter {}

impl<T: Sink + RequestCounter> ServerIo for T {}

/// A step of a server's graceful drain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Drain {
    /// The server was told to stop, and takes no more connections.
    Begun,
    /// `--drain-timeout` has passed, so requests that are still under way must end. It may come twice.
    TimedOut,
}

/// One core's server end of a protocol: it parses requests, and encodes replies.
#[allow(unused_variables, reason = "the names document the events")]
pub trait Responder: Send + 'static {
    /// What it keeps for each connection.
    type Connection: Send + 'static;

    /// Whether clients write in order to read, as HTTP/2's do. Writing to a closed connection
    /// destroys its unread replies, so such a client is left to close first.
    const HAS_FLOW_CONTROL: bool = false;

    /// A connection has come in. No other open connection of this core has its `index`.
    fn accept(&mut self, index: usize) -> Self::Connection;

    /// Parses a request at the start of `bytes`, answers it, and says how many bytes it took. It is
    /// called again for the rest. What it writes before it gives an error is still sent.
    fn on_data(
        &mut self,
        connection: &mut Self::Connection,
        bytes: &[u8],
        io: &mut impl ServerIo,
    ) -> Result<usize, ProtocolError>;

    /// Writes what it has held back. This follows every other event of a connection, or batch of them.
    fn flush(
        &mut self,
        connection: &mut Self::Connection,
        io: &mut impl ServerIo,
    ) -> Result<(), ProtocolError> {
        Ok(())
    }

    /// Whether its handshake is complete, for which a client has 10 seconds.
    fn is_established(&self, connection: &Self::Connection) -> bool {
        true
    }

    /// A client has been silent for half of `--idle-timeout`. Says whether it is being pinged.
    fn keep_alive(&mut self, connection: &mut Self::Connection) -> bool {
        false
    }

    /// Asked again and again from the start of a drain, which was `elapsed` ago. Once it says yes,
    /// the connection is closed between two requests.
    fn may_close(&mut self, connection: &mut Self::Connection, elapsed: Nanos) -> bool {
        true
    }

    /// A connection takes no more requests. What this writes is still sent, if it can be.
    fn on_close(&mut self, connection: Self::Connection, io: &mut impl ServerIo) {}

    /// The drain has taken a step.
    fn on_drain(&mut self, step: Drain, now: Nanos) {}
}

/// The [`Responder`] of a protocol that has no server of its own. There is no value of it.
pub enum NoServer {}

impl Responder for NoServer {
    type Connection = ();

    fn accept(&mut self, _: usize) {}

    fn on_data(
        &mut self,
        (): &mut (),
        _: &[u8],
        _: &mut impl ServerIo,
    ) -> Result<usize, ProtocolError> {
        match *self {}
    }
}
