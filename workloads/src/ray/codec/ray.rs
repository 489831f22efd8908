//! Ray's envelope: a header, a MessagePack body, and a pickle of what MessagePack can't hold.

use prost::Message;

use super::error::{DecodeError, ensure, expect_end, take, take_array};
use super::msgpack;
use super::pickle::{self, Form, Memo};
use super::record::{Record, Refill};

/// The body's length in MessagePack, and padding.
const HEADER: usize = 9;
/// The extension type that stands in the body for an item of the pickled list.
const PICKLED_OBJECT: i8 = 101;
const PROTOCOL: u8 = 5;

/// Ray's `PythonObject`, without the fields for out-of-band buffers.
#[derive(Message)]
struct Trailer {
    #[prost(uint64, tag = "1")]
    inband_data_size: u64,
}

pub fn encode(form: Form, batch: &[Record], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; HEADER]);
    if form == Form::Dict {
        msgpack::encode(batch, out);
    } else {
        write_placeholders(batch.len(), out);
    }
    let (mut header, body) = out[start..].split_at_mut(HEADER);
    rmp::encode::write_uint(&mut header, body.len() as u64).expect("any length fits the header");
    if form != Form::Dict && !batch.is_empty() {
        write_objects(form, batch, out);
    }
}

fn write_placeholders(count: usize, out: &mut Vec<u8>) {
    msgpack::append(out, |out| {
        msgpack::write_array_length(count, out);
        for index in 0..count as u64 {
            let width = match index {
                0..0x80 => 1,
                0x80..0x100 => 2,
                0x100..0x1_0000 => 3,
                _ => 5,
            };
            let Ok(_) = rmp::encode::write_ext_meta(out, width, PICKLED_OBJECT);
            let Ok(_) = rmp::encode::write_uint(out, index);
        }
    });
}

fn write_objects(form: Form, batch: &[Record], out: &mut Vec<u8>) {
    let lengths = out.len();
    out.extend([0; 16]);
    let start = out.len();
    pickle::encode(PROTOCOL, form, batch, out);
    let trailer = Trailer { inband_data_size: (out.len() - start) as u64 };
    let both = [trailer.inband_data_size, trailer.encoded_len() as u64].map(u64::to_le_bytes);
    out[lengths..start].copy_from_slice(both.as_flattened());
    trailer.encode(out).expect("a Vec grows");
}

pub fn decode(
    form: Form,
    memo: &mut Memo,
    mut input: &[u8],
    batch: &mut Refill,
) -> Result<(), DecodeError> {
    let length = msgpack::read_int(&mut take(&mut input, HEADER)?)?;
    let body = take(&mut input, length as usize)?;
    if form == Form::Dict {
        msgpack::decode(body, batch)?;
        return expect_end(input);
    }
    let count = count_placeholders(body)?;
    if count > 0 {
        pickle::decode(form, memo, take_pickle(&mut input)?, batch)?;
    }
    let pickled = batch.filled;
    ensure!(pickled == count, "Ray's envelope lists {count} objects, and its pickle has {pickled}");
    expect_end(input)
}

/// Ray numbers the objects as it meets them, even where it meets one twice.
fn count_placeholders(mut body: &[u8]) -> Result<usize, DecodeError> {
    let count = msgpack::read_array_length(&mut body)?;
    for index in 0..count as i64 {
        let extension = rmp::decode::read_ext_meta(&mut body)
            .map_err(msgpack::expected("the placeholder of a pickled object"))?;
        let mut data = take(&mut body, extension.size as usize)?;
        ensure!(
            extension.typeid == PICKLED_OBJECT
                && msgpack::read_int(&mut data)? == index
                && data.is_empty(),
            "item {index} of Ray's envelope does not stand for pickled object {index}"
        );
    }
    expect_end(body)?;
    Ok(count)
}

fn take_pickle<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], DecodeError> {
    let pickle_length = u64::from_le_bytes(take_array(input)?);
    let trailer_length = u64::from_le_bytes(take_array(input)?);
    let pickle = take(input, pickle_length as usize)?;
    let trailer = take(input, trailer_length as usize)?;
    let mut expected = [0; 11];
    let mut room = &mut expected[..];
    let wanted = Trailer { inband_data_size: pickle_length };
    wanted.encode(&mut room).expect("a key and a varint fit");
    ensure!(
        *trailer == expected[..wanted.encoded_len()],
        "Ray's envelope does not end with just the length of its pickle"
    );
    Ok(pickle)
}
