//! Every codec, and seeded batches for them.

use fastrand::Rng;
use ringlab_workloads::codec::{Codec, PAYLOAD_TYPES, Record, SERIALIZERS};

pub const TS: f64 = 1_700_000_000.5;

/// Each serializer with each payload type that it has.
pub fn pairs() -> impl Iterator<Item = (&'static str, &'static str)> {
    SERIALIZERS
        .into_iter()
        .flat_map(|serializer| PAYLOAD_TYPES.map(|payload_type| (serializer, payload_type)))
        .filter(|&(serializer, payload_type)| serializer != "msgpack" || payload_type == "pydantic")
}

pub fn samples(count: usize) -> Vec<Record> {
    vec![Record::sample(TS); count]
}

pub fn encoded(codec: &mut Codec, batch: &[Record]) -> Vec<u8> {
    let mut bytes = Vec::new();
    codec.encode(batch, &mut bytes);
    bytes
}

/// Records whose strings and lists have up to `longest` items.
pub fn random_batch(rng: &mut Rng, count: usize, longest: usize) -> Vec<Record> {
    let text = |rng: &mut Rng| list(rng, longest, letter).into_iter().collect();
    let record = |_| Record {
        text: maybe(rng, text),
        floats: maybe(rng, |rng| list(rng, longest, float)),
        ints: maybe(rng, |rng| {
            let bits = rng.choice([7, 8, 16, 33, 64]).unwrap();
            list(rng, longest, |rng| int(rng, bits))
        }),
        ts: maybe(rng, float),
        reason: maybe(rng, text),
    };
    (0..count).map(record).collect()
}

/// Both sides of every width of integer, string and list.
pub fn edges() -> Vec<Record> {
    let powers = (0..63).flat_map(|bit| [-1, 0, 1].map(|step| (1_i64 << bit) + step));
    let ints = powers.flat_map(|int| [int, -int]).chain([i64::MIN, i64::MAX]).collect();
    let floats = vec![0.0, -0.0, 0.1, f64::MIN_POSITIVE, 5e-324, f64::MAX, f64::MIN];
    let extremes = Record { ints: Some(ints), floats: Some(floats), ..Record::default() };
    let of_length = |length: usize| Record {
        text: Some("x".repeat(length)),
        floats: Some(vec![0.5; length]),
        ints: Some(vec![7; length]),
        ts: Some(0.0),
        reason: Some("é".repeat(length)),
    };
    let lengths = [0, 1, 2, 15, 16, 31, 32, 255, 256, 1000, 1001, 65_535, 65_536];
    [extremes, Record::default()].into_iter().chain(lengths.map(of_length)).collect()
}

fn maybe<T>(rng: &mut Rng, make: impl Fn(&mut Rng) -> T) -> Option<T> {
    (rng.u8(..5) > 0).then(|| make(rng))
}

fn list<T>(rng: &mut Rng, longest: usize, item: impl Fn(&mut Rng) -> T) -> Vec<T> {
    let longest = if rng.bool() { longest } else { 2 };
    (0..rng.usize(..=longest)).map(|_| item(rng)).collect()
}

fn letter(rng: &mut Rng) -> char {
    if rng.bool() { rng.char('\0'..='\x7f') } else { rng.char(..) }
}

fn float(rng: &mut Rng) -> f64 {
    Some(f64::from_bits(rng.u64(..))).filter(|float| float.is_finite()).unwrap_or(1.0)
}

/// Up to 32 bits it is never negative, so that lists take the paths for small integers too.
fn int(rng: &mut Rng, bits: u32) -> i64 {
    let shift = 64 - rng.u32(1..=bits);
    if bits > 32 { rng.i64(..) >> shift } else { (rng.u64(..) >> shift) as i64 }
}
