//! The metrics that every workload has.

use super::{Better, Merge, Metric, Unit};
use crate::reactor::Count;

const fn lower(name: &'static str, label: &'static str, unit: Unit) -> Metric {
    Metric::new(name, label, unit, Better::Lower)
}

const fn fact(name: &'static str, label: &'static str, unit: Unit) -> Metric {
    Metric::new(name, label, unit, Better::Neither)
}

const fn latency(name: &'static str, label: &'static str) -> Metric {
    lower(name, label, Unit::Ns).shown().merged(Merge::Histogram)
}

/// The metrics that are read off the `latency` histogram, each with its quantile.
pub const LATENCIES: [(Metric, f64); 5] = [
    (latency("latency_p50_ns", "p50"), 0.5),
    (latency("latency_p90_ns", "p90"), 0.9),
    (latency("latency_p99_ns", "p99"), 0.99),
    (latency("latency_p999_ns", "p99.9"), 0.999),
    (latency("latency_max_ns", "max"), 1.0),
];

/// Whether a metric says what processes used, and not what a trial achieved.
pub fn is_resource(name: &str) -> bool {
    costs().chain(OF_PAIR).any(|metric| metric.name == name)
}

/// Whether a metric is of all that a host did, and not of the trial's process alone.
pub(crate) fn is_of_host(name: &str) -> bool {
    let mut of_host = OF_HOST.iter().flat_map(|cost| [cost.total, cost.each]).chain([STEAL]);
    of_host.any(|metric| metric.name == name)
}

/// A total over the window, and the same for each operation.
pub(crate) struct Cost {
    pub total: Metric,
    pub each: Metric,
}

/// A total grows with the work done, so only the figure for each operation ranks a trial.
macro_rules! cost {
    ($name:literal, $suffix:literal, $label:literal, $unit:expr) => {
        Cost {
            total: fact(concat!($name, $suffix), $label, $unit).merged(Merge::Sum),
            each: lower(concat!($name, "_per_op", $suffix), concat!($label, "/op"), $unit)
                .merged(Merge::Ratio),
        }
    };
    ($name:literal, $label:literal) => {
        cost!($name, "", $label, Unit::Count)
    };
}

impl Cost {
    const fn shown(self) -> Self {
        Self { each: self.each.shown(), ..self }
    }
}

/// The length of the measuring window, or of the longest of the hosts' windows.
pub const ELAPSED: Metric = fact("elapsed_ns", "elapsed", Unit::Ns).shown().merged(Merge::Max);
/// The title of the table of what only runs across hosts have.
pub const AGREEMENT: &str = "How closely the hosts agree";
/// The most by which the starts of the hosts' windows can lie apart. The harness sets it.
pub const WINDOW_SKEW: Metric =
    fact("window_skew_ns", "windows apart", Unit::Ns).in_table(AGREEMENT).merged(Merge::Afterwards);
pub(crate) const IDLE: Metric =
    fact("idle_share", "idle", Unit::Share).shown().merged(Merge::Ratio);
pub(crate) const TURNS: Metric = fact("turns", "turns", Unit::Count).merged(Merge::Sum);
pub(crate) const OPS_PER_TURN: Metric =
    fact("ops_per_turn", "ops/turn", Unit::Count).shown().merged(Merge::Ratio);
/// The most memory that a process held.
pub const MAX_RSS: Metric = lower("max_rss_bytes", "peak memory", Unit::Bytes).merged(Merge::Max);

pub(crate) const CPU: Cost = cost!("cpu", "_ns", "CPU", Unit::Ns).shown();
/// The CPU time that a process took in the window.
pub const CPU_TIME: Metric = CPU.total;
/// The CPU time that the side under test took for each operation.
pub const CPU_PER_OP: Metric = CPU.each;
pub(crate) const CPU_USER: Cost = cost!("cpu_user", "_ns", "user CPU", Unit::Ns);
pub(crate) const CPU_SYSTEM: Cost = cost!("cpu_system", "_ns", "system CPU", Unit::Ns);
pub(crate) const SYSCALLS: Cost = cost!("syscalls", "syscalls").shown();
pub(crate) const CONTEXT_SWITCHES: Cost = cost!("context_switches", "switches");
pub(crate) const WAKEUPS: Cost = cost!("wakeups", "wake-ups");
pub(crate) const CYCLES: Cost = cost!("cycles", "cycles");
pub(crate) const INSTRUCTIONS: Cost = cost!("instructions", "instructions");

/// The costs that are one of the reactor's counts each.
pub(crate) const COUNTED: [(Cost, Count); 10] = [
    (cost!("mail_wakeups", "mail wake-ups"), Count::MailWakeups),
    (cost!("mail_delayed", "mail delayed"), Count::MailDelayed),
    (cost!("buffer_exhaustions", "out of buffers"), Count::BufferExhaustions),
    (cost!("cq_overflows", "CQ overflows"), Count::CqOverflows),
    (cost!("sq_full", "SQ full"), Count::SqFull),
    (cost!("sends_refused", "sends refused"), Count::SendsRefused),
    (cost!("sends_blocked", "sends blocked"), Count::SendsBlocked),
    (cost!("socket_drops", "socket drops"), Count::SocketDrops),
    (cost!("reads_paused", "reads paused"), Count::ReadsPaused),
    (cost!("connections_refused", "turned away"), Count::ConnectionsRefused),
];

pub(crate) const HOST_BUSY: Cost = cost!("host_busy", "_ns", "host CPU", Unit::Ns);
pub(crate) const HOST_IRQ: Cost = cost!("host_irq", "_ns", "irq", Unit::Ns);
pub(crate) const HOST_SOFTIRQ: Cost = cost!("host_softirq", "_ns", "softirq", Unit::Ns);
pub(crate) const SOFTNET_DROPS: Cost = cost!("softnet_drops", "softnet drops");
pub(crate) const INTERFACE_DROPS: Cost = cost!("interface_drops", "interface drops");
pub(crate) const TCP_RETRANSMITS: Cost = cost!("tcp_retransmits", "retransmits");
pub(crate) const OF_HOST: [Cost; 6] =
    [HOST_BUSY, HOST_IRQ, HOST_SOFTIRQ, SOFTNET_DROPS, INTERFACE_DROPS, TCP_RETRANSMITS];

pub(crate) const STEAL: Metric = fact("steal_ns", "stolen", Unit::Ns).merged(Merge::Sum);
pub(crate) const DISPLACED: Metric = fact("displaced_ns", "displaced", Unit::Ns).merged(Merge::Sum);
pub(crate) const THROTTLED: Metric =
    fact("throttled_periods", "throttled", Unit::Count).merged(Merge::Sum);

/// The same as [`CPU_PER_OP`], of the load generator.
pub const CLIENT_CPU: Metric =
    lower("client_cpu_per_op_ns", "client CPU/op", Unit::Ns).shown().merged(Merge::Afterwards);
/// On loopback each side does much of the other's receiving, so the sum of their CPU times stands
/// beside the server's.
pub const BOTH_CPU: Metric =
    lower("total_cpu_per_op_ns", "both CPU/op", Unit::Ns).shown().merged(Merge::Afterwards);
/// Of the busiest generator.
pub const CLIENT_IDLE: Metric =
    fact("client_idle_share", "client idle", Unit::Share).shown().merged(Merge::Afterwards);

/// What a client-and-server workload has as well.
pub(crate) const OF_PAIR: [Metric; 3] = [CLIENT_CPU, BOTH_CPU, CLIENT_IDLE];

const fn of_sockets(name: &'static str, label: &'static str, unit: Unit) -> Metric {
    fact(name, label, unit).merged(Merge::Afterwards)
}

/// The smoothed round trip of the connections that send.
pub const TCP_RTT: Metric = of_sockets("tcp_rtt_ns", "TCP round trip", Unit::Ns);
/// Their congestion window.
pub const TCP_WINDOW: Metric = of_sockets("tcp_window_bytes", "TCP window", Unit::Bytes);
pub(crate) const TCP_RESENT: Metric =
    of_sockets("tcp_retransmitted", "segments resent", Unit::Count).in_table("TCP");
pub(crate) const TCP_RESENT_SHARE: Metric =
    of_sockets("tcp_retransmit_share", "share resent", Unit::Share).in_table("TCP");
pub(crate) const GSO_SEGMENTS: Metric =
    of_sockets("datagrams_per_send", "datagrams/send", Unit::Count).in_table("UDP offload");
pub(crate) const GRO_SEGMENTS: Metric =
    of_sockets("datagrams_per_receive", "datagrams/receive", Unit::Count).in_table("UDP offload");

/// What the sockets of all processes say. A workload's own metric of such a name holds.
pub(crate) const OF_SOCKETS: [Metric; 6] =
    [TCP_RTT, TCP_WINDOW, TCP_RESENT, TCP_RESENT_SHARE, GSO_SEGMENTS, GRO_SEGMENTS];

/// The metrics that the engine reports for every workload.
pub(crate) fn common() -> impl Iterator<Item = Metric> {
    let latencies = LATENCIES.map(|(metric, _)| metric);
    [ELAPSED].into_iter().chain(latencies).chain(costs()).chain([WINDOW_SKEW])
}

/// Those of them that describe one process.
pub(crate) fn costs() -> impl Iterator<Item = Metric> {
    let process =
        [CPU, CPU_USER, CPU_SYSTEM, SYSCALLS, CONTEXT_SWITCHES, WAKEUPS, CYCLES, INSTRUCTIONS];
    let costs = process.into_iter().chain(COUNTED.map(|(cost, _)| cost)).chain(OF_HOST);
    let others = [TURNS, OPS_PER_TURN, IDLE, MAX_RSS, STEAL, DISPLACED, THROTTLED];
    costs.flat_map(|cost| [cost.total, cost.each]).chain(others)
}
