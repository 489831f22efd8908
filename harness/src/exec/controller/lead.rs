//! The lead: how long before a trial's start its processes are told of it.
//!
//! A lead that is safe on a busy machine would be much of a short trial's time. So a short trial
//! gets a short one. If a process then hears of its start too late, the trial is run again with the
//! safe lead, from which those of later trials shrink slowly.

use std::time::Duration;

use ringlab_engine::Ready;
use ringlab_engine::options::{DURATION, TARGET, WARMUP};
use ringlab_engine::param::Params;

/// A lead is at least one in so many of its trial's length, so that only short trials run twice.
const LENGTH_PER_LEAD: u32 = 100;
/// One in so many of the warm-up may be missed. An open loop soon makes up for that.
const WARMUP_PER_DELAY: u32 = 10;

#[derive(Default)]
pub(super) struct Lead {
    /// What recent late starts call for.
    least: Duration,
}

impl Lead {
    /// For a trial whose largest process has so many cores.
    pub(super) fn of(&self, point: &Params, cores: usize) -> Duration {
        let warmup = point.duration(&WARMUP).unwrap_or_default();
        // A count may take any time, and a target must get no load that is in no record.
        let duration = point.duration(&DURATION).filter(|_| point.get(TARGET.name).is_none());
        let share = duration.map_or(Duration::MAX, |window| (warmup + window) / LENGTH_PER_LEAD);
        share.max(self.least).min(Ready::SAFE_LEAD).max(Ready::shortest_lead(cores, warmup))
    }

    /// Learns from a trial whose last process heard of its start `delay` too late, and says whether
    /// to run it again.
    pub(super) fn was_too_short(
        &mut self,
        lead: Duration,
        delay: Duration,
        point: &Params,
    ) -> bool {
        let is_late = delay > point.duration(&WARMUP).unwrap_or_default() / WARMUP_PER_DELAY;
        self.least = if is_late { Ready::SAFE_LEAD } else { self.least * 7 / 8 };
        is_late && lead < Ready::SAFE_LEAD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn point(values: &[(&str, &str)]) -> Params {
        let mut point = Params::default();
        for &(name, text) in values {
            point.set(name, text.into());
        }
        point
    }

    #[test]
    fn only_a_short_trial_without_a_target_gets_a_short_lead() {
        let lead = |values: &[_], cores| Lead::default().of(&point(values), cores);
        let short = [("duration", "90ms"), ("warmup", "10ms")];
        assert_eq!(lead(&short, 1), MS);
        assert!(lead(&short, 128) > 2 * MS && lead(&short[..1], 1) > 2 * MS);
        assert_eq!(lead(&[("duration", "2s")], 1), Ready::SAFE_LEAD);
        assert_eq!(lead(&[], 1), Ready::SAFE_LEAD);
        assert_eq!(lead(&[short[0], ("target", "127.0.0.1:7")], 1), Ready::SAFE_LEAD);
    }

    #[test]
    fn a_late_trial_runs_again_once_and_the_lead_then_shrinks_back() {
        let (point, mut lead) =
            (point(&[("duration", "90ms"), ("warmup", "10ms")]), Lead::default());
        let mut run = |delay| {
            let given = lead.of(&point, 1);
            (given, lead.was_too_short(given, delay, &point))
        };
        assert_eq!(run(MS), (MS, false));
        assert_eq!(run(2 * MS), (MS, true));
        assert_eq!(run(50 * MS), (Ready::SAFE_LEAD, false));
        let later: Vec<_> = (0..30).map(|_| run(Duration::ZERO).0).collect();
        assert!(later[0] == Ready::SAFE_LEAD && later[5] > 10 * MS && later[29] == MS);
    }
}
