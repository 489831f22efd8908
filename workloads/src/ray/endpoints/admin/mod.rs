//! The Unix socket over which commands and watchers reach a running server.

mod client;
mod desk;
mod feed;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod listener;
pub(crate) mod protocol;
mod session;

pub(crate) use client::Connection;
pub(super) use client::{Reached, reach};
pub(crate) use listener::Running;
pub(crate) use session::MOST_WATCHERS;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic has been reported on its own thread, and must not spread to the server's shutdown.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
