//! What is encoded decodes to the same records.

use fastrand::Rng;
use ringlab_workloads::codec::{Codec, LARGEST_BATCH, Record};

use crate::support::{edges, encoded, pairs, random_batch, samples};

/// Every batch is decoded over the one before it.
fn assert_round_trips(batches: &[Vec<Record>]) {
    for (serializer, payload_type) in pairs() {
        let mut codec = Codec::new(serializer, payload_type).unwrap();
        let mut decoded = Vec::new();
        for (index, batch) in batches.iter().enumerate() {
            let mut bytes = b"before".to_vec();
            codec.encode(batch, &mut bytes);
            let outcome = codec.decode(bytes.strip_prefix(b"before").unwrap(), &mut decoded);
            assert_eq!(outcome, Ok(()), "{serializer} {payload_type}, batch {index}");
            assert!(decoded == *batch, "{serializer} {payload_type}, batch {index}");
        }
    }
}

#[test]
fn samples_survive_at_sizes_where_the_bytes_change_form() {
    assert_round_trips(&[0, 1, 2, 16, 70, 129, 257, 1001, 10].map(samples));
}

#[test]
fn random_records_survive() {
    let mut rng = Rng::with_seed(1);
    let batches: Vec<_> = (0..60).map(|round| random_batch(&mut rng, round % 13, 300)).collect();
    assert_round_trips(&batches);
}

#[test]
fn the_edges_of_every_width_survive() {
    assert_round_trips(&[edges()]);
}

#[test]
fn the_largest_batch_of_samples_fits_the_largest_input() {
    // The longest of the formats, and the one with the most references.
    let mut codec = Codec::new("ray", "pydantic").unwrap();
    let (batch, mut decoded) = (samples(LARGEST_BATCH), Vec::new());
    let bytes = encoded(&mut codec, &batch);
    codec.decode(&bytes, &mut decoded).unwrap();
    assert!(decoded == batch);
}

#[test]
fn floats_that_are_not_finite_keep_their_bits_except_in_json() {
    let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0];
    let batch = [Record { floats: Some(floats.into()), ..Record::default() }];
    for (serializer, payload_type) in pairs() {
        let mut codec = Codec::new(serializer, payload_type).unwrap();
        let (bytes, mut decoded) = (encoded(&mut codec, &batch), Vec::new());
        let outcome = codec.decode(&bytes, &mut decoded);
        assert_eq!(outcome.is_err(), serializer == "json");
        if outcome.is_ok() {
            let bits = decoded[0].floats.iter().flatten().map(|float| float.to_bits());
            assert!(bits.eq(floats.map(f64::to_bits)), "{serializer} {payload_type}");
        }
    }
}

#[test]
fn ten_samples_are_as_long_as_in_python() {
    for (serializer, payload_type, length) in [
        ("ray", "dict", 10_550),
        ("ray", "dataclass", 11_495),
        ("ray", "pydantic", 11_847),
        ("pickle", "dict", 11_304),
        ("pickle", "dataclass", 11_436),
        ("cloudpickle", "pydantic", 11_788),
        ("msgpack", "pydantic", 10_932),
    ] {
        let bytes = encoded(&mut Codec::new(serializer, payload_type).unwrap(), &samples(10));
        assert_eq!(bytes.len(), length, "{serializer} {payload_type}");
    }
}

#[test]
fn a_codec_that_does_not_exist_is_refused_with_a_remedy() {
    for (serializer, payload_type, remedy) in [
        ("msgpack", "dict", "use --payload-type pydantic, or --serializer plain-msgpack"),
        ("yaml", "dict", "--serializer 'yaml'; choose from ray, pickle"),
        ("ray", "tuple", "--payload-type 'tuple'; choose from pydantic"),
    ] {
        let message = Codec::new(serializer, payload_type).unwrap_err();
        assert!(message.contains(remedy), "{message}");
    }
}
