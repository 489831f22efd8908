//! Events of the kernel's perf interface that sample stacks, and the buffers that they fill.
//!
//! In a buffer the kernel owns all but the bytes from the tail to the head, and it never
//! overwrites those: it counts what it can't store as lost.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::{ioctls, perf_event_open};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::param::page_size;

/// What an event samples.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Trigger {
    /// Else it is the CPU's clock, in nanoseconds.
    pub counts_cycles: bool,
    pub period: u64,
    pub includes_kernel: bool,
}

/// It starts disabled. Each sample has the ids, the monotonic time and the stack.
pub(crate) struct SamplingEvent(File);

pub(crate) struct RingBuffer {
    control: *mut perf_event_mmap_page,
    /// Of the data, which follow the control page. It is a power of two.
    size: usize,
}

// SAFETY: it owns its mapping, and only `&mut self` reads from it.
unsafe impl Send for RingBuffer {}

impl SamplingEvent {
    /// Samples a thread and all that it starts while they run on `cpu`, or all that runs there.
    pub fn open(trigger: Trigger, thread: Option<i32>, cpu: usize) -> io::Result<Self> {
        let (type_, config) = if trigger.counts_cycles {
            (bindings::PERF_TYPE_HARDWARE, bindings::PERF_COUNT_HW_CPU_CYCLES)
        } else {
            (bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_CPU_CLOCK)
        };
        let fields = bindings::PERF_SAMPLE_TID
            | bindings::PERF_SAMPLE_TIME
            | bindings::PERF_SAMPLE_CALLCHAIN;
        let mut attributes = perf_event_attr {
            type_,
            size: size_of::<perf_event_attr>() as u32,
            config: config.into(),
            sample_type: fields.into(),
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        attributes.sample_period = trigger.period;
        // The reader comes by the clock, so it is never to be woken.
        attributes.wakeup_watermark = u32::MAX;
        attributes.set_watermark(1);
        attributes.set_use_clockid(1);
        attributes.set_disabled(1);
        attributes.set_mmap(1);
        attributes.set_task(1);
        attributes.set_inherit(thread.is_some().into());
        attributes.set_exclude_kernel((!trigger.includes_kernel).into());
        // Newer kernels refuse an ordinary user any stack without this.
        attributes.set_exclude_callchain_kernel((!trigger.includes_kernel).into());
        attributes.set_exclude_idle((!trigger.counts_cycles).into());
        let (thread, cpu) = (thread.unwrap_or(-1), cpu as i32);
        let (no_group, flags) = (-1, bindings::PERF_FLAG_FD_CLOEXEC.into());
        // SAFETY: `attributes` has the size that it names, and nothing else owns the descriptor.
        unsafe {
            let fd = perf_event_open(&raw mut attributes, thread, cpu, no_group, flags);
            super::checked(fd as isize).map(|_| Self(File::from_raw_fd(fd)))
        }
    }

    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        super::checked(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) } as isize).map(drop)
    }

    /// How far it and the threads that inherited it have counted, in the unit of its period.
    pub fn count(&self) -> io::Result<u64> {
        let mut word = [0; 8];
        (&self.0).read_exact(&mut word).map(|()| u64::from_ne_bytes(word))
    }

    /// Has it write to the buffer of another event of its CPU.
    pub fn write_to(&self, other: &Self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        let result = unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), other.0.as_raw_fd()) };
        super::checked(result as isize).map(drop)
    }

    /// Gives it a buffer of at least `size` bytes, which are locked memory.
    pub fn map(&self, size: usize) -> io::Result<RingBuffer> {
        let size = size.max(page_size()).next_power_of_two();
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start =
            unsafe { mmap(null_mut(), page_size() + size, access, MapFlags::SHARED, &self.0, 0) }?;
        Ok(RingBuffer { control: start.cast(), size })
    }
}

impl RingBuffer {
    /// Replaces `records` with the whole records that have been written since the last call.
    pub fn drain(&mut self, records: &mut Vec<u8>) {
        // SAFETY: both are aligned words of the control page, which lives as long as `self`.
        let [head, tail] = unsafe {
            [&raw mut (*self.control).data_head, &raw mut (*self.control).data_tail]
                .map(|word| AtomicU64::from_ptr(word))
        };
        let (end, start) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let (at, len) = (start as usize % self.size, ((end - start) as usize).min(self.size));
        let before_wrap = len.min(self.size - at);
        records.clear();
        for (at, len) in [(at, before_wrap), (0, len - before_wrap)] {
            // SAFETY: the range lies in the data, between the tail and the head.
            records.extend(unsafe {
                std::slice::from_raw_parts(self.control.cast::<u8>().add(page_size() + at), len)
            });
        }
        tail.store(end, Ordering::Release);
    }
}

impl Drop for RingBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `map`, and nothing borrows it.
        let unmapped = unsafe { munmap(self.control.cast(), page_size() + self.size) };
        unmapped.expect("a whole mapping can be unmapped");
    }
}
