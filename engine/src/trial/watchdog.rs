//! Ending a trial that makes no progress, or whose drain takes too long.

use std::time::Duration;

use crate::reactor::Shared;
use crate::{Error, Limits, Nanos, Report, Result};

#[derive(Default)]
pub(crate) struct Watchdog {
    /// The cores' progress, and for how long it has stood at that.
    progress: u64,
    still_for: Duration,
    draining_for: Duration,
}

impl Watchdog {
    /// `passed` is the time since the last check. A trial without progress is first drained, so
    /// that its counts can show what became of the load. An error means that the drain failed too.
    pub fn check<M>(
        &mut self,
        shared: &Shared<M>,
        limits: &Limits,
        now: Nanos,
        passed: Duration,
        report: &mut Report,
    ) -> Result<()> {
        let is_still = std::mem::replace(&mut self.progress, shared.progress()) == self.progress;
        self.still_for = if is_still { self.still_for + passed } else { Duration::ZERO };
        let since_window = now.checked_sub(shared.window_end());
        if let Some(since) = since_window.filter(|_| !shared.snapshot().held) {
            self.draining_for += passed.min(Duration::from_nanos(since));
        }
        let stalled = limits.patience.filter(|&patience| self.still_for >= patience);
        if let Some(patience) = stalled {
            report.fail(format!(
                "the trial stopped making progress: nothing arrived for {patience:?}; check that no \
                 firewall rule or queueing discipline drops its traffic"
            ));
        }
        if stalled.is_some() && since_window.is_none() {
            shared.close_window(now);
            self.still_for = Duration::ZERO;
        } else if stalled.is_some() || self.draining_for >= limits.drain {
            let cause = report.failure.as_deref().unwrap_or("the drain took too long");
            return Err(Error::Failed(cause.to_owned()));
        }
        Ok(())
    }
}
