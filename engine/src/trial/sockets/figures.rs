//! The metrics of sockets. Each process keeps its sums, and the trial's figures are of them all.

use crate::metric::{
    GRO_SEGMENTS, GSO_SEGMENTS, Metric, TCP_RESENT, TCP_RESENT_SHARE, TCP_RTT, TCP_WINDOW,
};
use crate::reactor::{Batching, Count, Reactor};
use crate::sys::socket_options::Offload;
use crate::sys::tcp_info::TcpInfo;
use crate::{Report, WarningKind, Worker};

/// With fewer datagrams in each send or receive, offload saves less than it costs.
const HARDLY_USED: f64 = 1.5;

/// The round trips and windows of connections, each weighted by the segments that it has sent. So
/// the end that only receives, whose figures are its handshake's, has no say.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Weighted {
    round_trips: f64,
    windows: f64,
    weight: f64,
}

impl Weighted {
    pub fn add(&mut self, info: &TcpInfo) {
        // A greeting and a receipt don't make a sender.
        let weight = f64::from(info.segments.saturating_sub(2));
        let [round_trips, windows] = [info.round_trip, info.window].map(|own| weight * own as f64);
        self.join(Self { round_trips, windows, weight });
    }

    fn join(&mut self, other: Self) {
        self.round_trips += other.round_trips;
        self.windows += other.windows;
        self.weight += other.weight;
    }
}

#[derive(Debug, Default)]
pub(super) struct TcpTotals {
    /// As the window ended, and as they closed.
    pub at_edge: Weighted,
    at_close: Weighted,
    segments: u64,
    retransmits: u64,
    /// The connections that closed with no reading.
    unread: u64,
}

impl TcpTotals {
    pub fn add_closed(&mut self, info: Option<TcpInfo>) {
        let Some(info) = info else { return self.unread += 1 };
        self.at_close.add(&info);
        self.segments += u64::from(info.segments);
        self.retransmits += u64::from(info.retransmits);
    }

    pub fn add(&mut self, other: &Self) {
        self.at_edge.join(other.at_edge);
        self.at_close.join(other.at_close);
        self.segments += other.segments;
        self.retransmits += other.retransmits;
        self.unread += other.unread;
    }

    pub fn keep(&self, report: &mut Report) {
        // A server's connections may all have ended just before its window did.
        let own = if self.at_edge.weight > 0.0 { self.at_edge } else { self.at_close };
        keep(&TCP_RTT, own.round_trips, own.weight, report);
        keep(&TCP_WINDOW, own.windows, own.weight, report);
        keep(&TCP_RESENT_SHARE, self.retransmits as f64, self.segments as f64, report);
        keep(&TCP_RESENT, self.unread as f64, self.segments as f64, report);
    }
}

/// Apart from the ratios of a workload, whose own metric may have the same name.
fn key(metric: &Metric) -> String {
    format!("sockets {}", metric.name)
}

fn keep(metric: &Metric, part: f64, whole: f64, report: &mut Report) {
    report.keep_fraction(&key(metric), part, whole);
}

pub(super) fn report_offload<W: Worker>(
    cores: &[&Reactor<W>],
    asked: Offload,
    report: &mut Report,
) {
    let mut hardly_used = |metric, of_core: fn(&Reactor<W>) -> Batching| {
        let datagrams = cores.iter().map(|core| of_core(core).datagrams).sum::<u64>() as f64;
        let packets = cores.iter().map(|core| of_core(core).packets).sum::<u64>() as f64;
        keep(metric, datagrams, packets, report);
        Some(datagrams / packets).filter(|&each| each < HARDLY_USED)
    };
    let sent = |core: &Reactor<W>| core.cx.outbox.batching().unwrap_or_default();
    let in_sends = asked.gso.then(|| hardly_used(&GSO_SEGMENTS, sent)).flatten();
    let in_receives =
        asked.gro.then(|| hardly_used(&GRO_SEGMENTS, |core| core.cx.joined)).flatten();
    if let Some(each) = in_sends {
        report.warn_as(WarningKind::OptionIneffective, format!(
            "--udp-gso was hardly used: a send had {each:.2} datagrams, as it joins only those of \
             one turn that go from one socket to one address; use fewer sockets, or more load on each"
        ));
    }
    if let Some(each) = in_receives {
        report.warn_as(WarningKind::OptionIneffective, format!(
            "--udp-gro was hardly used: a receive had {each:.2} datagrams, as it joins only those of \
             one sender that come together, and on loopback only those that --udp-gso has joined"
        ));
    }
    let total = |count| cores.iter().map(|core| core.cx.counters[count]).sum::<u64>();
    if total(Count::SegmentationRefused) > 0 {
        report.fail(
            "the kernel refused to cut a send of --udp-gso, which needs datagrams that fit the \
             path's MTU and have a checksum; use smaller ones, or leave it out",
        );
    }
    if has_inexact_drops(cores) {
        report.warn_as(
            WarningKind::Imprecise,
            "full sockets dropped more datagrams than is known, as with --udp-gro the kernel counts \
             those that it has joined as one; to see where they are lost, leave it out",
        );
    }
}

pub(in crate::trial) fn has_inexact_drops<W: Worker>(cores: &[&Reactor<W>]) -> bool {
    cores.iter().any(|core| core.cx.counters[Count::SocketDrops] > 0 && !core.cx.are_drops_exact())
}

/// Sets these of [`OF_SOCKETS`](crate::metric::OF_SOCKETS) from the reports of all processes.
pub(crate) fn report_all<'a>(
    parts: &(impl Iterator<Item = &'a Report> + Clone),
    metrics: impl Iterator<Item = Metric>,
    report: &mut Report,
) {
    let sums = |metric: &Metric| {
        let all = parts.clone().filter_map(|part| part.sums(&key(metric)));
        all.fold([0.0; 2], |[part, whole], [more, of]| [part + more, whole + of])
    };
    for metric in metrics {
        let [part, whole] = sums(&metric);
        if metric.name == TCP_RESENT.name {
            let is_complete = part == 0.0 && whole > 0.0;
            report.set(&metric, is_complete.then(|| sums(&TCP_RESENT_SHARE)[0] as u64));
        } else {
            report.set(&metric, part / whole);
        }
    }
}
