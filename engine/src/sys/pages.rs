//! Memory straight from the kernel: page-aligned, zeroed, and resident only where it is touched.
//!
//! No reference to the whole is ever made, so the kernel may use one part while Rust uses another.
#![allow(unsafe_code)]

use std::io;
use std::ptr::{NonNull, null_mut};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

pub(crate) struct Pages {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: it owns its mapping, as a `Box<[u8]>` would.
unsafe impl Send for Pages {}

impl Pages {
    pub fn new(len: usize) -> io::Result<Self> {
        if len == 0 {
            return Ok(Self { start: NonNull::dangling(), len });
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing, and the
        // advice changes none of its contents.
        let start = unsafe {
            let start = mmap_anonymous(null_mut(), len, access, flags)?;
            // One touch would else make 2 MiB resident. It fails only where there are no huge pages.
            let _ = madvise(start, len, Advice::LinuxNoHugepage);
            start
        };
        Ok(Self { start: NonNull::new(start.cast()).expect("mmap gave an address"), len })
    }

    pub fn span(&self) -> *const [u8] {
        std::ptr::slice_from_raw_parts(self.start.as_ptr(), self.len)
    }

    #[inline]
    fn address(&self, at: usize, len: usize) -> *mut u8 {
        assert!(at <= self.len && len <= self.len - at, "a range lies outside its pages");
        self.start.as_ptr().wrapping_add(at)
    }

    #[inline]
    pub fn get(&self, at: usize, len: usize) -> &[u8] {
        // SAFETY: the range is in the mapping, and only `get_mut` gives leave to write there.
        unsafe { std::slice::from_raw_parts(self.address(at, len), len) }
    }

    #[inline]
    pub fn get_mut(&mut self, at: usize, len: usize) -> &mut [u8] {
        // SAFETY: as in `get`, and `self` is borrowed alone.
        unsafe { std::slice::from_raw_parts_mut(self.address(at, len), len) }
    }
}

/// Pages that the kernel writes to.
pub(crate) struct SharedPages(Pages);

impl SharedPages {
    pub fn new(len: usize) -> io::Result<Self> {
        Pages::new(len).map(Self)
    }

    /// The address of `len` bytes, to lend to the kernel.
    #[inline]
    pub fn address(&self, at: usize, len: usize) -> *mut u8 {
        self.0.address(at, len)
    }

    /// # Safety
    ///
    /// Nothing may write to these bytes while they are borrowed.
    #[inline]
    pub unsafe fn get(&self, at: usize, len: usize) -> &[u8] {
        self.0.get(at, len)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if self.len == 0 {
            return;
        }
        // SAFETY: this is the mapping made in `new`, and nothing borrows it.
        let unmapped = unsafe { munmap(self.start.as_ptr().cast(), self.len) };
        unmapped.expect("a whole mapping can be unmapped");
    }
}
