//! What only all hosts' reports together can say: the losses, the load, and who fell silent.

use std::time::Duration;

use indexmap::IndexMap;
use ringlab_engine::metric::Metric;
use ringlab_engine::param::Params;
use ringlab_engine::{Report, WarningKind, histogram};
use serde::{Deserialize, Serialize};

use super::shutdown::{SILENCE, Silence};
use crate::exchange::{counts, metrics, settings};

/// What a host attaches to its report, for [`conclude`].
#[derive(Default, Serialize, Deserialize)]
struct Findings {
    participants: usize,
    /// Whether it ended the trial because a host was silent.
    has_stalled: bool,
    /// The ranks of the hosts from which nothing came, and from which only probes did.
    unheard: Vec<usize>,
    only_probes: Vec<usize>,
}

/// With less of the load in flight than this, the rate says more of the losses than of the hosts.
const MOST_OF_THE_LOAD: f64 = 0.9;

/// The first host to time out ends the trial for all, so shorter silences count too.
pub(super) fn attach_findings(participants: usize, silences: &[Silence], report: &mut Report) {
    let silent = silences.iter().filter(|silence| silence.of_datagrams >= SILENCE / 2);
    let [unheard, only_probes]: [Vec<_>; 2] = [true, false].map(|is_total| {
        let own = silent.clone().filter(|silence| (silence.of_all >= SILENCE / 2) == is_total);
        own.map(|silence| silence.host).collect()
    });
    for (name, hosts) in [("unheard_hosts", &unheard), ("hosts_heard_only_by_probes", &only_probes)]
    {
        if !hosts.is_empty() {
            report.set_effective(name, hosts.clone());
        }
    }
    let has_stalled =
        report.failure.is_none() && silences.iter().any(|own| own.of_datagrams >= SILENCE);
    if has_stalled {
        report.fail(stalled());
    }
    report.attach(&Findings { participants, has_stalled, unheard, only_probes });
}

fn stalled() -> String {
    format!("the trial stopped making progress for {:?}", Duration::from_nanos(SILENCE))
}

pub(in crate::exchange) fn conclude(point: &Params, parts: &[Report], report: &mut Report) {
    let findings: Vec<Findings> =
        parts.iter().map(|own| own.attached().unwrap_or_default()).collect();
    if findings.iter().any(|host| host.has_stalled) {
        report.failure = Some(format!("{}: {}", stalled(), partition(&findings, parts)));
    }
    let receives = count(report, &metrics::RECEIVES);
    if receives == 0 {
        report.fail(counts::NOTHING_RECEIVED);
    }
    if let Some(target) = point.number(&settings::RECEIVES) {
        report.set(&metrics::OVERSHOOT, receives.checked_sub(target));
    }
    let missing = balance(report);

    // Little's law, with two receives in each round trip.
    let rate = report.get(&metrics::RATE);
    let round_trips =
        report.histograms.get(metrics::ROUND_TRIP).map(|text| histogram::decode(text));
    let in_flight =
        rate.zip(round_trips.and_then(Result::ok)).map(|(rate, trips)| rate * trips.mean() / 2e9);
    report.set(&metrics::IN_FLIGHT, in_flight);
    let sockets: u64 = findings.iter().map(|host| host.participants as u64).sum();
    let load = sockets * point.number(&settings::IN_FLIGHT).unwrap_or(1);
    if let Some(in_flight) = in_flight
        && missing > 0
        && in_flight < MOST_OF_THE_LOAD * load as f64
    {
        let sent = count(report, &metrics::SENT);
        report.warn_as(
            WarningKind::Drops,
            format!(
                "losses cut the load: on average {in_flight:.1} of {load} datagrams were in flight \
             while the rest waited to be replaced, which may lower the rate; find where {missing} \
             of {sent} went missing, or raise --in-flight"
            ),
        );
    }
}

fn count(report: &Report, metric: &Metric) -> u64 {
    report.count(metric).unwrap_or(0)
}

/// Says how many datagrams never arrived.
fn balance(report: &mut Report) -> u64 {
    let [sent, received, drops] =
        [metrics::SENT, metrics::RECEIVED, metrics::DROPPED].map(|metric| count(report, &metric));
    let foreign = count(report, &metrics::STRANGERS) + count(report, &metrics::DUPLICATES);
    let Some(missing) = sent.checked_sub(received) else {
        report.fail(format!(
            "the books don't balance: {sent} datagrams were sent and {received} received; check \
             what duplicates UDP between the hosts"
        ));
        return 0;
    };
    // A socket counts all that it drops, and no more of that can be ours than is missing.
    let dropped = drops.min(missing);
    report.set(&metrics::DROPPED, dropped);
    report.set(&metrics::LOST, missing - dropped);
    // A late one was replaced, but is not missing.
    let replaced = count(report, &metrics::REPLACED).saturating_sub(count(report, &metrics::LATE));
    counts::warn_of_drops(dropped, missing - dropped, replaced, report);
    if dropped > 0 && (foreign > 0 || drops > dropped) {
        report.warn_as(
            WarningKind::Imprecise,
            "sockets also got duplicates or strangers' datagrams, and count those among their \
             drops, so some that count as dropped may have been lost",
        );
    }
    missing
}

/// Says between which hosts nothing gets through.
fn partition(findings: &[Findings], parts: &[Report]) -> String {
    let links = |silent: fn(&Findings) -> &[usize]| -> Vec<[usize; 2]> {
        let into = |to| silent(&findings[to]).iter().map(move |&from| [from, to]);
        (0..findings.len()).flat_map(into).collect()
    };
    let dead = links(|host| &host.unheard);
    if dead.is_empty() {
        return format!(
            "probes got through, but {}; check that the path's MTU fits --payload-size, and that \
             no filter drops fragments",
            spell(&links(|host| &host.only_probes), "no datagram", parts)
        );
    }
    let in_all = (0..parts.len()).filter(|host| dead.iter().all(|link| link.contains(host)));
    let culprit = match in_all.collect::<Vec<_>>()[..] {
        [host] => format!("{} is cut off, as ", names(&[host], parts)),
        _ => String::new(),
    };
    let dead = spell(&dead, "nothing", parts);
    format!("{culprit}{dead}; check the network, and that no firewall drops UDP between the hosts")
}

/// Describes dead links, each `[from, to]`, in one clause for each set of silent senders.
fn spell(links: &[[usize; 2]], what: &str, parts: &[Report]) -> String {
    let mut listeners = IndexMap::<Vec<usize>, Vec<usize>>::new();
    for own in links.chunk_by(|one, next| one[1] == next[1]) {
        listeners.entry(own.iter().map(|link| link[0]).collect()).or_default().push(own[0][1]);
    }
    let clause = |(from, to): (&Vec<usize>, &Vec<usize>)| {
        format!("{what} from {} reached {}", names(from, parts), names(to, parts))
    };
    listeners.iter().map(clause).collect::<Vec<_>>().join(", and ")
}

fn names(hosts: &[usize], parts: &[Report]) -> String {
    let name = |&host: &usize| {
        let name = parts.get(host).and_then(|part| part.host.clone());
        name.unwrap_or_else(|| format!("host {}", host + 1))
    };
    hosts.iter().map(name).collect::<Vec<_>>().join(" or ")
}
