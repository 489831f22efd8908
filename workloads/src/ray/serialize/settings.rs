//! The parameters of serialize, and the batch that follows from them.

use std::sync::LazyLock;
use std::time::SystemTime;

use ringlab_engine::options::DURATION;
use ringlab_engine::param::{Kind, Param, Params};
use ringlab_engine::{Error, Result};

use crate::client::settings::{CONNECTIONS, PACING};
use crate::lists::joined;
use crate::ray::codec::{Codec, LARGEST_BATCH, PAYLOAD_TYPES, Record, SERIALIZERS};

pub(super) const ROUND_TRIP: &str = "round-trip";

pub(super) const MODE: Param = Param::new(
    "mode",
    Kind::Choice(&["encode", "decode", ROUND_TRIP]),
    "What is timed; only a round trip has a backend and a load generator",
)
.default("encode");

const SERIALIZER: Param =
    Param::new("serializer", Kind::Choice(&SERIALIZERS), "The format").default("ray");

const PAYLOAD_TYPE: Param =
    Param::new("payload_type", Kind::Choice(&PAYLOAD_TYPES), "What a record is in Python")
        .default("pydantic");

const BATCH_SIZE: Param =
    Param::new("batch_size", Kind::Count(1, LARGEST_BATCH as u64), "Records in each batch")
        .default("10");

pub(super) const BATCHES: Param =
    Param::new("batches", Kind::Count(1, 1_000_000_000_000), "Stop after this many batches")
        .default("1000")
        .also_called("trials")
        .instead_of(&DURATION);

const PROFILE_EVENTS: Param = Param::new(
    "profile_events",
    Kind::Switch,
    "Write a Chrome trace of each trial into the run's folder",
)
.default("off");

pub(super) const ALONE: &[Param] =
    &[MODE, SERIALIZER, PAYLOAD_TYPE, BATCH_SIZE, BATCHES, PROFILE_EVENTS];

/// What a server must know of its clients' batches.
pub(super) const OF_SERVER: &[Param] = &[SERIALIZER, PAYLOAD_TYPE, BATCH_SIZE];

pub(super) const ALL: &[Param] = joined![ALONE, &[CONNECTIONS], PACING];

#[derive(Debug, Clone)]
pub(super) struct Settings {
    serializer: String,
    payload_type: String,
    batch_size: usize,
    /// `None` if a duration ends the window.
    pub batches: Option<u64>,
    pub traces: bool,
    /// The records' time, in Unix seconds.
    pub time: f64,
}

impl Settings {
    pub fn read(params: &Params) -> Result<Self> {
        let settings = Self {
            serializer: params.required(&SERIALIZER, Params::text)?.to_owned(),
            payload_type: params.required(&PAYLOAD_TYPE, Params::text)?.to_owned(),
            batch_size: params.required(&BATCH_SIZE, Params::number)? as usize,
            batches: params.number(&BATCHES),
            traces: params.required(&PROFILE_EVENTS, Params::switch)?,
            time: *TIME,
        };
        settings.codec()?;
        Ok(settings)
    }

    pub fn codec(&self) -> Result<Codec> {
        Codec::new(&self.serializer, &self.payload_type).map_err(Error::Usage)
    }

    /// Deep copies of one record.
    pub fn batch(&self) -> Vec<Record> {
        vec![Record::sample(self.time); self.batch_size]
    }

    pub fn encoded(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.codec()?.encode(&self.batch(), &mut bytes);
        Ok(bytes)
    }

    /// A codec whose memory has grown to fit the batch both ways, and the batch's bytes.
    pub fn warm_codec(&self) -> Result<(Codec, Vec<u8>)> {
        let (mut codec, mut batch, mut bytes) = (self.codec()?, self.batch(), Vec::new());
        codec.encode(&batch, &mut bytes);
        codec.decode(&bytes, &mut batch).map_err(|error| Error::Failed(error.to_string()))?;
        Ok((codec, bytes))
    }

    /// No less than an encoded batch, for sizing buffers without making one.
    pub fn size_bound(&self) -> usize {
        self.batch_size * 1400 + 512
    }
}

/// Taken once. Its fraction is fixed, so that a format that writes digits always has one size.
static TIME: LazyLock<f64> = LazyLock::new(|| {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as f64 + 0.015_625
});
