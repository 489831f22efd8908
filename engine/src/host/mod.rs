//! What the host's own counters say. Much network work is charged to no process, and shows only here.

mod cgroup;
mod cpu_times;
mod listeners;
mod network;
mod tasks;
mod threads;
mod tree;

use std::collections::HashMap;
use std::fs;
use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

pub use crate::sys::children::{kill_group_on_hangup, resize_pipe};
pub use cgroup::cpu_quota;
pub(crate) use cpu_times::{CpuTime, tick};
pub use listeners::{Listener, Transport, all_listeners};
pub use network::mtus;
pub(crate) use tasks::{TaskClock, TaskTime, find_poller};
pub(crate) use threads::Threads;
pub use tree::ProcessTree;
pub(crate) use tree::{Member, Snapshot};

use crate::Nanos;
pub use crate::sys::names::keep_to_built_in_name_sources;
use crate::sys::perf;
pub use crate::sys::socket::{is_bounce, largest_whole_datagram};

/// Why cycles and instructions can't be counted here, if they can't, with the remedy.
pub fn missing_hardware_counters() -> Option<&'static str> {
    static MISSING: OnceLock<Option<String>> = OnceLock::new();
    let try_both = || {
        let both = [perf::CYCLES, perf::INSTRUCTIONS];
        let error = both.into_iter().find_map(|event| perf::Counter::open(event).err())?;
        Some(match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => format!(
                "{error}; counting the kernel's work needs kernel.perf_event_paranoid at 1 or less, \
                 or CAP_PERFMON"
            ),
            _ => format!("the machine offers none ({error}); a virtual one needs a virtual PMU"),
        })
    };
    MISSING.get_or_init(try_both).as_deref()
}

/// Whether the kernel keeps the time of interrupts, soft ones too, out of threads' clocks, as with
/// `CONFIG_IRQ_TIME_ACCOUNTING`. `None` where `/proc/stat` is hidden.
pub fn irq_time_accounting() -> Option<bool> {
    let pressure = fs::read_to_string("/proc/pressure/irq").unwrap_or_default();
    cpu_times::has_irq_time_accounting(&fs::read_to_string("/proc/stat").ok()?, &pressure)
}

/// Tells this running kernel from any other. Containers and namespaces share their machine's.
pub fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}

/// The name of the interface that has this address, if that can be found.
pub fn interface_with(address: IpAddr) -> Option<String> {
    let label = if_addrs::get_if_addrs().ok()?.into_iter().find(|own| own.ip() == address)?.name;
    // An alias is called as in eth0:1.
    label.split(':').next().map(str::to_owned)
}

/// Watches for a while, and gives each CPU's number with the share of it that was busy or stolen.
pub fn cpu_load(time: Duration) -> Vec<(usize, f64)> {
    let sampler = Sampler::new(&[]);
    let start = sampler.sample();
    std::thread::sleep(time);
    let load = |cpu: &CpuTime| (cpu.cpu, (cpu.busy() + cpu.steal) as f64 / cpu.elapsed as f64);
    sampler.sample().since(&start).cpus.iter().map(load).collect()
}

/// The shortest time of which counters that tick every 10 ms say anything.
pub(crate) fn shortest_resolved() -> Nanos {
    10 * tick()
}

/// The counters at one moment, or their growth over a time. What a sandbox hides is `None`.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sample {
    pub cpus: Vec<CpuTime>,
    pub softnet_drops: Option<u64>,
    pub interface_drops: Option<u64>,
    pub tcp_retransmits: Option<u64>,
    pub throttled_periods: Option<u64>,
}

/// Knows where the counters are.
#[derive(Default)]
pub(crate) struct Sampler {
    ksoftirqd: HashMap<usize, TaskClock>,
    cgroups: cgroup::Chain,
}

impl Sampler {
    pub fn new(cpus: &[usize]) -> Self {
        Self { ksoftirqd: tasks::find_ksoftirqd(cpus), cgroups: cgroup::Chain::find() }
    }

    pub fn sample(&self) -> Sample {
        let read = |path| fs::read_to_string(path).ok();
        let mut cpus =
            read("/proc/stat").map_or_else(Vec::new, |text| cpu_times::parse(&text, tick()));
        for time in &mut cpus {
            time.ksoftirqd =
                self.ksoftirqd.get(&time.cpu).and_then(|own| Some(own.read()?.running));
        }
        Sample {
            cpus,
            softnet_drops: read("/proc/net/softnet_stat")
                .as_deref()
                .and_then(network::softnet_drops),
            interface_drops: network::interface_drops(),
            tcp_retransmits: read("/proc/net/snmp").as_deref().and_then(network::tcp_retransmits),
            throttled_periods: self.cgroups.throttled_periods(),
        }
    }
}

impl Sample {
    pub fn since(&self, earlier: &Self) -> Self {
        // A counter that went back has wrapped, or has lost an interface.
        let growth = |get: fn(&Self) -> Option<u64>| get(self)?.checked_sub(get(earlier)?);
        let cpu = |now: &CpuTime| Some(now.since(earlier.cpu(now.cpu)?));
        Self {
            cpus: self.cpus.iter().filter_map(cpu).collect(),
            softnet_drops: growth(|sample| sample.softnet_drops),
            interface_drops: growth(|sample| sample.interface_drops),
            tcp_retransmits: growth(|sample| sample.tcp_retransmits),
            throttled_periods: growth(|sample| sample.throttled_periods),
        }
    }

    pub fn is_resolved(&self) -> bool {
        self.cpus.first().is_some_and(|time| time.elapsed >= shortest_resolved())
    }

    pub fn cpu(&self, id: usize) -> Option<&CpuTime> {
        self.cpus.iter().find(|time| time.cpu == id)
    }
}
