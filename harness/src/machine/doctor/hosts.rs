//! `ringlab doctor --hosts`: each host's own diagnosis, and the network between them.

use std::net::IpAddr;

use indexmap::IndexMap;
use ringlab_engine::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::card::Card;
use super::reach::{self, Ports, Reach};
use super::{Finding, section};
use crate::model::Host;
use crate::text::{counted, printable};

/// What the doctor has a node do.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Errand {
    /// Answer calls on this address. The reply is a [`Station`].
    Listen(IpAddr),
    /// Call these from that address. The reply is a [`Reach`] for each.
    Call(IpAddr, Vec<Ports>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Station {
    ports: std::result::Result<Ports, String>,
    card: Option<Card>,
}

impl Errand {
    /// Runs in the node.
    pub(crate) fn run(self) -> Result<Value> {
        Ok(match self {
            Self::Listen(address) => json!(Station {
                ports: reach::answer_on(address).map_err(|error| error.to_string()),
                card: Card::with(address),
            }),
            Self::Call(own, others) => json!(reach::call_all(own, &others).map_err(|error| {
                Error::Failed(format!("could not start a thread: {error}; raise ulimit -u"))
            })?),
        })
    }
}

/// Each host's diagnosis, with equal ones shown once.
pub(crate) fn diagnoses(hosts: &[Host], diagnoses: &[String]) -> String {
    let mut alike = IndexMap::<&str, Vec<usize>>::new();
    for (host, diagnosis) in diagnoses.iter().enumerate() {
        alike.entry(diagnosis).or_default().push(host);
    }
    let mut parts = Vec::new();
    for (diagnosis, group) in alike {
        let title = format!("On {}", Host::spell(hosts, group));
        let lines = [&*title].into_iter().chain(diagnosis.lines());
        parts.push(lines.map(|line| printable(line).into_owned() + "\n").collect::<String>());
    }
    parts.join("\n")
}

/// The findings on the network between the hosts, and whether any is a failure. `answers` are
/// those to [`calls_of`], and `advice` has names with their details.
pub(crate) fn network(
    hosts: &[Host],
    stations: &[Station],
    answers: &[Vec<Reach>],
    advice: &[(&str, Option<String>)],
) -> (String, bool) {
    let card =
        |(host, station): (&Host, &Station)| Some(station.finding(&host.name, host.address?));
    let cards: Vec<Finding> = hosts.iter().zip(stations).filter_map(card).collect();
    let mut paths = path_findings(hosts, stations, answers);
    paths.extend(
        advice
            .iter()
            .filter_map(|(name, detail)| Some(Finding::new("advice", name, detail.as_ref()?))),
    );

    let has_failed = cards.iter().chain(&paths).any(|finding| finding.verdict == FAILS);
    let mut text = String::new();
    section(&mut text, "Data addresses", cards);
    if !paths.is_empty() {
        section(&mut text, "Between the hosts", paths);
    }
    (text, has_failed)
}

const FAILS: &str = "fails";

impl Station {
    fn finding(&self, host: &str, address: IpAddr) -> Finding {
        match (&self.ports, &self.card) {
            (Err(cause), _) => {
                let remedy = "give an address of the host's own, as NAME=ADDRESS";
                let detail = format!("could not listen on {address}: {cause}; {remedy}");
                Finding::new(FAILS, host, &detail)
            }
            (Ok(_), Some(card)) => card.finding(host, address),
            (Ok(_), None) => Finding::new("fine", host, &address.to_string()),
        }
    }
}

/// Each host that listens calls each other one.
fn called_by(stations: &[Station], caller: usize) -> impl Iterator<Item = (usize, Ports)> {
    let listening = stations
        .iter()
        .enumerate()
        .filter_map(|(host, own)| Some((host, *own.ports.as_ref().ok()?)));
    listening.filter(move |&(host, _)| host != caller && stations[caller].ports.is_ok())
}

pub(crate) fn calls_of(stations: &[Station], caller: usize, address: IpAddr) -> Errand {
    Errand::Call(address, called_by(stations, caller).map(|(_, ports)| ports).collect())
}

fn path_findings(hosts: &[Host], stations: &[Station], answers: &[Vec<Reach>]) -> Vec<Finding> {
    let mut calls: Vec<(usize, usize, &Reach)> = Vec::new();
    for (from, reaches) in answers.iter().enumerate() {
        calls.extend(
            called_by(stations, from).zip(reaches).map(|((to, _), reach)| (from, to, reach)),
        );
    }

    let mut findings = Vec::new();
    for Check { name, verdict, fault, remedy } in CHECKS {
        // Callers that miss the same hosts for the same reason share a line.
        let mut missed = IndexMap::<(usize, String), Vec<usize>>::new();
        for &(from, to, reach) in &calls {
            if let Some(fault) = fault(reach) {
                missed.entry((from, fault)).or_default().push(to);
            }
        }
        let mut callers = IndexMap::<(Vec<usize>, String), Vec<usize>>::new();
        for ((from, fault), to) in missed {
            callers.entry((to, fault)).or_default().push(from);
        }
        // Large datagrams are tried only where small ones get through.
        let is_whole = verdict == FAILS || calls.iter().all(|call| call.2.udp.is_none());
        if callers.is_empty() && !calls.is_empty() && is_whole {
            let pairs = counted(calls.len() / 2, "pair");
            findings.push(Finding::new("works", name, &format!("both ways in {pairs}")));
        }
        for ((to, fault), from) in callers {
            let (from, to) = (Host::spell(hosts, from), Host::spell(hosts, to));
            findings.push(Finding::new(
                verdict,
                name,
                &format!("{from} to {to}: {fault}; {remedy}"),
            ));
        }
    }
    findings
}

/// One kind of call.
struct Check {
    name: &'static str,
    verdict: &'static str,
    fault: fn(&Reach) -> Option<String>,
    remedy: &'static str,
}

const OPEN_PORTS: &str = "check the routes both ways, and let the hosts reach each other's \
    ephemeral ports (net.ipv4.ip_local_port_range) through every firewall";

const CHECKS: [Check; 3] = [
    Check { name: "UDP", verdict: FAILS, fault: |reach| reach.udp.clone(), remedy: OPEN_PORTS },
    Check { name: "TCP", verdict: FAILS, fault: |reach| reach.tcp.clone(), remedy: OPEN_PORTS },
    Check {
        name: "full packets",
        verdict: "advice",
        fault: |reach| Some(format!("datagrams of {} bytes are lost", reach.too_large?)),
        remedy: "give the hosts and the switches between them one MTU",
    },
];
