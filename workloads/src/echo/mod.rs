//! Echo: a load generator sends requests, and checks that the same bytes come back.

mod generator;
mod pattern;
mod server;
mod settings;
mod udp;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use generator::Generator;
use pattern::Pattern;
use ringlab_engine::metric::{Better, Merge, Metric, Unit};
use ringlab_engine::options::TARGET;
use ringlab_engine::param::Params;
use ringlab_engine::{
    Client, Generating, Info, Limits, Outcome, Report, Result, Setup, Trial, UdpOptions, Workload,
    host,
};
pub use server::EchoServer;
use settings::Settings;
use udp::Datagrams;

use crate::lists::joined;
use crate::load::pipelines::{Dialer, explain};
use crate::load::{self, Plan, accounts, plan};

const BYTE_RATE: Metric =
    Metric::new("bytes_per_s", "both ways", Unit::BytesPerS, Better::Higher).merged(Merge::Rate);

const METRICS: &[Metric] = joined![
    &[accounts::OK_RATE, accounts::OFFERED, accounts::OK],
    accounts::FATES,
    &[BYTE_RATE, accounts::MISMATCHED, accounts::LATE_REPLIES],
    accounts::STEADINESS,
];

/// The load generator of echo.
pub struct Echo {
    settings: Settings,
    plan: Plan,
    dialer: Dialer,
    is_target: bool,
    may_leave_host: bool,
    unreachable: Arc<OnceLock<io::Error>>,
}

impl Workload for Echo {
    type Worker = Generator;

    const INFO: Info = Info::new(
        "echo",
        "A load generator sends requests over TCP or UDP, and a server sends them back",
    )
    .params(settings::PARAMS)
    .metrics(METRICS);

    const EXAMPLES: &'static [&'static str] = &[
        "ringlab run echo --backend epoll,io_uring --rate 50%",
        "ringlab run echo --protocol udp --connections 1,64",
        "ringlab run echo --target 127.0.0.1:7007",
        "ringlab run echo --hosts server,client-1,client-2",
    ];

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let (settings, target) = (Settings::read(trial.params)?, trial.params.addresses(&TARGET)?);
        let is_target = !target.is_empty();
        let dialer = Dialer::new(if is_target { target } else { trial.peers.to_vec() });
        let plan = Plan::new(settings.load, trial);
        Ok(Self {
            settings: Settings { load: plan.settings, ..settings },
            plan,
            may_leave_host: is_target || trial.site.address.is_some(),
            dialer,
            is_target,
            unreachable: Arc::default(),
        })
    }

    fn limits(&self) -> Limits {
        let (Settings { load, size, is_tcp }, cores) = (self.settings, self.plan.cores);
        if is_tcp {
            load.tcp_client_limits(size, cores)
        } else {
            self.settings.udp_limits(load.connections, cores)
        }
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Generator> {
        let core = setup.core();
        let pattern = Pattern::new(
            self.settings.size,
            &mut fastrand::Rng::with_seed(!self.plan.seed ^ core as u64),
        );
        if self.settings.is_tcp {
            return Ok(Generator::Tcp(Box::new(self.dialer.worker(&self.plan, pattern, setup)?)));
        }
        let open = |connection| Ok(setup.open_udp(&self.udp_options(connection))?.id);
        Ok(Generator::Udp(Box::new(Datagrams {
            load: self.plan.load(core)?,
            pattern,
            sockets: self.plan.connections_of(core).map(open).collect::<Result<_>>()?,
            unreachable: Arc::clone(&self.unreachable),
            has_had_reply: false,
            dropped: 0,
        })))
    }

    fn report(&self, generators: &[Generator], outcome: &Outcome, report: &mut Report) {
        if let Some(error) = self.unreachable.get() {
            report.fail(explain(self.dialer.addresses[0], error));
        }
        self.plan.report(generators.iter().map(Generator::load), outcome, report);
        report.set(&BYTE_RATE, outcome.rate().map(|rate| 2.0 * rate * self.settings.size as f64));
        if let dropped @ 1.. = generators.iter().map(Generator::dropped).sum::<u64>() {
            report.warn(format!(
                "the generator's own sockets dropped {dropped} replies, which count as timeouts; \
                 raise net.core.rmem_max or --client-cores"
            ));
        }
        if !self.settings.is_tcp && self.may_leave_host {
            self.warn_of_fragments(report);
        }
    }

    fn conclude(_: &Params, _: &[Report], report: &mut Report) {
        accounts::conclude(report);
    }
}

impl Client for Echo {
    type Server = EchoServer;

    const GENERATING: Generating = load::GENERATING;

    fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {
        plan::judge(report, client, server);
    }
}

impl Echo {
    fn warn_of_fragments(&self, report: &mut Report) {
        let size = self.settings.size;
        if let Some(most) =
            host::largest_whole_datagram(self.dialer.addresses[0]).filter(|&most| most < size)
        {
            report.warn(format!(
                "datagrams of {size} bytes travel in fragments, so reassembly is measured too, and one \
                 lost fragment loses a request; use --payload-size {most} or less, or raise the MTU"
            ));
        }
    }

    /// A server of ours has a port for each core. Of a target's addresses, one will do.
    fn udp_options(&self, connection: usize) -> UdpOptions {
        let ports = &self.dialer.addresses;
        let peer = ports[if self.is_target {
            0
        } else {
            (self.plan.first_connection + connection) % ports.len()
        }];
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
