//! What every backend does when `accept` fails.
//!
//! A shortage leaves the connection in the listener's queue, so trying again at once would spin.
//! The backend then makes no `accept` until [`Reactor::may_accept`], and a turn follows by then.

use std::io;

use crate::reactor::{Count, Reactor};
use crate::{Nanos, Worker};

/// How long a core leaves its listeners alone after a shortage.
const BACKOFF: Nanos = 10_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum AcceptError {
    /// One connection failed before it was accepted, and has left the queue.
    Connection,
    /// The kernel lacks something for now. The text says what, and the remedy.
    Shortage(&'static str),
    /// The listener is of no more use.
    Fatal,
}

impl AcceptError {
    fn of(error: &io::Error) -> Self {
        match error.raw_os_error() {
            Some(
                libc::ECONNABORTED
                | libc::ECONNRESET
                | libc::EHOSTDOWN
                | libc::EHOSTUNREACH
                | libc::EINTR
                | libc::ENETDOWN
                | libc::ENETUNREACH
                | libc::ENONET
                | libc::ENOPROTOOPT
                | libc::EOPNOTSUPP
                | libc::EPROTO
                | libc::ETIMEDOUT,
            ) => Self::Connection,
            Some(libc::EMFILE | libc::ENFILE) => Self::Shortage(
                "new connections have to wait, as accept finds no free file; raise ulimit -n or \
                 fs.file-max",
            ),
            Some(libc::ENOBUFS | libc::ENOMEM | libc::ENOSR) => Self::Shortage(
                "new connections have to wait, as accept finds no free memory; raise the cgroup's \
                 memory limit, or use fewer connections",
            ),
            Some(libc::EPERM) => Self::Shortage(
                "new connections have to wait, as accept is not permitted; check the firewall and \
                 the security policy",
            ),
            _ => Self::Fatal,
        }
    }
}

impl<W: Worker> Reactor<W> {
    /// Counts an error of `accept`, or gives it back if the listener can't go on.
    #[cold]
    pub fn accept_failed(&mut self, error: io::Error) -> io::Result<()> {
        match AcceptError::of(&error) {
            AcceptError::Connection => {}
            AcceptError::Shortage(alert) => {
                self.cx.alert(alert);
                self.state.accepts_resume = self.cx.now() + BACKOFF;
            }
            AcceptError::Fatal => return Err(error),
        }
        self.cx.counters.add(Count::AcceptErrors, 1);
        Ok(())
    }

    /// Whether this turn may make an `accept`. If not, a turn follows as soon as one may.
    #[inline]
    pub fn may_accept(&self) -> bool {
        self.state.turn_start >= self.state.accepts_resume
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_broken_listener_is_fatal() {
        let of = |errno| AcceptError::of(&io::Error::from_raw_os_error(errno));
        for errno in [libc::EMFILE, libc::ENFILE, libc::ENOBUFS, libc::ENOMEM] {
            assert!(matches!(of(errno), AcceptError::Shortage(_)), "{errno}");
        }
        for errno in [libc::ECONNABORTED, libc::ENONET, libc::ENOPROTOOPT, libc::EPROTO] {
            assert_eq!(of(errno), AcceptError::Connection, "{errno}");
        }
        for errno in [libc::EBADF, libc::EINVAL, libc::ENOTSOCK] {
            assert_eq!(of(errno), AcceptError::Fatal, "{errno}");
        }
    }
}
