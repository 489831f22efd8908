//! Other processes: their CPU clocks, their pipes, and tying their life to this one's.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::checked;
use crate::Nanos;

/// The libc crate lacks it for some targets. It is the same on all that ringlab builds for.
const F_SETSIG: libc::c_int = 10;

/// The CPU time of all threads that a process ever had.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct CpuClocks {
    /// Exact, but a running thread's is as of its CPU's last tick or wake-up.
    pub total: Nanos,
    /// What the ticks found in user mode, and in all. The kernel divides `total` by these.
    pub sampled_user: Nanos,
    pub sampled: Nanos,
}

impl CpuClocks {
    /// Anyone may read these, until the process is reaped.
    pub fn of(pid: i32) -> Option<Self> {
        // The ids that `clock_getcpuclockid` makes, for CPUCLOCK_PROF, _VIRT and _SCHED.
        let read = |kind: libc::clockid_t| {
            // SAFETY: all zeros is a valid `timespec`, and the call only fills it in.
            let (result, time) = unsafe {
                let mut time: libc::timespec = std::mem::zeroed();
                (libc::clock_gettime(!pid << 3 | kind, &raw mut time), time)
            };
            (result == 0).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
        };
        Some(Self { total: read(2)?, sampled_user: read(1)?, sampled: read(0)? })
    }
}

/// Has the kernel kill a process group when the last writer of this pipe is gone, for which the
/// group must keep the read end open. No process of ringlab's needs to be alive for it.
pub fn kill_group_on_hangup(read_end: BorrowedFd<'_>, group: i32) -> io::Result<()> {
    let steps =
        [(libc::F_SETOWN, -group), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)];
    steps.into_iter().try_for_each(|(command, value)| {
        // SAFETY: the descriptor is open, and each of these commands takes an `int`.
        checked(unsafe { libc::fcntl(read_end.as_raw_fd(), command, value) } as isize).map(drop)
    })
}

/// Lets a pipe hold this many bytes.
pub fn resize_pipe(pipe: BorrowedFd<'_>, bytes: usize) -> io::Result<()> {
    // SAFETY: the descriptor is open, and the command takes an `int`.
    let result = unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, bytes as libc::c_int) };
    checked(result as isize).map(drop)
}

/// Lets the calling thread preempt a busy one as it wakes, where it would otherwise wait out that
/// one's time slice. Kernels before 6.12 ignore it.
pub(crate) fn shorten_time_slice() -> io::Result<()> {
    let nice = rustix::process::getpriority_process(None)?;
    // SAFETY: all zeros is a valid `sched_attr`, which has the size that it names.
    let result = unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        attributes.size = size_of::<libc::sched_attr>() as u32;
        attributes.sched_flags = libc::SCHED_FLAG_KEEP_POLICY as u64;
        (attributes.sched_nice, attributes.sched_runtime) = (nice, 100_000);
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0)
    };
    checked(result as isize).map(drop)
}
