//! The generator and the server of a protocol that runs over UDP as well as TCP.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use ringlab_engine::host::Transport;
use ringlab_engine::metric::Metric;
use ringlab_engine::param::{Kind, Param, Params};
use ringlab_engine::{
    Client, Error, FirstRequest, GeneratorHooks, Info, Limits, Mailer, Outcome, Report, Result,
    Setup, StreamKind, Threading, Trial, UdpOptions, Workload,
};

use super::generator::load_of;
use super::tls::{TlsRequester, TlsResponder};
use super::{Generator, Protocol, Server, limits};
use crate::client::datagrams::{LARGEST_OVER_IPV6, STALE, UdpClient, check_size};
use crate::client::settings::REQUESTS_PER_CONNECTION;
use crate::client::{self, Pool, first_request};
use crate::connection::{DatagramRequester, DatagramResponder};
use crate::either::Either;
use crate::lists::Joined;
use crate::server::{self, Connections};

pub(super) const TRANSPORT: Param =
    Param::new("protocol", Kind::Choice(&["tcp", "udp", "unix"]), "What carries the requests")
        .default("tcp");

const NO_TLS: &str = "TLS needs a stream; leave out --tls, or use --protocol tcp";

/// What carries a point's streams, if it has any.
pub(crate) fn stream_kind(point: &Params) -> StreamKind {
    if point.text(&TRANSPORT) == Some("unix") { StreamKind::Unix } else { StreamKind::Tcp }
}

/// Whether the point is over UDP, which refuses the options that are `for_tcp`.
fn is_udp(point: &Params, for_tcp: &[Param]) -> Result<bool> {
    let is_udp = point.text(&TRANSPORT) == Some("udp");
    let is_given = |param: &&Param| point.get(param.name).is_some_and(|own| *own != "auto".into());
    match for_tcp.iter().filter(|_| is_udp).find(is_given) {
        None => Ok(is_udp),
        Some(param) => Err(Error::Usage(format!(
            "UDP has no connections; leave out --{}, or use --protocol tcp",
            param.flag()
        ))),
    }
}

/// The load generator of a protocol that has `--protocol udp`.
pub struct UdpGenerator<P> {
    tcp: Generator<P>,
    udp: Option<UdpClient>,
}

impl<P: Protocol> UdpGenerator<P> {
    const PARAMS: &Joined<Param> = &Joined::of(&[TRANSPORT], Generator::<P>::INFO.params);
    const METRICS: &Joined<Metric> = &Joined::of(Generator::<P>::INFO.metrics, &[STALE]);
}

impl<P: Protocol<Requester: DatagramRequester>> Workload for UdpGenerator<P> {
    type Worker = Either<Pool<TlsRequester<P::Requester>>, client::Datagrams<P::Requester>>;

    const INFO: Info = P::INFO.params(Self::PARAMS.as_slice()).metrics(Self::METRICS.as_slice());

    const EXAMPLES: &'static [&'static str] = P::EXAMPLES;

    fn threading(trial: &Trial<'_>) -> Result<Threading> {
        Generator::<P>::threading(trial)
    }

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let is_udp = is_udp(trial.params, &[REQUESTS_PER_CONNECTION])?;
        let tcp = Generator::<P>::over(stream_kind(trial.params), trial)?;
        if !is_udp {
            return Ok(Self { tcp, udp: None });
        }
        if tcp.tls.is_some() {
            return Err(Error::Usage(NO_TLS.to_owned()));
        }
        let size = limits::largest(tcp.protocol.sizes());
        let ip = tcp.dialer.addresses.first().map_or(trial.ip(), SocketAddr::ip);
        let size_flag = tcp.protocol.size_flag();
        check_size(ip, size, size_flag, ", or --protocol tcp")?;
        let may_leave_host = tcp.dialer.target.is_some() || trial.site.address.is_some();
        let udp = UdpClient {
            receive_buffer: limits::socket_buffer(tcp.plan.settings.depth(), size),
            size_on_network: may_leave_host.then_some(size),
            size_flag,
            unreachable: Arc::default(),
        };
        Ok(Self { tcp, udp: Some(udp) })
    }

    fn limits(&self) -> Limits {
        let Generator { protocol, plan, .. } = &self.tcp;
        match self.udp {
            Some(_) => limits::udp_client(&plan.settings, protocol.sizes(), plan.split.cores),
            None => self.tcp.limits(),
        }
    }

    fn start(&mut self, mailer: Mailer<Infallible>) -> Result<()> {
        let Generator { protocol, dialer, .. } = &self.tcp;
        match self.udp {
            Some(_) => protocol.check_server(|question| dialer.ask_over_udp(question)),
            None => self.tcp.start(mailer),
        }
    }

    fn first_request(&self) -> Result<Option<FirstRequest>> {
        match self.udp {
            Some(_) => Ok(Some(first_request::over_udp(self.tcp.protocol.requester(0)?))),
            None => self.tcp.first_request(),
        }
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Self::Worker> {
        let Some(udp) = &self.udp else { return self.tcp.worker(setup).map(Either::Left) };
        let Generator { protocol, plan, dialer, .. } = &self.tcp;
        udp.open(protocol.requester(setup.core())?, (plan, dialer), setup).map(Either::Right)
    }

    fn report(&self, workers: &[Self::Worker], outcome: &Outcome, report: &mut Report) {
        let Some(udp) = &self.udp else {
            let pools: Vec<_> = workers.iter().filter_map(Either::left).collect();
            self.tcp.report_pools(&pools, outcome, report);
            return report.set(&STALE, 0);
        };
        let cores: Vec<_> = workers.iter().filter_map(Either::right).collect();
        udp.check_reached(&self.tcp.dialer, report);
        self.tcp.report_load(cores.iter().map(|core| &core.load), outcome, report);
        udp.report(&cores, &self.tcp.dialer, report);
        let requesters: Vec<_> = cores.iter().map(|core| &core.requester).collect();
        self.tcp.protocol.report(&requesters, outcome, report);
    }

    fn conclude(point: &Params, parts: &[Report], report: &mut Report) {
        Generator::<P>::conclude(point, parts, report);
    }
}

impl<P> Client for UdpGenerator<P>
where
    P: Protocol<Requester: DatagramRequester, Responder: DatagramResponder>,
{
    type Server = UdpServer<P>;

    const HOOKS: GeneratorHooks = GeneratorHooks {
        transport: |point| {
            if is_udp(point, &[]) == Ok(true) { Transport::Udp } else { Transport::Tcp }
        },
        ..Generator::<P>::HOOKS
    };

    fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {
        Generator::<P>::judge(report, client, server);
    }
}

/// The server of a protocol that has `--protocol udp`.
pub struct UdpServer<P> {
    tcp: Server<P>,
    udp: Option<Sockets>,
}

struct Sockets {
    limits: Limits,
    /// In a trial each core has its own port, so that the generator can spread the load.
    own_ports: Box<[OnceLock<SocketAddr>]>,
    /// What a socket asks for, and what it got.
    buffer: usize,
    granted: OnceLock<usize>,
}

impl<P: Protocol> UdpServer<P> {
    const PARAMS: &Joined<Param> = &Joined::of(&[TRANSPORT], Server::<P>::INFO.params);
}

impl<P: Protocol<Responder: DatagramResponder>> Workload for UdpServer<P> {
    type Worker = Either<Connections<TlsResponder<P::Responder>>, server::Datagrams<P::Responder>>;

    const INFO: Info = Server::<P>::INFO.params(Self::PARAMS.as_slice());

    const EXAMPLES: &'static [&'static str] = P::SERVER_EXAMPLES;

    fn threading(trial: &Trial<'_>) -> Result<Threading> {
        let is_udp = is_udp(trial.params, &[])?;
        Ok(if is_udp { Threading::Workers(trial.cores) } else { server::threading(trial.params) })
    }

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let (tcp, cores) = (Server::<P>::over(stream_kind(trial.params), trial)?, trial.cores);
        if !is_udp(trial.params, server::PARAMS)? {
            return Ok(Self { tcp, udp: None });
        }
        if tcp.tls.is_some() {
            return Err(Error::Usage(NO_TLS.to_owned()));
        }
        let (limits, buffer) = if tcp.is_trial {
            limits::udp_server(&load_of::<P>(trial.params)?, tcp.protocol.sizes(), cores)
        } else {
            let mut limits = Limits::default();
            (limits.sockets, limits.patience) = (cores, None);
            (limits.datagram_size, limits.datagrams_per_turn) = (LARGEST_OVER_IPV6, 127);
            (limits, 4 << 20)
        };
        let own_ports = vec![OnceLock::new(); if tcp.is_trial { cores } else { 0 }].into();
        Ok(Self { tcp, udp: Some(Sockets { limits, own_ports, buffer, granted: OnceLock::new() }) })
    }

    fn limits(&self) -> Limits {
        self.udp.as_ref().map_or(self.tcp.limits(), |udp| udp.limits)
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Self::Worker> {
        let Some(udp) = &self.udp else { return self.tcp.worker(setup).map(Either::Left) };
        let port = self.tcp.listener.port().expect("only streams have Unix sockets");
        let mut options = UdpOptions::new(port.address());
        (options.sources, options.receive_buffer) = (true, Some(udp.buffer));
        if let Some(port) = udp.own_ports.get(setup.core()) {
            let socket = setup.open_udp(&options)?;
            port.get_or_init(|| socket.address);
            udp.granted.get_or_init(|| socket.receive_buffer);
        } else {
            setup.share_udp(port, &options)?;
        }
        Ok(Either::Right(server::Datagrams::new(self.tcp.protocol.responder(setup.core())?)))
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        match self.udp.as_ref().filter(|_| self.tcp.is_trial) {
            Some(udp) => udp.own_ports.iter().filter_map(OnceLock::get).copied().collect(),
            None => self.tcp.addresses(),
        }
    }

    fn unix_address(&self) -> Option<&str> {
        self.tcp.unix_address()
    }

    fn report(&self, workers: &[Self::Worker], outcome: &Outcome, report: &mut Report) {
        report.set(&server::REQUESTS, outcome.operations);
        let Some(udp) = &self.udp else {
            let cores: Vec<_> = workers.iter().filter_map(Either::left).collect();
            return self.tcp.report_cores(&cores, report);
        };
        let cores: Vec<_> = workers.iter().filter_map(Either::right).collect();
        let responders: Vec<_> = cores.iter().map(|core| &core.responder).collect();
        self.tcp.protocol.report_server(&responders, report);
        report.set_effective("datagram_bytes", udp.limits.datagram_size);
        report.set_effective("datagrams_per_turn", udp.limits.datagrams_per_turn);
        if let Some(&granted) = udp.granted.get() {
            report.set_effective("socket_buffer_bytes", granted);
        }
        server::datagrams::report(&cores, udp.limits.datagram_size, report);
    }
}
