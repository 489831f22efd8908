//! The updater and the watchers. They use the real admin socket, from threads of the server's own
//! process, so that one clock times everything.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ringlab_engine::histogram::Histogram;
use ringlab_engine::{Error, Result};

use super::churn::Churn;
use super::settings::Settings;
use super::updates::{POLL_INTERVAL, UpdateTracker, Updates, connect};
use crate::ray::endpoints::Table;
use crate::ray::endpoints::admin::Connection;
use crate::ray::endpoints::admin::protocol::{Reply, Request};

/// How long the watchers have to catch up, after the last update.
const CATCHING_UP: Duration = Duration::from_secs(30);

pub(super) struct UpdateResults {
    pub updates: Updates,
    pub watched: Histogram,
    /// How often a watcher fell behind in the window, and got the whole table.
    pub resyncs: u64,
}

pub(super) struct UpdateThreads {
    tracker: Arc<UpdateTracker>,
    sockets: Vec<UnixStream>,
    updater: Option<JoinHandle<Result<Updates>>>,
    watchers: Vec<JoinHandle<Result<(Table, u64)>>>,
}

impl UpdateThreads {
    /// Every watcher has the table when this returns, and updates begin with the warm-up.
    pub fn start(
        tracker: Arc<UpdateTracker>,
        dir: &Path,
        settings: &Settings,
        (churn, table): (Churn, Table),
    ) -> Result<Self> {
        let mut threads =
            Self { tracker, sockets: Vec::new(), updater: None, watchers: Vec::new() };
        for _ in 0..settings.watchers {
            let (mut server, tracker) = (connect(dir)?, Arc::clone(&threads.tracker));
            let Reply::Table { version, endpoints } = server.ask(&Request::Poll(None))? else {
                return Err(Connection::unexpected_reply());
            };
            let table = Table::in_order(endpoints)?;
            threads.sockets.push(server.handle()?);
            threads.watchers.push(spawn("watcher", move || tracker.watch(server, version, table))?);
        }
        let (tracker, dir, rate) =
            (Arc::clone(&threads.tracker), dir.to_owned(), settings.update_rate);
        threads.updater = Some(spawn("updater", move || tracker.update(&dir, rate, churn, table))?);
        Ok(threads)
    }

    /// Lets the watchers catch up, and checks that each has the updater's table.
    pub fn finish(mut self) -> Result<UpdateResults> {
        let updates = join(self.updater.take().expect("it has an updater"))?;
        let deadline = Instant::now() + CATCHING_UP;
        while self.tracker.propagation().outstanding() > 0
            && Instant::now() < deadline
            && !self.watchers.iter().any(JoinHandle::is_finished)
        {
            thread::sleep(POLL_INTERVAL);
        }
        self.stop();
        let mut resyncs = 0;
        for watcher in self.watchers.drain(..) {
            let (table, own) = join(watcher)?;
            if !table.endpoints().eq(updates.table.endpoints()) {
                return Err(Error::Failed("a watcher's table differs from the updater's".into()));
            }
            resyncs += own;
        }
        Ok(UpdateResults { updates, watched: self.tracker.propagation().times.clone(), resyncs })
    }

    fn stop(&self) {
        self.tracker.end_updates();
        // This fails only where the server has hung up already.
        self.sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

impl Drop for UpdateThreads {
    /// Threads are left only in a trial that has failed, and has its own cause to report.
    fn drop(&mut self) {
        self.stop();
        self.watchers.drain(..).for_each(|watcher| drop(watcher.join()));
        drop(self.updater.take().map(JoinHandle::join));
    }
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let spawned = thread::Builder::new().name(name.into()).spawn(work);
    spawned.map_err(|error| Error::Failed(format!("could not start a {name} thread: {error}")))
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause))
}
