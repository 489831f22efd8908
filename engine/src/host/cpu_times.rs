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
        }
    }

    /// The kernel times idleness, but only samples the kinds of work at its ticks. So this is
    /// what idleness leaves, and not their sum.
    pub fn busy(&self) -> Nanos {
        self.elapsed.saturating_sub(self.idle + self.steal)
    }
}

/// The unit of `/proc/stat`, and so its resolution.
pub(crate) fn tick() -> Nanos {
    1_000_000_000 / rustix::param::clock_ticks_per_second()
}

pub(super) fn parse(text: &str, tick: Nanos) -> Vec<CpuTime> {
    let elapsed = process::now();
    let parse_line = |line: &str| {
        let mut words = line.split_ascii_whitespace();
        let cpu = words.next()?.strip_prefix("cpu")?.parse().ok()?;
        let times: Vec<Nanos> =
            words.map_while(|word| Some(word.parse::<u64>().ok()? * tick)).collect();
        let [user, nice, _system, idle, iowait, irq, softirq, steal] = *times.first_chunk()?;
        Some(CpuTime { cpu, elapsed, user: user + nice, idle: idle + iowait, irq, softirq, steal })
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
        let expected = CpuTime {
            cpu: 7,
            elapsed: 2000,
            user: 30,
            idle: 240,
            irq: 320,
            softirq: 640,
            steal: 1280,
        };
        assert_eq!((time, time.busy()), (expected, 480));
    }
}
