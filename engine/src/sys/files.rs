//! The process's table of open files, and its limit.

use std::os::fd::BorrowedFd;
use std::{fs, io};

use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{Error, Result};

fn open_now() -> usize {
    fs::read_dir("/proc/self/fd").map_or(0, Iterator::count)
}

/// Makes room for `more` files, as far as the limit allows. `any` is any open file.
///
/// The kernel doubles the table when it is full. If threads share it, that waits for an RCU grace
/// period, and so stalls an `accept` or a `connect` for about 10 ms.
pub(crate) fn reserve(any: BorrowedFd<'_>, more: usize) -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let last = ((open_now() + more) as u64).min(limit.saturating_sub(1));
    // The table never shrinks.
    match fcntl_dupfd_cloexec(any, last.try_into().unwrap_or(i32::MAX)) {
        // With no free number from there on, the table has its full size.
        Ok(_) | Err(Errno::MFILE) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// How many more files this process could open, once it has raised its soft limit.
pub(crate) fn files_left() -> usize {
    let hard = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX) as usize;
    hard.saturating_sub(files_needed(0) as usize + 16)
}

fn files_needed(more: usize) -> u64 {
    // Rounded up, so that the number holds for the trial's process as well as for the planner's.
    (more + open_now() + 16).next_multiple_of(16) as u64
}

/// Raises the soft limit on open files so that `more` can be opened.
pub(crate) fn allow_open_files(more: usize) -> Result<()> {
    let needed = files_needed(more);
    let limit = getrlimit(Resource::Nofile);
    if let Some(hard) = limit.maximum.filter(|&hard| hard < needed) {
        return Err(Error::Unavailable(format!(
            "this trial needs {needed} open files, and the hard limit is {hard}; raise it \
             (ulimit -Hn, nofile in limits.conf, or a container's --ulimit), or use fewer sockets"
        )));
    }
    // All the way, since a flood of connections takes files before it is turned away.
    if limit.current.is_some_and(|soft| soft < limit.maximum.unwrap_or(needed)) {
        let raised = Rlimit { current: limit.maximum.or(Some(needed)), ..limit };
        setrlimit(Resource::Nofile, raised).map_err(Error::os("raise the limit on open files"))?;
    }
    Ok(())
}
