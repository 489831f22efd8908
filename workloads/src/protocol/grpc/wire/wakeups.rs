//! Which of many `h2` streams have news, without asking each.

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Wake, Waker};

/// For polling what is polled again after every event anyway.
#[inline]
pub(crate) fn unwatched() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

/// The keys of the wakers that were woken.
///
/// `h2` wakes a waker at most once for each poll that it answered with `Pending`, which bounds the
/// list. A key may still appear twice, or after its stream is gone.
#[derive(Clone, Default)]
pub(crate) struct Wakeups(Arc<Mutex<Vec<usize>>>);

struct KeyWaker {
    key: usize,
    wakeups: Wakeups,
}

impl Wakeups {
    /// This allocates, so keep the waker with the slot that `key` names, and use it again.
    pub fn waker(&self, key: usize) -> Waker {
        Arc::new(KeyWaker { key, wakeups: self.clone() }).into()
    }

    /// Replaces the contents of `keys` with those woken since the last time, in order.
    pub fn take(&self, keys: &mut Vec<usize>) {
        keys.clear();
        std::mem::swap(keys, &mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

impl Wake for KeyWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wakeups.0.lock().unwrap_or_else(PoisonError::into_inner).push(self.key);
    }
}
