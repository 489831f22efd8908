//! The CPUs that this process may use, and how they share cores and memory.

use std::fs;
use std::path::Path;

use serde::Serialize;

use super::parse_list;
use crate::{Error, Result};

/// One logical CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Cpu {
    /// The kernel's number for it.
    pub id: usize,
    /// Its physical core, named by the lowest CPU on that core.
    pub core: usize,
    /// Its NUMA node.
    pub node: usize,
    /// Its socket.
    pub package: usize,
}

/// The CPUs in the process's affinity mask, in the order of their numbers.
#[derive(Debug, Clone)]
pub struct Topology {
    /// Never empty.
    pub cpus: Vec<Cpu>,
}

impl Topology {
    /// Reads this machine. Call it from a thread that is not pinned, as it sees that thread's mask.
    pub fn detect() -> Result<Self> {
        let ids = core_affinity::get_core_ids().filter(|ids| !ids.is_empty()).ok_or_else(|| {
            Error::Unavailable(
                "could not read the affinity mask; ringlab needs sched_getaffinity, and a machine \
                 with at most 1024 CPUs"
                    .to_owned(),
            )
        })?;
        Ok(Self::read(Path::new("/sys/devices/system/cpu"), ids.iter().map(|core| core.id)))
    }

    /// A kernel without SMT or NUMA leaves those files out: each CPU is then a core on node 0.
    fn read(sysfs: &Path, ids: impl Iterator<Item = usize>) -> Self {
        let cpus = ids.map(|id| {
            let folder = sysfs.join(format!("cpu{id}"));
            let lowest_in = |file: &str| {
                let text = fs::read_to_string(folder.join("topology").join(file)).ok()?;
                parse_list(&text).ok()?.into_iter().min()
            };
            let node = fs::read_dir(&folder).into_iter().flatten().flatten().find_map(|entry| {
                entry.file_name().to_str()?.strip_prefix("node")?.parse::<usize>().ok()
            });
            Cpu {
                id,
                core: lowest_in("thread_siblings_list").unwrap_or(id),
                node: node.unwrap_or(0),
                package: lowest_in("physical_package_id").unwrap_or(0),
            }
        });
        Self { cpus: cpus.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn siblings_nodes_and_sockets_come_from_sysfs() {
        let sysfs = tempfile::tempdir().unwrap();
        let cpu = sysfs.path().join("cpu13");
        fs::create_dir_all(cpu.join("topology")).unwrap();
        fs::create_dir(cpu.join("node3")).unwrap();
        fs::write(cpu.join("topology/thread_siblings_list"), "5,13\n").unwrap();
        fs::write(cpu.join("topology/physical_package_id"), "1\n").unwrap();

        let topology = Topology::read(sysfs.path(), [13, 14].into_iter());
        assert_eq!(topology.cpus[0], Cpu { id: 13, core: 5, node: 3, package: 1 });
        assert_eq!(topology.cpus[1], Cpu { id: 14, core: 14, node: 0, package: 0 });
    }
}
