//! The CPUs: what they are, how they are arranged, and what sets their speed.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use ringlab_engine::cpu::Cpu;
use serde::Serialize;

use super::files::Root;

const CPUS: &str = "sys/devices/system/cpu";

#[derive(Debug, Default, Serialize)]
pub(super) struct Processor {
    pub cpu_model: String,
    pub microcode: Option<String>,
    /// All CPUs that are online, as a list.
    pub cpus_online: Option<String>,
    /// The CPUs that this process may use.
    pub topology: Vec<Cpu>,
    /// Each governor that one of those has.
    pub governors: BTreeSet<String>,
    pub boost: Option<bool>,
    pub smt: Option<bool>,
}

impl Processor {
    pub(super) fn read(root: &Root, topology: Vec<Cpu>) -> Self {
        let field = |name| root.field("proc/cpuinfo", name);
        // Arm gives numbers in place of a name.
        let numbered = || {
            Some(format!("implementer {} part {}", field("CPU implementer")?, field("CPU part")?))
        };
        let switch = |path| root.read(&format!("{CPUS}/{path}")).map(|text| text == "1");
        let governor =
            |cpu: &Cpu| root.read(&format!("{CPUS}/cpu{}/cpufreq/scaling_governor", cpu.id));
        let turbo = || switch("intel_pstate/no_turbo").map(|no| !no);
        Self {
            cpu_model: field("model name").or_else(numbered).unwrap_or("unknown".to_owned()),
            microcode: field("microcode"),
            cpus_online: root.read(&format!("{CPUS}/online")),
            governors: topology.iter().filter_map(governor).collect(),
            boost: switch("cpufreq/boost").or_else(turbo),
            smt: switch("smt/active"),
            topology,
        }
    }

    /// How many different values the usable CPUs have of a core, a node or a package.
    pub fn count(&self, part: fn(&Cpu) -> usize) -> usize {
        self.topology.iter().map(part).collect::<BTreeSet<_>>().len()
    }
}

/// Mitigations make system calls slower, and so shift the balance between backends.
pub(super) fn mitigations(root: &Root) -> IndexMap<String, String> {
    let folder = format!("{CPUS}/vulnerabilities");
    let state = |name: String| root.read(&format!("{folder}/{name}")).map(|state| (name, state));
    root.list(&folder).into_iter().filter_map(state).collect()
}

#[cfg(test)]
mod tests {
    use super::super::files::fake_root;
    use super::*;

    #[test]
    fn only_the_governors_of_usable_cpus_count() {
        let (_folder, root) = fake_root(&[
            ("proc/cpuinfo", "processor\t: 0\nmodel\t\t: 85\nmodel name\t: Xeon: Gold\n"),
            ("sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "powersave\n"),
            ("sys/devices/system/cpu/cpu1/cpufreq/scaling_governor", "performance\n"),
            ("sys/devices/system/cpu/intel_pstate/no_turbo", "0\n"),
        ]);
        let processor = Processor::read(&root, vec![Cpu { id: 1, core: 1, node: 0, package: 0 }]);
        assert_eq!(processor.cpu_model, "Xeon: Gold");
        assert_eq!(Vec::from_iter(processor.governors), ["performance"]);
        assert_eq!((processor.boost, processor.smt), (Some(true), None));
    }
}
