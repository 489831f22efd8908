//! The record, and how decoders refill a batch of them in place.

use super::LARGEST_BATCH;
use super::error::{DecodeError, ensure};

/// The capacity that a field may keep, however little it holds.
const SPARE_ITEMS: usize = 128;

/// The fields of Ray's `PayloadPydantic` and `PayloadDataclass`.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
pub struct Record {
    /// `Test output` in the sample.
    pub text: Option<String>,
    /// 1.0 to 99.0 in the sample.
    pub floats: Option<Vec<f64>>,
    /// 1 to 99 in the sample.
    pub ints: Option<Vec<i64>>,
    /// Unix seconds.
    pub ts: Option<f64>,
    /// `Success!` in the sample.
    pub reason: Option<String>,
}

impl Record {
    /// The record that Ray's benchmark makes at the time `ts`.
    pub fn sample(ts: f64) -> Self {
        Self {
            text: Some("Test output".into()),
            floats: Some((1..100).map(f64::from).collect()),
            ints: Some((1..100).collect()),
            ts: Some(ts),
            reason: Some("Success!".into()),
        }
    }

    pub(super) fn unset(&mut self, field: Field) {
        match field {
            Field::Text => self.text = None,
            Field::Floats => self.floats = None,
            Field::Ints => self.ints = None,
            Field::Ts => self.ts = None,
            Field::Reason => self.reason = None,
        }
    }

    /// Without this, a peer could leave a huge buffer in one record after another.
    fn release_excess(&mut self) {
        let allowed = |length: usize| 2 * length + SPARE_ITEMS;
        for text in [&mut self.text, &mut self.reason].into_iter().flatten() {
            text.shrink_to(allowed(text.len()));
        }
        if let Some(floats) = &mut self.floats {
            floats.shrink_to(allowed(floats.len()));
        }
        if let Some(ints) = &mut self.ints {
            ints.shrink_to(allowed(ints.len()));
        }
    }
}

#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
pub(super) enum Field {
    Text,
    Floats,
    Ints,
    Ts,
    Reason,
}

impl Field {
    pub const ALL: [Self; 5] = [Self::Text, Self::Floats, Self::Ints, Self::Ts, Self::Reason];

    pub const fn name(self) -> &'static str {
        ["text", "floats", "ints", "ts", "reason"][self as usize]
    }

    #[inline]
    pub fn named(name: &[u8]) -> Result<Self, DecodeError> {
        Self::ALL.into_iter().find(|field| field.name().as_bytes() == name).ok_or_else(|| {
            DecodeError::new(format_args!("a record has no field '{}'", excerpt(name)))
        })
    }
}

/// The start of a name from the input, for a message.
pub(super) fn excerpt(name: &[u8]) -> impl std::fmt::Display {
    name[..name.len().min(64)].escape_ascii()
}

/// The fields of one record that a decoder has met.
#[derive(Default)]
pub(super) struct Seen([bool; Field::ALL.len()]);

impl Seen {
    #[inline]
    pub fn add(&mut self, field: Field) -> Result<Field, DecodeError> {
        ensure!(!self.0[field as usize], "a record has the field '{}' twice", field.name());
        self.0[field as usize] = true;
        Ok(field)
    }

    pub fn unset_others(self, record: &mut Record) {
        for field in Field::ALL.into_iter().filter(|&field| !self.0[field as usize]) {
            record.unset(field);
        }
    }
}

/// Hands out the records of a batch to be overwritten, so that their buffers are used again.
pub(super) struct Refill<'a> {
    batch: &'a mut Vec<Record>,
    pub filled: usize,
}

impl<'a> Refill<'a> {
    pub fn new(batch: &'a mut Vec<Record>) -> Self {
        Self { batch, filled: 0 }
    }

    pub fn next_record(&mut self) -> Result<&mut Record, DecodeError> {
        ensure!(self.filled < LARGEST_BATCH, "the batch has more than {LARGEST_BATCH} records");
        if self.filled == self.batch.len() {
            self.batch.push(Record::default());
        }
        self.filled += 1;
        Ok(&mut self.batch[self.filled - 1])
    }

    pub fn finish(self) {
        self.batch.truncate(self.filled);
        self.batch.iter_mut().for_each(Record::release_excess);
    }
}

/// Makes the field an empty list, keeping its buffer.
pub(super) fn cleared<T>(field: &mut Option<Vec<T>>) -> &mut Vec<T> {
    let list = field.get_or_insert_default();
    list.clear();
    list
}

pub(super) fn set_text(field: &mut Option<String>, utf8: &[u8]) -> Result<(), DecodeError> {
    let text = str::from_utf8(utf8).map_err(DecodeError::new)?;
    text.clone_into(field.get_or_insert_default());
    Ok(())
}
