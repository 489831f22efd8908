//! The time in which a core had nothing to do: asleep, or spinning in vain.
//!
//! The kernel doesn't count a thread's sleep, so that is the window less its other times.

use super::meter::CoreReading;
use crate::Nanos;
use crate::host::{Sample, tick};
use crate::reactor::Count;

/// `None` if it depends on counters of the host that can't resolve so short a window.
pub(super) fn idle_time(
    core: &CoreReading,
    cpu: usize,
    host: &Sample,
    irq_time_accounting: bool,
) -> Option<Nanos> {
    let mut asleep = 0;
    if core.usage.sleeps > 0 {
        let waiting = core.worker_time(cpu, host, irq_time_accounting).map(|time| time.waiting);
        let waiting = waiting.or((!core.is_threaded).then_some(0))?;
        // One step of the counter would be much of a short window, and may stand for no time at all.
        let doubt = if host.is_resolved() { 0 } else { tick() };
        let stolen = host.cpu(cpu).map_or(0, |time| time.steal.saturating_sub(doubt));
        let interrupted = if irq_time_accounting { interrupted(core, cpu, host)? } else { 0 };
        asleep = core.time.saturating_sub(core.cpu_time + interrupted + waiting + stolen);
    }
    Some((asleep + core.counters[Count::SpinIdle]).min(core.time))
}

/// The core's part of its CPU's interrupts. Threads on one CPU share them as they share its time.
fn interrupted(core: &CoreReading, cpu: usize, host: &Sample) -> Option<Nanos> {
    let time = host.cpu(cpu).filter(|_| host.is_resolved())?;
    // No more than the thread's clock leaves, as the kernel stops the accounting on an unstable TSC.
    let outside = time.busy().saturating_sub(core.cpu_time);
    let interrupts = time.interrupts().min(outside);
    let threads = time.busy().saturating_sub(interrupts + time.ksoftirqd.unwrap_or(0));
    let share = core.cpu_time as f64 / threads.max(1) as f64;
    Some((interrupts as f64 * share.min(1.0)) as Nanos)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{CpuTime, TaskTime};
    use crate::reactor::Counters;
    use crate::sys::process::Usage;

    const MS: Nanos = 1_000_000;

    /// A window of a core on CPU 3, in milliseconds.
    #[derive(Clone, Copy, Default)]
    struct Case {
        window: u64,
        ran: u64,
        waited: u64,
        sleeps: u64,
        cpu_idle: u64,
        irq: u64,
        softirq: u64,
        ksoftirqd: u64,
        steal: u64,
        is_threaded: bool,
    }

    impl Case {
        fn idle(self, irq_time_accounting: bool) -> Option<u64> {
            let core = CoreReading {
                time: self.window * MS,
                cpu_time: self.ran * MS,
                usage: Usage { sleeps: self.sleeps, ..Usage::default() },
                counters: Counters::default(),
                worker: Some(TaskTime { running: self.ran * MS, waiting: self.waited * MS }),
                poller: None,
                is_threaded: self.is_threaded,
            };
            let [elapsed, idle, irq, softirq] =
                [self.window, self.cpu_idle, self.irq, self.softirq].map(|time| time * MS);
            let ksoftirqd = Some(self.ksoftirqd * MS);
            let time =
                CpuTime { cpu: 3, elapsed, idle, irq, softirq, ksoftirqd, ..CpuTime::default() };
            let time = CpuTime { steal: self.steal * MS, ..time };
            let host = Sample { cpus: vec![time], ..Sample::default() };
            idle_time(&core, 3, &host, irq_time_accounting).map(|idle| (idle + MS / 2) / MS)
        }
    }

    /// It is busy for all but 2% of a second, and 23% of that are softirqs.
    fn saturated() -> Case {
        Case { window: 1000, sleeps: 40, cpu_idle: 20, softirq: 230, ..Case::default() }
    }

    #[test]
    fn interrupts_are_not_idleness_whichever_clock_has_them() {
        assert_eq!(Case { ran: 980, ..saturated() }.idle(false), Some(20));
        assert_eq!(Case { ran: 740, irq: 10, ..saturated() }.idle(true), Some(20));
        // The accounting was on at boot, and is no more.
        assert_eq!(Case { ran: 980, ..saturated() }.idle(true), Some(20));
    }

    #[test]
    fn interrupts_count_once_where_the_core_waited_for_them() {
        assert_eq!(
            Case { ran: 750, waited: 100, ksoftirqd: 100, ..saturated() }.idle(true),
            Some(20)
        );
        // Another thread runs as much, and half of that while this one sleeps.
        let shared = Case { ran: 300, waited: 200, cpu_idle: 200, softirq: 200, ..saturated() };
        assert_eq!(shared.idle(true), Some(400));
    }

    #[test]
    fn what_a_rival_takes_from_many_threads_is_not_idleness() {
        let threads = Case { is_threaded: true, ran: 420, sleeps: 9000, ..saturated() };
        assert_eq!(Case { cpu_idle: 0, ..threads }.idle(false), Some(0));
        assert_eq!(Case { cpu_idle: 550, ..threads }.idle(false), Some(580));
        assert_eq!(Case { window: 10, ran: 4, ..threads }.idle(false), None);
    }

    #[test]
    fn a_step_of_the_steal_counter_does_not_make_a_short_window_busy() {
        let short = Case { window: 20, ran: 12, sleeps: 500, steal: 10, ..Case::default() };
        assert_eq!(short.idle(false), Some(8));
        assert_eq!(Case { window: 200, ..short }.idle(false), Some(178));
    }

    #[test]
    fn a_window_too_short_to_time_interrupts_has_no_idle_time_unless_the_core_never_slept() {
        let short = Case { window: 10, ran: 7, sleeps: 1, ..Case::default() };
        assert_eq!((short.idle(false), short.idle(true)), (Some(3), None));
        assert_eq!(Case { sleeps: 0, ..short }.idle(true), Some(0));
    }
}
