//! Counters of the kernel's perf interface, over all threads of this process.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{FromRawFd, RawFd};

/// A type and a number of `perf_event_open`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Event(u32, u64);

pub(crate) const CYCLES: Event = Event(0, 0);
pub(crate) const INSTRUCTIONS: Event = Event(0, 1);

/// The first version of `perf_event_attr`, which every kernel takes.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sampling: [u64; 2],
    read_format: u64,
    flags: u64,
    rest: [u64; 2],
}

const _: () = assert!(size_of::<Attributes>() == 64);

const WITH_TIME_ENABLED_AND_RUNNING: u64 = 0b11;
const INHERIT: u64 = 1 << 1;
const CLOSE_ON_EXEC: libc::c_ulong = 1 << 3;

/// Counts user and kernel work of the calling thread, and of all threads that it starts later.
pub(crate) struct Counter(File);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    count: u64,
    enabled: u64,
    running: u64,
}

impl Counter {
    pub fn open(Event(kind, config): Event) -> io::Result<Self> {
        let attributes = Attributes {
            kind,
            size: size_of::<Attributes>() as u32,
            config,
            read_format: WITH_TIME_ENABLED_AND_RUNNING,
            flags: INHERIT,
            ..Attributes::default()
        };
        let (attributes, any_cpu, no_group) = (&raw const attributes, -1, -1);
        // SAFETY: the kernel reads `size` bytes of `attributes`, and returns a descriptor that
        // nothing else owns.
        unsafe {
            let open = libc::SYS_perf_event_open;
            let fd = libc::syscall(open, attributes, 0, any_cpu, no_group, CLOSE_ON_EXEC);
            Ok(Self(File::from_raw_fd(super::checked(fd as isize)? as RawFd)))
        }
    }

    pub fn read(&self) -> Option<Reading> {
        let mut words = [[0; 8]; 3];
        (&self.0).read_exact(words.as_flattened_mut()).ok()?;
        let [count, enabled, running] = words.map(u64::from_ne_bytes);
        Some(Reading { count, enabled, running })
    }
}

impl Reading {
    /// `None` if the counter had to take turns with others, as a figure would then be a guess.
    pub fn since(self, earlier: Self) -> Option<u64> {
        let (enabled, running) = (self.enabled - earlier.enabled, self.running - earlier.running);
        (running > 0 && running >= enabled - enabled / 100).then(|| self.count - earlier.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_took_turns_gives_no_figure() {
        let start = Reading { count: 5, enabled: 100, running: 100 };
        assert_eq!(Reading { count: 12, enabled: 900, running: 900 }.since(start), Some(7));
        assert_eq!(Reading { count: 12, enabled: 900, running: 500 }.since(start), None);
    }
}
