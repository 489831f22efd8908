//! An epoll instance whose waits take nanoseconds.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};
use rustix::process::getpriority_process;
use rustix::time::Timespec;

use crate::Nanos;

/// The most events that one wait returns, which bounds a loop turn.
const MOST_EVENTS: usize = 256;

pub(crate) struct Epoll {
    fd: OwnedFd,
    events: Box<[libc::epoll_event]>,
    ready: usize,
    precise: bool,
    is_niced: bool,
}

/// What to ask for, so that a wait ends after `timeout`.
///
/// Whatever the thread's timer slack, the kernel lets a wait on epoll or poll run over by a thousandth, or
/// by five if the thread is niced, up to 100 ms. It ends sooner only if another timer fires within
/// that margin, and the loop then waits for the rest.
#[inline]
pub(crate) fn without_slack(timeout: Nanos, is_niced: bool) -> Nanos {
    let slack = if is_niced { timeout / 201 } else { timeout / 1001 };
    timeout - slack.min(100_000_000)
}

impl Epoll {
    /// Without `precise`, waits are rounded up to milliseconds and need no `epoll_pwait2`.
    pub fn new(precise: bool) -> io::Result<Self> {
        let events = vec![libc::epoll_event { events: 0, u64: 0 }; MOST_EVENTS].into();
        let is_niced = getpriority_process(None).is_ok_and(|nice| nice > 0);
        Ok(Self { fd: epoll::create(CreateFlags::CLOEXEC)?, events, ready: 0, precise, is_niced })
    }

    pub fn add(&self, source: impl AsFd, token: u64, flags: EventFlags) -> io::Result<()> {
        Ok(epoll::add(&self.fd, source, EventData::new_u64(token), flags)?)
    }

    pub fn modify(&self, source: impl AsFd, token: u64, flags: EventFlags) -> io::Result<()> {
        Ok(epoll::modify(&self.fd, source, EventData::new_u64(token), flags)?)
    }

    pub fn delete(&self, source: impl AsFd) -> io::Result<()> {
        Ok(epoll::delete(&self.fd, source)?)
    }

    /// Makes each wait poll the receive queue of the last socket that had one, before it sleeps.
    pub fn set_busy_polling(&self, time: Duration, prefer: bool) -> io::Result<()> {
        /// `epoll_params`. A budget of 0 is the kernel's own.
        #[repr(C)]
        struct Params {
            micros: u32,
            budget: u16,
            prefer: u8,
            padding: u8,
        }
        const SET: Opcode = opcode::write::<Params>(0x8a, 1);
        let (micros, prefer) = (time.as_micros() as u32, prefer.into());
        let params = Params { micros, budget: 0, prefer, padding: 0 };
        // SAFETY: `EPIOCSPARAMS` reads that structure.
        Ok(unsafe { ioctl(&self.fd, Setter::<SET, _>::new(params)) }?)
    }

    /// Makes one system call. `Nanos::MAX` is no timeout, and an interrupted wait has no events.
    pub fn wait(&mut self, timeout: Nanos) -> io::Result<()> {
        let timeout = (timeout < Nanos::MAX).then(|| without_slack(timeout, self.is_niced));
        let (fd, events) = (self.fd.as_raw_fd(), self.events.as_mut_ptr());
        let result = if let Some(timeout @ 1..) = timeout.filter(|_| self.precise) {
            let timeout = Timespec {
                tv_sec: (timeout / 1_000_000_000) as i64,
                tv_nsec: (timeout % 1_000_000_000) as _,
            };
            let (timeout, no_mask) = (&raw const timeout, std::ptr::null::<libc::sigset_t>());
            // SAFETY: `events` has room for `MOST_EVENTS`, and `timeout` has the kernel's layout.
            // The libc crate binds this call for glibc only.
            unsafe {
                libc::syscall(libc::SYS_epoll_pwait2, fd, events, MOST_EVENTS, timeout, no_mask, 0)
                    as isize
            }
        } else {
            let millis = |time: Nanos| time.div_ceil(1_000_000).try_into().unwrap_or(i32::MAX);
            let millis = timeout.map_or(-1, millis);
            // SAFETY: `events` has room for `MOST_EVENTS`.
            unsafe { libc::epoll_wait(fd, events, MOST_EVENTS as i32, millis) as isize }
        };
        self.ready = match super::checked(result) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
            result => result?,
        };
        Ok(())
    }

    /// The tokens and events of the last wait.
    pub fn ready(&self) -> impl Iterator<Item = (u64, EventFlags)> {
        let events = self.events[..self.ready].iter();
        events.map(|event| (event.u64, EventFlags::from_bits_retain(event.events)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_ends_at_its_deadline_once_the_kernel_has_added_its_slack() {
        for (is_niced, divisor) in [(false, 1000), (true, 200)] {
            for timeout in [0, 1, 999, 100_000, 200_000_000, 30_000_000_000, 3_600_000_000_000] {
                let asked = without_slack(timeout, is_niced);
                // As in the kernel's `select_estimate_accuracy`.
                let ends = asked + (asked / divisor).min(100_000_000);
                assert!((timeout..=timeout + 1).contains(&ends), "{timeout} ends at {ends}");
            }
        }
    }
}
