//! The bytes of a request: a header, and then a stretch of random bytes that its id picks.
//!
//! So no two requests in a row are alike, and a reply is checked without keeping a copy. The header
//! is the id under the core's key, a checksum by which any trial's request can be recognised, and
//! the trial's nonce.

use ringlab_engine::StreamId;

use crate::client::RequestId;
use crate::client::pipelines::{Cx, Messages};

pub(super) const OTHER_BYTES: &str = "other bytes came back than were sent";

pub(super) const HEADER_SIZE: usize = 16;

/// How many stretches there are. They overlap, a cache line apart.
const STRETCHES: u64 = 61;

pub struct Pattern {
    pub(super) size: usize,
    key: u64,
    nonce: u32,
    random: Box<[u8]>,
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
        Self { size, key: nonce ^ rng.u64(..), nonce: nonce as u32, random: random.into() }
    }

    /// Shows a request's bytes from `offset` on, in two parts of which either may be empty.
    #[inline]
    pub(super) fn show<T>(
        &self,
        id: RequestId,
        offset: usize,
        to: impl FnOnce(&[u8], &[u8]) -> T,
    ) -> T {
        let (name, split) = (header(id.0 ^ self.key, self.nonce), HEADER_SIZE.min(self.size));
        let stretch = &self.random[(id.serial() % STRETCHES) as usize * 64..][..self.size];
        to(&name[offset.min(split)..split], &stretch[offset.max(split)..])
    }

    /// Whether `bytes` are those of a request from `offset` on, as far as they go.
    #[inline]
    pub(super) fn matches(&self, id: RequestId, offset: usize, bytes: &[u8]) -> bool {
        self.show(id, offset, |name, rest| {
            let (first, second) = bytes.split_at(name.len().min(bytes.len()));
            name.starts_with(first) && rest.starts_with(second)
        })
    }

    /// Whether a datagram may be a request of another trial, as far as its header goes.
    #[cold]
    pub(super) fn is_foreign(&self, datagram: &[u8]) -> bool {
        let Some(&id) = datagram.first_chunk() else { return false };
        let own = header(u64::from_le_bytes(id), self.nonce);
        let checked = datagram.len().min(HEADER_SIZE - size_of_val(&self.nonce));
        datagram[..checked] == own[..checked] && !datagram.starts_with(&own)
    }

    /// The request that a datagram claims to answer.
    #[inline]
    pub(super) fn id_in(&self, datagram: &[u8]) -> Option<RequestId> {
        Some(RequestId(u64::from_le_bytes(*datagram.first_chunk()?) ^ self.key))
    }
}

impl Messages for Pattern {
    #[inline]
    fn size(&self) -> usize {
        self.size
    }

    #[inline]
    fn write(&mut self, id: RequestId, offset: usize, stream: StreamId, cx: &mut Cx) -> usize {
        // If the first part doesn't fit, none of the second does.
        self.show(id, offset, |name, rest| cx.write(stream, name) + cx.write(stream, rest))
    }

    #[inline]
    fn read(
        &mut self,
        _: usize,
        id: RequestId,
        offset: usize,
        part: &[u8],
        _: &mut Cx,
    ) -> Result<(), String> {
        if self.matches(id, offset, part) { Ok(()) } else { Err(OTHER_BYTES.to_owned()) }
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
