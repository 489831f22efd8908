//! The request that tells whether an outside server has begun to answer.

use std::ops::Range;

use ringlab_engine::host::Transport;
use ringlab_engine::{Error, FirstRequest, Nanos, Ready, Result};

use crate::connection::{
    Capacity, ClientIo, Clock, DatagramRequester, Request, RequestId, RequestResult, Requester,
    Sink,
};

const TIME_LEFT: Nanos = 1_000_000_000;

/// What a new connection sends, with one request if it may start that at once.
pub(crate) fn over_tcp(mut requester: impl Requester) -> Result<FirstRequest> {
    let (mut connection, mut sent) = (requester.connect(), Recording(Vec::new()));
    if requester.capacity(&mut connection, 0) == Capacity::Now {
        let request = Request { id: RequestId::default(), time_left: TIME_LEFT, is_resent: false };
        requester.start(&mut connection, request, &mut sent);
    }
    requester
        .flush(&mut connection, &mut sent)
        .map_err(|error| Error::Failed(format!("could not make a first request: {error:?}")))?;
    Ok(FirstRequest { transport: Transport::Tcp, bytes: sent.0 })
}

pub(crate) fn over_udp(mut requester: impl DatagramRequester) -> FirstRequest {
    let mut bytes = Vec::new();
    requester.send(RequestId::default(), &mut bytes);
    FirstRequest { transport: Transport::Udp, bytes }
}

/// A connection that keeps what is written, and on which nothing arrives.
pub(crate) struct Recording(pub Vec<u8>);

impl Clock for Recording {
    fn now(&self) -> Nanos {
        Ready::now()
    }

    fn window(&self) -> Range<Nanos> {
        Nanos::MAX..Nanos::MAX
    }
}

impl Sink for Recording {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn is_full(&self) -> bool {
        false
    }
}

impl ClientIo for Recording {
    fn next_in_order(&self) -> Option<RequestId> {
        None
    }

    fn end_next(&mut self, _: RequestResult) -> Option<Nanos> {
        None
    }

    fn end(&mut self, _: RequestId, _: RequestResult) -> Option<Nanos> {
        None
    }

    fn resend(&mut self, _: RequestId) {}

    fn note_error(&mut self, _: impl FnOnce() -> String) {}

    fn mismatch(&mut self, _: &str) {}
}
