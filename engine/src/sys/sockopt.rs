//! `setsockopt` and `getsockopt`, and the options that users can name.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::RawFd;

use libc::{IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET};

/// An option's level and number.
pub(crate) type Key = (i32, i32);

/// The kinds of socket on which an option does something.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    All,
    Ip,
    Tcp,
    Udp,
}

/// When an option has to be set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    /// Before the handshake, which announces some of them. TCP's accepted sockets inherit these.
    Opening,
    /// Then, and again after an accept.
    OpeningAndAccept,
    /// On a connection, and again after each read, as the kernel soon goes back to its own choice.
    EachRead,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Sockopt {
    pub name: &'static str,
    pub key: Key,
    /// The name and key of the same for IPv6, where that has its own.
    pub ipv6: Option<(&'static str, Key)>,
    pub scope: Scope,
    pub moment: Moment,
}

const fn option(name: &'static str, key: Key, scope: Scope) -> Sockopt {
    Sockopt { name, key, ipv6: None, scope, moment: Moment::Opening }
}

const fn of_tcp(name: &'static str, number: i32) -> Sockopt {
    option(name, (IPPROTO_TCP, number), Scope::Tcp)
}

const fn of_ip(name: &'static str, number: i32, ipv6: (&'static str, i32)) -> Sockopt {
    let ipv6 = Some((ipv6.0, (IPPROTO_IPV6, ipv6.1)));
    Sockopt { ipv6, ..option(name, (IPPROTO_IP, number), Scope::Ip) }
}

pub(crate) const NODELAY: Sockopt = of_tcp("TCP_NODELAY", libc::TCP_NODELAY);
pub(crate) const CONGESTION: Sockopt = of_tcp("TCP_CONGESTION", libc::TCP_CONGESTION);
pub(crate) const RCVBUF: Sockopt = option("SO_RCVBUF", (SOL_SOCKET, libc::SO_RCVBUF), Scope::All);
pub(crate) const SNDBUF: Sockopt = option("SO_SNDBUF", (SOL_SOCKET, libc::SO_SNDBUF), Scope::All);
pub(crate) const MAXSEG: Sockopt = of_tcp("TCP_MAXSEG", libc::TCP_MAXSEG);

/// Those of `--sockopt`, in the order in which they are set: `IP_TOS` overwrites `SO_PRIORITY`.
pub(crate) const BY_NAME: &[Sockopt] = &[
    of_ip("IP_TOS", libc::IP_TOS, ("IPV6_TCLASS", libc::IPV6_TCLASS)),
    of_ip("IP_TTL", libc::IP_TTL, ("IPV6_UNICAST_HOPS", libc::IPV6_UNICAST_HOPS)),
    option("SO_BUSY_POLL", (SOL_SOCKET, libc::SO_BUSY_POLL), Scope::Ip),
    option("SO_KEEPALIVE", (SOL_SOCKET, libc::SO_KEEPALIVE), Scope::Tcp),
    option("SO_MARK", (SOL_SOCKET, libc::SO_MARK), Scope::Ip),
    option("SO_MAX_PACING_RATE", (SOL_SOCKET, libc::SO_MAX_PACING_RATE), Scope::Ip),
    option("SO_NO_CHECK", (SOL_SOCKET, libc::SO_NO_CHECK), Scope::Udp),
    option("SO_PREFER_BUSY_POLL", (SOL_SOCKET, libc::SO_PREFER_BUSY_POLL), Scope::Ip),
    Sockopt {
        moment: Moment::OpeningAndAccept,
        ..option("SO_PRIORITY", (SOL_SOCKET, libc::SO_PRIORITY), Scope::Ip)
    },
    of_tcp("TCP_CORK", libc::TCP_CORK),
    MAXSEG,
    of_tcp("TCP_NOTSENT_LOWAT", libc::TCP_NOTSENT_LOWAT),
    Sockopt { moment: Moment::EachRead, ..of_tcp("TCP_QUICKACK", libc::TCP_QUICKACK) },
    of_tcp("TCP_THIN_LINEAR_TIMEOUTS", libc::TCP_THIN_LINEAR_TIMEOUTS),
    of_tcp("TCP_USER_TIMEOUT", libc::TCP_USER_TIMEOUT),
    Sockopt {
        moment: Moment::OpeningAndAccept,
        ..of_tcp("TCP_WINDOW_CLAMP", libc::TCP_WINDOW_CLAMP)
    },
];

pub(crate) fn set_bytes(socket: RawFd, (level, number): Key, value: &[u8]) -> io::Result<()> {
    let (bytes, len) = (value.as_ptr().cast(), value.len() as libc::socklen_t);
    // SAFETY: the kernel reads `len` bytes, which is the size of `value`.
    let result = unsafe { libc::setsockopt(socket, level, number, bytes, len) };
    super::checked(result as isize).map(drop)
}

pub(crate) fn set(socket: RawFd, key: Key, value: u32) -> io::Result<()> {
    set_bytes(socket, key, &value.to_ne_bytes())
}

/// The first `N` words of an option. Those that the kernel lacks are zero.
pub(crate) fn get<const N: usize>(socket: RawFd, (level, number): Key) -> io::Result<[u32; N]> {
    let (mut fields, mut len) = ([0; N], size_of::<[u32; N]>() as libc::socklen_t);
    let out = fields.as_mut_ptr().cast();
    // SAFETY: the kernel writes at most `len` bytes, which is the size of `fields`.
    let result = unsafe { libc::getsockopt(socket, level, number, out, &raw mut len) };
    super::checked(result as isize).map(|_| fields)
}
