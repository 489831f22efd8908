//! Where each CPU's time went, from `/proc/stat`.

use crate::Nanos;
use crate::sys::process;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct CpuTime {
    pub cpu: usize,
    /// When it was read, or how long it was watched.
    pub elapsed: Nanos,
    pub user: Nanos,
    /// With iowait, which is not work.
    pub idle: Nanos,
    pub irq: Nanos,
    pub softirq: Nanos,
    pub steal: Nanos,
    /// The CPU time of its `ksoftirqd`, on a CPU of the trial's where kernel threads can be seen.
    pub ksoftirqd: Option<Nanos>,
}

impl CpuTime {
    pub(super) fn since(&self, earlier: &Self) -> Self {
        let growth = |get: fn(&Self) -> Nanos| get(self).saturating_sub(get(earlier));
        Self {
            cpu: self.cpu,
            elapsed: growth(|time| time.elapsed),
            user: growth(|time| time.user),
            idle: growth(|time| time.idle),
            irq: growth(|time| time.irq),
            softirq: growth(|time| time.softirq),
            steal: growth(|time| time.steal),
            ksoftirqd: self.ksoftirqd.zip(earlier.ksoftirqd).map(|(now, then)| now - then),
        }
    }

    /// The kernel times idleness, but only samples the kinds of work at its ticks. So this is
    /// what idleness leaves, and not their sum.
    pub fn busy(&self) -> Nanos {
        self.elapsed.saturating_sub(self.idle + self.steal)
    }

    /// The time in interrupts, without the softirqs that `ksoftirqd` ran as a thread.
    pub fn interrupts(&self) -> Nanos {
        self.irq + self.softirq.saturating_sub(self.ksoftirqd.unwrap_or(0))
    }
}

/// The unit of `/proc/stat`, and so its resolution.
pub(crate) fn tick() -> Nanos {
    1_000_000_000 / rustix::param::clock_ticks_per_second()
}

/// Goes by what the kernel has counted, as one that is built for it may still turn it off at boot.
///
/// Without it a tick samples what it interrupts, and never interrupts a handler, so `irq` stays 0.
/// The pressure file counts microseconds, and so also tells on a machine that has just started.
pub(super) fn has_irq_time_accounting(stat: &str, irq_pressure: &str) -> Option<bool> {
    let all_cpus = stat.lines().find_map(|line| line.strip_prefix("cpu "))?;
    let ticks: u64 = all_cpus.split_ascii_whitespace().nth(5)?.parse().ok()?;
    let micros = irq_pressure.split_ascii_whitespace().find_map(|word| word.strip_prefix("total="));
    Some(ticks > 0 || micros.is_some_and(|micros| micros != "0"))
}

/// `procfs` drops the CPUs' numbers, which have gaps where one is offline.
pub(super) fn parse(text: &str, tick: Nanos) -> Vec<CpuTime> {
    let elapsed = process::now();
    let parse_line = |line: &str| {
        let mut words = line.split_ascii_whitespace();
        let cpu = words.next()?.strip_prefix("cpu")?.parse().ok()?;
        let times: Vec<Nanos> =
            words.map_while(|word| Some(word.parse::<u64>().ok()? * tick)).collect();
        let [user, nice, _system, idle, iowait, irq, softirq, steal] = *times.first_chunk()?;
        let (user, idle) = (user + nice, idle + iowait);
        Some(CpuTime { cpu, elapsed, user, idle, irq, softirq, steal, ksoftirqd: None })
    };
    text.lines().filter_map(parse_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iowait_is_idle_and_the_total_line_is_no_cpu() {
        let text = "cpu  9 9 9 9 9 9 9 9 0 0\ncpu7 1 2 4 8 16 32 64 128 0 0\nintr 1 2 3\n";
        let [time] = parse(text, 10)[..] else { panic!("one CPU") };
        let time = CpuTime { elapsed: 2000, ..time };
        let CpuTime { cpu, user, idle, irq, softirq, steal, .. } = time;
        assert_eq!((cpu, [user, idle, irq, softirq, steal]), (7, [30, 240, 320, 640, 1280]));
        assert_eq!(time.busy(), 480);
    }

    #[test]
    fn irq_time_accounting_shows_in_what_the_kernel_has_counted() {
        let sampled =
            "cpu  27660 0 5455 8343 340 0 54 304 0 0\ncpu0 13566 0 2532 4710 104 0 11 151 0 0\n";
        let timed =
            "cpu  27660 0 5455 8343 340 97 54 304 0 0\ncpu0 13566 0 2532 4710 104 0 11 151 0 0\n";
        let pressure = |total| format!("full avg10=0.00 avg60=0.00 avg300=0.00 total={total}\n");
        assert_eq!(has_irq_time_accounting(sampled, ""), Some(false));
        assert_eq!(has_irq_time_accounting(timed, ""), Some(true));
        assert_eq!(has_irq_time_accounting(sampled, &pressure(4120)), Some(true));
        // Built in, and turned off by `tsc=noirqtime`.
        assert_eq!(has_irq_time_accounting(sampled, &pressure(0)), Some(false));
        assert_eq!(has_irq_time_accounting("", ""), None);
    }
}
