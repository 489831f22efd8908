//! The two-team exchange: every socket scrambles what it receives and sends it to the other team.

mod books;
mod drain;
mod hosts;
mod payload;
mod player;
mod scramble;
mod seat;
mod settings;
mod tally;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use books::Books;
use drain::{Drain, Ledger};
use player::{Directory, Participant, Player};
use ringlab_engine::param::Params;
use ringlab_engine::{
    Info, Limits, Outcome, Report, Result, Setup, Trial, UdpOptions, WarningKind, Workload,
};
use scramble::Scramble;
use seat::Seat;
use settings::Settings;
use tally::{Counter, Tally};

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
    counter: Arc<Counter>,
    ledger: Arc<Ledger>,
    /// What the kernel made of the socket buffer, which is the same for all.
    socket_buffer: OnceLock<usize>,
    /// If there are several hosts, this one's part, in place of all that cores share above.
    host: Option<Arc<hosts::Host>>,
}

impl Workload for Exchange {
    type Worker = Seat;

    const INFO: Info = Info::new(
        "exchange",
        "Two teams of UDP sockets scramble datagrams and send them to each other",
    )
    .params(settings::PARAMS)
    .count(&settings::RECEIVES)
    .metrics(books::METRICS);

    const EXAMPLES: &'static [&'static str] = &[
        "ringlab run exchange --backend epoll,io_uring --cores 1,2",
        "ringlab run exchange --payload-size 64,1k --in-flight 4",
        "ringlab run exchange --uring-multishot on,off",
        "ringlab run exchange --hosts lab-1,lab-2",
    ];

    const SPANS_HOSTS: bool = true;

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let settings = Settings::read(trial)?;
        let host = (settings.hosts > 1).then(|| hosts::Host::new(settings, trial).map(Arc::new));
        Ok(Self {
            settings,
            host: host.transpose()?,
            seed: trial.seed,
            directory: OnceLock::new(),
            counter: Arc::default(),
            ledger: Arc::default(),
            socket_buffer: OnceLock::new(),
        })
    }

    fn limits(&self) -> Limits {
        let Settings { cores, hosts, participants, layout, .. } = self.settings;
        let own = self.settings.total_in_flight() as usize;
        let all = own * hosts;
        // Datagrams pile up at a core that falls behind, so it needs room for more than its share.
        let share = if layout.scramble == Scramble::Original { all } else { 4 * own / cores };
        let most = (BYTES_PER_TURN / layout.size).min(16_384);
        let mut limits = Limits::default();
        limits.sockets = 2 * participants;
        limits.datagram_size = layout.size;
        limits.datagrams_per_turn = share.max(255).min(all).min(most);
        self.host.as_ref().map_or(limits, |host| host.limits(limits))
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Seat> {
        match &self.host {
            None => self.player(setup).map(Seat::OnOneHost),
            Some(host) => host.player(setup).map(|player| Seat::AcrossHosts(Box::new(player))),
        }
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        self.host.as_ref().map(|host| host.addresses()).unwrap_or_default()
    }

    fn report(&self, seats: &[Seat], outcome: &Outcome, report: &mut Report) {
        let receives = outcome.operations;
        let busiest = seats.iter().flat_map(Seat::receives_by_socket).max();
        report.set(&books::RATE, outcome.rate());
        report.set(&books::RECEIVES, receives);
        report.set_ratio(&books::BUSIEST, *busiest.unwrap_or(&0) as f64, receives as f64);
        if let Some(host) = &self.host {
            host.report(&seats.iter().filter_map(Seat::across_hosts).collect::<Vec<_>>(), report);
        } else {
            let books = Books::sum(seats.iter().map(Seat::books));
            let replaced = seats.iter().filter_map(Seat::on_one_host).map(Player::replaced).sum();
            books.report(self.settings.layout.is_stamped(), replaced, report);
            if receives == 0 {
                report.fail(books::NOTHING_RECEIVED);
            }
            report.set_effective("participants", self.settings.participants);
        }
        let late_starts: u64 = seats.iter().map(Seat::late_starts).sum();
        if late_starts > (receives / 50).max(FEW_STARTS) {
            report.warn_as(WarningKind::ShortWarmup, format!(
                "the load was still starting: {late_starts} datagrams had yet to be sent as the \
                 window opened, which lowers the rate; use a longer --warmup"
            ));
        }
        report.set_effective("socket_buffer_bytes", self.socket_buffer());
        self.warn_of_settings(report);
    }

    fn conclude(point: &Params, parts: &[Report], report: &mut Report) {
        hosts::conclude(point, parts, report);
    }
}

impl Exchange {
    /// One core of a trial on one host.
    fn player(&self, setup: &mut Setup<'_>) -> Result<Player> {
        let Settings { cores, participants: team_size, layout, .. } = self.settings;
        let directory =
            self.directory.get_or_init(|| (0..2 * team_size).map(|_| OnceLock::new()).collect());
        let mut options = UdpOptions::new(SocketAddr::new(self.settings.ip, 0));
        options.receive_buffer = self.settings.socket_buffer;

        let (mut participants, mut sockets) = (Vec::new(), Vec::new());
        let mut seeds = fastrand::Rng::with_seed(self.seed);
        for (place, address) in directory.iter().enumerate() {
            // Drawn for every place, so that a socket's payloads don't depend on the cores.
            let entropy = seeds.fork();
            // Team B is one core further on, so that the two sockets 0 are on different cores.
            let (team, member) = (place / team_size, place % team_size);
            if (member + team) % cores == setup.core() {
                let socket = setup.open_udp(&options)?;
                address.get_or_init(|| socket.address.into());
                self.socket_buffer.get_or_init(|| socket.receive_buffer);
                let (opponents, owed) = ((1 - team) * team_size, self.settings.in_flight);
                participants.push(Participant { opponents, entropy, owed });
                sockets.push(socket.id);
            }
        }
        let batch = if self.settings.count_each { 1 } else { self.limits().datagrams_per_turn };
        Ok(Player {
            layout,
            team_size,
            directory: Arc::clone(directory),
            participants,
            tally: Tally::new(
                Arc::clone(&self.counter),
                self.settings.receives,
                batch,
                sockets.len(),
            ),
            debtors: sockets.into(),
            late_starts: 0,
            fresh: vec![0; layout.size],
            drain: Drain::new(Arc::clone(&self.ledger), cores),
            draining: false,
            books: Books::default(),
        })
    }

    fn socket_buffer(&self) -> Option<usize> {
        self.host.as_ref().map_or(self.socket_buffer.get().copied(), |host| host.socket_buffer())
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
        if let Some((asked, got)) = socket_buffer.zip(self.socket_buffer())
            && got / 2 < asked
        {
            report.warn_as(
                WarningKind::OptionIneffective,
                format!(
                    "--socket-buffer {asked} was capped at {} bytes; raise net.core.rmem_max",
                    got / 2
                ),
            );
        }
    }
}
