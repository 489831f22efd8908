//! The calls on a ring that the `io-uring` crate makes only for a ring that it has built, or only
//! through a borrow of that.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::RawFd;

use io_uring::EnterFlags;
use io_uring::types::SubmitArgs;

use super::checked;

/// From `linux/io_uring.h`.
const REGISTER_RING_FDS: u32 = 20;
const UNREGISTER_RING_FDS: u32 = 21;
const REGISTER_SYNC_CANCEL: u32 = 24;
const CANCEL_ALL_OF_ANY_KIND: u32 = 0b101;

/// `io_uring_rsrc_update`.
#[repr(C)]
struct Update {
    index: u32,
    reserved: u32,
    fd: u64,
}

/// `io_uring_sync_cancel_reg`.
#[repr(C)]
struct Cancel {
    user_data: u64,
    fd: i32,
    flags: u32,
    timeout: [i64; 2],
    reserved: [u64; 4],
}

/// # Safety
///
/// `T` must be what `opcode` takes.
unsafe fn register<T>(ring: RawFd, opcode: u32, argument: &mut T) -> io::Result<usize> {
    let argument = std::ptr::from_mut(argument);
    // SAFETY: the caller's promise.
    checked(
        unsafe { libc::syscall(libc::SYS_io_uring_register, ring, opcode, argument, 1) } as isize
    )
}

/// Gives the index by which the calling thread can name the ring, with no lookup of its file.
pub(crate) fn register_descriptor(ring: RawFd) -> io::Result<u32> {
    let mut update = Update { index: u32::MAX, reserved: 0, fd: ring as u64 };
    // SAFETY: this opcode takes an update.
    unsafe { register(ring, REGISTER_RING_FDS, &mut update) }.map(|_| update.index)
}

/// Until this is done, closing the ring frees nothing.
pub(crate) fn unregister_descriptor(ring: RawFd, index: u32) -> io::Result<()> {
    // SAFETY: as above.
    unsafe { register(ring, UNREGISTER_RING_FDS, &mut Update { index, reserved: 0, fd: 0 }) }
        .map(drop)
}

/// Cancels all that has been submitted, and says how many requests that was.
pub(crate) fn cancel_all(ring: RawFd) -> io::Result<usize> {
    let (flags, timeout) = (CANCEL_ALL_OF_ANY_KIND, [-1; 2]);
    let mut cancel = Cancel { user_data: 0, fd: -1, flags, timeout, reserved: [0; 4] };
    // SAFETY: this opcode takes that.
    match unsafe { register(ring, REGISTER_SYNC_CANCEL, &mut cancel) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
        result => result,
    }
}

/// `io_uring_enter`. `ring` is a descriptor, or with `REGISTERED_RING` an index.
///
/// # Safety
///
/// All that the queued requests point at must be valid.
#[inline]
pub(crate) unsafe fn enter(
    ring: RawFd,
    [submitted, wanted]: [u32; 2],
    mut flags: EnterFlags,
    arguments: Option<&SubmitArgs<'_, '_>>,
) -> io::Result<usize> {
    flags.set(EnterFlags::EXT_ARG, arguments.is_some());
    let (flags, size) = (flags.bits(), arguments.map_or(0, size_of_val));
    let arguments = arguments.map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the caller's promise, and the arguments have the kernel's layout.
    checked(unsafe {
        libc::syscall(libc::SYS_io_uring_enter, ring, submitted, wanted, flags, arguments, size)
    } as isize)
}
