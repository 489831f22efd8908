//! What the two ends of a connection say besides the pattern.
//!
//! The generator begins with a [`Hello`], and the server with [`WELCOME`]. One of them then sends the
//! pattern until the generator resets the connection. A server that receives it sends a [`Receipt`]
//! as its window ends.

use ringlab_engine::Nanos;

use super::settings::{Direction, LARGEST_WRITE};
use crate::one_way::words::tag;

pub(super) const HELLO: u64 = tag(*b"stream1?");
pub(super) const WELCOME: u64 = tag(*b"stream1!");
const RECEIPT: u64 = tag(*b"received");

/// How long after its window a connection may last.
pub(super) const GRACE: Nanos = 15_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Hello {
    pub direction: Direction,
    pub checks: bool,
    pub write_size: u32,
    /// Where in the pattern the bytes begin, so that those of another connection don't match.
    pub offset: u32,
    /// The nanoseconds between two writes, which are 0 without a rate, and until the first.
    pub interval: f64,
    pub delay: Nanos,
    /// How long until the window opens, and until it closes.
    pub window: [Nanos; 2],
}

impl Hello {
    pub fn to_words(self) -> [u64; 9] {
        let Self { direction, checks, write_size, offset, interval, delay, window } = self;
        let (way, bits) = (direction as u64, interval.to_bits());
        [
            HELLO,
            way,
            checks.into(),
            write_size.into(),
            offset.into(),
            bits,
            delay,
            window[0],
            window[1],
        ]
    }

    pub fn from_words(words: [u64; 9]) -> Option<Self> {
        let [HELLO, way @ 0..=1, checks @ 0..=1, write_size, offset, bits, delay, opens, closes] =
            words
        else {
            return None;
        };
        Some(Self {
            direction: [Direction::ToServer, Direction::FromServer][way as usize],
            checks: checks == 1,
            write_size: write_size
                .try_into()
                .ok()
                .filter(|own| (1..=LARGEST_WRITE).contains(own))?,
            offset: offset.try_into().ok()?,
            interval: Some(f64::from_bits(bits)).filter(|own| own.is_finite() && *own >= 0.0)?,
            delay,
            window: [opens, closes],
        })
    }
}

/// What arrived on one connection.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Receipt {
    /// In the window.
    pub bytes: u64,
    /// Whether any so far differed from the pattern.
    pub has_mismatch: bool,
}

impl Receipt {
    pub fn to_words(self) -> [u64; 3] {
        [RECEIPT, self.bytes, self.has_mismatch.into()]
    }

    pub fn from_words(words: [u64; 3]) -> Option<Self> {
        let [RECEIPT, bytes, mismatch @ 0..=1] = words else { return None };
        Some(Self { bytes, has_mismatch: mismatch == 1 })
    }
}
