//! Echo: a load generator sends requests, and checks that the same bytes come back.

mod generator;
mod pattern;
mod server;
mod settings;
mod tcp;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use generator::{Desk, Generator, Transport};
use pattern::Pattern;
use ringlab_engine::metric::{Better, Metric, Unit};
use ringlab_engine::options::TARGET;
use ringlab_engine::param::Params;
use ringlab_engine::{
    Calibrate, Client, Decision, Effort, Error, Info, Limits, Outcome, Report, Result, Setup,
    StreamId, Trial, UdpOptions, Workload,
};
pub use server::EchoServer;
use settings::Settings;
use tcp::Streams;

use crate::load::accounts::{self, Accounts};
use crate::load::{Load, bottleneck, calibration};

/// Long enough for a connect to be tried again after a full backlog.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

const BYTE_RATE: Metric = Metric::new("bytes_per_s", "both ways", Unit::BytesPerS, Better::Higher);
const OPENED: Metric =
    Metric::new("connections_opened", "connections", Unit::Count, Better::Neither);
const SPREAD: Metric = Metric::new("connection_spread", "spread", Unit::Count, Better::Neither);

/// The load generator of echo.
pub struct Echo {
    settings: Settings,
    cores: usize,
    seed: u64,
    /// A server of ours has connections spread over all of these. Of a target's, one will do.
    addresses: Vec<SocketAddr>,
    is_target: bool,
    /// The address of a target that has taken a connection.
    reached: OnceLock<SocketAddr>,
    unreachable: Arc<OnceLock<io::Error>>,
}

impl Workload for Echo {
    type Worker = Generator;

    const INFO: Info = Info {
        name: "echo",
        about: "A load generator sends requests over TCP or UDP, and a server sends them back",
        params: settings::PARAMS,
        count: None,
        metrics: &[
            accounts::OK_RATE,
            accounts::OFFERED,
            accounts::OK,
            accounts::REJECTED,
            accounts::FAILED,
            accounts::TIMED_OUT,
            accounts::STALLED,
            accounts::FAILURES,
            accounts::OFFERED_RATE,
            accounts::REPLY_RATE,
            BYTE_RATE,
            accounts::MISMATCHED,
            accounts::LATE_REPLIES,
            accounts::LAG,
            OPENED,
            SPREAD,
        ],
    };

    fn new(&Trial { params, cores, seed, peers, .. }: &Trial<'_>) -> Result<Self> {
        let (settings, target) = (Settings::read(params)?, params.addresses(&TARGET)?);
        let is_target = !target.is_empty();
        let addresses = if is_target { target } else { peers.to_vec() };
        Ok(Self {
            settings,
            cores,
            seed,
            addresses,
            is_target,
            reached: OnceLock::new(),
            unreachable: Arc::default(),
        })
    }

    fn limits(&self) -> Limits {
        let (limits, connections) =
            (self.settings.limits(self.cores), self.settings.load.connections);
        if !self.settings.is_tcp {
            return Limits { sockets: connections, ..limits };
        }
        // A connection is opened while the one that it replaces is still closing.
        let each_core = connections.div_ceil(self.cores);
        Limits { streams: self.cores * (each_core + each_core.min(64)), ..limits }
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Generator> {
        let Settings { load: settings, size, closes_with_reset, .. } = self.settings;
        if settings.is_open_loop && settings.rate.is_none() {
            return Err(Error::Usage("this point's rate has yet to be calibrated".to_owned()));
        }
        let load = Load::new(settings, setup.core(), self.cores, self.seed);
        let connections = settings.connections_of(setup.core(), self.cores);
        let transport = if self.settings.is_tcp {
            let streams = connections.map(|_| self.connect(setup)).collect::<Result<_>>()?;
            let server = self.reached.get().copied().unwrap_or(self.addresses[0]).into();
            Transport::Tcp(Box::new(Streams::new(
                server,
                streams,
                setup.streams(),
                load.places(),
                closes_with_reset,
            )))
        } else {
            let open = |connection| Ok(setup.open_udp(&self.udp_options(connection))?.id);
            Transport::Udp(connections.map(open).collect::<Result<_>>()?)
        };
        let pattern =
            Pattern::new(size, &mut fastrand::Rng::with_seed(!self.seed ^ setup.core() as u64));
        Ok(Generator {
            desk: Desk { load, pattern },
            transport,
            unreachable: Arc::clone(&self.unreachable),
            has_had_reply: false,
            dropped: 0,
            drained: false,
        })
    }

    fn report(&self, generators: &[Generator], outcome: &Outcome, report: &mut Report) {
        if let Some(error) = self.unreachable.get() {
            report.fail(explain(self.addresses[0], error));
        }
        let accounts = generators.iter().map(|generator| &generator.desk.load.accounts);
        accounts.fold(Accounts::default(), Accounts::add).report(outcome, report);
        report.set(&BYTE_RATE, outcome.rate().map(|rate| 2.0 * rate * self.settings.size as f64));
        report.set_effective("rate", self.settings.load.rate);
        if let dropped @ 1.. = generators.iter().map(|generator| generator.dropped).sum::<u64>() {
            report.warn(format!(
                "the generator's own sockets dropped {dropped} replies, which count as timeouts; \
                 raise net.core.rmem_max or --client-cores"
            ));
        }
    }
}

impl Client for Echo {
    type Server = EchoServer;

    fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {
        if let Some(rate) = report.effective.shift_remove("client_rate") {
            report.set_effective("rate", rate);
        }
        let by_core = |side: &Report| -> Vec<u64> {
            side.cores.iter().filter_map(|core| core.get("connections")?.as_u64()).collect()
        };
        let opened = Some(by_core(client).iter().sum::<u64>()).filter(|&opened| opened > 0);
        let accepted = server.filter(|_| opened.is_some()).map(by_core).unwrap_or_default();
        report.set(&OPENED, opened);
        report.set(
            &SPREAD,
            accepted.iter().max().zip(accepted.iter().min()).map(|(most, least)| most - least),
        );
        bottleneck::warn(report, client, server);
    }

    fn calibrate(point: &Params, baseline: &Params, run: &mut Calibrate<'_>) -> Result<Decision> {
        calibration::calibrate(point, baseline, run)
    }

    fn calibration_effort(point: &Params) -> Effort {
        calibration::effort(point)
    }
}

impl Echo {
    /// Tries each address of a name until one answers, and then keeps to that.
    fn connect(&self, setup: &mut Setup<'_>) -> Result<StreamId> {
        let addresses = self.reached.get().map_or(&self.addresses[..], std::slice::from_ref);
        let mut causes = Vec::new();
        for &address in addresses {
            match setup.connect(address, CONNECT_TIMEOUT) {
                Ok(stream) => {
                    self.reached.get_or_init(|| address);
                    return Ok(stream);
                }
                Err(error) => causes.push(explain(address, &error)),
            }
        }
        Err(Error::Failed(
            causes.into_iter().next().unwrap_or_else(|| "there is no server".to_owned()),
        ))
    }

    fn udp_options(&self, connection: usize) -> UdpOptions {
        let peer =
            self.addresses[if self.is_target { 0 } else { connection % self.addresses.len() }];
        let any: IpAddr = if peer.is_ipv6() {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        };
        let mut options = UdpOptions::new(SocketAddr::new(any, 0));
        (options.peer, options.receive_buffer) = (Some(peer), Some(self.settings.socket_buffer(1)));
        options
    }
}

fn explain(address: SocketAddr, error: &io::Error) -> String {
    let remedy = match error.kind() {
        io::ErrorKind::ConnectionRefused => "check that a server of this --protocol listens there",
        io::ErrorKind::AddrNotAvailable => {
            "use fewer --connections, or widen net.ipv4.ip_local_port_range"
        }
        _ => {
            "check the address, the route and any firewall, and that the server accepts connections"
        }
    };
    format!("could not connect to {address}: {error}; {remedy}")
}
