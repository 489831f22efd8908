//! A trial on several hosts, each with its own clock, which hear of each other's counters late.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex};

use super::network::{World, lock};
use super::{Faults, START, Side, Traffic};
use crate::param::Params;
use crate::{Announcement, Entry, Nanos, PeerCounters, Report, Result, Workload};

/// One simulated host.
#[derive(Debug, Clone, Copy, Default)]
pub struct Host {
    /// Its cores, whatever the point says.
    pub cores: usize,
    /// How far its clock is ahead.
    pub clock: Nanos,
    /// How late it starts.
    pub lag: Nanos,
    /// How long sums of peer counters take to reach it.
    pub tally_delay: Nanos,
}

/// Hosts, and what their network does to them.
#[derive(Debug, Clone, Default)]
pub struct Cluster {
    /// They have the addresses 10.0.0.1, 10.0.0.2 and so on.
    pub hosts: Vec<Host>,
    /// What goes wrong.
    pub faults: Faults,
    /// Strangers' datagrams. Each goes to any socket, at its time from the start of the warm-up.
    pub strangers: BTreeMap<Nanos, Vec<u8>>,
}

/// What came of [`run_hosts`].
#[derive(Debug, Clone)]
pub struct ClusterRun {
    /// The report of the whole trial.
    pub report: Report,
    /// Each host's own.
    pub parts: Vec<Report>,
    /// What became of the hosts' datagrams of the longest size that the workload has.
    pub traffic: Traffic,
    /// The first datagrams that the hosts sent.
    pub samples: Vec<Vec<u8>>,
    /// When the last core stopped, from the start of the warm-up.
    pub lasted: Nanos,
    /// How often a host's peer counters changed.
    pub tallies: u64,
}

pub(super) fn address(host: usize) -> IpAddr {
    Ipv4Addr::from_bits(0x0a00_0001 + host as u32).into()
}

/// Runs one trial of a workload that [spans hosts](Workload::SPANS_HOSTS), on two or more.
pub fn run_hosts<W: Workload>(point: &Params, seed: u64, cluster: &Cluster) -> Result<ClusterRun> {
    let (entry, hosts) = (Entry::of::<W>(), &cluster.hosts);
    let all_sites = entry.sites(point, &(0..hosts.len()).map(address).collect::<Vec<_>>())?;
    let world = Arc::new(Mutex::new(World::new(cluster.faults, seed)));
    let side = |(&site, &host)| Side::<W>::new(point, site, Some(host), seed, &[], &world);
    let mut sides = all_sites.iter().zip(hosts).map(side).collect::<Result<Vec<_>>>()?;
    let announce = |side: &Side<W>| Announcement::new(side.workload.addresses(), side.cores.len());
    let peers: Vec<_> = sides.iter().map(announce).collect();
    for side in &sides {
        side.peer_group.set_peers(peers.clone());
    }
    lock(&world).counted_length = Some(sides[0].workload.limits().datagram_size);

    let mut strangers = cluster.strangers.iter().peekable();
    let mut told = vec![PeerCounters::default(); hosts.len()];
    // Each sum that there has been with its time, and how many of them each host has heard.
    let (mut sums, mut heard) = (Vec::<(Nanos, PeerCounters)>::new(), vec![0; hosts.len()]);
    loop {
        let mut locked = lock(&world);
        let turn = |(host, side): (usize, &Side<W>)| Some((side.next_turn(&locked)?, host));
        let Some(((now, core), host)) = sides.iter().enumerate().filter_map(turn).min() else {
            break;
        };
        if let Some((at, bytes)) = strangers.next_if(|&(at, _)| START + at <= now) {
            locked.now = START + at;
            locked.send_as_stranger(bytes);
            continue;
        }
        locked.now = now;
        drop(locked);

        let side = &mut sides[host];
        let has_come = |(sent, _): &&(Nanos, PeerCounters)| sent + hosts[host].tally_delay <= now;
        while let Some(&(_, sum)) = sums.get(heard[host]).filter(has_come) {
            side.peer_group.set_sums(sum);
            heard[host] += 1;
        }
        side.cores[core].turn(now)?;
        side.watch(now + hosts[host].clock)?;
        if std::mem::replace(&mut told[host], side.peer_group.own().0) != told[host] {
            sums.push((now, std::array::from_fn(|index| told.iter().map(|own| own[index]).sum())));
        }
    }

    let reports: Vec<_> =
        all_sites.into_iter().zip(sides.into_iter().map(Side::into_report)).collect();
    let mut world = lock(&world);
    Ok(ClusterRun {
        report: entry.combine(point, &reports),
        parts: reports.into_iter().map(|(_, report)| report).collect(),
        traffic: world.traffic,
        samples: std::mem::take(&mut world.samples),
        lasted: world.now - START,
        tallies: sums.len() as u64,
    })
}
