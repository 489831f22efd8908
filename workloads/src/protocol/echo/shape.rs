//! Requests as services have them: a reply of its own size, after some work.
//!
//! Such a reply is the start of its request, and then constant bytes from an offset that this start
//! picks. A trial's own server has the shape from the point. Any other server is told of it:
//!
//! - A connection begins with [`MAGIC`] and the shape. The answer is `MAGIC` and the shape's
//!   complement, which no plain echo server sends.
//! - A datagram has `MAGIC` and the shape behind its header.

use ringlab_engine::{Nanos, Pattern};

use super::pattern::HEADER_SIZE;
use crate::constant::{self, PERIOD};

pub(super) const MAGIC: [u8; 8] = *b"\xffshape1\0";

/// The three numbers of a shape.
pub(super) const SIZE: usize = 12;

pub(super) const GREETING_SIZE: usize = MAGIC.len() + SIZE;

pub(super) const LARGEST_REQUEST: usize = 1 << 20;
pub(super) const LARGEST_REPLY: usize = 16 << 20;
pub(super) const LONGEST_SERVICE: Nanos = 1_000_000_000;

/// The least datagram that can tell a shape. It leaves out the request's size, which is its own.
pub(super) const LEAST_DATAGRAM: usize = HEADER_SIZE + MAGIC.len() + SIZE - 4;

/// What follows the header in the answer to a datagram that asks for a larger reply than it may.
pub(super) const REFUSAL: [u8; LEAST_DATAGRAM - HEADER_SIZE] = *b"\xffshape1\0refused\0";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    pub request: usize,
    pub reply: usize,
    pub service_time: Nanos,
}

impl Shape {
    /// Whether any echo server can do it.
    pub fn is_plain(self) -> bool {
        self.reply == self.request && self.service_time == 0
    }

    pub fn greeting(self) -> [u8; GREETING_SIZE] {
        let numbers = [self.reply as u32, self.service_time as u32, self.request as u32];
        let mut bytes = [0; GREETING_SIZE];
        bytes[..MAGIC.len()].copy_from_slice(&MAGIC);
        bytes[MAGIC.len()..].copy_from_slice(numbers.map(u32::to_le_bytes).as_flattened());
        bytes
    }

    pub fn answer(self) -> [u8; GREETING_SIZE] {
        let mut bytes = self.greeting();
        bytes[MAGIC.len()..].iter_mut().for_each(|byte| *byte = !*byte);
        bytes
    }

    /// Reads what follows `MAGIC`, unless it is past a limit.
    pub fn read(bytes: &[u8; SIZE]) -> Option<Self> {
        let [reply, time, request] =
            [0, 1, 2].map(|at| u32::from_le_bytes(bytes.as_chunks().0[at]));
        let shape =
            Self { request: request as usize, reply: reply as usize, service_time: time.into() };
        let is_allowed = (1..=LARGEST_REQUEST).contains(&shape.request)
            && (1..=LARGEST_REPLY).contains(&shape.reply)
            && shape.service_time <= LONGEST_SERVICE;
        is_allowed.then_some(shape)
    }

    /// Puts it into a request of [`LEAST_DATAGRAM`] bytes or more.
    pub fn write_into(self, datagram: &mut [u8]) {
        let greeting = &self.greeting()[..LEAST_DATAGRAM - HEADER_SIZE];
        datagram[HEADER_SIZE..LEAST_DATAGRAM].copy_from_slice(greeting);
    }

    /// The shape that a datagram tells, if it tells one.
    #[inline]
    pub fn of_datagram(datagram: &[u8]) -> Option<Self> {
        let numbers = datagram.get(HEADER_SIZE..LEAST_DATAGRAM)?.strip_prefix(&MAGIC)?;
        let mut bytes = [0; SIZE];
        bytes[..numbers.len()].copy_from_slice(numbers);
        bytes[numbers.len()..].copy_from_slice(&(datagram.len() as u32).to_le_bytes());
        Self::read(&bytes)
    }

    /// How much of a request comes back.
    pub fn name_size(self) -> usize {
        HEADER_SIZE.min(self.request).min(self.reply)
    }
}

/// What replies are made of.
#[derive(Clone, Copy)]
pub(super) struct Replies(Pattern);

impl Replies {
    pub fn new() -> Self {
        Self(constant::pattern(PERIOD))
    }

    /// The next bytes of the reply to a request that began with `name`, from `offset` on.
    #[inline]
    pub fn part(self, shape: Shape, name: &[u8], offset: usize) -> &[u8] {
        if offset < shape.name_size() {
            return &name[offset..shape.name_size()];
        }
        let start = (64 * usize::from(name[0]) + offset) % PERIOD;
        &self.0.bytes[start..][..PERIOD.min(shape.reply - offset)]
    }

    /// Whether `bytes` are those of that reply from `offset` on, as far as they go.
    #[inline]
    pub fn matches(self, shape: Shape, name: &[u8], mut offset: usize, mut bytes: &[u8]) -> bool {
        while !bytes.is_empty() && offset < shape.reply {
            let expected = self.part(shape, name, offset);
            let (part, rest) = bytes.split_at(expected.len().min(bytes.len()));
            if !expected.starts_with(part) {
                return false;
            }
            (offset, bytes) = (offset + part.len(), rest);
        }
        bytes.is_empty()
    }

    /// Writes a whole reply.
    pub fn fill(self, shape: Shape, name: &[u8], reply: &mut [u8]) {
        let mut offset = 0;
        while offset < shape.reply {
            let part = self.part(shape, name, offset);
            reply[offset..][..part.len()].copy_from_slice(part);
            offset += part.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_part_of_a_reply_matches_and_no_changed_part_does() {
        let (replies, mut rng) = (Replies::new(), fastrand::Rng::with_seed(1));
        for [request, reply] in [[1, 1], [1, 40], [64, 3], [64, 16], [9, 30_000]] {
            let shape = Shape { request, reply, service_time: 1 };
            let (name, mut whole) = (rng.u128(..).to_le_bytes(), vec![0; reply]);
            replies.fill(shape, &name, &mut whole);
            assert!(!replies.matches(shape, &name, 0, &[&whole[..], &[0]].concat()));
            assert!(!replies.matches(shape, &name.map(|byte| byte ^ 1), 0, &whole));
            for _ in 0..200 {
                let start = rng.usize(..reply);
                let mut part = whole[start..=rng.usize(start..reply)].to_vec();
                assert!(replies.matches(shape, &name, start, &part));
                let changed = rng.usize(..part.len());
                part[changed] ^= 1 << rng.u8(..8);
                assert!(!replies.matches(shape, &name, start, &part));
            }
        }
    }

    #[test]
    fn a_shape_travels_whole_and_only_within_its_limits() {
        let shape = Shape { request: 40, reply: LARGEST_REPLY, service_time: LONGEST_SERVICE };
        let sent = |shape: Shape| Shape::read(shape.greeting().last_chunk().unwrap());
        let mut datagram = [0; 40];
        assert_eq!(Shape::of_datagram(&datagram), None);
        shape.write_into(&mut datagram);
        assert_eq!((sent(shape), Shape::of_datagram(&datagram)), (Some(shape), Some(shape)));
        assert_eq!(sent(Shape { reply: LARGEST_REPLY + 1, ..shape }), None);
        assert_eq!(sent(Shape { service_time: LONGEST_SERVICE + 1, ..shape }), None);
        assert_eq!(sent(Shape { request: 0, ..shape }), None);
    }
}
