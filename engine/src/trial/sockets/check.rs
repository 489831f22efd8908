//! Trying a point's socket options before its trial, on a socket that is never bound.

use std::fs;
use std::io;
use std::os::fd::AsRawFd;

use socket2::{Domain, Socket};

use crate::options::socket::{READ_SIZE, UDP_GRO, UDP_GSO, WRITE_BUFFER, flag_of, for_role};
use crate::sys::control;
use crate::sys::socket_options::{OptionValue, Setting, SocketKind, read_back};
use crate::sys::sockopt::{self, MAXSEG, RCVBUF, SNDBUF, Scope};
use crate::trial::Job;
use crate::{Error, IpVersion, Limits, Result, Role, ServerKind, StreamKind, Warning, WarningKind};

/// Gives a warning for each value that the kernel changes.
pub(super) fn check(job: &Job<'_>, limits: &Limits) -> Result<Vec<Warning>> {
    let (options, role) = (&job.sockets, job.site.role);
    let streams = SocketKind::Stream(limits.stream_kind);
    let kinds = [(limits.sockets > 0, SocketKind::Udp), (limits.streams > 0, streams)];
    let kind_for = |scope| kinds.iter().find(|(is_used, kind)| *is_used && kind.is_in(scope));
    let open = |flag: &str, scope| {
        let &(_, kind) = kind_for(scope).ok_or_else(|| has_no_use(flag, scope))?;
        let domain = match (kind, options.ip_version) {
            (SocketKind::Stream(StreamKind::Unix), _) => Domain::UNIX,
            (_, Some(IpVersion::V6)) => Domain::IPV6,
            _ => Domain::IPV4,
        };
        Socket::new(domain, kind.socket_type(), None).map_err(|error| {
            Error::Unavailable(format!("{flag} needs a socket that can't be made: {error}"))
        })
    };
    check_hosts(job, limits)?;
    if options.ip_version.is_some() {
        open("--ip-version", Scope::Ip)?;
    }
    for (size, param) in [(options.read_size, READ_SIZE), (options.write_buffer, WRITE_BUFFER)] {
        if size.is_some() && (limits.streams == 0 || limits.stream_kind == StreamKind::Control) {
            let flag = for_role(&param, role).flag();
            return Err(Error::Usage(format!(
                "--{flag} is for TCP and Unix sockets, which this point doesn't measure; leave it out"
            )));
        }
    }
    let offloads = [
        (options.offload.gso, UDP_GSO, control::GSO),
        (options.offload.gro, UDP_GRO, control::GRO),
    ];
    for (_, param, key) in offloads.into_iter().filter(|own| own.0) {
        let flag = format!("--{}", param.flag());
        sockopt::set(open(&flag, Scope::Udp)?.as_raw_fd(), key, 0).map_err(|error| {
            Error::Unavailable(format!("{flag} doesn't work here: {error}; use Linux 5.0 or later"))
        })?;
    }
    let mut warnings = Vec::new();
    for setting in &options.settings {
        let flag = flag_of(setting.option, role);
        let socket = open(&flag, setting.option.scope)?;
        let (fd, is_ipv6) = (socket.as_raw_fd(), options.ip_version == Some(IpVersion::V6));
        let got = setting.apply(fd, is_ipv6).and_then(|_| read_back(setting.option, fd, is_ipv6));
        let got = got.map_err(|error| refused(setting, role, &error))?;
        let message = changed(setting, role, &got);
        warnings.extend(message.map(|own| Warning::new(WarningKind::OptionIneffective, own)));
    }
    Ok(warnings)
}

fn has_no_use(flag: &str, scope: Scope) -> Error {
    let sockets = match scope {
        Scope::All => "sockets",
        Scope::Ip => "TCP and UDP",
        Scope::Tcp => "TCP",
        Scope::Udp => "UDP",
    };
    Error::Usage(format!("{flag} is for {sockets}, which this point doesn't measure; leave it out"))
}

fn check_hosts(job: &Job<'_>, limits: &Limits) -> Result<()> {
    let is_unix = limits.stream_kind == StreamKind::Unix;
    let problem = match (job.site.address, job.sockets.ip_version) {
        (Some(_), _) if is_unix => {
            "a Unix socket reaches no other host; leave out --hosts, or use --protocol tcp"
                .to_owned()
        }
        _ if is_unix && job.server_kind.is_some_and(ServerKind::is_outside) => {
            "ringlab finds an outside server by its port, and a Unix socket has none; start the \
             server yourself and give only --target, or use --protocol tcp"
                .to_owned()
        }
        (Some(ip), Some(asked)) if IpVersion::of(ip) != asked => format!(
            "--ip-version is {asked}, and a host has the address {ip}; leave it out, or give each \
             host an IPv{asked} address as NAME=ADDRESS"
        ),
        _ => return Ok(()),
    };
    Err(Error::Usage(problem))
}

/// As it was typed, such as `--sockopt IP_TOS=16`.
fn spell(setting: &Setting, role: Role) -> String {
    let flag = flag_of(setting.option, role);
    let between = if flag.contains(' ') { '=' } else { ' ' };
    match &setting.value {
        OptionValue::Number(number) => format!("{flag}{between}{number}"),
        OptionValue::Name(name) => format!("{flag}{between}{name}"),
    }
}

fn refused(setting: &Setting, role: Role, error: &io::Error) -> Error {
    let asked = spell(setting, role);
    let algorithms = |which| {
        let all = fs::read_to_string(format!("/proc/sys/net/ipv4/tcp_{which}_congestion_control"));
        all.map_or_else(
            |_| "those that sysctl lists".to_owned(),
            |all| all.trim().replace(' ', ", "),
        )
    };
    let is_algorithm = matches!(setting.value, OptionValue::Name(_));
    Error::Unavailable(match error.raw_os_error() {
        Some(libc::ENOENT) if is_algorithm => format!(
            "{asked} is unknown to this kernel, which has {}; choose one of those, or load its module",
            algorithms("available")
        ),
        Some(libc::EPERM) if is_algorithm => format!(
            "{asked} needs CAP_NET_ADMIN; choose from {}, or add it to \
             net.ipv4.tcp_allowed_congestion_control",
            algorithms("allowed")
        ),
        Some(libc::EPERM | libc::EACCES) => {
            format!("{asked} is refused: {error}; run with CAP_NET_ADMIN, or leave it out")
        }
        Some(libc::EINVAL) => {
            return Error::Usage(format!(
                "{asked} is refused: {error}; see tcp(7), ip(7) or socket(7) for its range"
            ));
        }
        _ => {
            format!("{asked} doesn't work here: {error}; use a kernel that has it, or leave it out")
        }
    })
}

fn changed(setting: &Setting, role: Role, got: &OptionValue) -> Option<String> {
    let (&OptionValue::Number(asked), &OptionValue::Number(got)) = (&setting.value, got) else {
        return None;
    };
    let typed = spell(setting, role);
    let sysctl = match *setting.option {
        MAXSEG => return None,
        RCVBUF => "rmem_max",
        SNDBUF => "wmem_max",
        _ => {
            return (got != asked)
                .then(|| format!("the kernel made {got} of {typed}; ask for that"));
        }
    };
    // Linux doubles what it grants.
    match got / 2 {
        got if got < asked => {
            Some(format!("{typed} was capped at {got} bytes; raise net.core.{sysctl}"))
        }
        got if got > asked => {
            Some(format!("{typed} was raised to {got} bytes, the kernel's least"))
        }
        _ => None,
    }
}
