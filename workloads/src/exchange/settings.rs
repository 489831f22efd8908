//! The exchange's parameters.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use ringlab_engine::options::DURATION;
use ringlab_engine::param::{Kind, Param, Params};
use ringlab_engine::{Error, Result, Site, Trial};

use super::payload::Layout;
use super::scramble::Scramble;

/// Two teams of this size take nearly every port there is.
const MOST_PARTICIPANTS: u64 = 32_000;

/// The largest whole number of words that a UDP datagram holds.
const LARGEST_PAYLOAD: u64 = 65_504;

const PARTICIPANTS: Param =
    Param::new("participants", Kind::Count(1, MOST_PARTICIPANTS), "Sockets in each team")
        .default("64");

const PARTICIPANTS_PER_CORE: Param = Param::new(
    "participants_per_core",
    Kind::Count(1, MOST_PARTICIPANTS),
    "Sockets in each team for each core, so that the load grows with a core sweep",
)
.instead_of(&PARTICIPANTS);

const PAYLOAD_SIZE: Param = Param::new(
    "payload_size",
    Kind::Size(8, LARGEST_PAYLOAD),
    "Bytes in each datagram, a multiple of 8; latency and checksums need 24, and several hosts 32",
)
.default("256");

pub(super) const RECEIVES: Param =
    Param::new("receives", Kind::Count(1, 1_000_000_000_000_000), "Stop after this many receives")
        .default("3M")
        .instead_of(&DURATION);

pub(super) const IN_FLIGHT: Param =
    Param::new("in_flight", Kind::Count(1, 65_536), "Datagrams that each participant starts")
        .default("1");

const SCRAMBLE: Param = Param::new(
    "scramble",
    Kind::Choice(&["uniform", "original"]),
    "Spread datagrams evenly, or let them decay onto one socket in each team",
)
.default("uniform");

const COUNTER: Param = Param::new(
    "counter",
    Kind::Choice(&["batched", "each"]),
    "One add to the shared counter for each loop turn, or for each receive",
)
.default("batched");

const SOCKET_BUFFER: Param = Param::new(
    "socket_buffer",
    Kind::Size(1, (1 << 30) - 1),
    "Each socket's receive buffer, as asked of SO_RCVBUF; auto is the kernel's default",
)
.auto();

const IP_VERSION: Param = Param::new(
    "ip_version",
    Kind::Choice(&["4", "6"]),
    "Which loopback address to use, or which kind the hosts have",
)
.default("4");

pub(super) const PARAMS: &[Param] = &[
    PARTICIPANTS,
    PARTICIPANTS_PER_CORE,
    PAYLOAD_SIZE,
    RECEIVES,
    IN_FLIGHT,
    SCRAMBLE,
    COUNTER,
    SOCKET_BUFFER,
    IP_VERSION,
];

#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    pub cores: usize,
    /// A single host has both teams, and each of several has a part of one.
    pub site: Site,
    /// A team's sockets on this host.
    pub participants: usize,
    pub layout: Layout,
    /// `None` if a duration ends the window.
    pub receives: Option<u64>,
    pub in_flight: u64,
    pub count_each: bool,
    pub socket_buffer: Option<usize>,
    pub ip: IpAddr,
}

impl Settings {
    pub fn read(&Trial { params, cores, site, .. }: &Trial<'_>) -> Result<Self> {
        let size = params.required(&PAYLOAD_SIZE, Params::number)? as usize;
        if !size.is_multiple_of(8) {
            let larger = size.next_multiple_of(8);
            return Err(Error::Usage(format!(
                "--payload-size {size} is no whole number of 64-bit words; use {} or {larger}",
                larger - 8
            )));
        }
        let scramble = match params.required(&SCRAMBLE, Params::text)? {
            "original" => Scramble::Original,
            _ => Scramble::Uniform,
        };
        Ok(Self {
            cores,
            site,
            participants: participants(params, &site, cores as u64)? as usize,
            layout: Layout::new(scramble, size),
            receives: params.number(&RECEIVES),
            in_flight: params.required(&IN_FLIGHT, Params::number)?,
            count_each: params.required(&COUNTER, Params::text)? == "each",
            socket_buffer: params.number(&SOCKET_BUFFER).map(|size| size as usize),
            ip: match params.required(&IP_VERSION, Params::text)? {
                "6" => Ipv6Addr::LOCALHOST.into(),
                _ => Ipv4Addr::LOCALHOST.into(),
            },
        })
    }

    /// The datagrams that this host's participants keep under way.
    pub fn total_in_flight(&self) -> u64 {
        let teams = if self.site.group_size == 1 { 2 } else { 1 };
        teams * self.participants as u64 * self.in_flight
    }
}

/// The ranks of a host's team, and of the other one.
pub(super) fn teams(site: &Site) -> [Range<usize>; 2] {
    let (a, b) = (0..site.group_size / 2, site.group_size / 2..site.group_size);
    if a.contains(&site.rank) { [a, b] } else { [b, a] }
}

pub(super) fn team_name(site: &Site) -> &'static str {
    if site.rank < site.group_size / 2 { "A" } else { "B" }
}

/// How many of a team's `participants` are on this one of several hosts.
fn share(participants: u64, site: &Site, cores: u64) -> Result<u64> {
    let [team, _] = teams(site);
    let (hosts, nth) = (team.len() as u64, (site.rank - team.start) as u64);
    let share = participants / hosts + u64::from(nth < participants % hosts);
    if share < cores {
        return Err(Error::Usage(format!(
            "team {} has too few participants for its cores: {participants} leave {share} for a \
             host that has {cores}; raise --participants to {}, or use --participants-per-core",
            team_name(site),
            cores * site.group_size.div_ceil(2) as u64
        )));
    }
    Ok(share)
}

fn participants(params: &Params, site: &Site, cores: u64) -> Result<u64> {
    let participants = match params.number(&PARTICIPANTS_PER_CORE) {
        Some(each) => each * cores,
        None if site.group_size == 1 => params.required(&PARTICIPANTS, Params::number)?,
        None => share(params.required(&PARTICIPANTS, Params::number)?, site, cores)?,
    };
    if participants > MOST_PARTICIPANTS {
        return Err(Error::Usage(format!(
            "{cores} cores make {participants} participants, and there are ports for \
             {MOST_PARTICIPANTS}; lower --participants-per-core"
        )));
    }
    if cores > participants {
        return Err(Error::Usage(format!(
            "{cores} cores are more than the {participants} participants of a team; raise \
             --participants, or use --participants-per-core"
        )));
    }
    Ok(participants)
}
