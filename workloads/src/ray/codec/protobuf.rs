//! Protocol Buffers, by the schema in `batch.proto`.

use std::mem;

use prost::Message;

use super::error::{DecodeError, ensure, take, take_array};
use super::record::{Record, Refill, cleared};

/// Field 1 of `Batch`, with a length. Records are framed here so that they can be counted.
const RECORD_KEY: u8 = 1 << 3 | 2;

#[derive(Message)]
struct Payload {
    #[prost(string, optional, tag = "1")]
    text: Option<String>,
    #[prost(double, repeated, tag = "2")]
    floats: Vec<f64>,
    #[prost(int64, repeated, tag = "3")]
    ints: Vec<i64>,
    #[prost(double, optional, tag = "4")]
    ts: Option<f64>,
    #[prost(string, optional, tag = "5")]
    reason: Option<String>,
    #[prost(bool, tag = "6")]
    floats_is_none: bool,
    #[prost(bool, tag = "7")]
    ints_is_none: bool,
}

/// A message owns its fields, so each record is copied into these buffers to be encoded.
#[derive(Debug, Default)]
pub struct Scratch {
    payload: Payload,
    spare_text: String,
    spare_reason: String,
}

pub fn encode(scratch: &mut Scratch, batch: &[Record], out: &mut Vec<u8>) {
    let Scratch { payload, spare_text, spare_reason } = scratch;
    for record in batch {
        copy_text(record.text.as_deref(), &mut payload.text, spare_text);
        record.floats.as_deref().unwrap_or_default().clone_into(&mut payload.floats);
        record.ints.as_deref().unwrap_or_default().clone_into(&mut payload.ints);
        payload.ts = record.ts;
        copy_text(record.reason.as_deref(), &mut payload.reason, spare_reason);
        payload.floats_is_none = record.floats.is_none();
        payload.ints_is_none = record.ints.is_none();
        out.push(RECORD_KEY);
        payload.encode_length_delimited(out).expect("a Vec grows");
    }
}

/// `spare` keeps the buffer while the field is `None`.
fn copy_text(text: Option<&str>, field: &mut Option<String>, spare: &mut String) {
    if let Some(text) = text {
        text.clone_into(field.get_or_insert_with(|| mem::take(spare)));
    } else if let Some(buffer) = field.take() {
        *spare = buffer;
    }
}

pub fn decode(mut input: &[u8], batch: &mut Refill) -> Result<(), DecodeError> {
    while !input.is_empty() {
        let [key] = take_array(&mut input)?;
        ensure!(key == RECORD_KEY, "protobuf: expected a record, and found the key {key:#04x}");
        let length = prost::decode_length_delimiter(&mut input).map_err(DecodeError::new)?;
        read_record(take(&mut input, length)?, batch.next_record()?)?;
    }
    Ok(())
}

fn read_record(message: &[u8], record: &mut Record) -> Result<(), DecodeError> {
    let mut payload = Payload {
        floats: mem::take(cleared(&mut record.floats)),
        ints: mem::take(cleared(&mut record.ints)),
        ..Payload::default()
    };
    payload.merge(message).map_err(DecodeError::new)?;
    *record = Record {
        text: payload.text,
        floats: list(payload.floats, payload.floats_is_none)?,
        ints: list(payload.ints, payload.ints_is_none)?,
        ts: payload.ts,
        reason: payload.reason,
    };
    Ok(())
}

fn list<T>(items: Vec<T>, is_none: bool) -> Result<Option<Vec<T>>, DecodeError> {
    ensure!(!is_none || items.is_empty(), "protobuf: a list that is None has items");
    Ok((!is_none).then_some(items))
}
