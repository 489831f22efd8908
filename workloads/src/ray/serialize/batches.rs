//! The generator's half of a round trip: it encodes each request, and decodes and checks each reply.

use std::hint::black_box;

use ringlab_engine::{Nanos, Result, StreamId};

use super::frame::{self, HEADER};
use super::settings::Settings;
use super::stopwatch::{Call, Stopwatch, clock_cost};
use crate::client::RequestId;
use crate::client::pipelines::{Cx, Messages};
use crate::ray::codec::{Codec, Record};

pub struct Batches {
    codec: Codec,
    batch: Vec<Record>,
    /// The last encoding. All are alike, so it also serves a request that was written in part.
    pub(super) encoded: Vec<u8>,
    decoded: Vec<Record>,
    /// Each connection's reply so far, if it came in parts.
    partial: Vec<Vec<u8>>,
    pub(super) stopwatch: Stopwatch,
    pub(super) clock_cost: Option<Nanos>,
}

impl Batches {
    pub(super) fn new(settings: &Settings, connections: usize, cores: usize) -> Result<Self> {
        let (codec, encoded) = settings.warm_codec()?;
        Ok(Self {
            codec,
            batch: settings.batch(),
            encoded,
            decoded: settings.batch(),
            partial: vec![Vec::new(); connections],
            stopwatch: Stopwatch::new(settings.traces, cores),
            clock_cost: None,
        })
    }
}

impl Messages for Batches {
    fn size(&self) -> usize {
        HEADER + self.encoded.len()
    }

    fn write(&mut self, id: RequestId, offset: usize, stream: StreamId, cx: &mut Cx) -> usize {
        if offset == 0 {
            self.clock_cost.get_or_insert_with(|| clock_cost(cx));
            self.encoded.clear();
            self.stopwatch.time(Call::Encode, cx, || {
                self.codec.encode(black_box(&self.batch), &mut self.encoded);
            });
        }
        frame::write(id.0, &self.encoded, offset, stream, cx)
    }

    fn read(
        &mut self,
        connection: usize,
        id: RequestId,
        offset: usize,
        part: &[u8],
        cx: &mut Cx,
    ) -> std::result::Result<(), String> {
        let (size, partial) = (self.size(), &mut self.partial[connection]);
        let reply = if part.len() == size {
            part
        } else {
            partial.truncate(offset);
            partial.reserve_exact(size - offset);
            partial.extend_from_slice(part);
            partial
        };
        if reply.len() < size {
            return Ok(());
        }
        if frame::peek(reply) != Some((size, id.0)) {
            return Err("it had another size or id than its request".to_owned());
        }
        let decode = || self.codec.decode(&reply[HEADER..], &mut self.decoded);
        self.stopwatch.time(Call::Decode, cx, decode).0.map_err(|error| error.to_string())?;
        if self.decoded == self.batch {
            Ok(())
        } else {
            Err("it had other values than its request".to_owned())
        }
    }
}
