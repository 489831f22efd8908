//! A recursive-descent parser for the pickle of a batch. It has no stack machine, and calls nothing.

use super::stream::{Kind, Memo, Read, Slot, Stream};
use super::{Form, Global, STATE_KEYS, VALIDATE, op};
use crate::ray::codec::error::ensure;
use crate::ray::codec::record::{Field, Record, Refill, Seen, cleared, excerpt, set_text};
use crate::ray::codec::{bulk, msgpack};

pub fn decode(form: Form, memo: &mut Memo, input: &[u8], batch: &mut Refill) -> Read {
    let mut stream = Stream::open(input, memo)?;
    stream.expect(op::EMPTY_LIST, "a list of records")?;
    stream.memoize(Slot::Unshared)?;
    while stream.peek()? != op::STOP {
        if stream.accept(op::MARK)? {
            while !stream.accept(op::APPENDS)? {
                record(&mut stream, form, batch.next_record()?)?;
            }
        } else {
            record(&mut stream, form, batch.next_record()?)?;
            stream.expect(op::APPEND, "APPEND")?;
        }
    }
    stream.close()
}

fn record(stream: &mut Stream, form: Form, record: &mut Record) -> Read {
    match form {
        Form::Dict => fields(stream, record),
        Form::Dataclass => instance(stream, Global::Dataclass, |stream| fields(stream, record)),
        Form::Pydantic => instance(stream, Global::Pydantic, |stream| model_state(stream, record)),
        Form::Packed => stream.shared(Kind::Instance, |stream, slot| packed(stream, slot, record)),
    }
}

fn instance(stream: &mut Stream, class: Global, state: impl FnOnce(&mut Stream) -> Read) -> Read {
    stream.shared(Kind::Instance, |stream, slot| {
        global(stream, class)?;
        stream.expect(op::EMPTY_TUPLE, "no arguments")?;
        stream.expect(op::NEWOBJ, "NEWOBJ")?;
        stream.memoize(slot)?;
        state(stream)?;
        stream.expect(op::BUILD, "BUILD")
    })
}

fn global(stream: &mut Stream, global: Global) -> Read {
    if stream.accept_reference(Slot::Global(global))? {
        return Ok(());
    }
    let (own_module, own_name) = global.path();
    if !stream.text_is_next()? {
        return Err(stream.expected(own_name));
    }
    let (module, name) = (stream.text()?, stream.text()?);
    ensure!(
        global.is_at(module, name),
        "pickle: it names {}.{} in place of {own_module}.{own_name}",
        excerpt(module),
        excerpt(name)
    );
    stream.expect(op::STACK_GLOBAL, "STACK_GLOBAL")?;
    stream.memoize(Slot::Global(global))
}

fn name(stream: &mut Stream, name: &str) -> Read {
    let found = stream.text()?;
    ensure!(found == name.as_bytes(), "pickle: it has '{}' in place of '{name}'", excerpt(found));
    Ok(())
}

fn model_state(stream: &mut Stream, record: &mut Record) -> Read {
    let [fields_key, extra_key, fields_set_key, private_key] = STATE_KEYS;
    stream.expect(op::EMPTY_DICT, "a model's state")?;
    stream.memoize(Slot::Unshared)?;
    stream.expect(op::MARK, "a model's state")?;
    name(stream, fields_key)?;
    fields(stream, record)?;
    name(stream, extra_key)?;
    stream.expect(op::NONE, "no extra fields")?;
    name(stream, fields_set_key)?;
    stream.shared(Kind::FieldsSet, fields_set)?;
    name(stream, private_key)?;
    stream.expect(op::NONE, "no private attributes")?;
    stream.expect(op::SETITEMS, "the end of a model's state")
}

/// The names of the fields that were given a value, which a record does not keep.
fn fields_set(stream: &mut Stream, slot: Slot) -> Read {
    stream.expect(op::EMPTY_SET, "a set of names")?;
    stream.memoize(slot)?;
    if stream.accept(op::MARK)? {
        let mut seen = Seen::default();
        while !stream.accept(op::ADDITEMS)? {
            seen.add(Field::named(stream.text()?)?)?;
        }
    }
    Ok(())
}

fn packed(stream: &mut Stream, slot: Slot, record: &mut Record) -> Read {
    if !stream.accept_reference(Slot::Validator)? {
        global(stream, Global::Getattr)?;
        global(stream, Global::Pydantic)?;
        name(stream, VALIDATE)?;
        call(stream, op::TUPLE2, Slot::Validator)?;
    }
    global(stream, Global::Unpackb)?;
    msgpack::decode_record(stream.bytes()?, record)?;
    call(stream, op::TUPLE1, Slot::Unshared)?;
    call(stream, op::TUPLE1, slot)
}

/// Passes over the opcodes of a call.
fn call(stream: &mut Stream, tuple: u8, result: Slot) -> Read {
    stream.expect(tuple, "a tuple of arguments")?;
    stream.memoize(Slot::Unshared)?;
    stream.expect(op::REDUCE, "REDUCE")?;
    stream.memoize(result)
}

fn fields(stream: &mut Stream, record: &mut Record) -> Read {
    stream.shared(Kind::Fields, |stream, slot| {
        stream.expect(op::EMPTY_DICT, "a dict of fields")?;
        stream.memoize(slot)?;
        let mut seen = Seen::default();
        if stream.accept(op::MARK)? {
            while !stream.accept(op::SETITEMS)? {
                field(stream, &mut seen, record)?;
            }
        } else if stream.text_is_next()? {
            field(stream, &mut seen, record)?;
            stream.expect(op::SETITEM, "SETITEM")?;
        }
        seen.unset_others(record);
        Ok(())
    })
}

fn field(stream: &mut Stream, seen: &mut Seen, record: &mut Record) -> Read {
    let field = seen.add(Field::named(stream.text()?)?)?;
    if stream.accept(op::NONE)? {
        record.unset(field);
        return Ok(());
    }
    match field {
        Field::Text => set_text(&mut record.text, stream.text()?),
        Field::Floats => numbers(stream, cleared(&mut record.floats), float_run, Stream::float),
        Field::Ints => numbers(stream, cleared(&mut record.ints), small_int_run, Stream::int),
        Field::Ts => {
            record.ts = Some(stream.float()?.ok_or_else(|| stream.expected("a float"))?);
            Ok(())
        }
        Field::Reason => set_text(&mut record.reason, stream.text()?),
    }
}

fn float_run(input: &mut &[u8], floats: &mut Vec<f64>) {
    bulk::read_floats(op::BINFLOAT, input, usize::MAX, floats);
}

fn small_int_run(input: &mut &[u8], ints: &mut Vec<i64>) {
    bulk::read_run(input, usize::MAX, ints, |tag| tag == op::BININT1, |[_, int]| i64::from(int));
}

/// `run` is a fast path for the commonest items, and `one` reads any.
fn numbers<'a, T>(
    stream: &mut Stream<'a>,
    list: &mut Vec<T>,
    run: impl Fn(&mut &[u8], &mut Vec<T>),
    one: impl Fn(&mut Stream<'a>) -> Read<Option<T>>,
) -> Read {
    stream.shared(Kind::Numbers, |stream, slot| {
        stream.expect(op::EMPTY_LIST, "a list of numbers")?;
        stream.memoize(slot)?;
        loop {
            if stream.accept(op::MARK)? {
                run(&mut stream.rest, list);
                while let Some(number) = one(stream)? {
                    list.push(number);
                }
                stream.expect(op::APPENDS, "a number of the list's type")?;
            } else if let Some(number) = one(stream)? {
                list.push(number);
                stream.expect(op::APPEND, "APPEND")?;
            } else if matches!(stream.peek()?, op::SETITEM | op::SETITEMS)
                || stream.text_is_next()?
            {
                return Ok(());
            } else {
                return Err(stream.expected("a number of the list's type"));
            }
        }
    })
}
