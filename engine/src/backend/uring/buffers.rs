//! Memory to receive into, and the ring through which it is provided to the kernel.
//!
//! With a buffer ring the kernel picks a buffer for each completion. Without one, each socket has a
//! buffer of its own. Either is the kernel's until a completion names it, and again from when it is
//! provided or a new request names it.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::types::{BufRingEntry, Fd};
use io_uring::{IoUring, cqueue, opcode, squeue};

use super::memlock;
use super::ring::Completion;
use crate::sys::pages::SharedPages;

pub(super) struct Buffers {
    memory: SharedPages,
    count: usize,
    pub size: usize,
    stride: usize,
    pub group: u16,
    /// The entries of the buffer ring, once it is registered.
    ring: Option<SharedPages>,
    tail: u16,
}

impl Buffers {
    /// `count` buffers in a ring, which must be a power of two, or else one for each socket.
    ///
    /// # Safety
    ///
    /// The result must outlive every request that names its group or its memory.
    pub unsafe fn new(
        uring: &IoUring,
        group: u16,
        ring: Option<usize>,
        sockets: usize,
        size: usize,
    ) -> io::Result<Self> {
        let ring = ring.filter(|_| sockets > 0);
        // One line more than a power of two, so that the buffers don't all share their cache sets.
        let (count, stride) = (ring.unwrap_or(sockets), size.next_multiple_of(64) | 64);
        let memory = SharedPages::new(count * stride)?;
        let mut buffers = Self { memory, count, size, stride, group, ring: None, tail: 0 };
        if ring.is_some() {
            let entries = SharedPages::new(count * size_of::<BufRingEntry>())?;
            let address = entries.address(0, 0) as u64;
            // SAFETY: the pages hold `count` entries, and the caller keeps them long enough.
            memlock::when_free(|| unsafe {
                uring.submitter().register_buf_ring_with_flags(address, count as u16, group, 0)
            })?;
            buffers.ring = Some(entries);
            for id in 0..count as u16 {
                // The ring uses all its buffers in turn, so at a low rate their first page faults
                // would outlast a short warm-up.
                // SAFETY: the byte is in the mapping, and the kernel has yet to get its buffer.
                unsafe { buffers.memory.address(usize::from(id) * stride, 1).write_volatile(0) };
                buffers.provide(id);
            }
        }
        Ok(buffers)
    }

    /// Where a request of a socket is to receive, with the flags that it needs for that.
    #[inline]
    pub fn target(&self, socket: usize) -> (*mut u8, squeue::Flags) {
        if self.ring.is_some() {
            (std::ptr::null_mut(), squeue::Flags::BUFFER_SELECT)
        } else {
            (self.memory.address(socket * self.stride, self.size), squeue::Flags::empty())
        }
    }

    /// A request for a socket's bytes. A multishot one ends after so many of them, unless that is 0.
    /// `how` has the flags of `recv`.
    #[inline]
    pub fn request(
        &self,
        fd: Fd,
        socket: usize,
        multishot: Option<u32>,
        how: i32,
    ) -> squeue::Entry {
        if let Some(limit) = multishot {
            return opcode::RecvMulti::new(fd, self.group).total_len(limit).flags(how).build();
        }
        let (buffer, flags) = self.target(socket);
        let receive = opcode::Recv::new(fd, buffer, self.size as u32).flags(how);
        receive.buf_group(self.group).build().flags(flags)
    }

    /// Shows what a completion has brought, and then gives its buffer back.
    #[inline]
    pub fn consume<T>(
        &mut self,
        completion: &Completion,
        show: impl FnOnce(io::Result<&[u8]>) -> T,
    ) -> T {
        let selected = cqueue::buffer_select(completion.flags);
        let own = self.ring.is_none().then_some(completion.index as usize);
        // No bytes may have taken no buffer.
        let buffer = selected.map(usize::from).or(own);
        let bytes = |len: usize| {
            let Some(id) = buffer else { return &[][..] };
            // SAFETY: the completion has handed this buffer back. Only `provide` or a new request
            // lends it again, and `show` can reach neither while `self` is borrowed.
            unsafe { self.memory.get(id * self.stride, len.min(self.size)) }
        };
        let shown = show(completion.outcome().map(bytes));
        if let Some(id) = selected {
            self.provide(id);
        }
        shown
    }

    #[inline]
    fn provide(&mut self, id: u16) {
        let ring = self.ring.as_ref().expect("buffers are selected only from a ring");
        #[allow(clippy::cast_ptr_alignment, reason = "pages are aligned")]
        let entries = ring.address(0, 0).cast::<BufRingEntry>();
        let index = usize::from(self.tail) & (self.count - 1);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: there is an entry for every buffer, so the one at the tail is not in use. The
        // tail itself lies in the first entry's padding, which the setters leave alone.
        unsafe {
            let entry = &mut *entries.add(index);
            entry.set_addr(self.memory.address(usize::from(id) * self.stride, self.size) as u64);
            entry.set_len(self.size as u32);
            entry.set_bid(id);
            let tail = AtomicU16::from_ptr(BufRingEntry::tail(entries).cast_mut());
            tail.store(self.tail, Ordering::Release);
        }
    }
}
