//! A datagram's layout across hosts: a stamp of three little-endian words, then the scrambled ones.
//!
//! ```text
//! word 0    the trial's tag (32 bits)     a checksum of the other words (32 bits)
//! word 1    the sending core (16 bits)    the number in its flow (48 bits)
//! word 2    a host (16 bits)              a time on that host's clock (48 bits)
//! ```
//!
//! A probe is a stamp alone, and its number is how many datagrams its flow has had.

use ringlab_engine::Nanos;

use crate::exchange::scramble::{Checksum, Scramble, Word};

const WORDS: usize = 3;
pub(super) const SIZE: usize = WORDS * size_of::<Word>();

const LOW_BITS: u32 = 48;
const LOW: u64 = (1 << LOW_BITS) - 1;

/// Where and when a round trip began.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Departure {
    pub host: usize,
    pub time: Nanos,
}

impl Departure {
    /// `now` must be read off the same host's clock.
    #[inline]
    pub fn until(self, now: Nanos) -> Nanos {
        now.wrapping_sub(self.time) & LOW
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    /// Its number among the cores of its team.
    pub sender: usize,
    pub number: u64,
    pub departure: Departure,
}

impl Stamp {
    /// The stamp of a datagram that has one and whole words after it, unless its checksum is wrong.
    #[inline]
    pub fn read(datagram: &[u8]) -> Option<Self> {
        let [seal, flow, trip] = [0, 1, 2].map(|at| u64::from_le_bytes(datagram.as_chunks().0[at]));
        let [(sender, number), (host, time)] =
            [flow, trip].map(|word| ((word >> LOW_BITS) as usize, word & LOW));
        let is_intact = checksum(Checksum::of(words(datagram)), flow, trip) == (seal >> 32) as u32;
        is_intact.then_some(Self { sender, number, departure: Departure { host, time } })
    }

    /// Writes a datagram: this stamp, and the scramble of `from`.
    #[inline]
    pub fn write(self, tag: u32, from: &[Word], datagram: &mut [u8]) {
        let (stamp, words) = datagram.as_chunks_mut().0.split_at_mut(WORDS);
        let (_, written) = Scramble::Uniform.apply(from, words);
        let [flow, trip] = [(self.sender, self.number), (self.departure.host, self.departure.time)]
            .map(|(high, low)| ((high as u64) << LOW_BITS) | (low & LOW));
        let seal = u64::from(tag) | (u64::from(checksum(written, flow, trip)) << 32);
        stamp.copy_from_slice(&[seal, flow, trip].map(u64::to_le_bytes));
    }
}

#[inline]
pub(super) fn has_tag(datagram: &[u8], tag: u32) -> bool {
    datagram.starts_with(&tag.to_le_bytes())
}

/// All that follows the stamp.
#[inline]
pub(super) fn words(datagram: &[u8]) -> &[Word] {
    datagram[SIZE..].as_chunks().0
}

#[inline]
fn checksum(mut words: Checksum, flow: u64, trip: u64) -> u32 {
    words.add(flow);
    let sum = words.finish(trip);
    (sum ^ (sum >> 32)) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_reads_back_and_no_flipped_bit_passes() {
        let departure = Departure { host: 65_535, time: LOW - 5 };
        let stamp = Stamp { sender: 65_535, number: LOW, departure };
        for from in [&[][..], &[[7; 8], [0; 8], [255; 8]]] {
            let mut datagram = vec![0; SIZE + size_of_val(from)];
            stamp.write(77, from, &mut datagram);
            assert!(has_tag(&datagram, 77));
            assert_eq!(Stamp::read(&datagram), Some(stamp));
            for bit in 0..8 * datagram.len() {
                let mut changed = datagram.clone();
                changed[bit / 8] ^= 1 << (bit % 8);
                assert!(!has_tag(&changed, 77) || Stamp::read(&changed).is_none(), "bit {bit}");
            }
        }
        assert_eq!(departure.until((9 << LOW_BITS) + 4), 10);
    }
}
