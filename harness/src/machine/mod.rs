//! The machine, as far as it bears on a run's figures. What can't be read is null.

pub(crate) mod doctor;
mod files;
mod network;
mod processor;
mod system;

use std::path::Path;

use files::Root;
use indexmap::IndexMap;
pub(crate) use network::Interface;
pub(crate) use processor::Processor;
use ringlab_engine::cpu::Topology;
use serde::Serialize;
pub(crate) use system::Limit;
use system::Virtualisation;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Machine {
    pub hostname: String,
    pub kernel: String,
    pub architecture: String,
    pub os: Option<String>,
    /// Those boot parameters that change timing. The others may hold secrets.
    pub kernel_parameters: Vec<String>,
    #[serde(flatten)]
    pub processor: Processor,
    pub memory_bytes: Option<u64>,
    pub clocksource: Option<String>,
    /// Whether threads' CPU times lack the time of interrupts.
    pub irq_time_accounting: Option<bool>,
    pub virtualisation: Virtualisation,
    pub cpu_quota: Option<f64>,
    pub mitigations: IndexMap<String, String>,
    pub sysctls: IndexMap<&'static str, Option<String>>,
    pub limits: IndexMap<&'static str, Limit>,
    pub interfaces: Vec<Interface>,
}

impl Machine {
    pub fn detect() -> Self {
        // Without an affinity mask no trial runs, and each of them says so.
        let usable = Topology::detect().map(|topology| topology.cpus).unwrap_or_default();
        let root = Root::new(Path::new("/"));
        let uname = rustix::system::uname();
        let text = |field: &std::ffi::CStr| field.to_string_lossy().into_owned();
        Self {
            hostname: text(uname.nodename()),
            kernel: text(uname.release()),
            architecture: text(uname.machine()),
            os: system::os(&root),
            kernel_parameters: system::kernel_parameters(&root),
            processor: Processor::read(&root, usable),
            memory_bytes: system::memory(&root),
            clocksource: root
                .read("sys/devices/system/clocksource/clocksource0/current_clocksource"),
            irq_time_accounting: ringlab_engine::host::irq_time_accounting(),
            virtualisation: Virtualisation::read(&root),
            cpu_quota: ringlab_engine::host::cpu_quota(),
            mitigations: processor::mitigations(&root),
            sysctls: system::sysctls(&root),
            limits: system::limits(),
            interfaces: network::interfaces(&root),
        }
    }

    /// A sysctl that holds one number.
    pub fn sysctl(&self, name: &str) -> Option<u64> {
        self.sysctls.get(name)?.as_ref()?.parse().ok()
    }
}

/// This machine, for `run.json`.
pub(crate) fn describe() -> serde_json::Value {
    serde_json::to_value(Machine::detect()).expect("all keys are text")
}

/// One interface as [`describe`] has it, be it a card or not.
pub(crate) fn interface(name: String) -> Interface {
    network::interface(&Root::new(Path::new("/")), name)
}
