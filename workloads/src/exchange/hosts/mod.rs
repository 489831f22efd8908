//! The exchange across hosts, where nothing is shared and the wire loses datagrams unseen.

mod gaps;
mod player;
mod probes;
mod roster;
mod stamp;
mod steward;
mod verdict;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(super) use player::Player;
use ringlab_engine::{
    Context, Error, Limits, Report, Result, Setup, Site, Trial, UdpOptions, UdpSocketInfo,
    histogram,
};
use roster::Roster;
use steward::Board;
pub(super) use verdict::conclude;

use super::books;
use super::scramble::{Scramble, Word};
use super::settings::Settings;

type Cx = Context<Infallible>;

/// A stamp has 16 bits for its sender.
const MOST_CORES_IN_TEAM: usize = 65_535;

/// How many of a team's `participants` are on this host.
pub(super) fn share(participants: u64, site: &Site, cores: u64) -> Result<u64> {
    let [team, _] = roster::teams(site);
    let (hosts, place) = (team.len() as u64, (site.rank - team.start) as u64);
    let share = participants / hosts + u64::from(place < participants % hosts);
    if share < cores {
        return Err(Error::Usage(format!(
            "team {} has too few participants for its cores: {participants} leave {share} for a \
             host that has {cores}; raise --participants to {}, or use --participants-per-core",
            roster::team_name(site),
            cores * site.group_size.div_ceil(2) as u64
        )));
    }
    Ok(share)
}

/// One host's part of a trial.
pub(super) struct Host {
    settings: Settings,
    site: Site,
    seed: u64,
    /// The participants' sockets, and then each core's for probes.
    sockets: Box<[OnceLock<UdpSocketInfo>]>,
    roster: OnceLock<Arc<Roster>>,
    board: Board,
}

impl Host {
    pub fn new(settings: Settings, trial: &Trial<'_>) -> Result<Self> {
        let Trial { site, seed, cores, .. } = *trial;
        check(&settings, &site).map_err(Error::Usage)?;
        Ok(Self {
            settings,
            site,
            seed,
            sockets: (0..settings.participants + cores).map(|_| OnceLock::new()).collect(),
            roster: OnceLock::new(),
            board: Board::new(Arc::clone(trial.peer_group), site.group_size, cores),
        })
    }

    /// Probes are events too, so the engine's patience is only for a core that is stuck.
    pub fn limits(&self, usual: Limits) -> Limits {
        let patience = Duration::from_nanos(steward::LONGEST_WAIT + steward::SILENCE);
        let datagrams_per_turn = usual.datagrams_per_turn.max(player::PROBES_PER_POLL);
        let mut limits = usual;
        limits.sockets = self.sockets.len();
        limits.datagrams_per_turn = datagrams_per_turn;
        limits.patience = Some(patience);
        limits
    }

    /// Participant *i* of a host lives on its core *i* mod `cores`.
    pub fn player(self: &Arc<Self>, setup: &mut Setup<'_>) -> Result<Player> {
        let Settings { cores, participants, socket_buffer, .. } = self.settings;
        let (core, plain) = (setup.core(), UdpOptions::new(SocketAddr::new(self.site.ip(), 0)));
        let mut open = |place: usize, receive_buffer| {
            let mut options = plain;
            options.receive_buffer = receive_buffer;
            setup.open_udp(&options).map(|socket| self.sockets[place].get_or_init(|| socket).id)
        };
        let own = (core..participants).step_by(cores).map(|member| open(member, socket_buffer));
        let own = own.collect::<Result<_>>()?;
        let probe_socket = open(participants + core, None)?;

        let salt = fastrand::Rng::with_seed(((self.site.rank as u64) << 32) | core as u64).u64(..);
        let entropy = fastrand::Rng::with_seed(self.seed ^ salt);
        Ok(Player::new(Arc::clone(self), core, own, probe_socket, entropy))
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.sockets.iter().filter_map(OnceLock::get).map(|socket| socket.address).collect()
    }

    /// What the kernel made of a participant's buffer.
    pub fn socket_buffer(&self) -> Option<usize> {
        self.sockets[0].get().map(|socket| socket.receive_buffer)
    }

    /// From the first phase on.
    fn roster(&self) -> &Arc<Roster> {
        let published = self.board.peer_group().peers();
        self.roster.get_or_init(|| Arc::new(Roster::new(&self.site, published)))
    }

    /// Reports what one host can know. The rest is for [`conclude`].
    pub fn report(&self, players: &[&Player], report: &mut Report) {
        let sum = |count: fn(&Player) -> u64| players.iter().map(|own| count(own)).sum::<u64>();
        let mut books = books::Books::sum(players.iter().map(|player| &player.books));
        books.sent -= sum(|player| player.counts.refused);
        books.report_counts(true, report);
        report.set(&books::REPLACED, sum(|player| player.counts.replaced));
        report.set(&books::LATE, sum(|player| player.counts.late));
        report.set(&books::DUPLICATES, sum(|player| player.counts.duplicates));
        report.set(&books::STRANGERS, sum(|player| player.counts.strangers));
        report.set(&books::PROBES, sum(|player| player.counts.probes));

        let mut round_trips = histogram::empty(3);
        for player in players {
            round_trips.add(&player.round_trips).expect("all histograms have the same bounds");
        }
        report.set_histogram(books::ROUND_TRIP, &round_trips, books::METRICS);
        report.set_effective("participants", self.roster().team_size);
        report.set_effective("team", roster::team_name(&self.site));
        report.set_effective("sockets", self.settings.participants);

        if let Some(cause) = &books.spoilt {
            report.fail(format!("{cause}; check what filters or alters UDP between the hosts"));
        }
        let steward = players[0].steward.as_ref().expect("the first core has it");
        verdict::attach_findings(self.settings.participants, &steward.silences, report);
        if players.iter().any(|player| player.drain.was_left_waiting()) {
            report.fail(format!(
                "not all hosts had stopped sending {:?} after the window; check that none hangs",
                Duration::from_nanos(steward::LONGEST_WAIT)
            ));
        }
    }
}

fn check(settings: &Settings, site: &Site) -> std::result::Result<(), String> {
    let (payload, smallest) = (settings.layout.size, stamp::SIZE + size_of::<Word>());
    let (ip, [team, _]) = (site.ip(), roster::teams(site));
    if settings.layout.scramble == Scramble::Original {
        Err("--scramble original leaves no room for the stamp by which losses between hosts are \
             found; use uniform, or one host"
            .to_owned())
    } else if payload < smallest {
        Err(format!(
            "--payload-size {payload} is too small for the stamp that datagrams carry between \
             hosts; use at least {smallest}"
        ))
    } else if settings.count_each {
        Err("--counter each is about a counter in shared memory, which hosts don't have; leave \
             it out"
            .to_owned())
    } else if ip.is_ipv6() != settings.ip.is_ipv6() {
        let (is, asked) = if ip.is_ipv6() { (6, 4) } else { (4, 6) };
        Err(format!(
            "--ip-version is {asked}, and a host has the IPv{is} address {ip}; use --ip-version \
             {is}, or give each host an IPv{asked} address as NAME=ADDRESS"
        ))
    } else if team.len() * settings.cores > MOST_CORES_IN_TEAM {
        Err(format!("a team can have {MOST_CORES_IN_TEAM} cores; use fewer hosts or --cores"))
    } else {
        Ok(())
    }
}
