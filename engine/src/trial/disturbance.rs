//! Whether something other than the backend shaped a trial's figures.

use super::meter::{WAKE_UP, Window};
use crate::cpu::{CoreCpus, spell_list};
use crate::host::{self, CpuTime, TaskTime};
use crate::reactor::Count;
use crate::{Limits, Nanos, Report, WarningKind, metric};

/// A CPU may lose this share of the window without a warning.
const TOLERANCE: f64 = 0.02;

/// A short window may lose this share, and any window this time, to the kernel's own chores.
const SHORT_TOLERANCE: f64 = 0.1;
const CHORES: Nanos = 2_000_000;

const OVERFLOWS: [(Count, &str, &str); 6] = [
    (Count::CqOverflows, "the completion queue overflowed", "; raise --uring-entries"),
    (Count::BufferExhaustions, "the buffer ring ran out", "; raise --uring-buffers"),
    (Count::SendsRefused, "the pool of sends ran out", ", as the kernel took them too slowly"),
    (Count::ConnectionsRefused, "the server had all the connections it may have", ""),
    (Count::AcceptErrors, "accept failed", "; check ulimit -n, fs.file-max and free memory"),
    (Count::MailDelayed, "mail between cores found a full queue", ""),
];

/// One of the trial's threads, and its CPU, over the window.
#[derive(Debug, Clone, Copy)]
struct Thread {
    time: TaskTime,
    sleeps: u64,
    cpu: CpuTime,
    /// Whether `time.running` lacks the time of interrupts.
    irq_time_accounting: bool,
}

impl Thread {
    /// How long other processes kept it from its CPU.
    ///
    /// Its waiting alone would also count slow wake-ups, and the CPU's other work alone would
    /// count interrupts, so the two must agree. `ksoftirqd` does the trial's own work.
    fn displaced(&self) -> Nanos {
        let interrupts = if self.irq_time_accounting { self.cpu.interrupts() } else { 0 };
        let other_work = self.cpu.busy().saturating_sub(self.time.running + interrupts);
        let lost = self.time.waiting.min(other_work);
        if self.cpu.ksoftirqd.is_some() || self.irq_time_accounting {
            return lost.saturating_sub(self.cpu.ksoftirqd.unwrap_or(0));
        }
        // A hidden `ksoftirqd` may have had all softirq time. But it has no user time, and a thread
        // that drives sockets spends well under half of its own there.
        let foreign_user = self.cpu.user.saturating_sub(self.time.running / 2);
        lost.saturating_sub(self.cpu.softirq).max(lost.min(foreign_user))
    }

    /// The CPU's other work is known only to a tick, which is all that a rival takes of a short
    /// window. But the thread's waiting is exact, and proves a rival where nothing else explains it.
    fn loss(&self) -> Loss {
        let tolerated = CHORES.max((SHORT_TOLERANCE * self.cpu.elapsed as f64) as Nanos);
        let explained =
            self.cpu.ksoftirqd.map_or(Nanos::MAX, |_| tolerated + self.sleeps * WAKE_UP);
        Loss { cpu: self.cpu, time: self.displaced(), doubt: explained.min(host::tick()) }
    }
}

/// What a CPU lost of the window.
pub(super) struct Loss {
    pub cpu: CpuTime,
    pub time: Nanos,
    /// Up to this much is no sign of a disturbance.
    pub doubt: Nanos,
}

pub(super) fn report(
    window: &Window,
    core_cpus: &[CoreCpus],
    oversubscribed: bool,
    report: &mut Report,
) {
    let host = &window.host;
    let times = window.cores.iter().zip(core_cpus);
    let irq_time_accounting = window.irq_time_accounting;
    // A poller hardly ever sleeps.
    let threads = times.flat_map(|(core, cpus)| {
        let worker = core.worker_time(cpus.worker.id, host, irq_time_accounting);
        [(worker, core.usage.sleeps), (core.poller, 0)].into_iter().zip(cpus.all())
    });
    let threads = threads.filter_map(|((time, sleeps), cpu)| {
        Some(Thread { time: time?, sleeps, cpu: *host.cpu(cpu.id)?, irq_time_accounting })
    });
    // Threads that share CPUs displace each other, and that has its own warning.
    let threads = threads.filter(|_| !oversubscribed);
    let displaced: Vec<_> = threads.map(|thread| thread.loss()).collect();
    let is_ours = |id| core_cpus.iter().flat_map(CoreCpus::all).any(|cpu| cpu.id == id);
    let ours: Vec<_> = host.cpus.iter().copied().filter(|time| is_ours(time.cpu)).collect();
    report_losses(&displaced, &ours, host, window.is_brief, report);
}

/// Warns of each bounded queue or pool that was full.
pub(super) fn report_overflows(window: &Window, limits: &Limits, report: &mut Report) {
    // A runtime's pool of buffers has no option.
    let has_remedy = |remedy: &str| {
        !remedy.contains("--uring-buffers") || report.effective.contains_key("uring_buffers")
    };
    let overflows = OVERFLOWS.map(|(count, what, remedy)| {
        (
            count,
            what,
            if has_remedy(remedy) { remedy } else { ", which cost a new receive each time" },
        )
    });
    let is_news = |count| !(limits.is_one_way && matches!(count, Count::BufferExhaustions));
    for (count, what, remedy) in overflows.into_iter().filter(|own| is_news(own.0)) {
        if let times @ 1.. = window.total(count) {
            report
                .warn_as(WarningKind::Overflow, format!("overflow: {what} {times} times{remedy}"));
        }
    }
}

/// Says whether zero-copy sends were that, if the kernel has given an account of any.
pub(super) fn report_zero_copy(window: &Window, report: &mut Report) {
    let [sends, copied] =
        [Count::ZeroCopySends, Count::ZeroCopyCopied].map(|own| window.total(own));
    if sends > 0 {
        report.set_effective("zero_copy_copied", copied > 0);
    }
    if copied > 0 {
        let share = (100.0 * copied as f64 / sends as f64).ceil();
        report.warn_as(WarningKind::OptionIneffective, format!(
            "zero copy fell back to copying for {share}% of the sends, as it does on loopback, on veth \
             and on a card without scatter-gather; to gain from it, use --hosts or --target with a card"
        ));
    }
}

/// Reports the time that other processes, the hypervisor and a quota took from `ours`.
pub(super) fn report_losses(
    displaced: &[Loss],
    ours: &[CpuTime],
    host: &host::Sample,
    is_brief: bool,
    report: &mut Report,
) {
    let stolen: Vec<_> =
        ours.iter().map(|&cpu| Loss { cpu, time: cpu.steal, doubt: host::tick() }).collect();
    let total = |losses: &[Loss]| losses.iter().map(|own| own.time).reduce(|sum, more| sum + more);
    report.set(&metric::DISPLACED, total(displaced));
    report.set(&metric::STEAL, total(&stolen).filter(|_| !is_brief));
    report.set(&metric::THROTTLED, host.throttled_periods);
    let mut warn = |kind, cause: String| report.warn_as(kind, format!("disturbed: {cause}"));
    if let Some(loss) = describe_loss(displaced) {
        let cause = format!("other processes took {loss}; stop them, or choose other --cpus");
        warn(WarningKind::Displaced, cause);
    }
    if let Some(loss) = describe_loss(&stolen) {
        warn(WarningKind::Steal, format!("the hypervisor took {loss}; use dedicated CPUs"));
    }
    if let Some(periods @ 1..) = host.throttled_periods {
        let cause = format!("the cgroup's CPU quota throttled {periods} periods; raise the quota");
        warn(WarningKind::Throttled, cause);
    }
}

/// Names the CPUs that lost more than is tolerated, and more than the counters can resolve.
fn describe_loss(losses: &[Loss]) -> Option<String> {
    let share = |&Loss { cpu, time, doubt }: &Loss| {
        let share = time as f64 / cpu.elapsed as f64;
        (share > TOLERANCE && time > doubt).then_some((cpu.cpu, share))
    };
    let (cpus, shares): (Vec<_>, Vec<_>) = losses.iter().filter_map(share).unzip();
    let worst = 100.0 * shares.into_iter().reduce(f64::max)?.min(1.0);
    let up_to = if cpus.len() > 1 { "up to " } else { "" };
    Some(format!("{up_to}{worst:.0}% of CPU {}", spell_list(&cpus)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    /// A second on CPU 3, in milliseconds.
    fn thread(ran: u64, waited: u64, cpu: [u64; 3], ksoftirqd: Option<u64>) -> Thread {
        let [idle, user, softirq] = cpu.map(|time| time * MS);
        let (elapsed, ksoftirqd) = (1000 * MS, ksoftirqd.map(|time| time * MS));
        let cpu = CpuTime { cpu: 3, elapsed, idle, user, softirq, ksoftirqd, ..CpuTime::default() };
        let time = TaskTime { running: ran * MS, waiting: waited * MS };
        Thread { time, sleeps: 0, cpu, irq_time_accounting: false }
    }

    fn warning(ran: u64, waited: u64, cpu: [u64; 3], ksoftirqd: Option<u64>) -> Option<String> {
        let thread = thread(ran, waited, cpu, ksoftirqd);
        describe_loss(&[thread.loss()])
    }

    #[test]
    fn interrupts_that_left_the_threads_clock_are_no_other_process() {
        for ksoftirqd in [Some(0), None] {
            let displaced =
                |thread| Thread { irq_time_accounting: true, ..thread }.displaced() / MS;
            assert_eq!(displaced(thread(400, 80, [400, 40, 200], ksoftirqd)), 0);
            assert_eq!(displaced(thread(500, 300, [0, 340, 200], ksoftirqd)), 300);
        }
    }

    #[test]
    fn another_process_is_a_disturbance() {
        assert_eq!(warning(700, 300, [0, 340, 250], Some(0)).unwrap(), "30% of CPU 3");
        assert_eq!(warning(500, 500, [0, 530, 150], None).unwrap(), "35% of CPU 3");
    }

    #[test]
    fn a_rival_shows_in_a_short_window_where_wake_ups_and_chores_do_not() {
        let warning = |ran, waited, sleeps, ksoftirqd| {
            let mut thread = Thread { sleeps, ..thread(ran, waited, [0; 3], ksoftirqd) };
            thread.cpu.elapsed = 20 * MS;
            describe_loss(&[thread.loss()])
        };
        assert_eq!(warning(12, 8, 0, Some(0)).unwrap(), "40% of CPU 3");
        assert_eq!(warning(8, 8, 200, Some(0)).unwrap(), "40% of CPU 3");
        assert_eq!(warning(19, 1, 0, Some(0)), None);
        assert_eq!(warning(10, 4, 600, Some(0)), None);
        assert_eq!(warning(12, 8, 0, None), None);
    }

    #[test]
    fn the_trials_own_kernel_work_is_none() {
        assert_eq!(warning(700, 300, [0, 40, 450], Some(295)), None);
        assert_eq!(warning(700, 300, [0, 40, 450], None), None);
    }

    #[test]
    fn slow_wake_ups_and_interrupts_are_none() {
        assert_eq!(warning(600, 80, [400, 40, 200], Some(0)), None);
        assert_eq!(warning(600, 2, [250, 40, 350], Some(0)), None);
    }
}
