//! A datagram's layout: a stamp, where there is room for one, and then the scrambled words.
//!
//! The stamp is two little-endian words: when the datagram was made, and a checksum of all the rest.

use ringlab_engine::Nanos;

use super::scramble::{Checksum, Scramble, Word};

const STAMP_WORDS: usize = 2;

/// What a received datagram's stamp says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stamp {
    Absent,
    MadeAt(Nanos),
    Corrupt,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Layout {
    pub scramble: Scramble,
    pub size: usize,
    stamp_words: usize,
}

impl Layout {
    /// `original` scrambles every byte, and a stamp must leave a word to scramble.
    pub fn new(scramble: Scramble, size: usize) -> Self {
        let stamped = scramble == Scramble::Uniform && size / size_of::<Word>() > STAMP_WORDS;
        Self { scramble, size, stamp_words: if stamped { STAMP_WORDS } else { 0 } }
    }

    pub fn is_stamped(&self) -> bool {
        self.stamp_words > 0
    }

    /// Which socket of the other team gets the answer to `datagram`.
    #[inline]
    pub fn destination(&self, datagram: &[u8], participants: usize) -> usize {
        self.scramble.destination(Scramble::n(self.split(datagram).1), participants)
    }

    /// Writes the answer to `datagram`, and checks that in the same pass.
    #[inline]
    pub fn answer(&self, datagram: &[u8], answer: &mut [u8], now: Nanos) -> Stamp {
        let (stamp, words) = self.split(datagram);
        let (new_stamp, new_words) = answer.as_chunks_mut().0.split_at_mut(self.stamp_words);
        let (before, after) = self.scramble.apply(words, new_words);
        if let [time, checksum] = new_stamp {
            (*time, *checksum) = (now.to_le_bytes(), after.finish(now).to_le_bytes());
        }
        read(stamp, before)
    }

    /// Checks a datagram that gets no answer.
    pub fn check(&self, datagram: &[u8]) -> Stamp {
        let (stamp, words) = self.split(datagram);
        read(stamp, Checksum::of(words))
    }

    #[inline]
    fn split<'a>(&self, datagram: &'a [u8]) -> (&'a [Word], &'a [Word]) {
        datagram.as_chunks().0.split_at(self.stamp_words)
    }
}

#[inline]
fn read(stamp: &[Word], words: Checksum) -> Stamp {
    let [time, checksum] = stamp else { return Stamp::Absent };
    let time = u64::from_le_bytes(*time);
    if words.finish(time) == u64::from_le_bytes(*checksum) {
        Stamp::MadeAt(time)
    } else {
        Stamp::Corrupt
    }
}
