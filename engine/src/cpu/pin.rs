//! Pinning a thread, and checking that it is where it was put.

use rustix::thread::{sched_getaffinity, sched_getcpu};

use crate::{Error, Result};

/// Pins the calling thread to a CPU of the [`Topology`](super::Topology).
pub(crate) fn pin(cpu: usize) -> Result<()> {
    if !core_affinity::set_for_current(core_affinity::CoreId { id: cpu }) {
        return Err(Error::Unavailable(format!(
            "the kernel refused to pin a thread to CPU {cpu}; check that the CPU is online and in \
             this process's cpuset, and that sched_setaffinity is allowed"
        )));
    }
    check_pinned(cpu)
}

/// Fails unless the calling thread runs on `cpu` and may run nowhere else.
pub(crate) fn check_pinned(cpu: usize) -> Result<()> {
    let mask = sched_getaffinity(None).map_err(Error::os("read a thread's affinity"))?;
    let current = sched_getcpu();
    if current == cpu && mask.count() == 1 && mask.is_set(cpu) {
        return Ok(());
    }
    Err(Error::Failed(format!(
        "a thread that was pinned to CPU {cpu} is on CPU {current}, with {} CPUs in its mask; stop \
         whatever changes affinities or cpusets during a run",
        mask.count()
    )))
}
