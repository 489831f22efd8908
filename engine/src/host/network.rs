//! The network stack's losses, from `/proc/net`, and its interfaces' MTUs.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;

use crate::sys::interfaces;

/// The MTU of each interface that has an address of its own, in this process's network namespace.
/// That leaves out the hundreds that a host of containers has.
pub fn mtus() -> BTreeMap<String, u32> {
    let Ok(socket) = UnixDatagram::unbound() else { return BTreeMap::new() };
    let all = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let mtu = |own: if_addrs::Interface| {
        // An alias is called as in eth0:1.
        let name = own.name.split(':').next()?;
        Some((name.to_owned(), interfaces::mtu(socket.as_fd(), name).ok()?))
    };
    all.filter(|own| !own.is_link_local()).filter_map(mtu).collect()
}

/// Packets that found a CPU's backlog full.
pub(super) fn softnet_drops(softnet_stat: &str) -> Option<u64> {
    let dropped = |line: &str| u64::from_str_radix(line.split_ascii_whitespace().nth(1)?, 16).ok();
    softnet_stat.lines().map(dropped).sum()
}

/// Packets that all interfaces dropped, coming and going.
pub(super) fn interface_drops() -> Option<u64> {
    Some(procfs::net::dev_status().ok()?.values().map(|own| own.recv_drop + own.sent_drop).sum())
}

/// `procfs` refuses the whole file on a kernel without UDP-Lite.
pub(super) fn tcp_retransmits(snmp: &str) -> Option<u64> {
    let mut lines = snmp.lines().filter_map(|line| line.strip_prefix("Tcp:"));
    let (names, counts) = (lines.next()?, lines.next()?);
    let mut pairs = names.split_ascii_whitespace().zip(counts.split_ascii_whitespace());
    pairs.find(|&(name, _)| name == "RetransSegs")?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_count_comes_from_its_column() {
        let softnet = "000000ff 00000010 00000001\n000000ff 0000000a 00000001\n";
        assert_eq!(softnet_drops(softnet), Some(26));
        assert!(interface_drops().is_some());
        let snmp =
            "Tcp: MaxConn OutSegs RetransSegs InErrs\nTcp: -1 500 7 1\nUdp: NoPorts\nUdp: 3\n";
        assert_eq!(tcp_retransmits(snmp), Some(7));
        assert_eq!(tcp_retransmits(""), None);
    }
}
