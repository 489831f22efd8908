//! Features that a kernel has, but with a flaw or a limit. Like the features themselves, these are
//! found by trying, on Unix sockets.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;

use io_uring::{opcode, types};

use super::refusal::refused;
use super::ring::{Modes, Op, Ring};
use crate::Result;
use crate::sys::files;

/// Every kernel takes a table of this many registered files. Before 5.19 none took more.
pub(super) const SMALL_TABLE: usize = 32768;

/// Whether a socket that leaves the table of registered files stays open for a while. Before Linux
/// 6.13 it does until all older requests have ended, and in 6.1 for a second more.
pub(super) fn closes_late() -> bool {
    static FOUND: OnceLock<bool> = OnceLock::new();
    // A thread that starts a process lends it all descriptors for a moment, so one miss is no proof.
    *FOUND.get_or_init(|| !matches!(try_closes(4), Ok(true)))
}

/// Whether any of so many registered sockets closes at once, while a request waits on another.
fn try_closes(count: usize) -> io::Result<bool> {
    let (idle, _peer) = UnixStream::pair()?;
    let mut ring = Ring::plain()?;
    ring.uring.submitter().register_files(&[idle.as_raw_fd(), -1])?;
    let poll = opcode::PollAdd::new(types::Fixed(0), libc::POLLIN as u32).build();
    // SAFETY: a poll points at nothing.
    unsafe { ring.push(poll, Op::Receive, 0)? };
    let mut closed = false;
    for _ in 0..count {
        let (near, mut far) = UnixStream::pair()?;
        ring.uring.submitter().register_files_update(1, &[near.as_raw_fd()])?;
        drop(near);
        ring.uring.submitter().register_files_update(1, &[-1])?;
        far.set_nonblocking(true)?;
        closed |= matches!(far.read(&mut [0]), Ok(0));
    }
    ring.quiesce(&[(Op::Receive, 0, 0)])?;
    Ok(closed)
}

/// Whether the kernel refuses a table of so many registered files.
pub(super) fn refuses_table(size: usize) -> bool {
    // A table beyond the limit on open files gets the same error. That limit has its own refusal.
    if files::allow_open_files(size).is_err() {
        return false;
    }
    let registered =
        Ring::plain().and_then(|ring| ring.uring.submitter().register_files(&vec![-1; size]));
    registered.is_err_and(|error| error.raw_os_error() == Some(libc::EMFILE))
}

/// How many woken requests one enter serves with deferred task work, if the kernel limits that, as
/// it does since Linux 6.13.
pub(super) fn requests_per_enter() -> Result<Option<usize>> {
    static FOUND: OnceLock<Result<Option<usize>>> = OnceLock::new();
    FOUND.get_or_init(|| try_wakeups().map_err(|error| refused(&error))).clone()
}

fn try_wakeups() -> io::Result<Option<usize>> {
    const WOKEN: u32 = 64;
    let (near, mut far) = UnixStream::pair()?;
    let modes =
        Modes { single_issuer: true, defer_taskrun: true, batch_submit: true, ..Modes::default() };
    let mut ring = Ring::new(modes, WOKEN, 2 * WOKEN, None)?;
    let poll = opcode::PollAdd::new(types::Fd(near.as_raw_fd()), libc::POLLIN as u32).build();
    for index in 0..WOKEN {
        // SAFETY: a poll points at nothing.
        unsafe { ring.push(poll.clone(), Op::Receive, index)? };
    }
    ring.turn(0)?;
    far.write_all(b"?")?;
    ring.turn(0)?;
    let served = ring.completions.len();
    ring.quiesce(&[])?;
    Ok((served < WOKEN as usize).then_some(served))
}
