//! The latest changes, and the watchers that wait for the next.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::lock;
use super::protocol::Version;
use crate::ray::endpoints::Change;

/// How far a watcher may lag and still get changes. With none kept, one that is busy with a large
/// table would miss a change, get the table again, and never catch up.
const KEPT: usize = 1024;

pub(super) struct Feed {
    log: Mutex<Log>,
    news: Condvar,
}

struct Log {
    version: Version,
    changes: VecDeque<Arc<Change>>,
    is_closed: bool,
}

pub(super) enum News {
    Changes(Version, Vec<Arc<Change>>),
    /// The version is too old, or another server's.
    Unknown,
    Nothing,
    Closed,
}

impl Feed {
    pub fn new() -> Self {
        // Wide enough that no two servers' versions meet, and still exact as a JSON number.
        let version = RandomState::new().hash_one(()) >> 12;
        let log = Log { version, changes: VecDeque::with_capacity(KEPT), is_closed: false };
        Self { log: Mutex::new(log), news: Condvar::new() }
    }

    pub fn version(&self) -> Version {
        lock(&self.log).version
    }

    pub fn publish(&self, change: Change) {
        let mut log = lock(&self.log);
        if log.changes.len() == KEPT {
            log.changes.pop_front();
        }
        log.changes.push_back(Arc::new(change));
        log.version += 1;
        drop(log);
        self.news.notify_all();
    }

    pub fn close(&self) {
        lock(&self.log).is_closed = true;
        self.news.notify_all();
    }

    /// What came after `seen`, for which it waits at most `time`.
    pub fn since(&self, seen: Version, time: Duration) -> News {
        let is_current = |log: &mut Log| log.version == seen && !log.is_closed;
        let waited = self.news.wait_timeout_while(lock(&self.log), time, is_current);
        let (log, _) = waited.unwrap_or_else(PoisonError::into_inner);
        match log.version.checked_sub(seen) {
            Some(0) if log.is_closed => News::Closed,
            Some(0) => News::Nothing,
            Some(missed) if missed <= log.changes.len() as u64 => {
                let changes = log.changes.range(log.changes.len() - missed as usize..);
                News::Changes(log.version, changes.cloned().collect())
            }
            _ => News::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watcher_gets_what_it_missed_unless_that_is_gone() {
        let feed = Feed::new();
        let first = feed.version();
        assert_ne!(first, Feed::new().version());
        for number in 0..=KEPT {
            feed.publish(Change { removed: Some(number.to_string()), set: None });
        }
        let since = |seen| feed.since(seen, Duration::ZERO);
        let News::Changes(last, changes) = since(first + 1) else { panic!("no changes") };
        assert_eq!((last - first, changes.len()), (KEPT as u64 + 1, KEPT));
        assert_eq!(changes[0].removed.as_deref(), Some("1"));
        assert!(matches!(since(last), News::Nothing));
        for unknown in [first, last + 1, Version::MAX] {
            assert!(matches!(since(unknown), News::Unknown));
        }
    }
}
