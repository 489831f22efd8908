//! Memory to receive into, and the ring through which it is provided to the kernel.
//!
//! A buffer is the kernel's from `provide`, or from the request that names it, until a completion
//! names it. Only then may it be read.
#![allow(unsafe_code)]

use std::io;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::IoUring;
use io_uring::types::BufRingEntry;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// The only buffer group.
pub(super) const GROUP: u16 = 0;

/// Page-aligned, zeroed memory, to which no reference is held.
struct Pages {
    start: NonNull<u8>,
    len: usize,
}

impl Pages {
    fn new(len: usize) -> io::Result<Self> {
        let (len, access) = (len.max(1), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { mmap_anonymous(null_mut(), len, access, MapFlags::PRIVATE)? };
        Ok(Self { start: NonNull::new(start.cast()).expect("mmap gave an address"), len })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and its owner has quiesced the ring.
        let unmapped = unsafe { munmap(self.start.as_ptr().cast(), self.len) };
        unmapped.expect("a whole mapping can be unmapped");
    }
}

pub(super) struct Buffers {
    memory: Pages,
    count: usize,
    size: usize,
    stride: usize,
    /// The entries of the buffer ring, once it is registered.
    ring: Option<Pages>,
    tail: u16,
}

impl Buffers {
    pub fn new(count: usize, size: usize) -> io::Result<Self> {
        let stride = size.next_multiple_of(64);
        Ok(Self { memory: Pages::new(count * stride)?, count, size, stride, ring: None, tail: 0 })
    }

    /// Provides all buffers to `uring`. Their number must be a power of two.
    ///
    /// # Safety
    ///
    /// `self` must outlive every request that selects a buffer.
    pub unsafe fn register(&mut self, uring: &IoUring) -> io::Result<()> {
        let ring = Pages::new(self.count * size_of::<BufRingEntry>())?;
        let (address, count) = (ring.start.as_ptr() as u64, self.count as u16);
        // SAFETY: the pages hold `count` entries, and the caller keeps them long enough.
        unsafe { uring.submitter().register_buf_ring_with_flags(address, count, GROUP, 0)? };
        self.ring = Some(ring);
        (0..count).for_each(|id| self.provide(id));
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn address(&self, id: usize) -> *mut u8 {
        assert!(id < self.count, "no such buffer");
        self.memory.start.as_ptr().wrapping_add(id * self.stride)
    }

    /// The first `len` bytes of a buffer.
    ///
    /// # Safety
    ///
    /// A completion must have named it, and it must not have gone back to the kernel since.
    #[inline]
    pub unsafe fn filled(&self, id: usize, len: usize) -> &[u8] {
        // SAFETY: the range lies in the mapping, and the caller knows that the kernel is done.
        unsafe { std::slice::from_raw_parts(self.address(id), len.min(self.size)) }
    }

    /// Gives a buffer back to the ring.
    #[inline]
    pub fn provide(&mut self, id: u16) {
        let ring = self.ring.as_ref().expect("buffers are selected only from a ring");
        let entries = ring.start.cast::<BufRingEntry>().as_ptr();
        let place = usize::from(self.tail) & (self.count - 1);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: there is an entry for every buffer, so the one at the tail is not in use. The
        // tail itself lies in the first entry's padding, which the setters leave alone.
        unsafe {
            let entry = &mut *entries.add(place);
            entry.set_addr(self.address(id.into()) as u64);
            entry.set_len(self.size as u32);
            entry.set_bid(id);
            let tail = AtomicU16::from_ptr(BufRingEntry::tail(entries).cast_mut());
            tail.store(self.tail, Ordering::Release);
        }
    }
}
