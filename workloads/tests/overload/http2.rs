//! Just enough of an HTTP/2 server to answer unary calls, and to send GOAWAY.

const PREFACE: usize = 24;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

pub enum Event {
    /// A stream's whole request.
    Call(u32, Vec<u8>),
    Cancel(u32),
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub fn greeting() -> Vec<u8> {
    let window = frame(WINDOW_UPDATE, 0, 0, &(1_u32 << 30).to_be_bytes());
    [frame(SETTINGS, 0, 0, &[]), frame(SETTINGS, 1, 0, &[]), window].concat()
}

pub fn goaway(last_stream: u32, code: u32, text: &str) -> Vec<u8> {
    frame(
        GOAWAY,
        0,
        0,
        &[&last_stream.to_be_bytes(), &code.to_be_bytes(), text.as_bytes()].concat(),
    )
}

/// The reply that ringlab's generator expects to this request.
pub fn reply(stream: u32, request: &[u8]) -> Vec<u8> {
    // The name is the first field, and the number the last, as a varint.
    let (name, number) = (&request[5..14], &request[20..]);
    let number = number.iter().rev().fold(0, |sum, &byte| sum << 7 | u32::from(byte & 127));
    let mut message = [name, &[0x10]].concat();
    prost::encoding::encode_varint((2 * number).into(), &mut message);
    let body = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    [
        frame(HEADERS, END_HEADERS, stream, b"\x88\x0f\x10\x10application/grpc"),
        frame(DATA, 0, stream, &body),
        frame(HEADERS, END_HEADERS | END_STREAM, stream, b"\x00\x0bgrpc-status\x010"),
    ]
    .concat()
}

/// Takes the whole frames off `input`.
pub fn read(input: &mut Vec<u8>) -> Vec<Event> {
    if input.starts_with(b"PRI") && input.len() >= PREFACE {
        input.drain(..PREFACE);
    }
    let mut events = Vec::new();
    while let [a, b, c, kind, _, s1, s2, s3, s4, ..] = input[..]
        && let end = 9 + u32::from_be_bytes([0, a, b, c]) as usize
        && input.len() >= end
    {
        let stream = u32::from_be_bytes([s1, s2, s3, s4]);
        let payload = input.drain(..end).skip(9).collect();
        match kind {
            DATA => events.push(Event::Call(stream, payload)),
            RST_STREAM => events.push(Event::Cancel(stream)),
            _ => {}
        }
    }
    events
}
