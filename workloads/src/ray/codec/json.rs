//! JSON: an array with an object for each record, and no spaces.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::error::DecodeError;
use super::record::{Field, Record, Refill, Seen};

pub fn encode(batch: &[Record], out: &mut Vec<u8>) {
    serde_json::to_writer(out, batch).expect("a Vec grows, and every key is a string");
}

pub fn decode(input: &[u8], batch: &mut Refill) -> Result<(), DecodeError> {
    let mut json = serde_json::Deserializer::from_slice(input);
    json.deserialize_seq(batch)
        .and_then(|()| json.end())
        .map_err(|cause| DecodeError::new(format_args!("JSON: {cause}")))
}

/// Reads one record of the array.
impl<'de> DeserializeSeed<'de> for &mut Refill<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
    }
}

/// Counts records as they come, which a derived `Vec` would not. `serde_json` visits only the type
/// that was asked for, so a record can't be an array, nor the batch an object.
impl<'de> Visitor<'de> for &mut Refill<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array with an object for each record")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let record = self.next_record().map_err(Error::custom)?;
        let mut seen = Seen::default();
        while let Some(field) = object.next_key()? {
            match seen.add(field).map_err(Error::custom)? {
                Field::Text => object.next_value_seed(InPlace(&mut record.text))?,
                Field::Floats => object.next_value_seed(InPlace(&mut record.floats))?,
                Field::Ints => object.next_value_seed(InPlace(&mut record.ints))?,
                Field::Ts => record.ts = object.next_value()?,
                Field::Reason => object.next_value_seed(InPlace(&mut record.reason))?,
            }
        }
        seen.unset_others(record);
        Ok(())
    }
}

/// Reads an optional field into its existing buffer.
struct InPlace<'a, T>(&'a mut Option<T>);

impl<'de, T: Deserialize<'de> + Default> DeserializeSeed<'de> for InPlace<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_option(self)
    }
}

impl<'de, T: Deserialize<'de> + Default> Visitor<'de> for InPlace<'_, T> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value or null")
    }

    fn visit_none<E>(self) -> Result<(), E> {
        *self.0 = None;
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        T::deserialize_in_place(json, self.0.get_or_insert_default())
    }
}
