//! The latest changes to the table, for watchers that long-poll.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::lock;
use super::protocol::{Reply, Version};
use crate::ray::endpoints::Change;

/// How far a watcher may lag and still get changes. With none kept, one that is busy with a large
/// table would miss a change, get the table again, and never catch up.
const CAPACITY: usize = 1024;

/// How soon a waiting poll notices that its watcher has gone.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct ChangeLog {
    log: Mutex<Log>,
    changed: Condvar,
}

struct Log {
    version: Version,
    changes: VecDeque<Arc<Change>>,
    is_closed: bool,
}

impl ChangeLog {
    pub fn new() -> Self {
        // 52 random bits: no two servers' versions meet, and each is exact as a JSON number.
        let version = RandomState::new().hash_one(()) >> 12;
        let log = Log { version, changes: VecDeque::with_capacity(CAPACITY), is_closed: false };
        Self { log: Mutex::new(log), changed: Condvar::new() }
    }

    pub fn version(&self) -> Version {
        lock(&self.log).version
    }

    pub fn publish(&self, change: Change) {
        let mut log = lock(&self.log);
        if log.changes.len() == CAPACITY {
            log.changes.pop_front();
        }
        log.changes.push_back(Arc::new(change));
        log.version += 1;
        drop(log);
        self.changed.notify_all();
    }

    pub fn close(&self) {
        lock(&self.log).is_closed = true;
        self.changed.notify_all();
    }

    /// Waits for the changes after `seen`, until the log closes or the caller `gives_up`. It is
    /// `None` if that version is too old, or another server's.
    pub fn since(&self, seen: Version, gives_up: impl Fn() -> bool) -> Option<Reply> {
        loop {
            let is_current = |log: &mut Log| log.version == seen && !log.is_closed;
            let woken =
                self.changed.wait_timeout_while(lock(&self.log), CHECK_INTERVAL, is_current);
            let (log, _) = woken.unwrap_or_else(PoisonError::into_inner);
            let (version, is_closed) = (log.version, log.is_closed);
            let first = (log.changes.len() as u64).checked_sub(version.checked_sub(seen)?)?;
            let missed: Vec<_> = log.changes.range(first as usize..).cloned().collect();
            drop(log);
            if !missed.is_empty() {
                let changes = missed.into_iter().map(Arc::unwrap_or_clone).collect();
                return Some(Reply::Changes { version, changes });
            } else if is_closed || gives_up() {
                return Some(Reply::TimedOut);
            }
        }
    }
}

#[test]
fn a_watcher_gets_what_it_missed_unless_that_is_gone() {
    let log = ChangeLog::new();
    let first = log.version();
    assert_ne!(first, ChangeLog::new().version());
    for number in 0..=CAPACITY {
        log.publish(Change { removed: Some(number.to_string()), set: None });
    }
    let since = |seen| log.since(seen, || true);
    let Some(Reply::Changes { version, changes }) = since(first + 1) else { panic!("no changes") };
    assert_eq!((version - first, changes.len()), (CAPACITY as u64 + 1, CAPACITY));
    assert_eq!(changes[0].removed.as_deref(), Some("1"));
    assert_eq!(since(version), Some(Reply::TimedOut));
    assert_eq!([first, version + 1, Version::MAX].map(since), [None, None, None]);
}
