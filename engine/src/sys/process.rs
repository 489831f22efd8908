//! This process's clocks, limits and use of the machine.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::num::NonZeroU64;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

use crate::{Error, Nanos, Result};

#[inline]
fn read_clock(clock: ClockId) -> Nanos {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The monotonic clock, which all CPUs of a host share.
#[inline]
pub(crate) fn now() -> Nanos {
    read_clock(ClockId::Monotonic)
}

/// The CPU time of the calling thread.
pub(crate) fn thread_cpu_time() -> Nanos {
    read_clock(ClockId::ThreadCPUTime)
}

/// The CPU time of any thread of this process, unless it has ended.
pub(crate) fn cpu_time_of(thread: i32) -> Option<Nanos> {
    // The id that `pthread_getcpuclockid` makes. The kernel's own threads have no `pthread_t`.
    let clock = !thread << 3 | 0b110;
    // SAFETY: all zeros is a valid `timespec`, and the call only fills it in.
    let (result, time) = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (libc::clock_gettime(clock, &raw mut time), time)
    };
    (result == 0).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// Visits the rest of the names in an open folder. Unlike `read_dir`, it allocates nothing.
pub(crate) fn for_each_name(
    folder: BorrowedFd<'_>,
    mut visit: impl FnMut(&CStr),
) -> io::Result<()> {
    const LENGTH: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
    const NAME: usize = std::mem::offset_of!(libc::dirent64, d_name);
    let mut buffer = [0_u8; 4096];
    loop {
        // SAFETY: the kernel writes at most the buffer's length.
        let filled = unsafe {
            libc::syscall(
                libc::SYS_getdents64,
                folder.as_raw_fd(),
                buffer.as_mut_ptr(),
                buffer.len(),
            )
        };
        let mut entries = &buffer[..super::checked(filled as isize)?];
        if entries.is_empty() {
            return Ok(());
        }
        while !entries.is_empty() {
            let length = u16::from_ne_bytes([entries[LENGTH], entries[LENGTH + 1]]);
            let entry;
            (entry, entries) = entries.split_at(length.into());
            visit(CStr::from_bytes_until_nul(&entry[NAME..]).expect("the kernel ends each name"));
        }
    }
}

/// Spins through the last moment, as waking up takes a good part of a short window.
pub(crate) fn sleep_until(time: Nanos) {
    std::thread::sleep(Duration::from_nanos(time.saturating_sub(now() + 300_000)));
    while now() < time {
        std::thread::yield_now();
    }
}

/// What a process or a thread has used so far.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Usage {
    pub user: Nanos,
    pub system: Nanos,
    pub sleeps: u64,
    pub preemptions: u64,
}

/// The use of all threads, with io_uring's and those that have ended. The time of one that is
/// running is as of its last tick, or of when its clock was last read.
pub(crate) fn usage() -> Usage {
    thread_cpu_time();
    usage_of(libc::RUSAGE_SELF)
}

pub(crate) fn thread_usage() -> Usage {
    usage_of(libc::RUSAGE_THREAD)
}

fn usage_of(who: libc::c_int) -> Usage {
    // SAFETY: all zeros is a valid `rusage`, and the call only fills it in. With these arguments
    // it can't fail.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(who, &raw mut usage);
        usage
    };
    let nanos =
        |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
    Usage {
        user: nanos(usage.ru_utime),
        system: nanos(usage.ru_stime),
        sleeps: usage.ru_nvcsw as u64,
        preemptions: usage.ru_nivcsw as u64,
    }
}

/// The value of a line such as `Seccomp: 2` in the text of a `status` file under `/proc`.
pub(crate) fn status_field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// Peak resident memory. `ru_maxrss` won't do, as it survives exec and so may be the parent's.
pub(crate) fn peak_memory() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib: u64 = status_field(&status, "VmHWM")?.strip_suffix(" kB")?.parse().ok()?;
    Some(kib * 1024)
}

/// Ends the calling thread's timed waits on time. The default lets epoll's run 50 µs over.
pub(crate) fn remove_timer_slack() -> io::Result<()> {
    Ok(rustix::thread::set_current_timer_slack(NonZeroU64::new(1))?)
}

/// How many more files this process could open, once it has raised its soft limit.
pub(crate) fn files_left() -> usize {
    let hard = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX) as usize;
    hard.saturating_sub(files_needed(0) as usize + 16)
}

fn files_needed(more: usize) -> u64 {
    let open = fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
    // Rounded up, so that the number holds for the trial's process as well as for the planner's.
    (more + open + 16).next_multiple_of(16) as u64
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
