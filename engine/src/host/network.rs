//! What the network stack knows: its routes, and the losses in the texts under `/proc/net`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use rustix::net::sockopt;

/// The most bytes that reach `peer` over UDP without fragments, as far as this host knows the path.
/// It sends nothing.
pub fn largest_whole_datagram(peer: SocketAddr) -> Option<usize> {
    let (any, headers): (IpAddr, u32) = match peer {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED.into(), 28),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED.into(), 48),
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(peer).ok()?;
    let mtu = if peer.is_ipv4() { sockopt::ip_mtu(&socket) } else { sockopt::ipv6_mtu(&socket) };
    Some(mtu.ok()?.checked_sub(headers)? as usize)
}

/// Packets that found a CPU's backlog full.
pub(super) fn softnet_drops(softnet_stat: &str) -> Option<u64> {
    let dropped = |line: &str| u64::from_str_radix(line.split_ascii_whitespace().nth(1)?, 16).ok();
    softnet_stat.lines().map(dropped).sum()
}

/// Packets that all interfaces dropped, coming and going.
pub(super) fn interface_drops(dev: &str) -> Option<u64> {
    let dropped = |(_, counts): (&str, &str)| {
        let column = |index| counts.split_ascii_whitespace().nth(index)?.parse::<u64>().ok();
        Some(column(3)? + column(11)?)
    };
    dev.lines().filter_map(|line| line.rsplit_once(':')).map(dropped).sum()
}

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
        assert_eq!(
            softnet_drops("000000ff 00000010 00000001\n000000ff 0000000a 00000001\n"),
            Some(26)
        );
        let dev = "Inter-|   Receive |  Transmit\n face |bytes packets errs drop\n    \
                   lo: 1 2 3 40 5 6 7 8 9 10 11 2 13 14 15 16\n  \
                   eth0:1 2 3 100 5 6 7 8 9 10 11 0 13 14 15 16\n";
        assert_eq!(interface_drops(dev), Some(142));
        let snmp =
            "Tcp: MaxConn OutSegs RetransSegs InErrs\nTcp: -1 500 7 1\nUdp: NoPorts\nUdp: 3\n";
        assert_eq!(tcp_retransmits(snmp), Some(7));
        assert_eq!(tcp_retransmits(""), None);
    }
}
