//! Echo: a load generator sends requests, and checks that the same bytes come back.

mod generator;
mod pattern;
mod server;
mod settings;
mod udp;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use generator::Generator;
use pattern::{HEADER_SIZE, Pattern};
use ringlab_engine::metric::{Better, Merge, Metric, Unit};
use ringlab_engine::param::Params;
use ringlab_engine::{
    Client, GeneratorHooks, Info, Limits, Outcome, Report, Result, Setup, Trial, UdpOptions,
    WarningKind, Workload, host,
};
pub use server::EchoServer;
use settings::Settings;
use udp::Datagrams;

use crate::client::pipelines::{Dialer, any_port, explain};
use crate::client::{self, Plan, RequestId, accounts, plan};
use crate::lists::joined;

const BYTE_RATE: Metric =
    Metric::new("bytes_per_s", "both ways", Unit::BytesPerS, Better::Higher).merged(Merge::Rate);

const STALE: Metric =
    Metric::new("stale_replies", "stale replies", Unit::Count, Better::Neither).merged(Merge::Sum);

/// Few, as the kernel gets a turn's datagrams at its end, and their lag is measured before that.
const UDP_BURST: usize = 32;

const METRICS: &[Metric] = joined![
    &[accounts::OK_RATE, accounts::OFFERED, accounts::OK],
    accounts::FATES,
    &[BYTE_RATE, accounts::MISMATCHED, accounts::LATE_REPLIES],
    accounts::STEADINESS,
    &[STALE],
];

/// The load generator of echo.
pub struct Echo {
    settings: Settings,
    plan: Plan,
    dialer: Dialer,
    nonce: u64,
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
        let (settings, dialer) = (Settings::read(trial.params)?, Dialer::of(trial)?);
        let ip = dialer.addresses.first().map_or(trial.ip(), SocketAddr::ip);
        settings.check_size(ip)?;
        let plan = Plan::new(settings.load, trial);
        Ok(Self {
            settings: Settings { load: plan.settings, ..settings },
            plan,
            nonce: RandomState::new().hash_one(()),
            may_leave_host: dialer.target.is_some() || trial.site.address.is_some(),
            dialer,
            unreachable: Arc::default(),
        })
    }

    fn limits(&self) -> Limits {
        let (Settings { load, size, is_tcp }, cores) = (self.settings, self.plan.cores);
        if is_tcp {
            load.tcp_client_limits(size, cores)
        } else {
            self.settings.udp_client_limits(cores)
        }
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Generator> {
        let core = setup.core();
        let mut rng = fastrand::Rng::with_seed(!self.plan.seed ^ core as u64);
        let pattern = Pattern::new(self.settings.size, self.nonce, &mut rng);
        if self.settings.is_tcp {
            return Ok(Generator::Tcp(Box::new(self.dialer.worker(&self.plan, pattern, setup)?)));
        }
        let target = self.dialer.target.as_ref().map(|_| {
            let probe = pattern.show(RequestId::default(), 0, |name, rest| [name, rest].concat());
            self.dialer.choose_for_udp(&probe)
        });
        let open = |connection| Ok(setup.open_udp(&self.udp_options(connection, target))?.id);
        Ok(Generator::Udp(Box::new(Datagrams {
            load: self.plan.load(core, UDP_BURST)?,
            pattern,
            sockets: self.plan.connections_of(core).map(open).collect::<Result<_>>()?,
            unreachable: Arc::clone(&self.unreachable),
            has_had_reply: false,
            dropped: 0,
            stale: 0,
        })))
    }

    fn report(&self, generators: &[Generator], outcome: &Outcome, report: &mut Report) {
        if let Some(error) = self.unreachable.get() {
            report.fail(explain(self.dialer.server(), error));
        }
        self.plan.report(generators.iter().map(Generator::load), outcome, report);
        report.set(&BYTE_RATE, outcome.rate().map(|rate| 2.0 * rate * self.settings.size as f64));
        if let dropped @ 1.. = generators.iter().map(Generator::dropped).sum::<u64>() {
            report.warn_as(WarningKind::Drops, format!(
                "the generator's own sockets dropped {dropped} replies, which count as timeouts; \
                 raise net.core.rmem_max or --client-cores"
            ));
        }
        self.report_stale(generators.iter().map(Generator::stale).sum(), report);
        self.dialer.report(report);
        if !self.settings.is_tcp && self.may_leave_host {
            self.warn_of_fragments(report);
        }
    }

    fn conclude(point: &Params, _: &[Report], report: &mut Report) {
        accounts::conclude(&Settings::read(point).expect("the generators ran it").load, report);
    }
}

impl Client for Echo {
    type Server = EchoServer;

    const HOOKS: GeneratorHooks = client::HOOKS;

    fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {
        plan::judge(report, client, server);
    }
}

impl Echo {
    fn report_stale(&self, stale: u64, report: &mut Report) {
        report.set(&STALE, stale);
        if stale == 0 {
            return;
        }
        let is_none = |metric| report.count(&metric) == Some(0);
        // Without a whole header, what a server has garbled may pass for stale.
        if self.settings.size < HEADER_SIZE
            && is_none(accounts::OK)
            && is_none(accounts::LATE_REPLIES)
        {
            report.fail(
                "every reply was a mismatch: none named a request of this trial; check that the \
                 server sends back what it gets",
            );
        } else {
            report.warn_as(WarningKind::ShortWarmup, format!(
                "{stale} replies to an earlier trial arrived, so the server was still busy with \
                 that one; use --settle"
            ));
        }
    }

    fn warn_of_fragments(&self, report: &mut Report) {
        let size = self.settings.size;
        if let Some(most) =
            host::largest_whole_datagram(self.dialer.server()).filter(|&most| most < size)
        {
            report.warn_as(WarningKind::Configuration, format!(
                "datagrams of {size} bytes travel in fragments, so reassembly is measured too, and one \
                 lost fragment loses a request; use --payload-size {most} or less, or raise the MTU"
            ));
        }
    }

    /// A server of ours has a port for each core.
    fn udp_options(&self, connection: usize, target: Option<SocketAddr>) -> UdpOptions {
        let ports = &self.dialer.addresses;
        let peer = target.unwrap_or(ports[(self.plan.first_connection + connection) % ports.len()]);
        let mut options = UdpOptions::new(any_port(peer));
        (options.peer, options.receive_buffer) =
            (Some(peer), Some(self.settings.client_socket_buffer()));
        options
    }
}
