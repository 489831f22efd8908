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

use super::board::{Board, GLANCE, Updates, connect};
use super::churn::Churn;
use super::settings::Settings;
use crate::ray::endpoints::Table;
use crate::ray::endpoints::admin::Connection;
use crate::ray::endpoints::admin::protocol::{Reply, Request};

/// How long the watchers have to catch up, after the last update.
const CATCHING_UP: Duration = Duration::from_secs(30);

pub(super) struct Work {
    pub updates: Updates,
    pub watched: Histogram,
    /// How often a watcher fell behind in the window, and got the whole table.
    pub resyncs: u64,
}

pub(super) struct Crew {
    board: Arc<Board>,
    sockets: Vec<UnixStream>,
    updater: Option<JoinHandle<Result<Updates>>>,
    watchers: Vec<JoinHandle<Result<(Table, u64)>>>,
}

impl Crew {
    /// Every watcher has the table when this returns, and updates begin with the warm-up.
    pub fn start(
        board: Arc<Board>,
        dir: &Path,
        settings: &Settings,
        (churn, table): (Churn, Table),
    ) -> Result<Self> {
        let mut crew = Self { board, sockets: Vec::new(), updater: None, watchers: Vec::new() };
        for _ in 0..settings.watchers {
            let (mut server, board) = (connect(dir)?, Arc::clone(&crew.board));
            let Reply::Table { version, endpoints } = server.ask(&Request::Poll(None))? else {
                return Err(Connection::surprise());
            };
            let table = Table::in_order(endpoints)?;
            crew.sockets.push(server.handle()?);
            crew.watchers.push(spawn("watcher", move || board.watch(server, version, table))?);
        }
        let (board, dir, rate) = (Arc::clone(&crew.board), dir.to_owned(), settings.update_rate);
        crew.updater = Some(spawn("updater", move || board.update(&dir, rate, churn, table))?);
        Ok(crew)
    }

    /// Lets the watchers catch up, and checks that each has the updater's table.
    pub fn finish(mut self) -> Result<Work> {
        let updates = join(self.updater.take().expect("a crew has an updater"))?;
        let deadline = Instant::now() + CATCHING_UP;
        while self.board.ledger().outstanding() > 0
            && Instant::now() < deadline
            && !self.watchers.iter().any(JoinHandle::is_finished)
        {
            thread::sleep(GLANCE);
        }
        self.dismiss();
        let mut resyncs = 0;
        for watcher in self.watchers.drain(..) {
            let (table, own) = join(watcher)?;
            if !table.endpoints().eq(updates.table.endpoints()) {
                return Err(Error::Failed("a watcher's table differs from the updater's".into()));
            }
            resyncs += own;
        }
        Ok(Work { updates, watched: self.board.ledger().times.clone(), resyncs })
    }

    fn dismiss(&self) {
        self.board.end_updates();
        // This fails only where the server has hung up already.
        self.sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

impl Drop for Crew {
    /// Threads are left only in a trial that has failed, and has its own cause to report.
    fn drop(&mut self) {
        self.dismiss();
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
