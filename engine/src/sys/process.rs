//! This process's clocks, and its use of the machine.
#![allow(unsafe_code)]

use std::time::Duration;

use procfs::FromRead;
use procfs::process::Status;
use rustix::time::{ClockId, clock_gettime};

use crate::Nanos;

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

/// Spins through the last moment, as waking up takes a good part of a short window.
pub(crate) fn sleep_until(time: Nanos) {
    std::thread::sleep(Duration::from_nanos(time.saturating_sub(now() + 300_000)));
    while now() < time {
        std::thread::yield_now();
    }
}

/// What a process or a thread has used so far.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Usage {
    pub user: Nanos,
    pub system: Nanos,
    pub sleeps: u64,
    pub preemptions: u64,
}

impl Usage {
    pub fn plus(self, other: Self) -> Self {
        Self {
            user: self.user + other.user,
            system: self.system + other.system,
            sleeps: self.sleeps + other.sleeps,
            preemptions: self.preemptions + other.preemptions,
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            user: self.user - earlier.user,
            system: self.system - earlier.system,
            sleeps: self.sleeps - earlier.sleeps,
            preemptions: self.preemptions - earlier.preemptions,
        }
    }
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

/// Peak resident memory. `ru_maxrss` won't do, as it survives exec and so may be the parent's.
pub(crate) fn peak_memory() -> Option<u64> {
    Some(Status::from_file("/proc/self/status").ok()?.vmhwm? * 1024)
}
