//! What a user has asked of all the sockets of one process.

use std::fmt;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, RawFd};

use socket2::{Domain, Socket, Type};

use super::sockopt::{self, CONGESTION, Key, Moment, NODELAY, Scope, Sockopt};

/// The value of `--ip-version`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IpVersion {
    /// IPv4.
    V4 = 4,
    /// IPv6.
    V6 = 6,
}

impl IpVersion {
    /// The version that traffic to an address has.
    pub fn of(ip: IpAddr) -> Self {
        if ip.to_canonical().is_ipv4() { Self::V4 } else { Self::V6 }
    }

    /// Its loopback address.
    pub fn loopback(self) -> IpAddr {
        match self {
            Self::V4 => Ipv4Addr::LOCALHOST.into(),
            Self::V6 => Ipv6Addr::LOCALHOST.into(),
        }
    }
}

impl fmt::Display for IpVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", *self as u8)
    }
}

/// What a workload's streams are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum StreamKind {
    /// TCP connections.
    #[default]
    Tcp,
    /// Unix sockets.
    Unix,
    /// TCP connections that carry no load, and so get no socket options and give no figures.
    Control,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SocketKind {
    Udp,
    Stream(StreamKind),
}

pub(crate) const TCP: SocketKind = SocketKind::Stream(StreamKind::Tcp);

impl SocketKind {
    pub fn is_in(self, scope: Scope) -> bool {
        match self {
            Self::Udp => scope != Scope::Tcp,
            Self::Stream(StreamKind::Tcp) => scope != Scope::Udp,
            Self::Stream(StreamKind::Unix) => scope == Scope::All,
            Self::Stream(StreamKind::Control) => false,
        }
    }

    pub fn socket_type(self) -> Type {
        if self == Self::Udp { Type::DGRAM } else { Type::STREAM }
    }
}

/// Whether the kernel cuts sends into datagrams, and joins datagrams that it receives.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Offload {
    pub gso: bool,
    pub gro: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum OptionValue {
    Number(u32),
    Name(String),
}

/// One option with its value.
#[derive(Debug, Clone)]
pub(crate) struct Setting {
    pub option: &'static Sockopt,
    pub value: OptionValue,
}

impl Setting {
    /// An IPv6 socket gets both forms of an option of IP, as it may carry both versions. Says how
    /// many system calls that took.
    pub fn apply(&self, socket: RawFd, is_ipv6: bool) -> io::Result<u64> {
        let of_ipv6 = self.option.ipv6.filter(|_| is_ipv6).map(|(_, key)| key);
        for key in [self.option.key].into_iter().chain(of_ipv6) {
            match &self.value {
                OptionValue::Number(number) => sockopt::set(socket, key, *number)?,
                OptionValue::Name(name) => sockopt::set_bytes(socket, key, name.as_bytes())?,
            }
        }
        Ok(1 + u64::from(of_ipv6.is_some()))
    }
}

/// What a socket says that it has for an option.
pub(crate) fn read_back(option: &Sockopt, socket: RawFd, is_ipv6: bool) -> io::Result<OptionValue> {
    let key: Key = option.ipv6.filter(|_| is_ipv6).map_or(option.key, |(_, key)| key);
    if *option != CONGESTION {
        return sockopt::get(socket, key).map(|[number]| OptionValue::Number(number));
    }
    let name = sockopt::get::<4>(socket, key)?.map(u32::to_ne_bytes);
    Ok(OptionValue::Name(String::from_utf8_lossy(name.as_flattened()).replace('\0', "")))
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SocketOptions {
    pub settings: Vec<Setting>,
    pub read_size: Option<usize>,
    pub write_buffer: Option<usize>,
    pub offload: Offload,
    pub ip_version: Option<IpVersion>,
}

impl SocketOptions {
    pub fn of_kind(&self, kind: SocketKind) -> impl Iterator<Item = &Setting> {
        self.settings.iter().filter(move |setting| kind.is_in(setting.option.scope))
    }

    /// Makes a socket, which is where every socket of a trial comes from. Also says how many system
    /// calls that took.
    pub fn open(
        &self,
        kind: SocketKind,
        domain: Domain,
        nonblocking: bool,
    ) -> io::Result<(Socket, u64)> {
        let own = kind.socket_type();
        let socket = Socket::new(domain, if nonblocking { own.nonblocking() } else { own }, None)?;
        let mut calls = 1;
        // By default no write waits for another.
        let is_tcp = matches!(kind, SocketKind::Stream(StreamKind::Tcp | StreamKind::Control));
        if is_tcp && self.of_kind(kind).all(|setting| *setting.option != NODELAY) {
            socket.set_tcp_nodelay(true)?;
            calls += 1;
        }
        for setting in self.of_kind(kind).filter(|own| own.option.moment != Moment::EachRead) {
            calls += setting.apply(socket.as_raw_fd(), domain == Domain::IPV6)?;
        }
        Ok((socket, calls))
    }

    /// Sets what a new connection still lacks, and says how many system calls that took.
    pub fn complete(&self, kind: StreamKind, socket: RawFd, is_accepted: bool) -> io::Result<u64> {
        let is_missing = |setting: &&Setting| match setting.option.moment {
            Moment::Opening => is_accepted && kind == StreamKind::Unix,
            Moment::OpeningAndAccept => is_accepted,
            Moment::EachRead => true,
        };
        let missing = self.of_kind(SocketKind::Stream(kind)).filter(is_missing);
        missing.map(|setting| setting.apply(socket, false)).sum()
    }

    /// Refuses an address of the other IP version, which a lab's workload may have chosen itself.
    pub fn check_version(&self, address: SocketAddr) -> io::Result<()> {
        let is_open = address.is_ipv6() && address.ip().is_unspecified();
        match self.ip_version {
            Some(asked) if !is_open && asked != IpVersion::of(address.ip()) => {
                Err(io::Error::other(format!("it is no IPv{asked} address, as --ip-version asks")))
            }
            _ => Ok(()),
        }
    }
}
