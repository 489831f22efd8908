//! MessagePack: an array with a map for each record, as Python's `msgpack.packb` writes it.

use rmp::encode::ByteBuf;
use rmp::{Marker, decode as read, encode as write};

use super::bulk;
use super::error::{DecodeError, expect_end, take};
use super::record::{Field, Record, Refill, Seen, cleared, set_text};

/// Lends `out` as the buffer whose writes `rmp` knows can't fail.
#[inline]
pub fn append(out: &mut Vec<u8>, fill: impl FnOnce(&mut ByteBuf)) {
    let mut buffer = ByteBuf::from_vec(std::mem::take(out));
    fill(&mut buffer);
    *out = buffer.into_vec();
}

pub fn encode(batch: &[Record], out: &mut Vec<u8>) {
    append(out, |out| write_array_length(batch.len(), out));
    for record in batch {
        encode_record(record, out);
    }
}

pub fn encode_record(record: &Record, out: &mut Vec<u8>) {
    append(out, |out| {
        let Ok(_) = write::write_map_len(out, Field::ALL.len() as u32);
        write_field(Field::Text, record.text.as_deref(), write_text, out);
        write_field(Field::Floats, record.floats.as_deref(), write_floats, out);
        write_field(Field::Ints, record.ints.as_deref(), write_ints, out);
        write_field(Field::Ts, record.ts, write_float, out);
        write_field(Field::Reason, record.reason.as_deref(), write_text, out);
    });
}

#[inline]
fn write_field<T>(
    field: Field,
    value: Option<T>,
    write_value: impl Fn(T, &mut ByteBuf),
    out: &mut ByteBuf,
) {
    write_text(field.name(), out);
    if let Some(value) = value {
        write_value(value, out);
    } else {
        let Ok(()) = write::write_nil(out);
    }
}

#[inline]
pub fn write_array_length(length: usize, out: &mut ByteBuf) {
    let length = u32::try_from(length).expect("a list has under 2^32 items");
    let Ok(_) = write::write_array_len(out, length);
}

#[inline]
fn write_text(text: &str, out: &mut ByteBuf) {
    let Ok(()) = write::write_str(out, text);
}

fn write_float(float: f64, out: &mut ByteBuf) {
    let Ok(()) = write::write_f64(out, float);
}

fn write_floats(floats: &[f64], out: &mut ByteBuf) {
    write_array_length(floats.len(), out);
    bulk::write_floats(Marker::F64.to_u8(), floats, out.as_mut_vec());
}

fn write_ints(ints: &[i64], out: &mut ByteBuf) {
    write_array_length(ints.len(), out);
    if bulk::all_fit(7, ints) {
        out.as_mut_vec().extend(ints.iter().map(|&int| int as u8));
    } else {
        for &int in ints {
            let Ok(_) = write::write_sint(out, int);
        }
    }
}

pub fn decode(mut input: &[u8], batch: &mut Refill) -> Result<(), DecodeError> {
    for _ in 0..read_array_length(&mut input)? {
        read_record(&mut input, batch.next_record()?)?;
    }
    expect_end(input)
}

pub fn decode_record(mut input: &[u8], record: &mut Record) -> Result<(), DecodeError> {
    read_record(&mut input, record)?;
    expect_end(input)
}

fn read_record(input: &mut &[u8], record: &mut Record) -> Result<(), DecodeError> {
    let mut seen = Seen::default();
    for _ in 0..read::read_map_len(input).map_err(expected("a map"))? {
        let field = seen.add(Field::named(read_text(input)?)?)?;
        if let Some(rest) = input.strip_prefix(&[Marker::Null.to_u8()]) {
            *input = rest;
            record.unset(field);
            continue;
        }
        match field {
            Field::Text => set_text(&mut record.text, read_text(input)?)?,
            Field::Floats => read_floats(input, cleared(&mut record.floats))?,
            Field::Ints => read_ints(input, cleared(&mut record.ints))?,
            Field::Ts => record.ts = Some(read_float(input)?),
            Field::Reason => set_text(&mut record.reason, read_text(input)?)?,
        }
    }
    seen.unset_others(record);
    Ok(())
}

pub fn read_array_length(input: &mut &[u8]) -> Result<usize, DecodeError> {
    Ok(read::read_array_len(input).map_err(expected("an array"))? as usize)
}

pub fn read_int(input: &mut &[u8]) -> Result<i64, DecodeError> {
    read::read_int(input).map_err(expected("an integer"))
}

fn read_float(input: &mut &[u8]) -> Result<f64, DecodeError> {
    read::read_f64(input).map_err(expected("a float of 64 bits"))
}

fn read_text<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], DecodeError> {
    let length = read::read_str_len(input).map_err(expected("a string"))?;
    take(input, length as usize)
}

fn read_floats(input: &mut &[u8], floats: &mut Vec<f64>) -> Result<(), DecodeError> {
    let length = read_array_length(input)?;
    bulk::read_floats(Marker::F64.to_u8(), input, length, floats);
    while floats.len() < length {
        floats.push(read_float(input)?);
    }
    Ok(())
}

fn read_ints(input: &mut &[u8], ints: &mut Vec<i64>) -> Result<(), DecodeError> {
    let length = read_array_length(input)?;
    bulk::read_run(input, length, ints, |first| first < 0x80, |[int]| i64::from(int));
    while ints.len() < length {
        ints.push(read_int(input)?);
    }
    Ok(())
}

pub fn expected<E: std::fmt::Display>(what: &str) -> impl Fn(E) -> DecodeError {
    move |cause| DecodeError::new(format_args!("MessagePack: expected {what}: {cause}"))
}
