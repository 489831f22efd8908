//! The operating system: its settings, its limits, and what it runs inside.

use indexmap::IndexMap;
use rustix::process::{Resource, getrlimit};
use serde::Serialize;

use super::files::Root;

/// The beginnings of boot parameters that change timing.
const TIMING_PARAMETERS: [&str; 16] = [
    "amd_pstate",
    "audit",
    "clocksource",
    "cpuidle",
    "idle",
    "intel_idle",
    "intel_pstate",
    "iommu",
    "irqaffinity",
    "isolcpus",
    "mitigations",
    "nohz",
    "nosmt",
    "preempt",
    "processor.",
    "rcu_nocbs",
];

/// Null is no limit.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(super) struct Limit {
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Virtualisation {
    /// Null where there is no sign of one.
    pub hypervisor: Option<String>,
    pub container: Option<String>,
}

impl Virtualisation {
    pub(super) fn read(root: &Root) -> Self {
        let container = root.read("run/systemd/container").or_else(|| {
            let markers = [(".dockerenv", "docker"), ("run/.containerenv", "podman")];
            markers.iter().find(|(marker, _)| root.exists(marker)).map(|own| own.1.to_owned())
        });
        Self {
            hypervisor: root.read("sys/hypervisor/type").or_else(|| hypervisor(root)),
            container,
        }
    }
}

fn hypervisor(root: &Root) -> Option<String> {
    let clocks = root.read("sys/devices/system/clocksource/clocksource0/available_clocksource");
    for (clock, name) in [("kvm-clock", "kvm"), ("hyperv", "hyper-v")] {
        if clocks.as_ref().is_some_and(|clocks| clocks.contains(clock)) {
            return Some(name.to_owned());
        }
    }
    let vendor = root.read("sys/class/dmi/id/sys_vendor").unwrap_or_else(|| "unknown".to_owned());
    if let Some(flags) = root.field("proc/cpuinfo", "flags") {
        return flags.split(' ').any(|flag| flag == "hypervisor").then_some(vendor);
    }
    // Arm has no such flag. On EC2 the product is an instance type, such as c7g.large.
    root.read("sys/class/dmi/id/product_name").filter(|product| {
        ["Virtual", "VMware", "Google Compute Engine"].iter().any(|word| product.contains(word))
            || vendor == "Amazon EC2" && !product.contains(".metal")
    })
}

pub(super) fn kernel_parameters(root: &Root) -> Vec<String> {
    let line = root.read("proc/cmdline").unwrap_or_default();
    let matters = |word: &&str| TIMING_PARAMETERS.iter().any(|start| word.starts_with(start));
    line.split_ascii_whitespace().filter(matters).map(str::to_owned).collect()
}

pub(super) fn limits() -> IndexMap<&'static str, Limit> {
    let limit = |resource| {
        let limit = getrlimit(resource);
        Limit { soft: limit.current, hard: limit.maximum }
    };
    IndexMap::from([
        ("open_files", limit(Resource::Nofile)),
        ("locked_memory_bytes", limit(Resource::Memlock)),
        ("processes", limit(Resource::Nproc)),
    ])
}

#[cfg(test)]
mod tests {
    use super::super::files::fake_root;
    use super::*;

    #[test]
    fn only_boot_parameters_about_timing_are_kept() {
        let line = "root=/dev/vda iscsi_password=secret mitigations=off nohz_full=2-7\n";
        let (_folder, root) = fake_root(&[("proc/cmdline", line)]);
        assert_eq!(kernel_parameters(&root), ["mitigations=off", "nohz_full=2-7"]);
    }

    #[test]
    fn on_arm_the_firmware_tells_of_a_hypervisor() {
        let is_guest = |vendor, product| {
            let (_folder, root) = fake_root(&[
                ("proc/cpuinfo", "Features\t: fp asimd\n"),
                ("sys/class/dmi/id/sys_vendor", vendor),
                ("sys/class/dmi/id/product_name", product),
            ]);
            Virtualisation::read(&root).hypervisor.is_some()
        };
        assert!(is_guest("QEMU", "KVM Virtual Machine") && is_guest("Amazon EC2", "c7g.large"));
        assert!(!is_guest("Acme", "R272-P30") && !is_guest("Amazon EC2", "c7g.metal"));
    }

    #[test]
    fn a_vendor_is_a_hypervisor_only_if_the_cpu_says_that_there_is_one() {
        let hypervisor = |flags| {
            let files = [("proc/cpuinfo", flags), ("sys/class/dmi/id/sys_vendor", "Acme\n")];
            let (_folder, root) = fake_root(&files);
            Virtualisation::read(&root).hypervisor
        };
        assert_eq!(hypervisor("flags\t\t: fpu hypervisor sse\n").as_deref(), Some("Acme"));
        assert_eq!(hypervisor("flags\t\t: fpu sse\n"), None);
    }
}
