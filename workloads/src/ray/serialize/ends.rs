//! Both ends of a round trip. The generator encodes each request, and decodes and checks each reply.
//! The server decodes each request, checks it, and encodes it again.

use std::hint::black_box;

use ringlab_engine::Nanos;

use super::frame::{self, HEADER};
use super::settings::Settings;
use super::stopwatch::{Call, Stopwatch, clock_cost};
use crate::connection::{
    ClientIo, Clock, ProtocolError, Request, RequestResult, Requester, Responder, ServerIo,
};
use crate::ray::codec::{Codec, Record};

/// One core's codec, with the benchmark's batch.
pub(super) struct BatchEnd {
    codec: Codec,
    batch: Vec<Record>,
    decoded: Vec<Record>,
    /// The last encoding.
    pub encoded: Vec<u8>,
    pub stopwatch: Stopwatch,
    pub clock_cost: Option<Nanos>,
}

impl BatchEnd {
    pub fn new(settings: &Settings, stopwatch: Stopwatch) -> ringlab_engine::Result<Self> {
        let (codec, encoded) = settings.warm_codec()?;
        let (batch, decoded) = (settings.batch(), settings.batch());
        Ok(Self { codec, batch, decoded, encoded, stopwatch, clock_cost: None })
    }

    fn decode(&mut self, bytes: &[u8], clock: &impl Clock) -> Result<(), ProtocolError> {
        let decode = || self.codec.decode(bytes, &mut self.decoded);
        let (decoded, ..) = self.stopwatch.time(Call::Decode, clock, decode);
        decoded.map_err(|error| ProtocolError::Invalid(error.to_string()))
    }

    fn check_values(&self) -> Result<(), ProtocolError> {
        if self.decoded == self.batch {
            return Ok(());
        }
        Err(ProtocolError::Invalid("it had other values than the benchmark's".to_owned()))
    }
}

impl Requester for BatchEnd {
    type Connection = ();

    fn connect(&mut self) {}

    fn start(&mut self, (): &mut (), request: Request, io: &mut impl ClientIo) {
        self.clock_cost.get_or_insert_with(|| clock_cost(io));
        self.encoded.clear();
        let encode = || self.codec.encode(black_box(&self.batch), &mut self.encoded);
        self.stopwatch.time(Call::Encode, io, encode);
        frame::write(request.id.to_bits(), &self.encoded, io);
    }

    fn on_data(
        &mut self,
        (): &mut (),
        bytes: &[u8],
        io: &mut impl ClientIo,
    ) -> Result<usize, ProtocolError> {
        let (id, batch) = frame::read(bytes, self.encoded.len())?;
        if let Some(request) = io.next_in_order() {
            if (id, batch.len()) != (request.to_bits(), self.encoded.len()) {
                let how = "it had another size or id than its request";
                return Err(ProtocolError::Invalid(how.to_owned()));
            }
            self.decode(batch, io)?;
            self.check_values()?;
        }
        io.end_next(RequestResult::Good);
        Ok(HEADER + batch.len())
    }
}

impl Responder for BatchEnd {
    type Connection = ();

    fn accept(&mut self, _: usize) {}

    fn on_data(
        &mut self,
        (): &mut (),
        bytes: &[u8],
        io: &mut impl ServerIo,
    ) -> Result<usize, ProtocolError> {
        let (id, batch) = frame::read(bytes, self.encoded.len())?;
        self.decode(batch, io)?;
        // Each process takes the records' time for itself.
        let time = self.decoded.first().and_then(|record| record.ts);
        self.batch.iter_mut().for_each(|record| record.ts = time);
        self.check_values()?;
        self.encoded.clear();
        let encode = || self.codec.encode(&self.decoded, &mut self.encoded);
        self.stopwatch.time(Call::Encode, io, encode);
        frame::write(id, &self.encoded, io);
        io.count(1);
        Ok(HEADER + batch.len())
    }
}
