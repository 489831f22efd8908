//! `ringlab doctor --hosts`: each host's own diagnosis, and the network between them.

use std::hash::Hash;
use std::net::IpAddr;

use indexmap::IndexMap;
use ringlab_engine::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::probe::{self, Ports, Reachability};
use super::{Finding, Verdict, nic, section};
use crate::model::Host;
use crate::text::{counted, printable};

const OPEN_PORTS: &str = "check the routes both ways, and let the hosts reach each other's \
    ephemeral ports (net.ipv4.ip_local_port_range) through every firewall";
const ONE_MTU: &str = "give the hosts and the switches between them one MTU";

/// A node's part in checking the network.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NetworkCheck {
    /// Answer probes, as the host of this name and address. The reply is a [`Listener`].
    Listen(String, IpAddr),
    /// Probe these hosts from that address. The reply is a [`Reachability`] for each.
    Probe(IpAddr, Vec<Ports>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Listener {
    /// There are none if it could not listen, and then the finding says why.
    ports: Option<Ports>,
    finding: Finding,
}

impl NetworkCheck {
    pub(crate) fn probes_of(listeners: &[Listener], from: usize, address: IpAddr) -> Self {
        Self::Probe(address, targets(listeners, from).map(|(_, ports)| ports).collect())
    }

    /// Runs in the node.
    pub(crate) fn run(self) -> Result<Value> {
        Ok(match self {
            Self::Listen(host, address) => json!(match probe::listen(address) {
                Ok(ports) => Listener { ports: Some(ports), finding: nic::check(&host, address) },
                Err(error) => {
                    let remedy = "give an address of the host's own, as NAME=ADDRESS";
                    let detail = format!("could not listen on {address}: {error}; {remedy}");
                    Listener { ports: None, finding: Finding::new(Verdict::Fails, &host, &detail) }
                }
            }),
            Self::Probe(own, others) => json!(probe::all(own, &others).map_err(|error| {
                Error::Failed(format!("could not start a thread: {error}; raise ulimit -u"))
            })?),
        })
    }
}

/// Each host that listens probes each other one.
fn targets(listeners: &[Listener], from: usize) -> impl Iterator<Item = (usize, Ports)> {
    let listening = listeners.iter().enumerate().filter_map(|(to, own)| Some((to, own.ports?)));
    listening.filter(move |&(to, _)| to != from && listeners[from].ports.is_some())
}

/// Each host's diagnosis, with equal ones shown once.
pub(crate) fn diagnoses(hosts: &[Host], diagnoses: &[String]) -> String {
    let parts = grouped(diagnoses.iter().zip(0..)).into_iter().map(|(diagnosis, group)| {
        let title = format!("On {}", Host::spell(hosts, group));
        let lines = [&*title].into_iter().chain(diagnosis.lines());
        lines.map(|line| printable(line).into_owned() + "\n").collect::<String>()
    });
    parts.collect::<Vec<_>>().join("\n")
}

/// The findings on the network, and whether any is a failure. `advice` has names and details.
pub(crate) fn network(
    hosts: &[Host],
    listeners: &[Listener],
    replies: &[Vec<Reachability>],
    advice: &[(&str, Option<String>)],
) -> (String, bool) {
    let mut probes = Vec::new();
    for (from, replies) in replies.iter().enumerate() {
        probes.extend(targets(listeners, from).zip(replies).map(|((to, _), own)| (from, to, own)));
    }
    let mut paths = Vec::new();
    let mut check = |name, verdict, remedy, fault: fn(&Reachability) -> Option<String>| {
        // Hosts that miss the same others for the same reason share a line.
        let missed = probes.iter().filter_map(|&(from, to, own)| Some(((from, fault(own)?), to)));
        let lines = grouped(grouped(missed).into_iter().map(|((from, why), to)| ((to, why), from)));
        // Large datagrams are tried only where small ones get through.
        let all_tried = verdict == Verdict::Fails || probes.iter().all(|own| own.2.udp.is_none());
        if lines.is_empty() && !probes.is_empty() && all_tried {
            let detail = format!("both ways in {}", counted(probes.len() / 2, "pair"));
            paths.push(Finding::new(Verdict::Works, name, &detail));
        }
        for ((to, fault), from) in lines {
            let (from, to) = (Host::spell(hosts, from), Host::spell(hosts, to));
            paths.push(Finding::new(verdict, name, &format!("{from} to {to}: {fault}; {remedy}")));
        }
    };
    check("UDP", Verdict::Fails, OPEN_PORTS, |own| own.udp.clone());
    check("TCP", Verdict::Fails, OPEN_PORTS, |own| own.tcp.clone());
    check("full packets", Verdict::Advice, ONE_MTU, |own| {
        Some(format!("datagrams of {} bytes are lost", own.too_large?))
    });
    for (name, detail) in advice {
        paths.extend(detail.as_ref().map(|detail| Finding::new(Verdict::Advice, name, detail)));
    }

    let nics = || listeners.iter().map(|own| &own.finding);
    let mut text = section("Data addresses", nics());
    if !paths.is_empty() {
        text += &section("Between the hosts", &paths);
    }
    (text, nics().chain(&paths).any(|finding| finding.verdict == Verdict::Fails))
}

/// The hosts that have each key, in the order in which the keys first come.
fn grouped<K: Eq + Hash>(all: impl Iterator<Item = (K, usize)>) -> IndexMap<K, Vec<usize>> {
    let mut groups = IndexMap::<K, Vec<usize>>::new();
    all.for_each(|(key, host)| groups.entry(key).or_default().push(host));
    groups
}
