//! Counters of the kernel's perf interface, over a thread and all that it starts.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;

pub(crate) use bindings::{
    PERF_COUNT_HW_CPU_CYCLES as CYCLES, PERF_COUNT_HW_INSTRUCTIONS as INSTRUCTIONS,
};
use perf_event_open_sys::{bindings, perf_event_open};

/// Counts user and kernel work of the calling thread, and of all threads that it starts later.
pub(crate) struct Counter(File);

/// What can be counted in another process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    TaskClock,
    ContextSwitches,
    Cycles,
    Instructions,
}

impl Event {
    pub fn is_hardware(self) -> bool {
        matches!(self, Self::Cycles | Self::Instructions)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    count: u64,
    enabled: u64,
    running: u64,
}

impl Counter {
    pub fn open(hardware_event: u32) -> io::Result<Self> {
        let (type_, config) = (bindings::PERF_TYPE_HARDWARE, hardware_event.into());
        Self::inherited(0, bindings::perf_event_attr { type_, config, ..Default::default() })
    }

    /// The same for a thread of a process that the caller could trace.
    pub fn of_thread(thread: i32, event: Event) -> io::Result<Self> {
        let (type_, config) = match event {
            Event::TaskClock => (bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_TASK_CLOCK),
            Event::ContextSwitches => {
                (bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_CONTEXT_SWITCHES)
            }
            Event::Cycles => (bindings::PERF_TYPE_HARDWARE, CYCLES),
            Event::Instructions => (bindings::PERF_TYPE_HARDWARE, INSTRUCTIONS),
        };
        let mut attributes =
            bindings::perf_event_attr { type_, config: config.into(), ..Default::default() };
        // The clock runs in the kernel all the same, and this lets any user open it.
        attributes.set_exclude_kernel((event == Event::TaskClock).into());
        Self::inherited(thread, attributes)
    }

    fn inherited(thread: i32, mut attributes: bindings::perf_event_attr) -> io::Result<Self> {
        let times =
            bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING;
        attributes.size = size_of::<bindings::perf_event_attr>() as u32;
        attributes.read_format = times.into();
        attributes.set_inherit(1);
        let (any_cpu, no_group, flags) = (-1, -1, bindings::PERF_FLAG_FD_CLOEXEC.into());
        // SAFETY: `attributes` has the size that it names, and nothing else owns the descriptor.
        unsafe {
            let fd = perf_event_open(&raw mut attributes, thread, any_cpu, no_group, flags);
            super::checked(fd as isize).map(|_| Self(File::from_raw_fd(fd)))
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
    /// `None` if the counter was multiplexed with others, as a figure would then be a guess.
    pub fn since(self, earlier: Self) -> Option<u64> {
        let (enabled, running) = (self.enabled - earlier.enabled, self.running - earlier.running);
        (running > 0 && running >= enabled - enabled / 100).then(|| self.count - earlier.count)
    }

    /// The same for one thread of several, which may have slept throughout.
    pub fn of_thread_since(self, earlier: Self) -> Option<u64> {
        if self.enabled == earlier.enabled { Some(0) } else { self.since(earlier) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_multiplexed_counter_gives_no_figure() {
        let start = Reading { count: 5, enabled: 100, running: 100 };
        assert_eq!(Reading { count: 12, enabled: 900, running: 900 }.since(start), Some(7));
        assert_eq!(Reading { count: 12, enabled: 900, running: 500 }.since(start), None);
    }
}
