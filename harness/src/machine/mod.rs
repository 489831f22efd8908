//! The machine, as far as it bears on a run's figures. What can't be read is null.

mod build;
pub(crate) mod doctor;
mod files;
mod network;
mod processor;
pub(crate) mod settings;
mod system;

pub(crate) use build::own_build;
use files::Root;
use indexmap::IndexMap;
use network::Interface;
use processor::Processor;
use procfs::{Current, Meminfo};
use ringlab_engine::cpu::Topology;
use serde::Serialize;
use system::Limit;
use system::Virtualisation;

#[derive(Debug, Default, Serialize)]
struct Machine {
    hostname: String,
    kernel: String,
    architecture: String,
    os: Option<String>,
    /// Those boot parameters that change timing. The others may hold secrets.
    kernel_parameters: Vec<String>,
    #[serde(flatten)]
    processor: Processor,
    memory_bytes: Option<u64>,
    clocksource: Option<String>,
    /// Whether threads' CPU times lack the time of interrupts.
    irq_time_accounting: Option<bool>,
    virtualisation: Virtualisation,
    cpu_quota: Option<f64>,
    mitigations: IndexMap<String, String>,
    sysctls: IndexMap<String, Option<String>>,
    limits: IndexMap<&'static str, Limit>,
    interfaces: Vec<Interface>,
}

impl Machine {
    fn detect() -> Self {
        // If the affinity mask can't be read, every trial fails and reports why.
        let usable = Topology::detect().map(|topology| topology.cpus).unwrap_or_default();
        let root = Root("/".into());
        let uname = rustix::system::uname();
        let text = |field: &std::ffi::CStr| field.to_string_lossy().into_owned();
        Self {
            hostname: text(uname.nodename()),
            kernel: text(uname.release()),
            architecture: text(uname.machine()),
            os: root.field("etc/os-release", "PRETTY_NAME"),
            kernel_parameters: system::kernel_parameters(&root),
            processor: Processor::read(&root, usable),
            memory_bytes: Meminfo::current().ok().map(|memory| memory.mem_total),
            clocksource: root
                .read("sys/devices/system/clocksource/clocksource0/current_clocksource"),
            irq_time_accounting: ringlab_engine::host::irq_time_accounting(),
            virtualisation: Virtualisation::read(&root),
            cpu_quota: ringlab_engine::host::cpu_quota(),
            mitigations: processor::mitigations(&root),
            sysctls: settings::sysctls(&root),
            limits: system::limits(),
            interfaces: network::interfaces(&root),
        }
    }

    /// A sysctl that holds one number.
    fn sysctl(&self, name: &str) -> Option<u64> {
        self.sysctls.get(name)?.as_ref()?.parse().ok()
    }
}

/// This machine, for `run.json`.
pub(crate) fn describe() -> serde_json::Value {
    serde_json::to_value(Machine::detect()).expect("all keys are text")
}
