//! Readings at the two edges of the window.
//!
//! Each core reads its own thread as it enters a phase. The first to do so also reads the process,
//! which takes a call for each of its threads, so the others don't wait for it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::cpu::CoreCpus;
use crate::host::{self, TaskClock, TaskTime, Threads};
use crate::reactor::Counters;
use crate::sys::perf::{self, Counter, Reading};
use crate::sys::process::{self, Usage};
use crate::{Error, Nanos, Result};

#[derive(Debug, Clone, Copy)]
pub(super) enum Edge {
    Start,
    End,
}

/// One core's reading, or its growth over the window.
#[derive(Debug, Clone, Copy)]
pub(super) struct CoreReading {
    pub time: Nanos,
    pub cpu_time: Nanos,
    pub sleeps: u64,
    pub counters: Counters,
    pub worker: Option<TaskTime>,
    pub poller: Option<TaskTime>,
}

#[derive(Debug, Clone, Copy)]
struct ProcessReading {
    usage: Usage,
    is_usage_exact: bool,
    hardware: [Option<Reading>; 2],
}

/// All that was used during the window.
pub(super) struct Window {
    pub core_cpus: Vec<CoreCpus>,
    pub cores: Vec<CoreReading>,
    /// The operations of each core, and the streams that it ever had.
    pub work: Vec<(u64, u64)>,
    pub usage: Usage,
    /// Whether every thread's clock was read at both edges.
    pub is_usage_exact: bool,
    /// Whether the time of interrupts is in no thread's clock.
    pub irq_time_accounting: bool,
    pub cycles: Option<u64>,
    pub instructions: Option<u64>,
    pub host: host::Sample,
    pub peak_memory: Option<u64>,
}

pub(super) struct Meter {
    cores: Box<[[OnceLock<CoreReading>; 2]]>,
    process: [OnceLock<ProcessReading>; 2],
    has_process_reader: [AtomicBool; 2],
    threads: Threads,
    hardware: [Option<Counter>; 2],
}

/// The clocks of one core's threads.
pub(super) struct Clocks {
    pub worker: TaskClock,
    pub poller: Option<TaskClock>,
}

impl Meter {
    /// Hardware counters cover only threads that the caller starts after this.
    pub fn new(cores: usize, hardware_counters: bool) -> Result<Self> {
        let open = |event| {
            let counter = hardware_counters.then(|| Counter::open(event)).transpose();
            counter.map_err(Error::os("open a hardware counter"))
        };
        Ok(Self {
            cores: (0..cores).map(|_| Default::default()).collect(),
            process: Default::default(),
            has_process_reader: Default::default(),
            threads: Threads::open(),
            hardware: [open(perf::CYCLES)?, open(perf::INSTRUCTIONS)?],
        })
    }

    /// Call it once the threads run. The first listing of them is slow, and would delay the start.
    pub fn warm_up(&self) {
        self.threads.update_cpu_times();
    }

    /// Call it on the core's own thread. It allocates nothing.
    pub fn read(&self, core: usize, edge: Edge, clocks: &Clocks, counters: &Counters) {
        if !self.has_process_reader[edge as usize].swap(true, Ordering::Relaxed) {
            self.process[edge as usize].get_or_init(|| self.read_process());
        }
        self.cores[core][edge as usize].get_or_init(|| CoreReading {
            time: process::now(),
            cpu_time: process::thread_cpu_time(),
            sleeps: process::thread_usage().sleeps,
            counters: *counters,
            worker: clocks.worker.read(),
            poller: clocks.poller.as_ref().and_then(TaskClock::read),
        });
    }

    fn read_process(&self) -> ProcessReading {
        let is_usage_exact = self.threads.update_cpu_times();
        ProcessReading {
            usage: process::usage(),
            is_usage_exact,
            hardware: self.hardware.each_ref().map(|counter| counter.as_ref()?.read()),
        }
    }

    /// Call it once every core has drained.
    pub fn window(
        &self,
        core_cpus: &[CoreCpus],
        work: Vec<(u64, u64)>,
        host: host::Sample,
    ) -> Window {
        let [start, end] = both(&self.process);
        let [cycles, instructions] = [0, 1].map(|at| end.hardware[at]?.since(start.hardware[at]?));
        let core = |[start, end]: [CoreReading; 2]| CoreReading {
            time: end.time - start.time,
            cpu_time: end.cpu_time - start.cpu_time,
            sleeps: end.sleeps - start.sleeps,
            counters: end.counters.since(&start.counters),
            worker: end.worker.zip(start.worker).map(|(end, start)| end.since(start)),
            poller: end.poller.zip(start.poller).map(|(end, start)| end.since(start)),
        };
        Window {
            core_cpus: core_cpus.to_vec(),
            cores: self.cores.iter().map(both).map(core).collect(),
            work,
            usage: end.usage.since(start.usage),
            is_usage_exact: start.is_usage_exact && end.is_usage_exact,
            irq_time_accounting: host::irq_time_accounting() == Some(true),
            cycles,
            instructions,
            host,
            peak_memory: process::peak_memory(),
        }
    }
}

fn both<T: Copy>(edges: &[OnceLock<T>; 2]) -> [T; 2] {
    edges.each_ref().map(|edge| *edge.get().expect("a drained core has passed both edges"))
}
