//! A stream's zero-copy sends, whose bytes the kernel keeps until the peer has acknowledged them.
//!
//! Notices that bytes are free may come in any order, but the bytes are freed oldest first.

use std::io;

const MOST: u8 = 16;

/// A zero-copy send that finds no memory is the machine's limit, and no fault of the network.
pub(super) fn out_of_memory() -> io::Error {
    io::Error::other(
        "zero-copy sends count as locked memory, and there is none left; raise ulimit -l, or keep \
         fewer bytes in flight",
    )
}

#[derive(Debug, Clone, Default)]
pub(super) struct ZeroCopyInFlight {
    /// Each send's length, and whether the kernel still has it, by its tag.
    sends: [(u32, bool); MOST as usize],
    oldest: u8,
    count: u8,
}

impl ZeroCopyInFlight {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The tag of the next send, or of the one under way, if there is room for it.
    pub fn next_tag(&self) -> Option<u8> {
        (self.count < MOST).then_some((self.oldest + self.count) % MOST)
    }

    /// Notes the result of the send under way, and says how many bytes are free now.
    pub fn on_sent(&mut self, len: usize, notice_follows: bool) -> usize {
        let tag = self.next_tag().expect("a send is made only when there is room");
        self.sends[usize::from(tag)] = (len as u32, notice_follows);
        self.count += 1;
        self.free_oldest()
    }

    /// The tag of a socket's send with this number, where every send that took bytes has a notice.
    pub fn tag_of(number: u32) -> u8 {
        (number % u32::from(MOST)) as u8
    }

    /// Notes a notice, and says how many bytes are free now.
    pub fn on_notice(&mut self, tag: u8) -> usize {
        self.sends[usize::from(tag)].1 = false;
        self.free_oldest()
    }

    fn free_oldest(&mut self) -> usize {
        let mut free = 0;
        while let (1.., (len, false)) = (self.count, self.sends[usize::from(self.oldest)]) {
            free += len as usize;
            (self.oldest, self.count) = ((self.oldest + 1) % MOST, self.count - 1);
        }
        free
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_freed_oldest_first_whatever_the_order_of_notices() {
        let mut sends = ZeroCopyInFlight::default();
        assert_eq!(
            [sends.on_sent(1, true), sends.on_sent(20, false), sends.on_sent(300, true)],
            [0; 3]
        );
        assert_eq!([sends.on_notice(2), sends.on_notice(0)], [0, 321]);
        assert_eq!((0..MOST).map(|_| sends.on_sent(1, true)).sum::<usize>(), 0);
        assert_eq!((sends.next_tag(), sends.on_notice(3), sends.next_tag()), (None, 1, Some(3)));
    }
}
