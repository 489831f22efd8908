//! A connection that is only bytes, for testing a parser however its input is cut.

use std::ops::Range;

use ringlab_engine::Nanos;

use crate::connection::{
    ClientIo, Clock, ProtocolError, Reassembly, RequestCounter, RequestId, RequestResult, Sink,
};

/// All that a protocol has done.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Mock {
    pub written: Vec<u8>,
    pub results: Vec<RequestResult>,
    pub requests: u64,
    pub mismatches: u64,
    pub has_failed: bool,
}

impl Mock {
    /// Gives `parse` the chunks in turn, up to its first error.
    pub fn feed<'a>(
        &mut self,
        chunks: impl IntoIterator<Item = &'a [u8]>,
        mut parse: impl FnMut(&[u8], &mut Self) -> Result<usize, ProtocolError>,
    ) {
        let mut input = Reassembly::default();
        for mut chunk in chunks {
            while !chunk.is_empty() && !self.has_failed {
                match input.parse(chunk, 0, self, &mut parse) {
                    Ok(taken) => chunk = &chunk[taken.expect("there is always room")..],
                    Err(_) => self.has_failed = true,
                }
            }
        }
    }
}

/// The ways to cut `bytes`: at each byte, and at all.
#[cfg(test)]
pub(super) fn cuts(bytes: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    let in_two = (0..bytes.len()).map(|at| vec![&bytes[..at], &bytes[at..]]);
    in_two.chain([bytes.chunks(1).collect()])
}

impl Clock for Mock {
    fn now(&self) -> Nanos {
        0
    }

    fn window(&self) -> Range<Nanos> {
        0..Nanos::MAX
    }
}

impl Sink for Mock {
    fn write(&mut self, bytes: &[u8]) {
        self.written.extend_from_slice(bytes);
    }

    fn is_full(&self) -> bool {
        false
    }
}

impl RequestCounter for Mock {
    fn count(&mut self, requests: u64) {
        self.requests += requests;
    }

    fn is_measuring(&self) -> bool {
        true
    }

    fn spend_cpu(&mut self, _: Nanos) {}
}

impl ClientIo for Mock {
    fn next_in_order(&self) -> Option<RequestId> {
        Some(RequestId::default())
    }

    fn end_next(&mut self, result: RequestResult) -> Option<Nanos> {
        self.results.push(result);
        Some(1)
    }

    fn end(&mut self, _: RequestId, result: RequestResult) -> Option<Nanos> {
        self.end_next(result)
    }

    fn resend(&mut self, _: RequestId) {}

    fn resend_all(&mut self) {}

    fn note_error(&mut self, explain: impl FnOnce() -> String) {
        explain();
    }

    fn mismatch(&mut self, _: &str) {
        self.mismatches += 1;
    }
}
