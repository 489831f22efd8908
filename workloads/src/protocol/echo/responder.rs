//! The echo server: whatever comes in goes back.

use crate::connection::{
    DatagramResponder, DatagramSink, ProtocolError, RequestCounter, Responder, ServerIo,
};

/// One core of the echo server.
pub struct EchoResponder {
    /// Where it is unknown, each read counts as a request.
    request_size: Option<usize>,
    /// The bytes of the window, and those of them that have yet to make up a request.
    pub(super) echoed: u64,
    uncounted: usize,
}

impl EchoResponder {
    pub(super) fn new(request_size: Option<usize>) -> Self {
        Self { request_size, echoed: 0, uncounted: 0 }
    }

    #[inline]
    fn count(&mut self, len: usize, counter: &mut impl RequestCounter) {
        if !counter.is_measuring() {
            return;
        }
        self.echoed += len as u64;
        match self.request_size {
            Some(size) if len != size => {
                counter.count(((self.uncounted + len) / size) as u64);
                self.uncounted = (self.uncounted + len) % size;
            }
            _ => counter.count(1),
        }
    }
}

impl Responder for EchoResponder {
    type Connection = ();

    fn accept(&mut self, _: usize) {}

    #[inline]
    fn on_data(
        &mut self,
        (): &mut (),
        bytes: &[u8],
        io: &mut impl ServerIo,
    ) -> Result<usize, ProtocolError> {
        io.write(bytes);
        self.count(bytes.len(), io);
        Ok(bytes.len())
    }
}

impl DatagramResponder for EchoResponder {
    #[inline]
    fn on_datagram(&mut self, datagram: &[u8], io: &mut (impl DatagramSink + RequestCounter)) {
        io.send(datagram.len(), |reply| reply.copy_from_slice(datagram));
        self.count(datagram.len(), io);
    }
}
