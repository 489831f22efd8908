//! Opening UDP sockets, and asking the kernel about them.

use std::cell::LazyCell;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, RawFd};

use rustix::net::sockopt::{self, Ipv4PathMtuDiscovery};
use socket2::{Domain, Socket};

use super::control;
use super::socket_options::{Offload, SocketKind, SocketOptions};
use super::sockopt::{RCVBUF, get, set};
use crate::{Error, Result};

/// The bytes that fit Linux's least path MTU, 552, behind IPv4's and UDP's headers.
const WHOLE_ON_ANY_PATH: usize = 524;

/// How to open a UDP socket.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct UdpOptions {
    /// Where to bind it. Port 0 lets the kernel pick.
    pub address: SocketAddr,
    /// What to ask for as `SO_RCVBUF`, in place of the kernel's default.
    pub receive_buffer: Option<usize>,
    /// Whether datagrams come with their sender's address, which has a cost. On a wildcard address,
    /// what [`on_datagram`](crate::Worker::on_datagram) sends back to the sender then leaves from
    /// the address that was asked.
    pub sources: bool,
    /// The only address to hear from, and to send to as [`Address::PEER`](crate::Address::PEER).
    pub peer: Option<SocketAddr>,
    /// Whether nothing is to be read from it, which spares each send waking a reader. A datagram that
    /// this host's own queue drops is then a send error, as with `IP_RECVERR`. ICMP errors pile up on
    /// such a socket, so the first of those must end the trial.
    #[doc(hidden)]
    pub only_sends: bool,
}

impl UdpOptions {
    /// The kernel's default buffer, no sources and no peer.
    pub fn new(address: SocketAddr) -> Self {
        Self { address, receive_buffer: None, sources: false, peer: None, only_sends: false }
    }

    /// Whether it has several addresses to answer from.
    fn needs_packet_info(&self) -> bool {
        self.sources && self.peer.is_none() && self.address.ip().to_canonical().is_unspecified()
    }

    pub(crate) fn details(&self, offload: Offload) -> Details {
        if self.needs_packet_info() || offload.gro {
            Details::Control
        } else if self.sources {
            Details::Source
        } else {
            Details::None
        }
    }
}

/// What a socket learns of a datagram besides its bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Details {
    None,
    Source,
    /// The source, and control messages.
    Control,
}

/// Whether a socket has its port alone, or is the first or a later one of an `SO_REUSEPORT` group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    Alone,
    First,
    Later,
}

/// Opens a blocking socket, and returns it with its address and the real size of its buffer.
pub(crate) fn bind_udp(
    options: &UdpOptions,
    sharing: Sharing,
    of_user: &SocketOptions,
) -> Result<(UdpSocket, SocketAddr, usize)> {
    let open = || {
        of_user.check_version(options.peer.unwrap_or(options.address))?;
        let (domain, is_ipv6) = (Domain::for_address(options.address), options.address.is_ipv6());
        let (socket, _) = of_user.open(SocketKind::Udp, domain, false)?;
        let is_open = of_user.settings.iter().all(|setting| *setting.option != RCVBUF);
        if let Some(size) = options.receive_buffer.filter(|_| is_open) {
            socket.set_recv_buffer_size(size)?;
        }
        if options.needs_packet_info() {
            control::enable_packet_info(socket.as_raw_fd(), is_ipv6)?;
        }
        if of_user.offload.gro {
            set(socket.as_raw_fd(), control::GRO, 1)?;
        }
        if options.only_sends {
            set(socket.as_raw_fd(), (libc::IPPROTO_IP, libc::IP_RECVERR), 1)?;
            if is_ipv6 {
                set(socket.as_raw_fd(), (libc::IPPROTO_IPV6, libc::IPV6_RECVERR), 1)?;
            }
        }
        bind(&socket, options.address, sharing)?;
        let buffer = socket.recv_buffer_size()?;
        io::Result::Ok((UdpSocket::from(socket), buffer))
    };
    let (socket, buffer) =
        open().map_err(|error| explain_bind("open a UDP socket", options.address, &error))?;
    if let Some(peer) = options.peer {
        let unreachable =
            |error| Error::Failed(format!("could not reach {peer}: {error}; check the address"));
        socket.connect(peer).map_err(unreachable)?;
    }
    let address = socket.local_addr().map_err(Error::os("read a socket's address"))?;
    Ok((socket, address, buffer))
}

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

/// Forbids fragments on the IPv4 sockets whose datagrams, of at most `size` bytes, need none.
///
/// Else the kernel numbers each datagram of an unconnected socket, in case it has to be cut. That
/// takes a hash, and a counter that all cores share if they send between the same two addresses.
pub(crate) fn forbid_needless_fragments<'a>(
    sockets: impl IntoIterator<Item = (&'a UdpSocket, SocketAddr)>,
    size: usize,
) -> io::Result<()> {
    let fits_loopback =
        LazyCell::new(|| largest_whole_datagram((Ipv4Addr::LOCALHOST, 1).into()) >= Some(size));
    for (socket, address) in sockets.into_iter().filter(|(_, address)| address.is_ipv4()) {
        if size <= WHOLE_ON_ANY_PATH || (address.ip().is_loopback() && *fits_loopback) {
            sockopt::set_ip_mtu_discover(socket, Ipv4PathMtuDiscovery::DO)?;
        }
    }
    Ok(())
}

/// The first socket of a group binds alone, and only then opens its port to others. With
/// `SO_REUSEPORT` set before, it could silently share a port with another process, or be given one
/// that is taken.
pub(super) fn bind(socket: &Socket, address: SocketAddr, sharing: Sharing) -> io::Result<()> {
    if sharing == Sharing::Later {
        socket.set_reuse_port(true)?;
    }
    socket.bind(&address.into())?;
    if sharing == Sharing::First {
        socket.set_reuse_port(true)?;
    }
    Ok(())
}

pub(super) fn explain_bind(action: &str, address: SocketAddr, error: &io::Error) -> Error {
    let cause = format!("could not {action} on {address}: {error}");
    let remedy = match error.raw_os_error() {
        Some(libc::EADDRINUSE | libc::EAGAIN) if address.port() == 0 => {
            "the free ports have run out, so use fewer sockets or widen net.ipv4.ip_local_port_range"
        }
        Some(libc::EADDRINUSE) => "choose another port, or 0 for any that is free",
        Some(libc::EACCES) => "ports below 1024 need privileges, so choose a higher one",
        Some(libc::EAFNOSUPPORT | libc::EADDRNOTAVAIL) => {
            "check that an interface is up with this address, and that its IP version is enabled"
        }
        _ => return Error::Failed(cause),
    };
    Error::Unavailable(format!("{cause}; {remedy}"))
}

/// Whether an error of a receive is the network's answer to an earlier send. These are all that
/// ICMP and ICMPv6 leave on a socket without `IP_RECVERR`.
pub fn is_bounce(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(
            libc::EACCES
                | libc::ECONNREFUSED
                | libc::EHOSTDOWN
                | libc::EHOSTUNREACH
                | libc::EMSGSIZE
                | libc::ENETUNREACH
                | libc::ENONET
                | libc::ENOPROTOOPT
                | libc::EPROTO
        )
    )
}

/// How many datagrams the kernel has dropped at this socket. The count wraps.
pub(crate) fn drops(socket: RawFd) -> io::Result<u32> {
    const DROPS: usize = libc::SK_MEMINFO_DROPS as usize;
    Ok(get::<{ DROPS + 1 }>(socket, (libc::SOL_SOCKET, libc::SO_MEMINFO))?[DROPS])
}

/// The NAPI queue through which a socket has received, or 0 if there was none.
pub(crate) fn napi_id(socket: RawFd) -> io::Result<u32> {
    get(socket, (libc::SOL_SOCKET, libc::SO_INCOMING_NAPI_ID)).map(|[id]| id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fragments_are_forbidden_only_where_no_datagram_could_need_them() {
        let on_loopback = largest_whole_datagram("127.0.0.1:1".parse().unwrap()).unwrap();
        for (address, size, forbidden) in [
            ("127.0.0.1:1", on_loopback, true),
            ("127.0.0.1:1", on_loopback + 1, false),
            ("0.0.0.0:1", 524, true),
            ("0.0.0.0:1", 525, false),
        ] {
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            let before = sockopt::ip_mtu_discover(&socket).unwrap();
            forbid_needless_fragments([(&socket, address.parse().unwrap())], size).unwrap();
            let expected = if forbidden { Ipv4PathMtuDiscovery::DO } else { before };
            assert_eq!(sockopt::ip_mtu_discover(&socket), Ok(expected), "{size} from {address}");
        }
    }
}
