//! Constant bytes that streams send from where they lie, with no copy in user space.

/// Bytes that repeat without end.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pattern {
    /// One period, and as much of the next ones as the longest write has.
    pub bytes: &'static [u8],
    /// After how many bytes it repeats.
    pub period: usize,
}

/// One stream's span of the pattern: `held` bytes that the kernel still needs, then `unsent` ones.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Span {
    /// Where in the period the unsent bytes begin.
    pub at: u32,
    pub write_size: u32,
    pub held: u32,
    pub unsent: u32,
}

impl Span {
    #[inline]
    pub fn is_empty(self) -> bool {
        self.held | self.unsent == 0
    }

    #[inline]
    pub fn next_write(self, pattern: Pattern) -> &'static [u8] {
        &pattern.bytes[self.at as usize..][..self.unsent.min(self.write_size) as usize]
    }

    #[inline]
    pub fn mark_sent(&mut self, len: usize, pattern: Pattern) {
        self.at = ((self.at as usize + len) % pattern.period) as u32;
        (self.held, self.unsent) = (self.held + len as u32, self.unsent - len as u32);
    }
}
