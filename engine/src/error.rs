//! Why a trial has no result.

use std::panic::{self, AssertUnwindSafe};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// A result whose error is ringlab's.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a trial has no result. Each message names the cause and, where there is one,
/// the remedy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// No machine could run these parameters. The program exits with status 2.
    Usage(String),
    /// This machine can't run them. A sweep skips the point.
    Unavailable(String),
    /// The trial began and went wrong.
    Failed(String),
}

impl Error {
    /// The same kind of error, in other words.
    #[doc(hidden)]
    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        let (Self::Usage(message) | Self::Unavailable(message) | Self::Failed(message)) = &mut self;
        *message = reword(message);
        self
    }

    /// Runs `work`, and makes an error of its panic. `who` names the thread.
    pub(crate) fn catch_panic<T>(
        who: impl fmt::Display,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| {
            let text = cause.downcast_ref::<String>().map(String::as_str);
            let text = text.or(cause.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(Self::Failed(format!("{who} panicked, which is a bug: {text}")))
        })
    }

    /// For `map_err` on a system call, with `action` worded to follow "could not".
    #[doc(hidden)]
    pub fn os<E: Into<io::Error>>(action: &str) -> impl FnOnce(E) -> Self {
        move |error| Self::Failed(format!("could not {action}: {}", error.into()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Usage(message) | Self::Unavailable(message) | Self::Failed(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Error {}
