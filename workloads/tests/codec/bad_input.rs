//! Input that is cut short, damaged, or made to be costly.

use fastrand::Rng;
use ringlab_workloads::codec::{Codec, LARGEST_BATCH, LARGEST_INPUT, Record};

use crate::support::{encoded, pairs, random_batch, samples};

#[track_caller]
fn assert_refused(serializer: &str, payload_type: &str, bytes: &[u8], cause: &str) {
    let mut batch = samples(2);
    let outcome = Codec::new(serializer, payload_type).unwrap().decode(bytes, &mut batch);
    let message = outcome.expect_err(serializer).to_string();
    assert!(message.contains(cause), "{serializer} {payload_type}: {message}");
    assert!(message.len() < 1000 && batch.is_empty());
}

#[test]
fn every_truncation_is_refused() {
    let batch = random_batch(&mut Rng::with_seed(2), 3, 20);
    for (serializer, payload_type) in pairs() {
        let mut codec = Codec::new(serializer, payload_type).unwrap();
        let (bytes, mut decoded) = (encoded(&mut codec, &batch), Vec::new());
        let accepted: Vec<_> = (0..bytes.len())
            .filter(|&length| codec.decode(&bytes[..length], &mut decoded).is_ok())
            .collect();
        // Protobuf marks no end, so a cut between records leaves a shorter batch.
        let boundaries = (0..batch.len()).filter(|_| serializer == "protobuf");
        let expected: Vec<_> =
            boundaries.map(|count| encoded(&mut codec, &batch[..count]).len()).collect();
        assert_eq!(accepted, expected, "{serializer} {payload_type}");
    }
}

#[test]
fn a_byte_after_the_end_is_refused() {
    for (serializer, payload_type) in pairs() {
        let mut bytes = encoded(&mut Codec::new(serializer, payload_type).unwrap(), &samples(2));
        bytes.push(0);
        assert_refused(serializer, payload_type, &bytes, "");
    }
}

fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let at = rng.usize(..bytes.len());
    let end = bytes.len().min(at + rng.usize(1..9));
    match rng.u8(..6) {
        0 => bytes[at] = rng.u8(..),
        1 => bytes[at] ^= 1 << rng.u8(..8),
        2 => bytes[at..end].fill(0xff),
        3 => drop(bytes.drain(at..end)),
        4 => drop(bytes.splice(at..end, [b'h', rng.u8(..40)])),
        _ => {
            let (piece, to) = (bytes[at..end].to_vec(), rng.usize(..bytes.len()));
            bytes.splice(to..to, piece);
        }
    }
}

#[test]
fn mutated_input_is_refused_or_is_a_batch_that_survives_a_round_trip() {
    let mut rng = Rng::with_seed(3);
    for (serializer, payload_type) in pairs() {
        let mut codec = Codec::new(serializer, payload_type).unwrap();
        let (mut decoded, mut again, mut accepted) = (Vec::new(), Vec::new(), 0);
        for _ in 0..2000 {
            let mut bytes = encoded(&mut codec, &random_batch(&mut rng, 4, 6));
            for _ in 0..rng.u8(1..3) {
                mutate(&mut rng, &mut bytes);
            }
            if codec.decode(&bytes, &mut decoded).is_ok() {
                accepted += 1;
                // Bytes are compared because a mutation can make a NaN.
                let clean = encoded(&mut codec, &decoded);
                codec.decode(&clean, &mut again).unwrap();
                assert_eq!(encoded(&mut codec, &again), clean, "{serializer} {payload_type}");
            }
        }
        assert!((20..1500).contains(&accepted), "{serializer} {payload_type} took {accepted}");
    }
}

#[test]
fn too_many_records_or_bytes_are_refused() {
    let (batch, zeros) = (vec![Record::default(); LARGEST_BATCH + 1], vec![0; LARGEST_INPUT + 1]);
    for (serializer, payload_type) in pairs() {
        let bytes = encoded(&mut Codec::new(serializer, payload_type).unwrap(), &batch);
        assert_refused(serializer, payload_type, &bytes, "more than 10000 records");
        assert_refused(serializer, payload_type, &zeros, "the limit is 16777216");
    }
}

#[test]
fn deep_nesting_is_refused() {
    let deep = |start: &[u8], level: &[u8]| [start, &level.repeat(1 << 20)].concat();
    assert_refused("pickle", "dict", &deep(b"\x80\x04", b"]("), "expected a dict");
    assert_refused("pickle", "dict", &deep(b"\x80\x04]}(\x8c\x04ints", b"]("), "expected a number");
    assert_refused("plain-msgpack", "dict", &deep(b"\x91\x81\xa4ints", b"\x91"), "an integer");
    assert_refused("json", "dict", &deep(b"[{\"ints\":", b"["), "expected i64");
    assert_refused("json", "dict", &deep(b"", b"["), "expected an array with an object");
    assert_refused("json", "dict", &deep(b"", b"{"), "expected an array with an object");
    // A record of 2^20 bytes, each of which opens a group of the unknown field 9.
    assert_refused("protobuf", "dict", &deep(b"\x0a\x80\x80\x40", b"\x4b"), "recursion limit");
}

#[test]
fn claimed_lengths_are_not_believed() {
    let claim = |start: &[u8]| [start, &[0xff; 4]].concat();
    assert_refused("plain-msgpack", "dict", &claim(b"\xdd"), "expected a map");
    assert_refused("plain-msgpack", "dict", &claim(b"\x91\x81\xa6floats\xdd"), "expected a float");
    assert_refused("pickle", "dict", &claim(b"\x80\x04]}(X"), "ends early");
    assert_refused("pickle", "dict", &claim(b"\x80\x04\x95\xff\xff\xff\xff"), "ends early");
    assert_refused("ray", "dict", &claim(b"\xcf\x7f\xff\xff\xff"), "ends early");
    assert_refused("protobuf", "dict", b"\x0a\x06\x12\xff\xff\xff\xff\x0f", "underflow");
}

#[test]
fn a_pickle_that_names_anything_else_is_refused() {
    let pickle = b"\x80\x04]\x8c\x02os\x8c\x06getpid\x93)Ra.";
    assert_refused("pickle", "dataclass", pickle, "names os.getpid in place of ray.serve");
    assert_refused("pickle", "dict", pickle, "expected a dict");
    let dataclasses = encoded(&mut Codec::new("pickle", "dataclass").unwrap(), &samples(1));
    assert_refused("pickle", "pydantic", &dataclasses, "PayloadDataclass in place of");
}

#[test]
fn references_are_followed_until_they_stand_for_too_much() {
    // The record is in slot 1 and its value in slot 3.
    let text = [b"\x8c\x04text\x94X\0\0\x10\0", &vec![b'x'; 1 << 20][..], b"\x94"].concat();
    let ints = [b"\x8c\x04ints\x94]\x94(", &b"K\x01".repeat(1 << 19)[..], b"e"].concat();
    for field in [text, ints] {
        for reference in [&b"h\x01"[..], b"}h\x02h\x03s"] {
            let pickle = |copies| {
                [b"\x80\x04]\x94(}\x94", &field[..], b"s", &reference.repeat(copies), b"e."]
                    .concat()
            };
            let mut batch = Vec::new();
            Codec::new("pickle", "dict").unwrap().decode(&pickle(2), &mut batch).unwrap();
            assert!(batch.len() == 3 && batch[0] != Record::default() && batch[2] == batch[0]);
            assert_refused("pickle", "dict", &pickle(5000), "references stand for more than");
        }
    }
}

#[test]
fn a_value_that_holds_itself_is_refused() {
    for slot in 0..5 {
        let pickle = [&b"\x80\x04]\x94}\x94\x8c\x04ints\x94]\x94h"[..], &[slot], b"asa."].concat();
        assert_refused("pickle", "dict", &pickle, "pickle: expected");
    }
}

#[test]
fn a_message_quotes_little_of_the_input() {
    let json = format!("[{{\"\\u001b{}\":1}}]", "k".repeat(100_000));
    assert_refused("json", "dict", json.as_bytes(), "unknown field `\u{fffd}kkk");
}

#[test]
fn a_large_list_is_not_kept_once_a_small_one_replaces_it() {
    let large = [Record { ints: Some(vec![1; 50_000]), ..Record::default() }];
    for (serializer, payload_type) in pairs() {
        let mut codec = Codec::new(serializer, payload_type).unwrap();
        let mut decoded = Vec::new();
        for batch in [&large[..], &samples(1)] {
            let bytes = encoded(&mut codec, batch);
            codec.decode(&bytes, &mut decoded).unwrap();
        }
        assert!(decoded[0].ints.as_ref().unwrap().capacity() < 1000, "{serializer}");
    }
}
