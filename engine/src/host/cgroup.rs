//! A cgroup's CPU quota. It leaves the affinity mask alone and throttles, which looks like latency.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::{FromRead, ProcessCGroup, ProcessCGroups};

/// How many CPUs' worth of time this process's cgroups allow, if they set a limit.
pub fn cpu_quota() -> Option<f64> {
    Chain::find().0.iter().map(|&(_, quota)| quota).min_by(f64::total_cmp)
}

/// Those of this process's cgroups and their ancestors that have a quota, each with it.
#[derive(Default)]
pub(super) struct Chain(Vec<(PathBuf, f64)>);

impl Chain {
    pub fn find() -> Self {
        let membership = ProcessCGroups::from_file("/proc/self/cgroup");
        Self::under(Path::new("/sys/fs/cgroup"), membership.into_iter().flatten())
    }

    fn under(root: &Path, membership: impl IntoIterator<Item = ProcessCGroup>) -> Self {
        let mut limited = Vec::new();
        for ProcessCGroup { controllers, pathname, .. } in membership {
            // Version 2 names no controllers. In version 1 they are the name of the mount.
            if controllers.is_empty() || controllers.iter().any(|name| name == "cpu") {
                let groups = Path::new(pathname.trim_start_matches('/')).ancestors();
                let folders = groups.map(|group| root.join(controllers.join(",")).join(group));
                limited.extend(folders.filter_map(|folder| quota_of(&folder).map(|q| (folder, q))));
            }
        }
        Self(limited)
    }

    /// Zero where there is no quota.
    pub fn throttled_periods(&self) -> Option<u64> {
        let throttled = |(folder, _): &(PathBuf, f64)| {
            let stat = fs::read_to_string(folder.join("cpu.stat")).ok()?;
            stat.lines().find_map(|line| line.strip_prefix("nr_throttled ")?.parse::<u64>().ok())
        };
        self.0.iter().map(throttled).sum()
    }
}

fn quota_of(folder: &Path) -> Option<f64> {
    let read = |name| fs::read_to_string(folder.join(name)).ok();
    let text = read("cpu.max")
        .or_else(|| Some(read("cpu.cfs_quota_us")? + " " + &read("cpu.cfs_period_us")?))?;
    // No limit is "max" in version 2, and -1 in version 1.
    let mut numbers = text.split_ascii_whitespace().map(|word| word.parse::<u64>().ok());
    Some(numbers.next()?? as f64 / numbers.next()?? as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(files: &[(&str, &str)], membership: &str) -> (Vec<f64>, Option<u64>) {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let chain =
            Chain::under(root.path(), ProcessCGroups::from_read(membership.as_bytes()).unwrap());
        (chain.0.iter().map(|&(_, quota)| quota).collect(), chain.throttled_periods())
    }

    #[test]
    fn a_quota_is_found_on_an_ancestor() {
        let files = [
            ("lab/job/cpu.max", "max 100000\n"),
            ("lab/cpu.max", "150000 100000\n"),
            ("lab/cpu.stat", "nr_periods 9\nnr_throttled 4\n"),
        ];
        assert_eq!(chain(&files, "0::/lab/job\n"), (vec![1.5], Some(4)));
        assert_eq!(chain(&files, "0::/other\n"), (vec![], Some(0)));
    }

    #[test]
    fn version_1_is_read_too_where_a_container_sees_only_its_own_group() {
        let files = [
            ("cpu,cpuacct/cpu.cfs_quota_us", "50000\n"),
            ("cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
        ];
        let membership = "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n";
        assert_eq!(chain(&files, membership), (vec![0.5], None));
    }
}
