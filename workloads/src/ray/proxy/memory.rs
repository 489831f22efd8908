//! The ceiling on what a core holds for its calls.
//!
//! A connection may hold no more than is still free. So one gets at most half, and each further
//! greedy one half of the rest. Each also has a little of its own, so that a small call, such as a
//! health check, gets through whatever the others hold.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::refusal::Refusal;

/// What `h2`, the dispatcher and a gate keep for one call, apart from its bytes.
const PER_CALL: usize = 1 << 10;

/// What a connection may hold outside the ceiling.
const OWN: usize = 8 << 10;

/// A count that only one core's thread touches. It is atomic because a worker has to be `Send`.
struct Count(AtomicUsize);

impl Count {
    #[inline]
    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline]
    fn set(&self, count: usize) {
        self.0.store(count, Relaxed);
    }
}

/// What a core has left.
pub(super) struct Budget(Arc<Count>);

/// What a connection holds.
pub(super) struct Account {
    held: Count,
    free: Arc<Count>,
}

/// What one call or reply holds, until this is dropped.
pub(super) struct Charge {
    account: Arc<Account>,
    bytes: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Count(bytes.into())))
    }

    pub fn account(&self) -> Arc<Account> {
        Arc::new(Account { held: Count(0.into()), free: Arc::clone(&self.0) })
    }
}

impl Charge {
    #[inline]
    pub fn new(account: &Arc<Account>) -> Self {
        Self { account: Arc::clone(account), bytes: 0 }
    }

    /// An empty one on the same account.
    pub fn another(&self) -> Self {
        Self::new(&self.account)
    }

    /// Makes it stand for a call with this many bytes, or leaves it as it is.
    #[inline]
    pub fn cover(&mut self, bytes: usize) -> Result<(), Refusal> {
        let Account { held, free } = &*self.account;
        let borrowed = held.get().saturating_sub(OWN);
        let more = (held.get() - self.bytes + PER_CALL + bytes).saturating_sub(OWN + borrowed);
        if more > 0 && borrowed + 2 * more > free.get() {
            return Err(Refusal::OutOfMemory);
        }
        self.set(PER_CALL + bytes);
        Ok(())
    }

    #[inline]
    fn set(&mut self, bytes: usize) {
        let Account { held, free } = &*self.account;
        let (before, after) = (held.get(), held.get() + bytes - self.bytes);
        held.set(after);
        free.set(free.get() + before.saturating_sub(OWN) - after.saturating_sub(OWN));
        self.bytes = bytes;
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_connections_leave_room_and_give_all_back() {
        let budget = Budget::new(1024 * PER_CALL);
        let take_all = |account| {
            let one = || {
                Some(Charge::new(&account))
                    .and_then(|mut charge| charge.cover(0).ok().map(|()| charge))
            };
            std::iter::from_fn(one).collect::<Vec<_>>()
        };
        let taken: Vec<_> = (0..12).map(|_| take_all(budget.account())).collect();
        let borrowed: Vec<_> = taken.iter().map(|calls| calls.len() - OWN / PER_CALL).collect();
        assert_eq!(borrowed, [512, 256, 128, 64, 32, 16, 8, 4, 2, 1, 0, 0]);
        drop(taken);
        assert_eq!(budget.0.get(), 1024 * PER_CALL);
    }
}
