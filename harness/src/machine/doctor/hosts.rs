//! `ringlab doctor --hosts`: each host's own diagnosis, and the network between them.

use std::net::IpAddr;

use indexmap::IndexMap;
use ringlab_engine::{Entry, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::card::Card;
use super::reach::{self, Ports, Reach};
use super::{Finding, section};
use crate::exec::{Fleet, Question};
use crate::model::Launch;
use crate::plan::{Setting, parse_hosts};
use crate::text::{counted, printable};
use crate::{Exit, console};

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
struct Station {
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

pub(super) fn visit(workloads: &[Entry], hosts: &Setting, launch: &Launch) -> Result<Exit> {
    let mut fleet = Fleet::launch(workloads, parse_hosts(hosts)?, launch, |_| Ok(1))?;
    let diagnoses: Vec<String> = fleet.ask(|_| Question::Diagnose)?;
    let mut alike = IndexMap::<&str, Vec<usize>>::new();
    for (host, diagnosis) in diagnoses.iter().enumerate() {
        alike.entry(diagnosis).or_default().push(host);
    }
    let mut parts = Vec::new();
    for (diagnosis, hosts) in alike {
        let title = format!("On {}", fleet.spell(hosts));
        let lines = [&*title].into_iter().chain(diagnosis.lines());
        parts.push(lines.map(|line| printable(line).into_owned() + "\n").collect::<String>());
    }
    console::print(&parts.join("\n"))?;

    let addresses: Vec<IpAddr> = fleet.hosts().iter().filter_map(|host| host.address).collect();
    if addresses.is_empty() {
        return Ok(Exit::Done);
    }
    let stations: Vec<Station> =
        fleet.ask(|host| Question::Doctor(Errand::Listen(addresses[host])))?;
    let describe = |(host, station): (usize, &Station)| {
        station.finding(&fleet.hosts()[host].name, addresses[host])
    };
    let cards: Vec<Finding> = stations.iter().enumerate().map(describe).collect();
    let mut paths = try_paths(&mut fleet, &addresses, &stations)?;
    paths.extend(fleet.loopback().map(|shared| Finding::new("advice", "loopback", &shared)));
    paths.extend(fleet.common_cpus().map(|shared| Finding::new("advice", "CPUs", &shared)));

    let has_failed = cards.iter().chain(&paths).any(|finding| finding.verdict == FAILS);
    let mut text = String::new();
    section(&mut text, "Data addresses", cards);
    if !paths.is_empty() {
        section(&mut text, "Between the hosts", paths);
    }
    console::print(&text)?;
    Ok(if has_failed { Exit::Failed } else { Exit::Done })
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

/// Has each host that listens call each other one.
fn try_paths(
    fleet: &mut Fleet,
    addresses: &[IpAddr],
    stations: &[Station],
) -> Result<Vec<Finding>> {
    let ports = |host: usize| stations[host].ports.as_ref().ok().copied();
    let called_by = |caller: usize| {
        (0..stations.len())
            .filter(move |&host| host != caller && ports(host).and(ports(caller)).is_some())
    };
    let answers: Vec<Vec<Reach>> = fleet.ask(|host| {
        Question::Doctor(Errand::Call(addresses[host], called_by(host).filter_map(ports).collect()))
    })?;
    let mut calls: Vec<(usize, usize, &Reach)> = Vec::new();
    for (from, reaches) in answers.iter().enumerate() {
        calls.extend(called_by(from).zip(reaches).map(|(to, reach)| (from, to, reach)));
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
            let (from, to) = (fleet.spell(from), fleet.spell(to));
            findings.push(Finding::new(
                verdict,
                name,
                &format!("{from} to {to}: {fault}; {remedy}"),
            ));
        }
    }
    Ok(findings)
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
