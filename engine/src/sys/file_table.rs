//! Growing the process's table of open files ahead of need.
//!
//! The kernel doubles the table when it is full. If threads share it, that waits for an RCU grace
//! period, and so stalls an `accept` or a `connect` for about 10 ms.

use std::fs;
use std::io;
use std::os::fd::BorrowedFd;

use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Resource, getrlimit};

/// Makes room for `more` files, as far as the limit allows. `any` is any open file.
pub(crate) fn reserve(any: BorrowedFd<'_>, more: usize) -> io::Result<()> {
    let open = fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let last = ((open + more) as u64).min(limit.saturating_sub(1));
    // The table never shrinks.
    match fcntl_dupfd_cloexec(any, last.try_into().unwrap_or(i32::MAX)) {
        // With no free number from there on, the table has its full size.
        Ok(_) | Err(Errno::MFILE) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
