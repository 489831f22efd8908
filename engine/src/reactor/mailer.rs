//! How a thread that is not a core reaches the cores.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::{Shared, mail};
use crate::Nanos;
use crate::sys::process;

/// A control thread's way to the workers, and to their clock.
pub struct Mailer<M>(pub(crate) Arc<Shared<M>>);

impl<M> Clone for Mailer<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<M> Mailer<M> {
    /// How many cores there are.
    pub fn cores(&self) -> usize {
        self.0.cores()
    }

    /// Sends mail to a core, and waits while its queue is full. Mail is handed back only once that
    /// core will read no more.
    pub fn send(&self, core: usize, mut mail: M) -> Result<(), M> {
        while !self.0.has_stopped(core) {
            match self.0.post(core, mail) {
                Ok(_) => return Ok(()),
                Err(refused) => mail = refused,
            }
            thread::sleep(Duration::from_nanos(mail::RETRY));
        }
        Err(mail)
    }

    /// Whether a core will read no more mail. What it had not read by then is dropped.
    pub fn has_stopped(&self, core: usize) -> bool {
        self.0.has_stopped(core)
    }

    /// Reads the clock of [`Context::now`](crate::Context::now).
    pub fn now(&self) -> Nanos {
        process::now()
    }

    /// The measuring window. An edge that is not known yet is `Nanos::MAX`.
    pub fn window(&self) -> Range<Nanos> {
        let news = self.0.news();
        news.window_start..news.window_end
    }
}
