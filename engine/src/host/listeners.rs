//! Where the processes of a tree listen, in whichever network namespace they are.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::{fmt, iter};

use super::ProcessTree;

/// What carries a workload's requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    /// Streams.
    Tcp,
    /// Datagrams.
    Udp,
}

/// A listening TCP socket, or a bound UDP socket that has no peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Listener {
    /// Its kind.
    pub transport: Transport,
    /// Where it is bound.
    pub address: SocketAddr,
}

/// A line of `/proc/net/tcp` or its kin.
struct Row {
    inode: u64,
    listener: Listener,
    queued: u64,
}

impl Listener {
    /// Whether what is sent to `wanted` may arrive here.
    pub fn serves(&self, wanted: &Self) -> bool {
        let [own, ip] = [self, wanted].map(|each| each.address.ip().to_canonical());
        (self.transport, self.address.port()) == (wanted.transport, wanted.address.port())
            && (own == ip || own.is_unspecified() && (own.is_ipv6() || ip.is_ipv4()))
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.transport == Transport::Tcp { "TCP" } else { "UDP" };
        write!(f, "{name} {}", self.address)
    }
}

impl ProcessTree {
    /// The listeners of its processes. One that hides its files, as another user's does, is taken
    /// to have all that its network namespace has.
    pub fn listeners(self, transport: Transport) -> Vec<Listener> {
        let (mut inodes, mut is_hidden, mut namespaces) = (HashSet::new(), false, Vec::new());
        for pid in self.pids() {
            match socket_inodes(pid) {
                Ok(own) if own.is_empty() => continue,
                Ok(own) => inodes.extend(own),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => is_hidden = true,
                Err(_) => continue,
            }
            let namespace = fs::read_link(format!("/proc/{pid}/ns/net")).ok();
            if namespaces.iter().all(|(known, _)| *known != namespace) {
                namespaces.push((namespace, pid));
            }
        }
        let all = namespaces.into_iter().flat_map(|(_, pid)| table(pid, transport));
        all.filter(|row| is_hidden || inodes.contains(&row.inode)).map(|row| row.listener).collect()
    }

    /// Gives a function that counts the connections which have yet to be accepted at `address`.
    pub(crate) fn accept_queue(self, address: SocketAddr) -> impl Fn() -> u64 {
        let wanted = Listener { transport: Transport::Tcp, address };
        let rows =
            move |pid| table(pid, Transport::Tcp).filter(move |row| row.listener.serves(&wanted));
        // A wrapper may be in another namespace, and the server is then one of the next.
        let pid = self.pids().into_iter().take(8).find(|&pid| rows(pid).next().is_some());
        move || pid.into_iter().flat_map(rows).map(|row| row.queued).sum()
    }
}

/// Those of any process in the caller's network namespace.
pub fn all_listeners(transport: Transport) -> impl Iterator<Item = Listener> {
    table(std::process::id() as i32, transport).map(|row| row.listener)
}

fn socket_inodes(pid: i32) -> io::Result<Vec<u64>> {
    let mut inodes = Vec::new();
    for entry in fs::read_dir(format!("/proc/{pid}/fd"))? {
        let target = match fs::read_link(entry?.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            target => target?,
        };
        let inode = target.to_str().and_then(|own| own.strip_prefix("socket:[")?.strip_suffix(']'));
        inodes.extend(inode.and_then(|inode| inode.parse::<u64>().ok()));
    }
    Ok(inodes)
}

/// `procfs` reads a whole table, which has a line for each connection in TIME_WAIT. But TCP's
/// listeners come first.
fn table(pid: i32, transport: Transport) -> impl Iterator<Item = Row> {
    let (names, state) = match transport {
        Transport::Tcp => (["tcp", "tcp6"], "0A"),
        Transport::Udp => (["udp", "udp6"], "07"),
    };
    let parse = move |line: String| {
        let words: Vec<&str> = line.split_ascii_whitespace().collect();
        let address = parse_address(words.get(1).filter(|_| words.get(3) == Some(&state))?)?;
        let queued = u64::from_str_radix(words.get(4)?.split_once(':')?.1, 16).ok()?;
        let inode = words.get(9)?.parse().ok()?;
        Some(Row { inode, listener: Listener { transport, address }, queued })
    };
    let files = names.map(|name| File::open(format!("/proc/{pid}/net/{name}")));
    files.into_iter().flatten().flat_map(move |file| {
        // The kernel walks its sockets until it has filled the buffer.
        let lines = BufReader::with_capacity(128, file).lines().skip(1).map_while(Result::ok);
        let lines = lines.map(parse);
        lines.take_while(move |own| own.is_some() || transport == Transport::Udp).flatten()
    })
}

/// The address is in 32-bit words of the host's byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (mut ip, port) = text.split_once(':')?;
    let word = || {
        let word;
        (word, ip) = ip.split_at_checked(8)?;
        u32::from_str_radix(word, 16).ok()
    };
    let bytes: Vec<u8> = iter::from_fn(word).flat_map(u32::to_ne_bytes).collect();
    let v4 = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let ip = v4.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, UdpSocket};

    use super::*;

    #[test]
    fn a_listener_is_found_by_its_transport_and_address() {
        let (tcp, udp) = (TcpListener::bind("127.0.0.2:0"), UdpSocket::bind("0.0.0.0:0"));
        let (tcp, udp) = (tcp.unwrap(), udp.unwrap());
        let [on_one, on_all] = [tcp.local_addr(), udp.local_addr()].map(|own| own.unwrap().port());
        let is_served = |transport, ip: &str, port| {
            let wanted =
                Listener { transport, address: SocketAddr::new(ip.parse().unwrap(), port) };
            let own = |own: &Listener| own.address.port() == port && own.address.is_ipv4();
            all_listeners(transport).filter(own).any(|own| own.serves(&wanted))
        };
        assert!(is_served(Transport::Tcp, "127.0.0.2", on_one));
        assert!(!is_served(Transport::Tcp, "127.0.0.1", on_one));
        assert!(is_served(Transport::Udp, "127.0.0.3", on_all));
        assert!(!is_served(Transport::Udp, "::1", on_all));
    }
}
