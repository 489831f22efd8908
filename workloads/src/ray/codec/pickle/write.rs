//! Writes a batch with the opcodes, frames and memo that CPython's pickler would use.

use super::{Form, Global, STATE_KEYS, VALIDATE, op};
use crate::ray::codec::record::{Field, Record};
use crate::ray::codec::{bulk, msgpack};

/// CPython appends to a list in groups of this many items.
const GROUP: usize = 1000;
const FRAME_HEADER: usize = 9;
const FRAME_TARGET: usize = 64 << 10;
const SMALLEST_FRAME: usize = 4;

/// The strings that recur. Each has an index in [`Writer::names`].
#[derive(Clone, Copy)]
enum Name {
    Key(Field),
    StateKey(usize),
    Validate,
}

/// A slot of the unpickler's memo.
type Slot = u32;

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    frame: usize,
    next_slot: Slot,
    names: [Option<Slot>; Field::ALL.len() + STATE_KEYS.len() + 1],
    globals: [Option<Slot>; 4],
    /// The latest value of each field of text. Python's copies of a record share their strings.
    latest: [Option<(&'a str, Slot)>; Field::ALL.len()],
}

pub fn encode(protocol: u8, form: Form, batch: &[Record], out: &mut Vec<u8>) {
    out.extend([op::PROTO, protocol]);
    let mut writer = Writer {
        out,
        frame: 0,
        next_slot: 0,
        names: [None; _],
        globals: [None; _],
        latest: [None; _],
    };
    writer.open_frame();
    writer.list(batch, |writer, records| {
        for record in records {
            writer.record(form, record);
            if writer.out.len() - writer.frame >= FRAME_TARGET {
                writer.close_frame();
                writer.open_frame();
            }
        }
    });
    writer.put([op::STOP]);
    writer.close_frame();
}

impl<'a> Writer<'a> {
    fn record(&mut self, form: Form, record: &'a Record) {
        match form {
            Form::Dict => self.fields(record),
            Form::Dataclass => self.instance(Global::Dataclass, |own| own.fields(record)),
            Form::Pydantic => self.instance(Global::Pydantic, |own| own.model_state(record)),
            Form::Packed => self.packed(record),
        }
    }

    fn instance(&mut self, class: Global, state: impl FnOnce(&mut Self)) {
        self.global(class);
        self.put_memoized([op::EMPTY_TUPLE, op::NEWOBJ, op::MEMOIZE]);
        state(self);
        self.put([op::BUILD]);
    }

    fn model_state(&mut self, record: &'a Record) {
        let [fields, extra, fields_set, private] = [0, 1, 2, 3].map(Name::StateKey);
        self.put_memoized([op::EMPTY_DICT, op::MEMOIZE, op::MARK]);
        self.name(fields);
        self.fields(record);
        self.name(extra);
        self.put([op::NONE]);
        self.name(fields_set);
        self.put_memoized([op::EMPTY_SET, op::MEMOIZE, op::MARK]);
        for field in Field::ALL {
            self.name(Name::Key(field));
        }
        self.put([op::ADDITEMS]);
        self.name(private);
        self.put([op::NONE, op::SETITEMS]);
    }

    fn packed(&mut self, record: &Record) {
        self.global(Global::Getattr);
        self.global(Global::Pydantic);
        self.name(Name::Validate);
        self.put([op::TUPLE2, op::REDUCE]);
        self.global(Global::Unpackb);
        self.put([op::BINBYTES, 0, 0, 0, 0]);
        let start = self.out.len();
        msgpack::encode_record(record, self.out);
        let length = length_of(&self.out[start..]);
        self.out[start - length.len()..start].copy_from_slice(&length);
        self.put([op::TUPLE1, op::REDUCE, op::TUPLE1, op::REDUCE]);
    }

    fn fields(&mut self, record: &'a Record) {
        self.put_memoized([op::EMPTY_DICT, op::MEMOIZE, op::MARK]);
        self.text_field(Field::Text, record.text.as_deref());
        self.field(Field::Floats, record.floats.as_deref(), |writer, floats| {
            writer.list(floats, Self::floats);
        });
        self.field(Field::Ints, record.ints.as_deref(), |writer, ints| {
            writer.list(ints, Self::ints);
        });
        self.field(Field::Ts, record.ts, |writer, ts| writer.floats(&[ts]));
        self.text_field(Field::Reason, record.reason.as_deref());
        self.put([op::SETITEMS]);
    }

    #[inline]
    fn field<T>(&mut self, field: Field, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.name(Name::Key(field));
        match value {
            Some(value) => write(self, value),
            None => self.put([op::NONE]),
        }
    }

    #[inline]
    fn text_field(&mut self, field: Field, text: Option<&'a str>) {
        self.field(field, text, |writer, text| match writer.latest[field as usize] {
            Some((latest, slot)) if latest == text => writer.refer_to(slot),
            _ => writer.latest[field as usize] = Some((text, writer.text(text))),
        });
    }

    #[inline]
    fn list<T>(&mut self, items: &'a [T], mut write: impl FnMut(&mut Self, &'a [T])) {
        self.put_memoized([op::EMPTY_LIST, op::MEMOIZE]);
        let (start, end) = match items {
            [_] => (None, op::APPEND),
            _ => (Some(op::MARK), op::APPENDS),
        };
        for group in items.chunks(GROUP) {
            self.out.extend(start);
            write(self, group);
            self.put([end]);
        }
    }

    #[inline]
    fn floats(&mut self, floats: &[f64]) {
        bulk::write_floats(op::BINFLOAT, floats, self.out);
    }

    fn ints(&mut self, ints: &[i64]) {
        if bulk::all_fit(8, ints) {
            let start = self.out.len();
            self.out.resize(start + 2 * ints.len(), 0);
            for (item, &int) in self.out[start..].as_chunks_mut().0.iter_mut().zip(ints) {
                *item = ((int as u16) << 8 | u16::from(op::BININT1)).to_le_bytes();
            }
        } else {
            for &int in ints {
                self.int(int);
            }
        }
    }

    fn int(&mut self, int: i64) {
        let bytes @ [first, second, third, fourth, ..] = int.to_le_bytes();
        match int {
            0..0x100 => self.put([op::BININT1, first]),
            0x100..0x1_0000 => self.put([op::BININT2, first, second]),
            -0x8000_0000..0x8000_0000 => self.put([op::BININT, first, second, third, fourth]),
            _ => {
                let sign_bits = (int ^ (int >> 63)).leading_zeros();
                let width = (i64::BITS - sign_bits) / 8 + 1;
                self.put([op::LONG1, width as u8]);
                self.out.extend_from_slice(&bytes[..width as usize]);
            }
        }
    }

    #[inline]
    fn name(&mut self, name: Name) {
        let (index, text) = match name {
            Name::Key(field) => (field as usize, field.name()),
            Name::StateKey(key) => (Field::ALL.len() + key, STATE_KEYS[key]),
            Name::Validate => (self.names.len() - 1, VALIDATE),
        };
        match self.names[index] {
            Some(slot) => self.refer_to(slot),
            None => self.names[index] = Some(self.text(text)),
        }
    }

    #[inline]
    fn global(&mut self, global: Global) {
        if let Some(slot) = self.globals[global as usize] {
            return self.refer_to(slot);
        }
        let (module, name) = global.path();
        self.text(module);
        self.text(name);
        self.globals[global as usize] = Some(self.put_memoized([op::STACK_GLOBAL, op::MEMOIZE]));
    }

    fn text(&mut self, text: &str) -> Slot {
        if let Ok(length) = u8::try_from(text.len()) {
            self.put([op::SHORT_BINUNICODE, length]);
        } else {
            self.put([op::BINUNICODE]);
            self.put(length_of(text.as_bytes()));
        }
        self.out.extend_from_slice(text.as_bytes());
        self.put_memoized([op::MEMOIZE])
    }

    #[inline]
    fn refer_to(&mut self, slot: Slot) {
        match slot.to_le_bytes() {
            [slot, 0, 0, 0] => self.put([op::BINGET, slot]),
            [first, second, third, fourth] => {
                self.put([op::LONG_BINGET, first, second, third, fourth]);
            }
        }
    }

    /// Writes opcodes of which one is MEMOIZE, and returns the slot that it fills.
    #[inline]
    fn put_memoized<const N: usize>(&mut self, opcodes: [u8; N]) -> Slot {
        self.put(opcodes);
        self.next_slot += 1;
        self.next_slot - 1
    }

    #[inline]
    fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.out.extend_from_slice(&bytes);
    }

    fn open_frame(&mut self) {
        self.put([op::FRAME; FRAME_HEADER]);
        self.frame = self.out.len();
    }

    fn close_frame(&mut self) {
        let length = self.out.len() - self.frame;
        if length < SMALLEST_FRAME {
            self.out.drain(self.frame - FRAME_HEADER..self.frame);
        } else {
            self.out[self.frame - 8..self.frame].copy_from_slice(&(length as u64).to_le_bytes());
        }
    }
}

fn length_of(bytes: &[u8]) -> [u8; 4] {
    u32::try_from(bytes.len()).expect("a value is under 4 GiB").to_le_bytes()
}
