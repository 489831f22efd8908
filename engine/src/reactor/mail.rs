//! Sending mail to a core, from a worker or from a control thread.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::{Context, Count, Shared};
use crate::Nanos;
use crate::sys::process;

/// How soon mail that found a full mailbox is tried again. Nobody rings when a mailbox has room.
pub(super) const RETRY: Nanos = 100_000;

/// How much of that mail may wait at its sender.
pub(super) const MOST_WAITING: usize = 4096;

impl<M> Context<M> {
    /// Sends mail to a core, which may be this one. If its queue is full the mail waits here, and
    /// only if thousands wait already is it handed back.
    #[inline]
    pub fn mail(&mut self, core: usize, mut mail: M) -> Result<(), M> {
        // It may not overtake mail that waits.
        if self.waiting_mail.is_empty() {
            match self.post(core, mail) {
                Ok(()) => return Ok(()),
                Err(refused) => mail = refused,
            }
        }
        self.counters.add(Count::MailDelayed, 1);
        if self.waiting_mail.len() == MOST_WAITING {
            return Err(mail);
        }
        self.waiting_mail.push_back((core, mail));
        Ok(())
    }

    #[inline]
    pub(super) fn retry_mail(&mut self) {
        while let Some((core, mail)) = self.waiting_mail.pop_front() {
            if let Err(mail) = self.post(core, mail) {
                return self.waiting_mail.push_front((core, mail));
            }
        }
    }

    #[inline]
    fn post(&mut self, core: usize, mail: M) -> Result<(), M> {
        let rang = u64::from(self.shared.post(core, mail)?);
        self.counters.add(Count::MailWakeups, rang);
        self.counters.add(Count::Syscalls, rang);
        Ok(())
    }
}

/// A control thread's way to the workers, and to their clock.
pub struct Mailer<M>(pub(crate) Arc<Shared<M>>);

impl<M> Clone for Mailer<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<M> Mailer<M> {
    /// How many cores there are.
    pub fn cores(&self) -> usize {
        self.0.cores()
    }

    /// Sends mail to a core, and waits while its queue is full. Mail is handed back only once that
    /// core will read no more.
    pub fn send(&self, core: usize, mut mail: M) -> Result<(), M> {
        while !self.0.has_stopped(core) {
            match self.0.post(core, mail) {
                Ok(_) => return Ok(()),
                Err(refused) => mail = refused,
            }
            thread::sleep(Duration::from_nanos(RETRY));
        }
        Err(mail)
    }

    /// Whether a core will read no more mail. What it had not read by then is dropped.
    pub fn has_stopped(&self, core: usize) -> bool {
        self.0.has_stopped(core)
    }

    /// Reads the clock of [`Context::now`](crate::Context::now).
    pub fn now(&self) -> Nanos {
        process::now()
    }

    /// The measuring window. An edge that is not known yet is `Nanos::MAX`.
    pub fn window(&self) -> Range<Nanos> {
        let snapshot = self.0.snapshot();
        snapshot.window_start..snapshot.window_end
    }
}
