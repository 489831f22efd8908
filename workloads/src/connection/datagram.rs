//! Both ends of a protocol over UDP, where a datagram is a message and a reply names its request.

use super::{RequestCounter, RequestId, RequestResult};

/// Where a datagram is encoded in place.
pub trait DatagramSink {
    /// Sends `len` bytes, which `fill` must all overwrite.
    ///
    /// # Panics
    ///
    /// If `len` is more than both of the protocol's [`Sizes`](super::Sizes).
    fn send(&mut self, len: usize, fill: impl FnOnce(&mut [u8]));
}

/// One core's client end of a protocol over UDP.
pub trait DatagramRequester: Send + 'static {
    /// Sends a request as one datagram, which must carry `id`.
    fn send(&mut self, id: RequestId, sink: &mut impl DatagramSink);

    /// Gives the request that a datagram claims to answer, and how that ended or what is wrong.
    fn parse(&mut self, datagram: &[u8]) -> (RequestId, Result<RequestResult, &'static str>);

    /// Whether a datagram that names no request of this trial answers an earlier trial, which had
    /// the same port. If not, it is a mismatch.
    #[allow(unused_variables, reason = "the names document it")]
    fn is_stale(&self, datagram: &[u8], is_under_way: impl Fn(RequestId) -> bool) -> bool {
        false
    }
}

/// One core's server end of a protocol over UDP.
pub trait DatagramResponder: Send + 'static {
    /// Answers a request. What it sends goes back to the sender.
    fn on_datagram(&mut self, datagram: &[u8], io: &mut (impl DatagramSink + RequestCounter));
}
