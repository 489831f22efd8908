//! How often to sample.
//!
//! A sample takes a few microseconds on bare metal, and twenty where a hypervisor delivers the
//! interrupt. So no one rate suits all machines, and this times some samples first.

use std::sync::OnceLock;
use std::thread;

use super::Access;
use crate::sys::process;
use crate::sys::sampling::{SamplingEvent, Trigger};
use crate::{Error, Nanos, Result, cpu};

/// A period is so many times the cost of a sample, within these bounds. Under load a sample costs
/// about twice what it does when it is timed.
const PER_COST: Nanos = 75;
const PERIODS: (Nanos, Nanos) = (250_000, 4_000_000);
/// How many samples are timed, and how far apart.
const TIMED: (usize, Nanos) = (20, 1_000_000);
/// A rough figure will do, as only the samples' shares count.
const CYCLES_PER_NANOSECOND: u64 = 3;

impl Access {
    pub(super) fn trigger(&self, period: Nanos) -> Trigger {
        Trigger {
            counts_cycles: self.counts_cycles,
            period: period * if self.counts_cycles { CYCLES_PER_NANOSECOND } else { 1 },
            includes_kernel: self.samples_kernel,
        }
    }

    /// It is the same for all trials of this process.
    pub(super) fn period(&self) -> Result<Nanos> {
        static PERIOD: OnceLock<Nanos> = OnceLock::new();
        if let Some(&known) = PERIOD.get() {
            return Ok(known);
        }
        let timed = thread::scope(|scope| scope.spawn(|| self.cost_of_sample()).join());
        let cost = timed.expect("it only reads the clock")?;
        Ok(*PERIOD.get_or_init(|| period_for(cost)))
    }

    /// The median of the longest pauses in a loop that only reads the clock. It pins its thread.
    fn cost_of_sample(&self) -> Result<Nanos> {
        let ((count, apart), cpu) = (TIMED, rustix::thread::sched_getcpu());
        cpu::pin(cpu)?;
        let event = SamplingEvent::open(self.trigger(apart), (!self.is_by_cpu).then_some(0), cpu);
        let event = event.map_err(Error::os("time a sample"))?;
        event.enable().map_err(Error::os("time a sample"))?;
        let (mut last, mut ran, mut longest) = (process::now(), 0, vec![0; count / 2]);
        while ran < count as Nanos * apart {
            let pause = process::now() - last;
            last += pause;
            // A longer pause is another thread's turn.
            ran += if pause < apart { pause } else { apart / 100 };
            if pause > longest[0] && pause < apart {
                longest[0] = pause;
                longest.sort_unstable();
            }
        }
        Ok(longest[0])
    }
}

/// It is not round, so that it keeps no step with the kernel's tick or with an open loop.
fn period_for(cost: Nanos) -> Nanos {
    (PER_COST * cost).clamp(PERIODS.0, PERIODS.1).next_multiple_of(50_000) + 7_919
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_follows_the_cost_of_a_sample_within_bounds() {
        assert_eq!([2_000, 20_000, 900_000].map(period_for), [257_919, 1_507_919, 4_007_919]);
    }
}
