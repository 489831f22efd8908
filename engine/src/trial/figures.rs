//! From readings to the metrics of a report.

use super::idle::idle_time;
use super::meter::Window;
use crate::host::CpuTime;
use crate::metric;
use crate::reactor::{Count, Recorder};
use crate::{CoreFigures, CpuFigures, Nanos, Outcome, Report, WarningKind, histogram};

/// Reports what the workers recorded.
pub(crate) fn report_operations(
    mut recorders: impl Iterator<Item = Recorder>,
    elapsed: Nanos,
    report: &mut Report,
) -> Outcome {
    let mut all = recorders.next().expect("a trial has a core");
    recorders.for_each(|core| all.merge(core));
    report.set(&metric::ELAPSED, elapsed);
    for (metric, quantile) in &metric::LATENCIES {
        report.set(metric, histogram::quantile(&all.latency, *quantile));
    }
    if !all.latency.is_empty() {
        report.histograms.insert("latency".to_owned(), histogram::encode(&all.latency));
    }
    if all.clamped > 0 {
        let message = format!("{} latencies were above 60 s, and count as 60 s", all.clamped);
        report.warn_as(WarningKind::Imprecise, message);
    }
    report.intervals = all.intervals(elapsed);
    Outcome { elapsed, operations: all.operations }
}

/// Reports what the operations cost.
pub(super) fn report_costs(
    window: &Window,
    outcome: &Outcome,
    syscalls: bool,
    report: &mut Report,
) {
    let (usage, host) = (&window.usage, &window.host);
    let on_host =
        |part: fn(&CpuTime) -> Nanos| host.is_resolved().then(|| host.cpus.iter().map(part).sum());
    let counted = |count| Some(window.total(count));
    for (cost, total) in [
        (metric::CPU, Some(usage.user + usage.system)),
        (metric::CPU_USER, Some(usage.user)),
        (metric::CPU_SYSTEM, Some(usage.system)),
        (metric::SYSCALLS, counted(Count::Syscalls).filter(|_| syscalls)),
        (metric::CONTEXT_SWITCHES, Some(usage.sleeps + usage.preemptions)),
        (metric::WAKEUPS, Some(window.cores.iter().map(|core| core.sleeps).sum())),
        (metric::CYCLES, window.cycles),
        (metric::INSTRUCTIONS, window.instructions),
        (metric::MAIL_WAKEUPS, counted(Count::MailWakeups)),
        (metric::MAIL_DELAYED, counted(Count::MailDelayed)),
        (metric::BUFFER_EXHAUSTIONS, counted(Count::BufferExhaustions)),
        // A runtime deals with these out of sight.
        (metric::CQ_OVERFLOWS, counted(Count::CqOverflows).filter(|_| syscalls)),
        (metric::SQ_FULL, counted(Count::SqFull).filter(|_| syscalls)),
        (metric::SENDS_BLOCKED, counted(Count::SendsBlocked).filter(|_| syscalls)),
        (metric::SENDS_REFUSED, counted(Count::SendsRefused)),
        (metric::SOCKET_DROPS, counted(Count::SocketDrops)),
        (metric::READS_PAUSED, counted(Count::ReadsPaused)),
        (metric::CONNECTIONS_REFUSED, counted(Count::ConnectionsRefused)),
        (metric::HOST_BUSY, on_host(CpuTime::busy)),
        (metric::HOST_IRQ, on_host(|time| time.irq)),
        (metric::HOST_SOFTIRQ, on_host(|time| time.softirq)),
        (metric::SOFTNET_DROPS, host.softnet_drops),
        (metric::INTERFACE_DROPS, host.interface_drops),
        (metric::TCP_RETRANSMITS, host.tcp_retransmits),
    ] {
        report.set(&cost.total, total);
        if let Some(total) = total {
            report.set_ratio(&cost.each, total as f64, outcome.operations as f64);
        }
    }
    if !window.is_usage_exact {
        report.warn_as(
            WarningKind::Imprecise,
            "CPU times may be off by a tick for each thread, as /proc/self/task doesn't list this \
             process's threads; mount the /proc of its PID namespace",
        );
    }
    let turns = window.total(Count::Turns);
    report.set(&metric::TURNS, turns);
    report.set_ratio(&metric::OPS_PER_TURN, outcome.operations as f64, turns as f64);
    report.set(&metric::MAX_RSS, window.peak_memory);
    report_cores(window, outcome, report);
    if host.is_resolved() {
        report.host_cpus = host.cpus.iter().map(host_cpu).collect();
    }
}

fn report_cores(window: &Window, outcome: &Outcome, report: &mut Report) {
    let (mut all_idle, mut all_time) = (Some(0), 0);
    for (index, (core, cpus)) in window.cores.iter().zip(&window.core_cpus).enumerate() {
        let (operations, connections) = window.work[index];
        // A SQPOLL thread does most of its core's work, and never says when it has none.
        // Nor does the kernel say how much of its busy polling was in vain.
        let is_known = cpus.poller.is_none() && core.counters[Count::BusyPolls] == 0;
        let idle = idle_time(core, cpus.worker.id, &window.host, window.irq_time_accounting)
            .filter(|_| is_known);
        (all_idle, all_time) =
            (all_idle.zip(idle).map(|(all, idle)| all + idle), all_time + core.time);
        report.cores.push(CoreFigures {
            core: index,
            cpu: cpus.worker.id,
            operations,
            work_share: ratio(operations, outcome.operations),
            connections,
            idle_ns: idle,
            idle_share: idle.and_then(|idle| ratio(idle, core.time)),
            cpu_ns: core.cpu_time,
            host: None,
        });
    }
    if let Some(idle) = all_idle {
        report.set_ratio(&metric::IDLE, idle as f64, all_time as f64);
    }
}

fn host_cpu(time: &CpuTime) -> CpuFigures {
    let CpuTime { cpu, elapsed: elapsed_ns, irq: irq_ns, softirq: softirq_ns, steal, .. } = *time;
    let busy_ns = time.busy();
    CpuFigures { cpu, elapsed_ns, busy_ns, irq_ns, softirq_ns, steal_ns: steal, host: None }
}

pub(super) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Window {
    pub fn total(&self, count: Count) -> u64 {
        self.cores.iter().map(|core| core.counters[count]).sum()
    }
}
