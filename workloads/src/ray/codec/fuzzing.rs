//! The decoders under a fuzzer. An input's first byte chooses the format.

use super::{Codec, Record};

type Formats = [(&'static str, &'static str)];

/// Pickles by themselves.
pub mod pickle {
    const FORMATS: &super::Formats =
        &[("pickle", "dict"), ("pickle", "dataclass"), ("cloudpickle", "pydantic")];

    /// A few batches in each form.
    pub fn seeds() -> Vec<Vec<u8>> {
        super::seeds(FORMATS)
    }

    /// What is read once is read the same into used memory, and after it is written again.
    pub fn check(data: &[u8]) {
        super::check(FORMATS, data);
    }
}

/// Ray's envelope, the MessagePack in it, and their rivals.
pub mod ray {
    const FORMATS: &super::Formats = &[
        ("ray", "dict"),
        ("ray", "dataclass"),
        ("ray", "pydantic"),
        ("msgpack", "pydantic"),
        ("plain-msgpack", "dict"),
        ("protobuf", "dict"),
        ("json", "dict"),
    ];

    /// A few batches in each format.
    pub fn seeds() -> Vec<Vec<u8>> {
        super::seeds(FORMATS)
    }

    /// As [`pickle::check`](super::pickle::check).
    pub fn check(data: &[u8]) {
        super::check(FORMATS, data);
    }
}

fn codec(formats: &Formats, choice: u8) -> Codec {
    let (serializer, payload_type) = formats[usize::from(choice) % formats.len()];
    Codec::new(serializer, payload_type).expect("the format exists")
}

fn varied() -> Record {
    Record {
        text: Some("é".into()),
        floats: Some(vec![-0.0, 1.5, f64::MAX]),
        ints: Some(vec![0, 255, 65_535, -1, 1 << 40, i64::MIN]),
        ts: Some(1.0),
        reason: Some("é".into()),
    }
}

fn seeds(formats: &Formats) -> Vec<Vec<u8>> {
    let batches = [
        vec![],
        vec![varied()],
        vec![varied(), Record::default(), varied()],
        vec![Record::sample(0.5)],
    ];
    let seed = |choice, batch: &[Record]| {
        let mut bytes = vec![choice];
        codec(formats, choice).encode(batch, &mut bytes);
        bytes
    };
    let of_format = |choice| batches.iter().map(move |batch| seed(choice, batch));
    (0..formats.len() as u8).flat_map(of_format).collect()
}

/// The records in a form that tells -0 from 0, and in which a NaN equals itself.
fn exactly(batch: &[Record]) -> Vec<impl PartialEq + std::fmt::Debug> {
    let bits = |floats: &Vec<f64>| floats.iter().map(|float| float.to_bits()).collect::<Vec<_>>();
    let fields = batch.iter().map(|Record { text, floats, ints, ts, reason }| {
        (text, floats.as_ref().map(bits), ints, ts.map(f64::to_bits), reason)
    });
    fields.collect()
}

fn check(formats: &Formats, data: &[u8]) {
    let Some((&choice, bytes)) = data.split_first() else { return };
    let mut codec = codec(formats, choice);
    let (mut batch, mut used) = (Vec::new(), vec![varied(), varied()]);
    let is_read = codec.decode(bytes, &mut batch).is_ok();
    assert_eq!(codec.decode(bytes, &mut used).is_ok(), is_read);
    assert_eq!(exactly(&used), exactly(&batch));
    if !is_read {
        return assert!(batch.is_empty());
    }
    let mut written = Vec::new();
    codec.encode(&batch, &mut written);
    codec.decode(&written, &mut used).expect("what was written can be read");
    assert_eq!(exactly(&used), exactly(&batch));
}
