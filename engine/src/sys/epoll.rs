//! An epoll instance whose waits take nanoseconds.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::Timespec;

use crate::Nanos;

/// The most events that one wait returns, which bounds a loop turn.
const MOST_EVENTS: usize = 256;

pub(crate) struct Epoll {
    fd: OwnedFd,
    events: Box<[libc::epoll_event]>,
    ready: usize,
    precise: bool,
}

impl Epoll {
    /// Without `precise`, waits are rounded up to milliseconds and need no `epoll_pwait2`.
    pub fn new(precise: bool) -> io::Result<Self> {
        let events = vec![libc::epoll_event { events: 0, u64: 0 }; MOST_EVENTS].into();
        Ok(Self { fd: epoll::create(CreateFlags::CLOEXEC)?, events, ready: 0, precise })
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

    /// Makes one system call. An interrupted wait is one without events.
    pub fn wait(&mut self, timeout: Nanos) -> io::Result<()> {
        let (fd, events) = (self.fd.as_raw_fd(), self.events.as_mut_ptr());
        let result = if self.precise && timeout > 0 {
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
            let millis = timeout.div_ceil(1_000_000).try_into().unwrap_or(i32::MAX);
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
