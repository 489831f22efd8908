//! What the updater and the watchers do, and the clock and the times that they share.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use ringlab_engine::histogram::{self, Histogram};
use ringlab_engine::{Error, Mailer, Nanos, Result};

use super::churn::Churn;
use super::propagation::Propagation;
use crate::ray::endpoints::admin::Connection;
use crate::ray::endpoints::admin::protocol::{Reply, Request, Version};
use crate::ray::endpoints::{Change, LiveTable, Occupancy, Table};
use crate::ray::proxy::Mail;

/// How often a thread that waits looks at the trial.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The updater waits while a watcher is this far behind, which bounds the updates that are tracked.
const MOST_OUTSTANDING: usize = 1 << 20;

/// A paced updater makes up for a stall only this far, so that a burst can't pass for its rate.
const LONGEST_CATCH_UP: Nanos = 100_000_000;

/// The server hangs up on a client that is silent for long, so a slower updater connects anew.
const LONGEST_SILENCE: Nanos = 2_000_000_000;

pub(super) struct UpdateTracker {
    clock: Mailer<Mail>,
    propagation: Mutex<Propagation>,
    /// When the latest change was on disk, and when every core had it.
    stored_at: AtomicU64,
    on_cores_at: AtomicU64,
    is_over: AtomicBool,
}

/// The server's table, with a look at the clock before and after each change.
pub(super) struct Timed(pub Box<dyn LiveTable>, pub Arc<UpdateTracker>);

pub(super) struct Updates {
    /// Those that were acknowledged in the window.
    pub count: u64,
    pub stored: Histogram,
    pub on_cores: Histogram,
    pub acknowledged: Histogram,
    /// What the table must be after them all.
    pub table: Table,
}

impl UpdateTracker {
    pub fn new(clock: Mailer<Mail>, watchers: usize) -> Arc<Self> {
        Arc::new(Self {
            clock,
            propagation: Mutex::new(Propagation::new(watchers)),
            stored_at: AtomicU64::new(0),
            on_cores_at: AtomicU64::new(0),
            is_over: AtomicBool::new(false),
        })
    }

    pub fn propagation(&self) -> MutexGuard<'_, Propagation> {
        self.propagation.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn end_updates(&self) {
        self.is_over.store(true, Ordering::Relaxed);
    }

    /// Waits until an update may be sent, and says whether the trial still wants one.
    fn await_turn(&self, due: Nanos) -> bool {
        loop {
            let (now, window) = (self.clock.now(), self.clock.window());
            if now >= window.end || self.is_over.load(Ordering::Relaxed) {
                return false;
            } else if now < due {
                thread::sleep(Duration::from_nanos(due - now).min(10 * POLL_INTERVAL));
            } else if window.start == Nanos::MAX
                || self.propagation().outstanding() >= MOST_OUTSTANDING
            {
                thread::sleep(POLL_INTERVAL);
            } else {
                return true;
            }
        }
    }

    pub fn update(
        &self,
        dir: &Path,
        rate: Option<f64>,
        mut churn: Churn,
        table: Table,
    ) -> Result<Updates> {
        let [stored, on_cores, acknowledged] = [3; 3].map(histogram::empty);
        let mut updates = Updates { count: 0, stored, on_cores, acknowledged, table };
        if rate == Some(0.0) || !self.await_turn(0) {
            return Ok(updates);
        }
        // Only now, as the wait for the start may be a long silence too.
        let mut server = connect(dir)?;
        let (mut due, gap) = (self.clock.now(), rate.map_or(0, |rate| (1e9 / rate) as Nanos));
        while self.await_turn(due) {
            if gap > LONGEST_SILENCE {
                server = connect(dir)?;
            }
            let (request, change) = churn.step();
            let sent = self.clock.now();
            let is_timed = self.clock.window().contains(&sent);
            self.propagation().expect(is_timed.then_some(sent));
            let reply = server.ask(&request)?;
            let now = self.clock.now();
            if !matches!(&reply, Reply::Updated(made) if made.change.as_ref() == Some(&change)) {
                return Err(Error::Failed(format!("{request:?} got the wrong reply, {reply:?}")));
            }
            updates.table.apply(&change);
            updates.count += u64::from(self.clock.window().contains(&now));
            if is_timed {
                let since_sent = |time: &AtomicU64| time.load(Ordering::Acquire) - sent;
                updates.stored.saturating_record(since_sent(&self.stored_at));
                updates.on_cores.saturating_record(since_sent(&self.on_cores_at));
                updates.acknowledged.saturating_record(now - sent);
            }
            due = (due + gap).max(now.saturating_sub(LONGEST_CATCH_UP));
        }
        Ok(updates)
    }

    /// Follows the table from version `first` until its socket is shut, and counts the resyncs.
    pub fn watch(
        &self,
        mut server: Connection,
        first: Version,
        mut table: Table,
    ) -> Result<(Table, u64)> {
        let (mut seen, mut resyncs) = (first, 0);
        while let Some(reply) = server.try_ask(&Request::Poll(Some(seen)))? {
            let version = match reply {
                Reply::Changes { version, changes } => {
                    for change in &changes {
                        table.apply(change);
                    }
                    version
                }
                Reply::Table { version, endpoints } => {
                    table = Table::in_order(endpoints)?;
                    resyncs += u64::from(self.clock.now() >= self.clock.window().start);
                    version
                }
                Reply::TimedOut => continue,
                _ => return Err(Connection::unexpected_reply()),
            };
            let (updates, now) = (seen - first..version.wrapping_sub(first), self.clock.now());
            self.propagation().see(updates, now).ok_or_else(|| {
                Error::Failed("another program has changed the trial's table".into())
            })?;
            seen = version;
        }
        Ok((table, resyncs))
    }
}

impl LiveTable for Timed {
    fn apply(&mut self, change: &Change) {
        let Self(live, tracker) = self;
        tracker.stored_at.store(tracker.clock.now(), Ordering::Release);
        live.apply(change);
        tracker.on_cores_at.store(tracker.clock.now(), Ordering::Release);
    }

    fn hold(&mut self, name: &str, held: bool) {
        self.0.hold(name, held);
    }

    fn occupancy(&self, name: &str) -> Occupancy {
        self.0.occupancy(name)
    }
}

pub(super) fn connect(dir: &Path) -> Result<Connection> {
    Connection::open(dir)?.ok_or_else(|| Error::Failed("the admin socket is gone".into()))
}
