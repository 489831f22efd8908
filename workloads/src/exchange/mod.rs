//! The two-team exchange: every socket scrambles what it receives and sends it to the other team.

mod counts;
mod hosts;
mod local;
mod metrics;
mod payload;
mod scramble;
mod settings;
mod worker;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use counts::sum;
use hosts::{HostState, HostWorker};
use local::LocalWorker;
use ringlab_engine::param::Params;
use ringlab_engine::{
    Address, Context, Info, Limits, Outcome, Report, Result, Setup, SocketId, Trial, UdpOptions,
    WarningKind, Workload,
};
use scramble::Scramble;
use settings::Settings;
use worker::ExchangeWorker;

type Cx = Context<Infallible>;

/// The address of each of this host's sockets. All are set before the first phase.
type Directory = [OnceLock<Address>];

/// With fewer datagrams in flight than this, a core spends its time waiting for the others.
const ENOUGH_PER_CORE: u64 = 16;

/// Starting this many datagrams takes a few milliseconds, and only a toy trial would notice.
const FEW_STARTS: u64 = 1024;

/// A core's buffers for one turn may take this much memory.
const BYTES_PER_TURN: usize = 8 << 20;

/// One trial of the exchange.
pub struct Exchange {
    settings: Settings,
    seed: u64,
    directory: OnceLock<Arc<Directory>>,
    /// What the kernel made of the participants' socket buffer, which is the same for all.
    socket_buffer: OnceLock<usize>,
    mode: Mode,
}

/// What this host's cores share.
enum Mode {
    OnOneHost(Arc<local::Shared>),
    AcrossHosts(Arc<HostState>),
}

impl Workload for Exchange {
    type Worker = ExchangeWorker;

    const INFO: Info = Info::new(
        "exchange",
        "Two teams of UDP sockets scramble datagrams and send them to each other",
    )
    .params(settings::PARAMS)
    .count(&settings::RECEIVES)
    .metrics(metrics::METRICS);

    const EXAMPLES: &'static [&'static str] = &[
        "ringlab run exchange --backend epoll,io_uring --cores 1,2",
        "ringlab run exchange --payload-size 64,1k --in-flight 4",
        "ringlab run exchange --uring-multishot on,off",
        "ringlab run exchange --hosts lab-1,lab-2",
    ];

    const SPANS_HOSTS: bool = true;

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let settings = Settings::read(trial)?;
        let mode = if trial.site.group_size == 1 {
            Mode::OnOneHost(Arc::default())
        } else {
            hosts::check(&settings)?;
            Mode::AcrossHosts(Arc::new(HostState::new(trial)))
        };
        let (directory, socket_buffer) = Default::default();
        Ok(Self { settings, seed: trial.seed, directory, socket_buffer, mode })
    }

    fn limits(&self) -> Limits {
        let Settings { cores, site, participants, layout, .. } = self.settings;
        let own = self.settings.total_in_flight() as usize;
        let all = own * site.group_size;
        // Datagrams pile up at a core that falls behind, so it needs room for more than its share.
        let share = if layout.scramble == Scramble::Original { all } else { 4 * own / cores };
        let most = (BYTES_PER_TURN / layout.size).min(16_384);
        let mut limits = Limits::default();
        limits.sockets = 2 * participants;
        limits.datagram_size = layout.size;
        limits.datagrams_per_turn = share.max(255).min(all).min(most);
        if let Mode::AcrossHosts(_) = self.mode {
            hosts::adjust_limits(&self.settings, &mut limits);
        }
        limits
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<ExchangeWorker> {
        Ok(match &self.mode {
            Mode::OnOneHost(shared) => {
                ExchangeWorker::OnOneHost(LocalWorker::new(self, shared, setup)?)
            }
            Mode::AcrossHosts(host) => {
                ExchangeWorker::AcrossHosts(HostWorker::new(self, host, setup)?.into())
            }
        })
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        let is_needed = self.settings.site.group_size > 1;
        self.directory()
            .iter()
            .filter(|_| is_needed)
            .filter_map(|own| Some((*own.get()?).into()))
            .collect()
    }

    fn report(&self, workers: &[ExchangeWorker], outcome: &Outcome, report: &mut Report) {
        let receives = outcome.operations;
        let cores = &workers.iter().map(ExchangeWorker::counts).collect::<Vec<_>>();
        let busiest = cores.iter().flat_map(|core| &core.by_socket).max();
        let is_checked = self.settings.layout.is_stamped();
        report.set(&metrics::RATE, outcome.rate());
        report.set(&metrics::RECEIVES, receives);
        report.set_ratio(&metrics::BUSIEST, *busiest.unwrap_or(&0) as f64, receives as f64);
        report.set(&metrics::SENT, sum(cores, |core| core.sent - core.refused));
        report.set(&metrics::RECEIVED, sum(cores, |core| core.received));
        report.set(&metrics::DROPPED, sum(cores, |core| core.dropped));
        report.set(&metrics::CORRUPT, is_checked.then(|| sum(cores, |core| core.corrupt)));
        if let Some(cause) = cores.iter().find_map(|core| core.failure.as_ref()) {
            let suspect = match self.mode {
                Mode::OnOneHost(_) => "else sends to or filters loopback's UDP ports",
                Mode::AcrossHosts(_) => "filters or alters UDP between the hosts",
            };
            report.fail(format!("{cause}; check what {suspect}"));
        }
        if let Mode::OnOneHost(_) = self.mode {
            local::report(cores, report);
            report.set_effective("participants", self.settings.participants);
        } else {
            let workers: Vec<_> = workers.iter().filter_map(ExchangeWorker::across_hosts).collect();
            hosts::report(&workers, report);
        }
        let late_starts = sum(cores, |core| core.late_starts);
        if late_starts > (receives / 50).max(FEW_STARTS) {
            report.warn_as(WarningKind::ShortWarmup, format!(
                "the load was still starting: {late_starts} datagrams had yet to be sent as the \
                 window opened, which lowers the rate; use a longer --warmup"
            ));
        }
        report.set_effective("socket_buffer_bytes", self.socket_buffer.get().copied());
        self.warn_of_settings(report);
    }

    fn conclude(point: &Params, parts: &[Report], report: &mut Report) {
        hosts::conclude(point, parts, report);
    }
}

impl Exchange {
    /// Made on first use, as checking a plan has to be cheap.
    fn directory(&self) -> &Arc<Directory> {
        self.directory.get_or_init(|| vec![OnceLock::new(); self.limits().sockets].into())
    }

    /// Opens the socket that has this index in the directory. A core's first is a participant's.
    fn open(&self, setup: &mut Setup<'_>, index: usize, buffer: Option<usize>) -> Result<SocketId> {
        let ip = self.settings.site.address.unwrap_or(self.settings.ip);
        let mut options = UdpOptions::new(SocketAddr::new(ip, 0));
        options.receive_buffer = buffer;
        let socket = setup.open_udp(&options)?;
        self.directory()[index].get_or_init(|| socket.address.into());
        self.socket_buffer.get_or_init(|| socket.receive_buffer);
        Ok(socket.id)
    }

    fn warn_of_settings(&self, report: &mut Report) {
        let Settings { cores, layout, socket_buffer, .. } = self.settings;
        let in_flight = self.settings.total_in_flight();
        if in_flight < ENOUGH_PER_CORE * cores as u64 {
            report.warn_as(WarningKind::Configuration, format!(
                "{in_flight} datagrams in flight are under {ENOUGH_PER_CORE} for each core, too few \
                 to keep it busy; raise --participants or --in-flight"
            ));
        }
        if layout.scramble == Scramble::Original && cores > 1 {
            report.warn_as(
                WarningKind::Configuration,
                "--scramble original soon sends everything to one socket in each team, so at most \
                 two cores have work",
            );
        }
        // Linux doubles what it grants.
        let granted = self.socket_buffer.get().map(|size| size / 2);
        if let Some((asked, got)) = socket_buffer.zip(granted).filter(|(asked, got)| got < asked) {
            let message = format!(
                "--socket-buffer {asked} was capped at {got} bytes; raise net.core.rmem_max"
            );
            report.warn_as(WarningKind::OptionIneffective, message);
        }
    }
}
