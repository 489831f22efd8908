//! What a core's own thread and the threads of its connections tell each other. None of it is on the
//! path of a message, but for one read of a number that seldom changes.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crossbeam_queue::SegQueue;
use crossbeam_utils::atomic::AtomicCell;

use crate::Error;
use crate::reactor::Shared;

pub(super) struct Group<M> {
    pub shared: Arc<Shared<M>>,
    pub core: usize,
    /// How many times every thread has been asked to take a turn.
    pub requests: AtomicU64,
    /// The threads that have yet to get ready, and to stop.
    pub unready: AtomicUsize,
    pub running: AtomicUsize,
    /// The numbers of the threads whose connections have ended.
    pub idle: SegQueue<usize>,
    pub failure: OnceLock<Error>,
    /// Threads end only once all have stopped, as that would hold up the others' last requests.
    pub may_end: OnceLock<()>,
}

/// The same for one thread.
#[derive(Default)]
pub(super) struct Member {
    /// The last of the group's requests that it has seen. `u64::MAX` once it has stopped.
    pub seen: AtomicU64,
    /// Its next connection.
    pub connection: AtomicCell<Option<OwnedFd>>,
}

const _: () = assert!(AtomicCell::<Option<OwnedFd>>::is_lock_free());

impl<M> Group<M> {
    pub fn new(shared: Arc<Shared<M>>, core: usize) -> Self {
        let (requests, unready, running, idle, failure, may_end) = Default::default();
        Self { shared, core, requests, unready, running, idle, failure, may_end }
    }

    /// Takes one off a count, and wakes the core if that was the last.
    pub fn count_down(&self, count: &AtomicUsize) {
        if count.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.shared.ring(self.core);
        }
    }

    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.shared.ring(self.core);
    }
}
