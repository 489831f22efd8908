//! The echo server: whatever comes in goes back.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::OnceLock;

use ringlab_engine::metric::{Better, Metric, Unit};
use ringlab_engine::options::LISTEN;
use ringlab_engine::param::Params;
use ringlab_engine::{
    Context, Datagram, Error, Info, Limits, Nanos, Outcome, Phase, Report, Result, Setup,
    SharedPort, SocketId, StreamId, Trial, UdpOptions, WarningKind, Worker, Workload,
};

use super::settings::{LARGEST_IPV6_DATAGRAM, PROTOCOL, Settings};
use crate::server::{self, MAX_CONNECTIONS};

type Cx = Context<Infallible>;

const BYTES: Metric = Metric::new("echoed_bytes", "echoed", Unit::Bytes, Better::Neither);

/// The server of echo.
pub struct EchoServer {
    limits: Limits,
    is_tcp: bool,
    port: SharedPort,
    /// In a trial over UDP each core has its own port, so that the generator can spread the load.
    own_ports: Option<Box<[OnceLock<SocketAddr>]>>,
    /// What a UDP socket asks for, and what it got.
    socket_buffer: (usize, OnceLock<usize>),
    /// Without a generator of ours it is unknown, and each read counts as a request.
    request_size: Option<usize>,
}

impl EchoServer {
    fn for_trial(&Trial { params, cores, files_left, site, .. }: &Trial<'_>) -> Result<Self> {
        let settings = Settings::read(params)?;
        let limits = if settings.is_tcp {
            settings.load.tcp_server_limits(settings.size, cores, files_left)
        } else {
            settings.udp_server_limits(cores)
        };
        Ok(Self {
            limits,
            is_tcp: settings.is_tcp,
            port: SharedPort::new((site.ip(), 0).into()),
            own_ports: (!settings.is_tcp).then(|| vec![OnceLock::new(); cores].into()),
            socket_buffer: (settings.server_socket_buffer(cores), OnceLock::new()),
            request_size: Some(settings.size),
        })
    }

    fn for_anyone(
        &Trial { params, cores, files_left, .. }: &Trial<'_>,
        address: SocketAddr,
    ) -> Result<Self> {
        let is_tcp = params.required(&PROTOCOL, Params::text)? == "tcp";
        let mut limits = Limits::default();
        limits.patience = None;
        if is_tcp {
            limits.streams = server::most_connections(params, files_left);
            limits.stream_buffer = 256 << 10;
            limits.stream_read = 32 << 10;
            limits.reads_per_turn = 127;
        } else if params.number(&MAX_CONNECTIONS).is_none() {
            limits.sockets = cores;
            limits.datagram_size = LARGEST_IPV6_DATAGRAM;
            limits.datagrams_per_turn = 127;
        } else {
            return Err(Error::Usage(
                "UDP has no connections; leave out --max-connections".to_owned(),
            ));
        }
        let port = SharedPort::new(address);
        Ok(Self {
            limits,
            is_tcp,
            port,
            own_ports: None,
            socket_buffer: (4 << 20, OnceLock::new()),
            request_size: None,
        })
    }
}

impl Workload for EchoServer {
    type Worker = Mirror;

    const INFO: Info = Info::new("echo", "Send back whatever arrives, over TCP or UDP")
        .params(&[PROTOCOL, MAX_CONNECTIONS])
        .metrics(&[BYTES]);

    const EXAMPLES: &'static [&'static str] = &[
        "ringlab serve echo --listen 127.0.0.1:7007",
        "ringlab serve echo --protocol udp --backend epoll",
    ];

    fn new(trial: &Trial<'_>) -> Result<Self> {
        match trial.params.addresses(&LISTEN)?.first() {
            Some(&address) => Self::for_anyone(trial, address),
            None => Self::for_trial(trial),
        }
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Mirror> {
        let mut options = UdpOptions::new(self.port.address());
        (options.sources, options.receive_buffer) = (true, Some(self.socket_buffer.0));
        if self.is_tcp {
            setup.listen(&self.port)?;
        } else if let Some(ports) = &self.own_ports {
            let socket = setup.open_udp(&options)?;
            ports[setup.core()].get_or_init(|| socket.address);
            self.socket_buffer.1.get_or_init(|| socket.receive_buffer);
        } else {
            setup.share_udp(&self.port, &options)?;
        }
        Ok(Mirror { request_size: self.request_size, ..Mirror::default() })
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        match &self.own_ports {
            Some(ports) => ports.iter().filter_map(OnceLock::get).copied().collect(),
            None => vec![self.port.address()],
        }
    }

    fn report(&self, mirrors: &[Mirror], _: &Outcome, report: &mut Report) {
        report.set(&BYTES, mirrors.iter().map(|mirror| mirror.bytes).sum::<u64>());
        server::record_sizes(&self.limits, report);
        if let Some(&granted) = self.socket_buffer.1.get() {
            report.set_effective("socket_buffer_bytes", granted);
        }
        if let dropped @ 1.. = mirrors.iter().map(|mirror| mirror.dropped).sum::<u64>() {
            report.warn_as(WarningKind::Drops, format!(
                "full sockets dropped {dropped} requests; lower the load, or raise net.core.rmem_max"
            ));
        }
        if let oversized @ 1.. = mirrors.iter().map(|mirror| mirror.oversized).sum::<u64>() {
            report.warn_as(WarningKind::Drops, format!(
                "{oversized} datagrams had more than {} bytes, and were not echoed; check what else \
                 sends to the server's port",
                self.limits.datagram_size
            ));
        }
        if let Some(error) = mirrors.iter().find_map(|mirror| mirror.send_error.as_ref()) {
            let unsent: u64 = mirrors.iter().map(|mirror| mirror.unsent).sum();
            report.warn_as(WarningKind::Drops, format!(
                "the kernel refused to send {unsent} replies: {error}; check the route back to the \
                 clients, and any firewall"
            ));
        }
    }
}

/// The worker of the echo server.
#[derive(Default)]
pub struct Mirror {
    request_size: Option<usize>,
    measuring: bool,
    /// What was echoed in the window, and the requests that have been counted of it.
    bytes: u64,
    requests: u64,
    /// Requests that got no reply, by cause.
    dropped: u64,
    oversized: u64,
    unsent: u64,
    /// Why the first of those was not sent.
    send_error: Option<io::Error>,
}

impl Mirror {
    #[inline]
    fn note(&mut self, len: usize, cx: &mut Cx) {
        if self.measuring {
            self.bytes += len as u64;
            cx.count(self.request_size.is_none().into());
        }
    }
}

impl Worker for Mirror {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, _: &mut Cx) {
        self.measuring = phase == Phase::Measure;
    }

    #[inline]
    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Cx) {
        let Datagram { socket, bytes, source: Some(source), truncated: false, .. } = datagram
        else {
            self.oversized += 1;
            return;
        };
        if let Some(reply) = cx.send(socket, source, bytes.len()) {
            reply.copy_from_slice(bytes);
            self.note(bytes.len(), cx);
        }
    }

    fn on_dropped(&mut self, _: SocketId, count: u64, cx: &mut Cx) {
        self.dropped += count;
        cx.alert("full sockets are dropping requests; lower the load, or raise net.core.rmem_max");
    }

    fn on_send_error(&mut self, _: SocketId, error: io::Error, cx: &mut Cx) {
        self.unsent += 1;
        self.send_error.get_or_insert(error);
        cx.alert("the kernel refuses to send replies; check the route back to the clients, and any firewall");
    }

    /// What doesn't fit is left, so a peer that doesn't read stops our reading.
    #[inline]
    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        let taken = cx.write(stream, bytes);
        self.note(taken, cx);
        taken
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        cx.resume(stream);
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        cx.close(stream);
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let requests = self.bytes / self.request_size? as u64;
        cx.count(requests - std::mem::replace(&mut self.requests, requests));
        None
    }

    fn is_drained(&self) -> bool {
        true
    }
}
