//! What travels between a generator and the server.
//!
//! Each generator has a *session* on a TCP connection, so the flood begins only once a server has
//! agreed to it, and no datagram is ever answered:
//!
//! ```text
//! generator                        server
//! HELLO, flows, size, window  →
//!                             ←    WELCOME, key
//! datagrams                   →
//!                             ←    HEARTBEAT, now and then
//! FINISH, datagrams sent      →
//!                             ←    TALLY, …
//! ```

use ringlab_engine::Nanos;

use crate::one_way::words::tag;

pub(super) const HELLO: u64 = tag(*b"flood-1?");
pub(super) const WELCOME: u64 = tag(*b"flood-1!");
pub(super) const HEARTBEAT: u64 = tag(*b"heartbea");
pub(super) const FINISH: u64 = tag(*b"finished");
pub(super) const TALLY: u64 = tag(*b"tally...");

pub(super) const HEADER_SIZE: usize = 16;

/// A flow's first number. It wraps after a few datagrams, so every trial shows that this is harmless.
pub(super) const FIRST_NUMBER: u32 = u32::MAX - 15;

const TIME_BITS: u32 = 48;

/// The start of each datagram. The rest is padding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Header {
    pub key: u32,
    /// Which of the session's sockets it left, and its number there.
    pub flow: u16,
    pub number: u32,
    /// On the sender's clock. Only its low bits travel.
    pub sent_at: Nanos,
}

impl Header {
    #[inline]
    pub fn to_bytes(self) -> [u8; HEADER_SIZE] {
        let low = u64::from(self.key) | u64::from(self.number) << 32;
        let high = u64::from(self.flow) | self.sent_at << (64 - TIME_BITS);
        (u128::from(low) | u128::from(high) << 64).to_le_bytes()
    }

    #[inline]
    pub fn read(datagram: &[u8]) -> Option<Self> {
        let bits = u128::from_le_bytes(*datagram.first_chunk()?);
        let (key, number, flow) = (bits as u32, (bits >> 32) as u32, (bits >> 64) as u16);
        Some(Self { key, flow, number, sent_at: (bits >> (128 - TIME_BITS)) as u64 })
    }
}

/// How far apart two times are of which only the low bits are known.
#[inline]
pub(super) fn distance(one: Nanos, other: Nanos) -> Nanos {
    let spare = 64 - TIME_BITS;
    ((one.wrapping_sub(other) << spare).cast_signed() >> spare).unsigned_abs()
}
