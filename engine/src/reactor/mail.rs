//! Mail that found a full mailbox, and waits at its sender.

use std::collections::VecDeque;

use super::{Count, Counters, Shared};
use crate::Nanos;

/// How soon waiting mail is tried again. Nobody rings when a mailbox has room.
pub(super) const RETRY: Nanos = 100_000;

const MOST_WAITING: usize = 4096;

pub(super) struct Backlog<M>(VecDeque<(usize, M)>);

impl<M> Backlog<M> {
    pub fn new() -> Self {
        Self(VecDeque::with_capacity(MOST_WAITING))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Posts `mail` behind all that waits, so that the order holds.
    #[inline]
    pub fn post(
        &mut self,
        shared: &Shared<M>,
        counters: &mut Counters,
        core: usize,
        mut mail: M,
    ) -> Result<(), M> {
        if self.is_empty() {
            match post(shared, counters, core, mail) {
                Ok(()) => return Ok(()),
                Err(refused) => mail = refused,
            }
        }
        counters.add(Count::MailDelayed, 1);
        if self.0.len() == MOST_WAITING {
            return Err(mail);
        }
        self.0.push_back((core, mail));
        Ok(())
    }

    #[inline]
    pub fn retry(&mut self, shared: &Shared<M>, counters: &mut Counters) {
        while let Some((core, mail)) = self.0.pop_front() {
            if let Err(mail) = post(shared, counters, core, mail) {
                return self.0.push_front((core, mail));
            }
        }
    }
}

#[inline]
fn post<M>(shared: &Shared<M>, counters: &mut Counters, core: usize, mail: M) -> Result<(), M> {
    let rang = u64::from(shared.post(core, mail)?);
    counters.add(Count::MailWakeups, rang);
    counters.add(Count::Syscalls, rang);
    Ok(())
}
