//! Who plays where, as every host works it out from the addresses that all have published.
//!
//! A host publishes its participants' sockets, each core's socket for probes, and last its card.
//! The card has the form of an address in the discard prefix `100::/64`, and is never sent to: its
//! port is the number of cores, and its low 64 bits are drawn anew for each trial.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::ops::Range;

use ringlab_engine::{Address, Site};
use sha2::{Digest, Sha256};

/// The places of a host's team, and of the other one.
pub(super) fn teams(site: &Site) -> [Range<usize>; 2] {
    let (a, b) = (0..site.group_size / 2, site.group_size / 2..site.group_size);
    if a.contains(&site.rank) { [a, b] } else { [b, a] }
}

pub(super) fn team_name(site: &Site) -> &'static str {
    if site.rank < site.group_size / 2 { "A" } else { "B" }
}

/// Its chance doesn't come from the seed, as a rerun must not take this trial's datagrams for its own.
pub(super) fn card(cores: usize) -> SocketAddr {
    let chance = u128::from(RandomState::new().hash_one(()));
    SocketAddr::new(IpAddr::V6(Ipv6Addr::from_bits((0x100 << 112) | chance)), cores as u16)
}

/// A host's participants, and its cores' sockets for probes.
fn sockets(published: &[SocketAddr]) -> (&[SocketAddr], &[SocketAddr]) {
    let (card, sockets) = published.split_last().expect("every host publishes a card");
    sockets.split_at(sockets.len() - usize::from(card.port()))
}

/// A participant of the other team.
pub(super) struct Opponent {
    pub address: Address,
    /// Its core, among those of its team.
    pub core: u32,
}

/// A core of the other team.
pub(super) struct OtherCore {
    pub probes: Address,
    pub host: usize,
}

#[derive(Default)]
pub(super) struct Roster {
    /// What marks this trial's datagrams.
    pub tag: u32,
    pub team: Range<usize>,
    pub team_size: usize,
    /// The number of this host's first core, among those of its team.
    pub first_core: usize,
    pub opponents: Vec<Opponent>,
    pub other_cores: Vec<OtherCore>,
}

impl Roster {
    pub fn new(site: &Site, published: &[Vec<SocketAddr>]) -> Self {
        let [team, others] = teams(site);
        let cards: Vec<_> = published.iter().map(|own| own.last()).collect();
        let digest = Sha256::digest(format!("{cards:?}"));
        let count = |hosts: Range<usize>| {
            let hosts = published[hosts].iter().map(|own| sockets(own));
            hosts.fold((0, 0), |sum, own| (sum.0 + own.0.len(), sum.1 + own.1.len()))
        };
        let mut roster = Self {
            // Never 0, which is what a stranger most likely sends.
            tag: u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]).max(1),
            team_size: count(team.clone()).0,
            first_core: count(team.start..site.rank).1,
            team,
            ..Self::default()
        };
        for host in others {
            let ((participants, probes), first) =
                (sockets(&published[host]), roster.other_cores.len());
            roster.opponents.extend(participants.iter().enumerate().map(|(member, &address)| {
                Opponent { address: address.into(), core: (first + member % probes.len()) as u32 }
            }));
            let core = |&probes: &SocketAddr| OtherCore { probes: probes.into(), host };
            roster.other_cores.extend(probes.iter().map(core));
        }
        roster
    }
}
