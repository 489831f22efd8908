//! Memory to receive into, and the ring through which it is provided to the kernel.
//!
//! With a buffer ring the kernel picks a buffer for each completion. Without one, each socket has a
//! buffer of its own. Either is the kernel's until a completion names it, and again from when it is
//! provided or a new request names it. Of an incremental buffer, a completion gives back only the
//! bytes that it has filled.
//!
//! The kernel uses a ring's buffers in turn, so all that are provided pass through the cache. A ring
//! may therefore start with a few, and get one more each time that it runs out.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::types::{BufRingEntry, Fd};
use io_uring::{IoUring, cqueue, opcode, squeue};

use super::memlock;
use super::ring::Completion;
use crate::sys::pages::SharedPages;

/// `IOU_PBUF_RING_INC`.
const INCREMENTAL: u16 = 2;

/// What a buffer ring is like.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Layout {
    /// A power of two.
    pub count: usize,
    /// How many are provided from the start.
    pub first: usize,
    pub bundles: bool,
    pub incremental: bool,
}

impl Layout {
    pub fn of(count: usize) -> Self {
        Self { count, first: count, ..Self::default() }
    }
}

/// What is known of a buffer that the kernel has.
#[derive(Debug, Clone, Copy, Default)]
struct Provided {
    /// How much of it earlier completions have filled, if it is incremental.
    filled: u32,
    /// The one behind it in the ring, in which a bundle goes on.
    next: u16,
}

pub(super) struct Buffers {
    memory: SharedPages,
    layout: Layout,
    pub size: usize,
    stride: usize,
    pub group: u16,
    /// The entries of the buffer ring, once it is registered.
    ring: Option<SharedPages>,
    tail: u16,
    /// One for each buffer that is in use. It grows within its capacity.
    provided: Vec<Provided>,
    last: u16,
}

impl Buffers {
    /// Buffers in a ring, or else one for each socket.
    ///
    /// # Safety
    ///
    /// The result must outlive every request that names its group or its memory.
    pub unsafe fn new(
        uring: &IoUring,
        group: u16,
        ring: Option<Layout>,
        sockets: usize,
        size: usize,
    ) -> io::Result<Self> {
        let ring = ring.filter(|_| sockets > 0);
        // One line more than a power of two, so that the buffers don't all share their cache sets.
        let (layout, stride) =
            (ring.unwrap_or(Layout::of(sockets)), size.next_multiple_of(64) | 64);
        let (memory, provided) =
            (SharedPages::new(layout.count * stride)?, Vec::with_capacity(layout.count));
        let mut buffers =
            Self { memory, layout, size, stride, group, ring: None, tail: 0, provided, last: 0 };
        if ring.is_some() {
            let entries = SharedPages::new(layout.count * size_of::<BufRingEntry>())?;
            let (address, count) = (entries.address(0, 0) as u64, layout.count as u16);
            let flags = if layout.incremental { INCREMENTAL } else { 0 };
            // SAFETY: the pages hold `count` entries, and the caller keeps them long enough.
            memlock::when_free(|| unsafe {
                uring.submitter().register_buf_ring_with_flags(address, count, group, flags)
            })?;
            buffers.ring = Some(entries);
            while buffers.provided.len() < layout.first && buffers.grow() {}
        }
        Ok(buffers)
    }

    /// Provides one more buffer, and says whether there was one.
    #[cold]
    pub fn grow(&mut self) -> bool {
        let id = self.provided.len();
        if id == self.layout.count {
            return false;
        }
        // At a low rate the first page faults of all buffers would outlast a short warm-up.
        // SAFETY: the byte is in the mapping, and the kernel has yet to get its buffer.
        unsafe { self.memory.address(id * self.stride, 1).write_volatile(0) };
        self.provided.push(Provided::default());
        self.provide(id as u16);
        true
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
        match (multishot, self.layout.bundles) {
            (Some(limit), false) => {
                opcode::RecvMulti::new(fd, self.group).total_len(limit).flags(how).build()
            }
            (Some(limit), true) => {
                opcode::RecvMultiBundle::new(fd, self.group).total_len(limit).flags(how).build()
            }
            (None, true) => opcode::RecvBundle::new(fd, self.group).flags(how).build(),
            (None, false) => {
                let (buffer, flags) = self.target(socket);
                let receive = opcode::Recv::new(fd, buffer, self.size as u32).flags(how);
                receive.buf_group(self.group).build().flags(flags)
            }
        }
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

    /// The same for a stream, whose bytes may lie in several buffers, or in a part of one.
    #[inline]
    pub fn consume_parts(
        &mut self,
        completion: &Completion,
        mut show: impl FnMut(io::Result<&[u8]>),
    ) {
        let Layout { bundles, incremental, .. } = self.layout;
        let (Some(mut id), 1..) = (cqueue::buffer_select(completion.flags), completion.result)
        else {
            // An incremental buffer that got no bytes stays with the kernel, whatever the flags say.
            return if incremental {
                show(completion.outcome().map(|_| &[][..]));
            } else {
                self.consume(completion, show);
            };
        };
        if !bundles && !incremental {
            return self.consume(completion, show);
        }
        let mut left = completion.result as usize;
        while left > 0 {
            let Provided { filled, next } = self.provided[usize::from(id)];
            let (start, len) = (filled as usize, left.min(self.size - filled as usize));
            // SAFETY: as in `consume`, for these bytes.
            show(Ok(unsafe { self.memory.get(usize::from(id) * self.stride + start, len) }));
            if incremental && start + len < self.size {
                self.provided[usize::from(id)].filled += len as u32;
            } else {
                self.provide(id);
            }
            (id, left) = (next, left - len);
        }
    }

    #[inline]
    fn provide(&mut self, id: u16) {
        let ring = self.ring.as_ref().expect("buffers are selected only from a ring");
        #[allow(clippy::cast_ptr_alignment, reason = "pages are aligned")]
        let entries = ring.address(0, 0).cast::<BufRingEntry>();
        let index = usize::from(self.tail) & (self.layout.count - 1);
        self.tail = self.tail.wrapping_add(1);
        if self.layout.bundles || self.layout.incremental {
            self.provided[usize::from(std::mem::replace(&mut self.last, id))].next = id;
            self.provided[usize::from(id)].filled = 0;
        }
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
