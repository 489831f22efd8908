//! The decoders under a fuzzer. An input's first byte chooses the format.

use super::{Codec, Record};

/// Pairs of a serializer and a payload type.
pub struct Formats(&'static [(&'static str, &'static str)]);

/// Pickles by themselves.
pub const PICKLE: Formats =
    Formats(&[("pickle", "dict"), ("pickle", "dataclass"), ("cloudpickle", "pydantic")]);

/// Ray's envelope, the MessagePack in it, and the formats that it is compared with.
pub const RAY: Formats = Formats(&[
    ("ray", "dict"),
    ("ray", "dataclass"),
    ("ray", "pydantic"),
    ("msgpack", "pydantic"),
    ("plain-msgpack", "dict"),
    ("protobuf", "dict"),
    ("json", "dict"),
]);

impl Formats {
    fn codec(&self, choice: u8) -> Codec {
        let (serializer, payload_type) = self.0[usize::from(choice) % self.0.len()];
        Codec::new(serializer, payload_type).expect("the format exists")
    }

    /// A few batches in each format.
    pub fn seeds(&self) -> Vec<Vec<u8>> {
        let mixed = [varied(), Record::default(), varied()];
        let mut seeds = Vec::new();
        for choice in 0..self.0.len() as u8 {
            for batch in [&[][..], &[varied()], &mixed, &[Record::sample(0.5)]] {
                let mut bytes = vec![choice];
                self.codec(choice).encode(batch, &mut bytes);
                seeds.push(bytes);
            }
        }
        seeds
    }

    /// A batch decodes the same into fresh and reused buffers, and again after it is re-encoded.
    pub fn check(&self, data: &[u8]) {
        let Some((&choice, bytes)) = data.split_first() else { return };
        let mut codec = self.codec(choice);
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

/// The records in a form that tells -0 from 0, and in which a NaN equals itself.
fn exactly(batch: &[Record]) -> Vec<impl PartialEq + std::fmt::Debug> {
    let bits = |floats: &Vec<f64>| floats.iter().map(|float| float.to_bits()).collect::<Vec<_>>();
    let fields = batch.iter().map(|Record { text, floats, ints, ts, reason }| {
        (text, floats.as_ref().map(bits), ints, ts.map(f64::to_bits), reason)
    });
    fields.collect()
}
