//! A pickle's opcodes, scalars and memo, for a reader that knows what comes next.
//!
//! The memo holds positions in the input, not values. A reference is followed by parsing from its
//! position again. The total of such re-read bytes is limited, which bounds both time and memory.

use super::{Global, op};
use crate::ray::codec::LARGEST_INPUT;
use crate::ray::codec::error::{DecodeError, ensure, expect_end, take, take_array};

/// What a slot of the memo holds. A position counts the bytes from there to the end of the input.
/// `Validator` is the method `model_validate`, and `Unshared` is whatever no batch refers to again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Slot {
    Text { position: u32, length: u32 },
    Value { kind: Kind, position: u32 },
    Global(Global),
    Validator,
    Unshared,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Numbers,
    Fields,
    FieldsSet,
    Instance,
}

/// The memory of the memo, kept from one batch to the next.
#[derive(Debug, Default)]
pub struct Memo(Vec<Slot>);

pub(super) type Read<T = ()> = Result<T, DecodeError>;

pub(super) struct Stream<'a> {
    whole: &'a [u8],
    pub rest: &'a [u8],
    memo: &'a mut Vec<Slot>,
    following_reference: bool,
    read_again: usize,
}

impl<'a> Stream<'a> {
    pub fn open(whole: &'a [u8], Memo(memo): &'a mut Memo) -> Read<Self> {
        let [op::PROTO, 4 | 5, rest @ ..] = whole else {
            return Err(DecodeError::new("the input is no pickle of protocol 4 or 5"));
        };
        memo.clear();
        Ok(Self { whole, rest, memo, following_reference: false, read_again: 0 })
    }

    pub fn close(mut self) -> Read {
        self.expect(op::STOP, "the end")?;
        expect_end(self.rest)
    }

    /// The next opcode, after the header of a frame if there is one.
    #[inline]
    pub fn peek(&mut self) -> Read<u8> {
        match self.rest {
            [op::FRAME, ..] | [] => self.enter_frame(),
            [opcode, ..] => Ok(*opcode),
        }
    }

    #[cold]
    fn enter_frame(&mut self) -> Read<u8> {
        let length = u64::from_le_bytes(self.argument()?);
        let frame = take(&mut { self.rest }, length as usize)?;
        ensure!(frame.first().is_some_and(|&first| first != op::FRAME), "pickle: a frame is empty");
        Ok(frame[0])
    }

    /// Consumes the opcode that was peeked, and returns the `N` bytes after it.
    #[inline]
    fn argument<const N: usize>(&mut self) -> Read<[u8; N]> {
        take(&mut self.rest, 1)?;
        take_array(&mut self.rest)
    }

    #[inline]
    pub fn accept(&mut self, opcode: u8) -> Read<bool> {
        let found = self.peek()? == opcode;
        self.rest = &self.rest[usize::from(found)..];
        Ok(found)
    }

    #[inline]
    pub fn expect(&mut self, opcode: u8, what: &str) -> Read {
        if self.accept(opcode)? { Ok(()) } else { Err(self.expected(what)) }
    }

    #[cold]
    pub fn expected(&self, what: &str) -> DecodeError {
        let offset = self.whole.len() - self.rest.len();
        DecodeError::new(format_args!("pickle: expected {what} at byte {offset}"))
    }

    /// Fills the next slot, if the pickle asks for that here.
    #[inline]
    pub fn memoize(&mut self, slot: Slot) -> Read {
        if self.accept(op::MEMOIZE)? && !self.following_reference {
            self.memo.push(slot);
        }
        Ok(())
    }

    /// If a reference comes next, gives what it refers to and its width.
    #[inline]
    fn peek_reference(&mut self) -> Read<Option<(Slot, usize)>> {
        self.peek()?;
        let (index, width) = match *self.rest {
            [op::BINGET, index, ..] => (u32::from(index), 2),
            [op::LONG_BINGET, first, second, third, fourth, ..] => {
                (u32::from_le_bytes([first, second, third, fourth]), 5)
            }
            _ => return Ok(None),
        };
        let slot = self.memo.get(index as usize);
        Ok(Some((*slot.ok_or_else(|| self.expected("a reference to a filled slot"))?, width)))
    }

    /// Consumes a reference to exactly this.
    #[inline]
    pub fn accept_reference(&mut self, wanted: Slot) -> Read<bool> {
        let reference = self.peek_reference()?.filter(|&(slot, _)| slot == wanted);
        self.rest = &self.rest[reference.map_or(0, |(_, width)| width)..];
        Ok(reference.is_some())
    }

    /// Runs `read` here, or at the value of this kind that is referred to here. It is given the
    /// slot to memoize.
    #[inline]
    pub fn shared(&mut self, kind: Kind, read: impl FnOnce(&mut Self, Slot) -> Read) -> Read {
        let resume = match self.peek_reference()? {
            Some((Slot::Value { kind: found, position }, width)) if found == kind => {
                let resume = (&self.rest[width..], self.following_reference);
                (self.rest, self.following_reference) = (self.at(position), true);
                Some(resume)
            }
            _ => None,
        };
        let position = self.rest.len();
        read(self, Slot::Value { kind, position: position as u32 })?;
        if let Some(resume) = resume {
            self.charge(position - self.rest.len())?;
            (self.rest, self.following_reference) = resume;
        }
        Ok(())
    }

    fn at(&self, position: u32) -> &'a [u8] {
        &self.whole[self.whole.len() - position as usize..]
    }

    #[inline]
    fn charge(&mut self, bytes: usize) -> Read {
        self.read_again += bytes;
        ensure!(
            self.read_again <= LARGEST_INPUT,
            "pickle: its references stand for more than {LARGEST_INPUT} bytes"
        );
        Ok(())
    }

    pub fn text_is_next(&mut self) -> Read<bool> {
        Ok(matches!(self.peek()?, op::SHORT_BINUNICODE | op::BINUNICODE)
            || matches!(self.peek_reference()?, Some((Slot::Text { .. }, _))))
    }

    /// A string's bytes, which may not be UTF-8.
    #[inline]
    pub fn text(&mut self) -> Read<&'a [u8]> {
        if let Some((Slot::Text { position, length }, width)) = self.peek_reference()? {
            self.rest = &self.rest[width..];
            self.charge(length as usize)?;
            return Ok(&self.at(position)[..length as usize]);
        }
        let text = self.counted(op::SHORT_BINUNICODE, op::BINUNICODE, "a string")?;
        let position = (self.rest.len() + text.len()) as u32;
        self.memoize(Slot::Text { position, length: text.len() as u32 })?;
        Ok(text)
    }

    pub fn bytes(&mut self) -> Read<&'a [u8]> {
        let bytes = self.counted(op::SHORT_BINBYTES, op::BINBYTES, "bytes")?;
        self.memoize(Slot::Unshared)?;
        Ok(bytes)
    }

    fn counted(&mut self, short: u8, long: u8, what: &str) -> Read<&'a [u8]> {
        let length = match self.peek()? {
            opcode if opcode == short => u8::from_le_bytes(self.argument()?).into(),
            opcode if opcode == long => u32::from_le_bytes(self.argument()?),
            _ => return Err(self.expected(what)),
        };
        take(&mut self.rest, length as usize)
    }

    pub fn float(&mut self) -> Read<Option<f64>> {
        Ok(match self.peek()? {
            op::BINFLOAT => Some(f64::from_be_bytes(self.argument()?)),
            _ => None,
        })
    }

    pub fn int(&mut self) -> Read<Option<i64>> {
        Ok(Some(match self.peek()? {
            op::BININT1 => u8::from_le_bytes(self.argument()?).into(),
            op::BININT2 => u16::from_le_bytes(self.argument()?).into(),
            op::BININT => i32::from_le_bytes(self.argument()?).into(),
            op::LONG1 => {
                let [width] = self.argument()?;
                ensure!(width <= 8, "pickle: an integer has more than 64 bits");
                let digits = take(&mut self.rest, width.into())?;
                let negative = digits.last().is_some_and(|&top| top >= 0x80);
                digits.iter().rfold(-i64::from(negative), |int, &digit| int << 8 | i64::from(digit))
            }
            _ => return Ok(None),
        }))
    }
}
