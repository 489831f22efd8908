//! Bytes that wait to leave on streams.
//!
//! A stream borrows a block while it has output, and uses it as a ring. There is a block for every
//! stream, so one that is stuck starves no other. Blocks are lent from a stack and mapped only when
//! touched, so the memory in use follows the streams that have output at one time.

use std::io;

use crate::sys::pages::Pages;

/// Keeps the blocks' first bytes out of each other's cache sets.
const STAGGER: usize = 3 * 64;

/// One stream's span of its block: `held` bytes that the kernel still needs, then `unsent` ones.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Output {
    /// Meaningless while the output is empty.
    block: u32,
    start: usize,
    held: usize,
    unsent: usize,
}

impl Output {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.held + self.unsent == 0
    }

    #[inline]
    pub fn held(&self) -> usize {
        self.held
    }

    #[inline]
    pub fn has_unsent(&self) -> bool {
        self.unsent > 0
    }

    #[inline]
    pub fn mark_sent(&mut self, len: usize) {
        (self.held, self.unsent) = (self.held + len, self.unsent - len);
    }
}

pub(super) struct Blocks {
    pub memory: Pages,
    pub size: usize,
    free: Vec<u32>,
}

impl Blocks {
    pub fn new(count: usize, size: usize) -> io::Result<Self> {
        let memory = Pages::new(Self::memory_for(count, size))?;
        Ok(Self { memory, size, free: (0..count as u32).rev().collect() })
    }

    pub fn memory_for(count: usize, size: usize) -> usize {
        count * (size + STAGGER)
    }

    /// Whether all unsent bytes come before the end of the block.
    #[inline]
    pub fn is_contiguous(&self, output: &Output) -> bool {
        self.wrap(output.start + output.held) + output.unsent <= self.size
    }

    /// Copies as much as fits, and says how much that was.
    #[inline]
    pub fn append(&mut self, output: &mut Output, bytes: &[u8]) -> usize {
        let used = output.held + output.unsent;
        let len = bytes.len().min(self.size - used);
        if len == 0 {
            return 0;
        }
        if used == 0 {
            (output.block, output.start) = (self.free.pop().expect("each stream has a block"), 0);
        }
        let (base, end) = (self.base(output), self.wrap(output.start + used));
        let (first, second) = bytes[..len].split_at(len.min(self.size - end));
        self.memory.get_mut(base + end, first.len()).copy_from_slice(first);
        if !second.is_empty() {
            self.memory.get_mut(base, second.len()).copy_from_slice(second);
        }
        output.unsent += len;
        len
    }

    /// The unsent bytes, up to the end of the block.
    #[inline]
    pub fn unsent(&self, output: &Output) -> &[u8] {
        let at = self.wrap(output.start + output.held);
        self.memory.get(self.base(output) + at, output.unsent.min(self.size - at))
    }

    /// Frees the oldest `len` held bytes.
    #[inline]
    pub fn release(&mut self, output: &mut Output, len: usize) {
        (output.start, output.held) = (self.wrap(output.start + len), output.held - len);
        if len > 0 && output.is_empty() {
            self.free.push(output.block);
        }
    }

    pub fn discard(&mut self, output: &mut Output) {
        output.mark_sent(output.unsent);
        self.release(output, output.held);
    }

    #[inline]
    fn base(&self, output: &Output) -> usize {
        output.block as usize * (self.size + STAGGER)
    }

    #[inline]
    fn wrap(&self, at: usize) -> usize {
        if at >= self.size { at - self.size } else { at }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn each_stream_gets_its_own_bytes_back_in_order() {
        let mut rng = fastrand::Rng::with_seed(5);
        let mut blocks = Blocks::new(3, 50).unwrap();
        let mut streams: [(Output, VecDeque<u8>); 3] = Default::default();
        for _ in 0..20_000 {
            let (output, model) = &mut streams[rng.usize(..3)];
            let bytes: Vec<u8> = (0..rng.usize(..40)).map(|_| rng.u8(..)).collect();
            let room = 50 - output.held - model.len();
            assert_eq!(blocks.append(output, &bytes), bytes.len().min(room));
            model.extend(bytes.iter().take(room));

            let unsent = blocks.unsent(output);
            assert_eq!(unsent.is_empty(), model.is_empty());
            let sent = &unsent[..rng.usize(..60).min(unsent.len())];
            assert!(model.drain(..sent.len()).eq(sent.iter().copied()));
            output.mark_sent(sent.len());
            blocks.release(output, rng.usize(..60).min(output.held));
        }
        for (output, _) in &mut streams {
            blocks.discard(output);
        }
        assert_eq!(blocks.free.len(), 3);
    }
}
