//! The kernel's settings that bear on a network's figures.

use indexmap::IndexMap;

use super::files::Root;
use crate::model::Settings;

/// Those that are not in [`FAMILIES`].
const SINGLE: [&str; 7] = [
    "kernel.io_uring_disabled",
    "kernel.numa_balancing",
    "kernel.perf_event_paranoid",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.udp_mem",
    "net.ipv6.conf.lo.disable_ipv6",
    "net.netfilter.nf_conntrack_max",
];

/// Folders of sysctls, and how the names that are recorded begin.
const FAMILIES: [(&str, &str); 2] = [("net.core", ""), ("net.ipv4", "tcp_")];

/// How the names of secrets end, as `tcp_fastopen_key` and `netdev_rss_key` do.
const SECRET: &str = "_key";

pub(super) fn sysctls(root: &Root) -> IndexMap<String, Option<String>> {
    let path = |name: &str| format!("proc/sys/{}", name.replace('.', "/"));
    let mut names = SINGLE.map(str::to_owned).to_vec();
    for (folder, start) in FAMILIES {
        let mut own = root.list(&path(folder));
        own.retain(|name| name.starts_with(start) && !name.ends_with(SECRET));
        names.extend(own.iter().map(|name| format!("{folder}.{name}")));
    }
    names.sort();
    let read = |name: &str| root.read(&path(name)).map(|text| text.replace('\t', " "));
    names.into_iter().map(|name| (name.clone(), read(&name))).collect()
}

/// The sysctls and MTUs that this process sees now, in its own network namespace.
pub(crate) fn current() -> Settings {
    let sysctls = sysctls(&Root("/".into())).into_iter();
    let mtus = ringlab_engine::host::mtus().into_iter();
    let mtus = mtus.map(|(name, mtu)| (Settings::mtu_of(&name), mtu.to_string()));
    Settings(sysctls.filter_map(|(name, value)| Some((name, value?))).chain(mtus).collect())
}

#[cfg(test)]
mod tests {
    use super::super::files::fake_root;
    use super::*;

    #[test]
    fn whole_families_are_recorded_without_their_secrets() {
        let (_folder, root) = fake_root(&[
            ("proc/sys/net/core/a_new_one", "1\n"),
            ("proc/sys/net/core/netdev_rss_key", "12:34\n"),
            ("proc/sys/net/ipv4/tcp_fastopen_key", "1234\n"),
            ("proc/sys/net/ipv4/tcp_rmem", "1\t2\t3\n"),
            ("proc/sys/net/ipv4/icmp_ratelimit", "1000\n"),
        ]);
        let all = sysctls(&root);
        let read = all.iter().filter_map(|(name, value)| Some((&**name, value.as_deref()?)));
        let expected = [("net.core.a_new_one", "1"), ("net.ipv4.tcp_rmem", "1 2 3")];
        assert_eq!(read.collect::<Vec<_>>(), expected);
    }
}
