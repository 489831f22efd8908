//! Bytes that a runtime's ring sends from where they lie, though it wants to own its buffers.
#![allow(unsafe_code)]

/// A send's slot of the outbox, or a part of a stream's block.
pub(crate) struct Lent(*const [u8]);

impl Lent {
    /// # Safety
    ///
    /// The bytes must stay as they are for as long as the send is awaited. Once its future is
    /// dropped only the kernel may still read them, which harms nothing of this process.
    #[inline]
    pub unsafe fn new(bytes: &[u8]) -> Self {
        Self(bytes)
    }
}

// SAFETY: moving it doesn't move the bytes, which are all initialised.
unsafe impl tokio_uring::buf::IoBuf for Lent {
    fn stable_ptr(&self) -> *const u8 {
        self.0.cast()
    }

    fn bytes_init(&self) -> usize {
        self.0.len()
    }

    fn bytes_total(&self) -> usize {
        self.0.len()
    }
}

impl compio::buf::IoBuf for Lent {
    fn as_init(&self) -> &[u8] {
        // SAFETY: compio asks only as a send begins, when the promise of `new` holds.
        unsafe { &*self.0 }
    }
}
