//! Which participant is on which host and core, as every host derives it from the announcements.
//!
//! A host's addresses are its participants' sockets, and then each core's socket for probes.

use std::net::SocketAddr;
use std::ops::Range;

use ringlab_engine::{Address, Announcement, Site};

use crate::exchange::settings::teams;

/// A host's participants, and its cores' sockets for probes.
fn sockets(host: &Announcement) -> (&[SocketAddr], &[SocketAddr]) {
    host.addresses.split_at(host.addresses.len() - host.cores)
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
    pub fn new(site: &Site, peers: &[Announcement]) -> Self {
        let [team, others] = teams(site);
        let nonces = peers.iter().fold(0, |all, host| all ^ host.nonce);
        let mut roster = Self {
            // Never 0, which is what a stranger most likely sends.
            tag: (nonces as u32).max(1),
            team_size: peers[team.clone()].iter().map(|host| sockets(host).0.len()).sum(),
            first_core: peers[team.start..site.rank].iter().map(|host| host.cores).sum(),
            team,
            ..Self::default()
        };
        for host in others {
            let ((participants, probes), first) = (sockets(&peers[host]), roster.other_cores.len());
            roster.opponents.extend(participants.iter().enumerate().map(|(member, &address)| {
                Opponent { address: address.into(), core: (first + member % probes.len()) as u32 }
            }));
            let core = |&probes: &SocketAddr| OtherCore { probes: probes.into(), host };
            roster.other_cores.extend(probes.iter().map(core));
        }
        roster
    }
}
