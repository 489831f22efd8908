//! The sockets of one process: what was asked of them, what the kernel made of that, and what they
//! say of their traffic.

mod check;
mod connections;
mod figures;

use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

pub(super) use connections::Connections;
use figures::TcpTotals;
pub(super) use figures::has_inexact_drops;
pub(crate) use figures::report_all;
use serde_json::{Map, Value};

use super::Job;
use crate::options::socket::{SOCKOPT, flag_of};
use crate::reactor::Reactor;
use crate::sys::socket_options::{OptionValue, SocketKind, SocketOptions, TCP, read_back};
use crate::sys::sockopt::{self, CONGESTION, MAXSEG, NODELAY, RCVBUF, SNDBUF, Sockopt};
use crate::sys::stream::StreamSockets;
use crate::{Limits, Report, Result, Role, StreamKind, Warning, WarningKind, Worker};

/// The most bytes of TCP options, which the kernel takes off a segment size that was asked for.
const TCP_OPTIONS: u32 = 40;

/// The options of one socket, as the kernel gives them.
type ReadBack = OnceLock<Vec<(&'static Sockopt, OptionValue)>>;

pub(super) struct Sockets {
    options: Arc<SocketOptions>,
    kind: StreamKind,
    role: Role,
    /// Of the first UDP socket, and of the first connection.
    of_udp: ReadBack,
    of_stream: ReadBack,
    tcp: Mutex<TcpTotals>,
}

impl Sockets {
    /// Refuses what this kernel would, and warns of what it would change.
    pub fn new(job: &Job<'_>, limits: &Limits) -> Result<(Self, Vec<Warning>)> {
        let warnings = check::check(job, limits)?;
        let (options, kind, role) = (job.sockets.clone().into(), limits.stream_kind, job.site.role);
        let (of_udp, of_stream, tcp) = Default::default();
        Ok((Self { options, kind, role, of_udp, of_stream, tcp }, warnings))
    }

    pub fn for_streams(&self) -> StreamSockets {
        StreamSockets { options: Arc::clone(&self.options), kind: self.kind, unix_peer: None }
    }

    pub fn note_udp(&self, socket: &UdpSocket) -> io::Result<()> {
        self.note(&self.of_udp, SocketKind::Udp, socket.as_raw_fd())
    }

    fn note_connection(&self, socket: RawFd) -> io::Result<()> {
        self.note(&self.of_stream, SocketKind::Stream(self.kind), socket)
    }

    fn note(&self, first: &ReadBack, kind: SocketKind, socket: RawFd) -> io::Result<()> {
        if first.get().is_none() {
            let [domain] = sockopt::get(socket, (libc::SOL_SOCKET, libc::SO_DOMAIN))?;
            let is_ipv6 = domain == libc::AF_INET6 as u32;
            let always = [&NODELAY, &CONGESTION].into_iter().filter(|_| kind == TCP);
            let all = always.chain(self.options.of_kind(kind).map(|setting| setting.option));
            let values = all.map(|option| Ok((option, read_back(option, socket, is_ipv6)?)));
            let values = values.collect::<io::Result<_>>()?;
            first.get_or_init(|| values);
        }
        Ok(())
    }

    /// Call it once the cores have stopped.
    pub fn report<W: Worker>(&self, cores: &[&Reactor<W>], report: &mut Report) {
        let mut by_name = Map::new();
        for (option, value) in
            [&self.of_udp, &self.of_stream].into_iter().filter_map(OnceLock::get).flatten()
        {
            let json = match value {
                OptionValue::Number(on) if **option == NODELAY => Value::from(*on != 0),
                OptionValue::Number(number) => Value::from(*number),
                OptionValue::Name(name) => Value::from(name.as_str()),
            };
            match **option {
                NODELAY => report.set_effective("nodelay", json),
                CONGESTION => report.set_effective("congestion", json),
                RCVBUF => report.set_effective("socket_buffer_bytes", json),
                SNDBUF => report.set_effective("send_buffer_bytes", json),
                _ => drop(by_name.insert(option.name.to_owned(), json)),
            }
            self.check_segment_size(option, value, report);
        }
        if !by_name.is_empty() {
            report.set_effective(SOCKOPT.name, by_name);
        }
        self.tcp.lock().unwrap_or_else(PoisonError::into_inner).keep(report);
        figures::report_offload(cores, self.options.offload, report);
    }

    /// Only a connection shows what the path and the peer leave of it.
    fn check_segment_size(&self, option: &Sockopt, value: &OptionValue, report: &mut Report) {
        let asked =
            self.options.of_kind(TCP).find(|own| *own.option == MAXSEG && *option == MAXSEG);
        if let (Some(OptionValue::Number(asked)), OptionValue::Number(got)) =
            (asked.map(|own| &own.value), value)
            && got + TCP_OPTIONS < *asked
        {
            let message = format!(
                "{}={asked} was capped at {got} by the path's MTU or by the peer; ask for less",
                flag_of(option, self.role)
            );
            report.warn_as(WarningKind::OptionIneffective, message);
        }
    }
}
