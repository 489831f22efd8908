//! Readings at the two edges of the window.
//!
//! Each core reads its own thread as it enters a phase. The first to do so also reads the process,
//! which takes a call for each of its threads, so the others don't wait for it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::host::{self, TaskClock, TaskTime, Threads};
use crate::reactor::{Count, Counters};
use crate::sys::perf::{self, Counter, Reading};
use crate::sys::process::{self, Usage};
use crate::{Error, Nanos, Result};

/// How long a thread may wait for an idle CPU to wake.
pub(super) const WAKE_UP: Nanos = 10_000;

#[derive(Debug, Clone, Copy)]
pub(super) enum Edge {
    Start,
    End,
}

/// One core's reading, or its growth over the window.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct CoreReading {
    pub time: Nanos,
    pub cpu_time: Nanos,
    pub usage: Usage,
    pub counters: Counters,
    pub worker: Option<TaskTime>,
    pub poller: Option<TaskTime>,
    /// Whether it is the sum of several threads.
    pub is_threaded: bool,
}

impl CoreReading {
    /// Adds what another thread of the core has used.
    pub fn add_thread(&mut self, thread: &Self) {
        self.cpu_time += thread.cpu_time;
        self.usage = self.usage.plus(thread.usage);
        self.counters = self.counters.plus(&thread.counters);
        self.is_threaded = true;
    }

    /// How long the core ran on `cpu`, and how long it waited for it.
    ///
    /// Several threads wait for each other, so for them it is all else that the CPU did, less waking
    /// from idle. A short window can't tell that.
    pub fn worker_time(
        &self,
        cpu: usize,
        host: &host::Sample,
        irq_time_accounting: bool,
    ) -> Option<TaskTime> {
        if !self.is_threaded {
            return self.worker;
        }
        let cpu = host.cpu(cpu).filter(|_| host.is_resolved())?;
        let interrupts = if irq_time_accounting { cpu.interrupts() } else { 0 };
        let waking = cpu.idle.min(self.usage.sleeps * WAKE_UP);
        let waiting = cpu.busy().saturating_sub(self.cpu_time + interrupts + waking);
        Some(TaskTime { running: self.cpu_time, waiting })
    }

    pub fn since(&self, start: &Self) -> Self {
        Self {
            time: self.time - start.time,
            cpu_time: self.cpu_time - start.cpu_time,
            usage: self.usage.since(start.usage),
            counters: self.counters.since(&start.counters),
            worker: self.worker.zip(start.worker).map(|(end, start)| end.since(start)),
            poller: self.poller.zip(start.poller).map(|(end, start)| end.since(start)),
            is_threaded: false,
        }
    }
}

#[derive(Debug, Clone, Copy)]
struct ProcessReading {
    /// It is read first, which brings `usage` up to date.
    is_usage_exact: bool,
    usage: Usage,
    hardware: [Option<Reading>; 2],
}

/// All that was used during the window.
pub(super) struct Window {
    pub cores: Vec<CoreReading>,
    pub usage: Usage,
    /// Whether every thread's clock was read at both edges.
    pub is_usage_exact: bool,
    /// Whether the time of interrupts is in no thread's clock.
    pub irq_time_accounting: bool,
    /// Whether it was set to be too short for what the kernel counts in ticks.
    pub is_brief: bool,
    pub cycles: Option<u64>,
    pub instructions: Option<u64>,
    pub host: host::Sample,
    pub peak_memory: Option<u64>,
}

impl Window {
    pub fn total(&self, count: Count) -> u64 {
        self.cores.iter().map(|core| core.counters[count]).sum()
    }
}

pub(super) struct Meter {
    process: [OnceLock<ProcessReading>; 2],
    has_process_reader: [AtomicBool; 2],
    /// `None` where each connection has a thread. Those are too many to ask, and read themselves.
    threads: Option<Threads>,
    hardware: [Option<Counter>; 2],
}

impl Meter {
    /// Hardware counters cover only threads that the caller starts after this.
    pub fn new(hardware_counters: bool, is_threaded: bool) -> Result<Self> {
        let open = |event| {
            let counter = hardware_counters.then(|| Counter::open(event)).transpose();
            counter.map_err(Error::os("open a hardware counter"))
        };
        Ok(Self {
            process: Default::default(),
            has_process_reader: Default::default(),
            threads: (!is_threaded).then(Threads::open),
            hardware: [open(perf::CYCLES)?, open(perf::INSTRUCTIONS)?],
        })
    }

    /// Call it once the threads run. The first reading is slow, and would take its time from the
    /// window.
    pub fn warm_up(&self) {
        self.read_process();
    }

    fn read_process(&self) -> ProcessReading {
        ProcessReading {
            is_usage_exact: self.threads.as_ref().is_none_or(Threads::update_cpu_times),
            usage: process::usage(),
            hardware: self.hardware.each_ref().map(|counter| counter.as_ref()?.read()),
        }
    }

    /// Call it on the core's own thread. It allocates nothing.
    pub fn read(
        &self,
        edge: Edge,
        worker: Option<&TaskClock>,
        poller: Option<&TaskClock>,
        counters: &Counters,
    ) -> CoreReading {
        if !self.has_process_reader[edge as usize].swap(true, Ordering::Relaxed) {
            // The end of a very short window may come while another core has yet to read its start.
            for reading in &self.process[..=edge as usize] {
                reading.get_or_init(|| self.read_process());
            }
        }
        Self::read_core(worker, poller, counters)
    }

    pub fn read_core(
        worker: Option<&TaskClock>,
        poller: Option<&TaskClock>,
        counters: &Counters,
    ) -> CoreReading {
        CoreReading {
            time: process::now(),
            cpu_time: process::thread_cpu_time(),
            usage: process::thread_usage(),
            counters: *counters,
            worker: worker.and_then(TaskClock::read),
            poller: poller.and_then(TaskClock::read),
            is_threaded: false,
        }
    }

    /// Call it once every core has drained.
    pub fn window(&self, cores: Vec<CoreReading>, host: host::Sample, is_brief: bool) -> Window {
        let [start, end] =
            self.process.each_ref().map(|edge| edge.get().expect("a core passed it"));
        let [cycles, instructions] = [0, 1].map(|at| end.hardware[at]?.since(start.hardware[at]?));
        let usage = match self.threads {
            Some(_) => end.usage.since(start.usage),
            None => cores.iter().map(|core| core.usage).fold(Usage::default(), Usage::plus),
        };
        Window {
            cores,
            usage,
            is_usage_exact: start.is_usage_exact && end.is_usage_exact,
            irq_time_accounting: host::irq_time_accounting() == Some(true),
            is_brief,
            cycles,
            instructions,
            host,
            peak_memory: process::peak_memory(),
        }
    }
}
