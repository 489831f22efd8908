//! One core's counts of what its loop did.

use std::ops::Index;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Count {
    Syscalls,
    Turns,
    MailWakeups,
    MailDelayed,
    BufferExhaustions,
    CqOverflows,
    SqFull,
    SendsRefused,
    SendsBlocked,
    SocketDrops,
    /// Runs of datagrams that the kernel would not cut.
    SegmentationRefused,
    ReadsPaused,
    ConnectionsRefused,
    AcceptErrors,
    /// Zero-copy sends that the kernel has given an account of, and those that it copied.
    ZeroCopySends,
    ZeroCopyCopied,
    /// Turns in which the kernel may have polled, for a time that it keeps to itself.
    BusyPolls,
    /// Nanoseconds in turns of a spinning loop that found nothing.
    SpinIdle,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counters([u64; Count::SpinIdle as usize + 1]);

impl Counters {
    #[inline]
    pub fn add(&mut self, count: Count, more: u64) {
        self.0[count as usize] += more;
    }

    /// Notes what became of zero-copy sends.
    #[inline]
    pub fn add_zero_copy(&mut self, sends: u64, were_copied: bool) {
        self.add(Count::ZeroCopySends, sends);
        self.add(Count::ZeroCopyCopied, if were_copied { sends } else { 0 });
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|count| self.0[count] + other.0[count]))
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self(std::array::from_fn(|count| self.0[count] - earlier.0[count]))
    }
}

impl Index<Count> for Counters {
    type Output = u64;

    fn index(&self, count: Count) -> &u64 {
        &self.0[count as usize]
    }
}
