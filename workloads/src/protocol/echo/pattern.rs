//! The bytes of a request: a header, and then a stretch of random bytes that its id picks.
//!
//! So no two requests in a row are alike, and a reply is checked without keeping a copy. The header
//! is the id under the core's key, a checksum by which any trial's request can be recognised, and
//! the trial's nonce.

use std::borrow::Cow;

use super::shape::{GREETING_SIZE, Replies, Shape};
use crate::connection::{
    ClientIo, DatagramRequester, DatagramSink, ProtocolError, Request, RequestId, RequestResult,
    Requester,
};

const OTHER_BYTES: &str = "other bytes came back than were sent";

pub(super) const NOT_OURS: &str = "--response-size and --service-time need a server that knows them, \
    and this one doesn't; use `ringlab serve echo`, or leave them out";

pub(super) const HEADER_SIZE: usize = 16;

/// How many stretches there are. They overlap, a cache line apart.
const STRETCHES: u64 = 61;

/// Of a request of this size or more, only a first part is copied, which has the header.
const LARGE: usize = 512 << 10;
const COPIED: usize = 32 << 10;

/// One core of echo's generator.
pub struct Pattern {
    size: usize,
    key: u64,
    nonce: u32,
    /// For large requests it is leaked, so that the kernel can send from it.
    random: Cow<'static, [u8]>,
    reply_size: usize,
    shaped: Option<Shaped>,
}

/// Where a reply is not its request.
#[derive(Clone, Copy)]
struct Shaped {
    shape: Shape,
    replies: Replies,
    /// Whether the server has to be told of the shape.
    is_told: bool,
}

#[inline]
fn header(keyed_id: u64, nonce: u32) -> [u8; HEADER_SIZE] {
    let checksum = (!keyed_id).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    (u128::from(nonce) << 96 | u128::from(checksum) << 64 | u128::from(keyed_id)).to_le_bytes()
}

impl Pattern {
    /// The nonce is random, not seeded, so that no reply to an earlier trial passes for a good one.
    pub(super) fn new(size: usize, nonce: u64, rng: &mut fastrand::Rng) -> Self {
        let mut random = vec![0; size + 64 * STRETCHES as usize];
        rng.fill(&mut random);
        let random = Cow::Owned(random);
        let key = nonce ^ rng.u64(..);
        Self { size, key, nonce: nonce as u32, random, reply_size: size, shaped: None }
    }

    pub(super) fn uncopied_if_large(self) -> Self {
        if self.size < LARGE {
            return self;
        }
        Self { random: Cow::Borrowed(self.random.into_owned().leak()), ..self }
    }

    pub(super) fn with_shape(self, shape: Shape, is_told: bool) -> Self {
        let shaped =
            (!shape.is_plain()).then(|| Shaped { shape, replies: Replies::new(), is_told });
        Self { reply_size: shape.reply, shaped, ..self }
    }

    /// The shape, if the server has to be told of it.
    #[inline]
    fn told(&self) -> Option<Shape> {
        self.shaped.as_ref().filter(|own| own.is_told).map(|own| own.shape)
    }

    /// Takes the answer to a greeting, or a part of that.
    #[cold]
    fn take_answer(&self, progress: &mut Progress, bytes: &[u8]) -> Result<usize, ProtocolError> {
        let answer = self.told().expect("it has greeted").answer();
        let part = &bytes[..bytes.len().min(progress.answer_left)];
        if !answer[GREETING_SIZE - progress.answer_left..].starts_with(part) {
            return Err(ProtocolError::WrongProtocol(NOT_OURS.to_owned()));
        }
        progress.answer_left -= part.len();
        Ok(part.len())
    }

    #[inline]
    fn stretch_of(id: RequestId) -> usize {
        (id.serial() % STRETCHES) as usize * 64
    }

    #[inline]
    fn replace_at(&mut self, start: usize, bytes: [u8; HEADER_SIZE]) -> [u8; HEADER_SIZE] {
        let old = self.random.to_mut()[start..]
            .first_chunk_mut()
            .expect("a cache line follows any stretch");
        std::mem::replace(old, bytes)
    }

    /// Shows a request's bytes from `offset` on, in two parts of which either may be empty.
    #[inline]
    fn show<T>(&self, id: RequestId, offset: usize, to: impl FnOnce(&[u8], &[u8]) -> T) -> T {
        let (name, split) = (header(id.0 ^ self.key, self.nonce), HEADER_SIZE.min(self.size));
        let stretch = &self.random[Self::stretch_of(id)..][..self.size];
        to(&name[offset.min(split)..split], &stretch[offset.max(split)..])
    }

    /// Whether `bytes` are those of a request's reply from `offset` on, as far as they go.
    #[inline]
    fn matches(&self, id: RequestId, offset: usize, bytes: &[u8]) -> bool {
        if let Some(Shaped { shape, replies, .. }) = &self.shaped {
            return replies.matches(*shape, &header(id.0 ^ self.key, self.nonce), offset, bytes);
        }
        self.show(id, offset, |name, rest| {
            // With its length known, a whole header is compared without a call.
            if let Ok(name) = <&[u8; HEADER_SIZE]>::try_from(name)
                && let Some((first, second)) = bytes.split_first_chunk()
            {
                return name == first && rest.starts_with(second);
            }
            let (first, second) = bytes.split_at(name.len().min(bytes.len()));
            name.starts_with(first) && rest.starts_with(second)
        })
    }

    /// Whether a datagram may be a request of another trial, as far as its header goes.
    #[cold]
    fn is_foreign(&self, datagram: &[u8]) -> bool {
        let Some(&id) = datagram.first_chunk() else { return false };
        let own = header(u64::from_le_bytes(id), self.nonce);
        let checked = datagram.len().min(HEADER_SIZE - size_of_val(&self.nonce));
        datagram[..checked] == own[..checked] && !datagram.starts_with(&own)
    }

    /// The request that a datagram claims to answer.
    #[inline]
    fn id_in(&self, datagram: &[u8]) -> Option<RequestId> {
        Some(RequestId(u64::from_le_bytes(*datagram.first_chunk()?) ^ self.key))
    }
}

/// A reply is compared part by part as it comes, so it needs no buffer.
#[derive(Default)]
pub struct Progress {
    /// The bytes of replies that have yet to come.
    awaited: usize,
    /// How much of the next reply has come.
    offset: usize,
    /// How much of the answer to its greeting has yet to come, and whether that was sent.
    answer_left: usize,
    has_greeted: bool,
}

impl Requester for Pattern {
    type Connection = Progress;

    fn connect(&mut self) -> Progress {
        Progress::default()
    }

    #[inline]
    fn constant(&self) -> Option<&'static [u8]> {
        if let Cow::Borrowed(random) = self.random { Some(random) } else { None }
    }

    #[inline]
    fn start(&mut self, progress: &mut Progress, request: Request, io: &mut impl ClientIo) {
        progress.awaited += self.reply_size;
        if let Some(shape) = self.told().filter(|_| !progress.has_greeted) {
            (progress.answer_left, progress.has_greeted) = (GREETING_SIZE, true);
            io.write(&shape.greeting());
        }
        let start = Self::stretch_of(request.id);
        if let Some(random) = self.constant() {
            io.write(&header(request.id.0 ^ self.key, self.nonce));
            io.write(&random[start..][HEADER_SIZE..COPIED]);
            return io.write_constant(&random[start..][COPIED..self.size]);
        }
        // The header goes over the start of its stretch for a moment, which saves a second write.
        let covered = self.replace_at(start, header(request.id.0 ^ self.key, self.nonce));
        io.write(&self.random[start..][..self.size]);
        self.replace_at(start, covered);
    }

    #[inline]
    fn on_data(
        &mut self,
        progress: &mut Progress,
        bytes: &[u8],
        io: &mut impl ClientIo,
    ) -> Result<usize, ProtocolError> {
        if progress.answer_left > 0 {
            return self.take_answer(progress, bytes);
        }
        // Checked first, so that the beginning of a reply that is too long doesn't count as good.
        if bytes.len() > progress.awaited {
            return Err(ProtocolError::Invalid("more bytes came back than were sent".to_owned()));
        }
        progress.awaited -= bytes.len();
        // The replies of one read arrived together, and taking them in one call times them alike.
        let mut rest = bytes;
        while !rest.is_empty() {
            let part;
            (part, rest) = rest.split_at(rest.len().min(self.reply_size - progress.offset));
            if io.next_in_order().is_some_and(|id| !self.matches(id, progress.offset, part)) {
                return Err(ProtocolError::Invalid(OTHER_BYTES.to_owned()));
            }
            progress.offset += part.len();
            if progress.offset == self.reply_size {
                progress.offset = 0;
                io.end_next(RequestResult::Good);
            }
        }
        Ok(bytes.len())
    }
}

impl DatagramRequester for Pattern {
    #[inline]
    fn send(&mut self, id: RequestId, sink: &mut impl DatagramSink) {
        self.show(id, 0, |name, rest| {
            sink.send(self.size, |request| {
                request[..name.len()].copy_from_slice(name);
                request[name.len()..].copy_from_slice(rest);
                self.told().into_iter().for_each(|shape| shape.write_into(request));
            });
        });
    }

    #[inline]
    fn parse(&mut self, datagram: &[u8]) -> (RequestId, Result<RequestResult, &'static str>) {
        let id = self.id_in(datagram).unwrap_or_default();
        if datagram.len() != self.reply_size {
            return (id, Err("it had another size than was asked for"));
        }
        (id, if self.matches(id, 0, datagram) { Ok(RequestResult::Good) } else { Err(OTHER_BYTES) })
    }

    #[cold]
    fn is_stale(&self, datagram: &[u8], is_under_way: impl Fn(RequestId) -> bool) -> bool {
        let name_size = self.shaped.map_or(usize::MAX, |own| own.shape.name_size());
        let datagram = &datagram[..datagram.len().min(name_size)];
        // A stale id is random, so one that is a byte away from a request's has been garbled.
        let id = self.id_in(datagram).unwrap_or_default();
        let mut flips = (0..8).flat_map(|byte| (1..=255_u64).map(move |bits| bits << (8 * byte)));
        let is_garbled =
            datagram.len() < HEADER_SIZE && flips.any(|flip| is_under_way(RequestId(id.0 ^ flip)));
        self.is_foreign(datagram) && !is_garbled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_part_of_a_request_matches_and_no_changed_part_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for size in [1, 7, 8, 9, 16, 100] {
            let (pattern, id) =
                (Pattern::new(size, rng.u64(..), &mut rng), RequestId(rng.u64(..1 << 60)));
            let request = pattern.show(id, 0, |name, rest| [name, rest].concat());
            assert_eq!((request.len(), pattern.id_in(&request)), (size, (size >= 8).then_some(id)));
            assert_eq!(Pattern::new(size, 7, &mut rng).is_foreign(&request), size >= 8);
            assert!(size < HEADER_SIZE || !pattern.is_foreign(&request));
            assert!(size <= 8 || !pattern.is_foreign(&vec![0; size]));
            assert!(!pattern.matches(RequestId(id.0 + 1), 0, &request));
            assert!(!pattern.matches(id, 0, &[&request[..], &[0]].concat()));
            for _ in 0..200 {
                let start = rng.usize(..size);
                let mut part = request[start..=rng.usize(start..size)].to_vec();
                assert!(pattern.matches(id, start, &part));
                let changed = rng.usize(..part.len());
                part[changed] ^= 1 << rng.u8(..8);
                assert!(!pattern.matches(id, start, &part));
            }
        }
    }
}
