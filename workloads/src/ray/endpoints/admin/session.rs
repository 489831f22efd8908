//! One client's conversation, on a thread of its own.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use ringlab_engine::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::desk::Desk;
use super::feed::News;
use super::protocol::{self, LONGEST_REQUEST, POLL_TIME, PROTOCOL, Reply, Request, Version};

/// Fewer than there may be clients, so that watchers can't lock out the commands.
pub(crate) const MOST_WATCHERS: usize = 256;

/// How long a client has to send a whole request, or to take a whole reply.
const PATIENCE: Duration = Duration::from_secs(10);

/// How soon a waiting poll notices that its watcher has gone.
const GLANCE: Duration = Duration::from_millis(500);

pub(super) struct Session<'a> {
    stream: &'a UnixStream,
    desk: &'a Desk,
    watchers: &'a AtomicUsize,
    is_watcher: bool,
}

impl<'a> Session<'a> {
    pub fn new(stream: &'a UnixStream, desk: &'a Desk, watchers: &'a AtomicUsize) -> Self {
        Self { stream, desk, watchers, is_watcher: false }
    }

    /// Ends with the error that says how the client left, or why it was dropped.
    pub fn converse(mut self) -> io::Result<()> {
        let mut reader = BufReader::new(Timed::new(self.stream));
        self.send(&Reply::Hello { protocol: PROTOCOL })?;
        loop {
            *reader.get_mut() = Timed::new(self.stream);
            let line = match protocol::receive(&mut reader, LONGEST_REQUEST) {
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    let cause = format!("a request has at most {LONGEST_REQUEST} bytes");
                    return self.send(&Reply::Invalid(cause));
                }
                line => line?,
            };
            let reply = Request::parse(&line).and_then(|request| self.answer(request));
            self.send(&reply.unwrap_or_else(Reply::from))?;
        }
    }

    fn send(&self, reply: &Reply) -> io::Result<()> {
        protocol::send(Timed::new(self.stream), reply)
    }

    fn answer(&mut self, request: Request) -> Result<Reply> {
        match request {
            Request::Set(endpoint) => self.desk.update(|keeper| keeper.set(endpoint)),
            Request::Delete(name) => self.desk.update(|keeper| keeper.delete(&name)),
            Request::Hold(name) => self.desk.hold(&name, true),
            Request::Release(name) => self.desk.hold(&name, false),
            Request::List => Ok(self.desk.list()),
            Request::Clear => self.desk.clear(),
            Request::Poll(seen) => {
                self.become_watcher()?;
                Ok(seen.map_or_else(|| self.desk.table(), |seen| self.await_news(seen)))
            }
        }
    }

    fn become_watcher(&mut self) -> Result<()> {
        let join = |count| (count < MOST_WATCHERS).then_some(count + 1);
        self.is_watcher = self.is_watcher
            || self.watchers.fetch_update(Ordering::Relaxed, Ordering::Relaxed, join).is_ok();
        if self.is_watcher {
            return Ok(());
        }
        Err(Error::Failed(format!("the server has {MOST_WATCHERS} watchers already; end one")))
    }

    fn await_news(&self, seen: Version) -> Reply {
        let deadline = Instant::now() + POLL_TIME;
        loop {
            match self.desk.feed.since(seen, GLANCE) {
                News::Changes(version, changes) => {
                    let changes = changes.into_iter().map(Arc::unwrap_or_clone).collect();
                    return Reply::Changes { version, changes };
                }
                News::Unknown => return self.desk.table(),
                News::Nothing if Instant::now() < deadline && !self.has_hung_up() => {}
                News::Nothing | News::Closed => return Reply::TimedOut,
            }
        }
    }

    fn has_hung_up(&self) -> bool {
        let mut stream = [PollFd::new(self.stream, PollFlags::empty())];
        poll(&mut stream, Some(&Timespec::default())) == Ok(1)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.watchers.fetch_sub(self.is_watcher.into(), Ordering::Relaxed);
    }
}

/// A stream with one deadline for all its calls, which a trickle of bytes doesn't put off.
struct Timed<'a> {
    stream: &'a UnixStream,
    deadline: Instant,
}

impl<'a> Timed<'a> {
    fn new(stream: &'a UnixStream) -> Self {
        Self { stream, deadline: Instant::now() + PATIENCE }
    }

    fn time_left(&self) -> io::Result<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(self.time_left()?))?;
        self.stream.read(bytes)
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(Some(self.time_left()?))?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
