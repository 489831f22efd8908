//! One client's connection, on a thread of its own.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use ringlab_engine::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::MOST_WATCHERS;
use super::handler::Handler;
use super::protocol::{self, LONGEST_REQUEST, POLL_TIMEOUT, PROTOCOL, Reply, Request};

/// How long a client has to send a whole request, or to take a whole reply.
const IO_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves a client until it leaves or times out. Its errors concern no other client.
pub(super) fn serve(stream: &UnixStream, handler: &Handler, watchers: &AtomicUsize) {
    let mut session = Session { stream, handler, watchers, is_watcher: false };
    drop(session.run());
    watchers.fetch_sub(session.is_watcher.into(), Ordering::Relaxed);
}

struct Session<'a> {
    stream: &'a UnixStream,
    handler: &'a Handler,
    watchers: &'a AtomicUsize,
    is_watcher: bool,
}

impl Session<'_> {
    fn run(&mut self) -> io::Result<()> {
        let mut reader = BufReader::new(WithDeadline::new(self.stream));
        self.send(&Reply::Hello { protocol: PROTOCOL })?;
        loop {
            *reader.get_mut() = WithDeadline::new(self.stream);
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
        protocol::send(WithDeadline::new(self.stream), reply)
    }

    fn answer(&mut self, request: Request) -> Result<Reply> {
        if let Request::Poll(seen) = request {
            self.become_watcher()?;
            let deadline = Instant::now() + POLL_TIMEOUT;
            let gives_up = || Instant::now() >= deadline || self.has_hung_up();
            if let Some(reply) = seen.and_then(|seen| self.handler.log.since(seen, gives_up)) {
                return Ok(reply);
            }
        }
        self.handler.handle(request)
    }

    fn become_watcher(&mut self) -> Result<()> {
        if !self.is_watcher {
            let join = |count| (count < MOST_WATCHERS).then_some(count + 1);
            self.watchers.fetch_update(Ordering::Relaxed, Ordering::Relaxed, join).map_err(
                |_| {
                    Error::Failed(format!(
                        "the server has {MOST_WATCHERS} watchers already; end one"
                    ))
                },
            )?;
            self.is_watcher = true;
        }
        Ok(())
    }

    fn has_hung_up(&self) -> bool {
        let mut stream = [PollFd::new(self.stream, PollFlags::empty())];
        poll(&mut stream, Some(&Timespec::default())) == Ok(1)
    }
}

/// A stream with one deadline for all its calls, so that a trickle of bytes can't extend it.
struct WithDeadline<'a> {
    stream: &'a UnixStream,
    deadline: Instant,
}

impl<'a> WithDeadline<'a> {
    fn new(stream: &'a UnixStream) -> Self {
        Self { stream, deadline: Instant::now() + IO_TIMEOUT }
    }

    fn time_left(&self) -> io::Result<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
    }
}

impl Read for WithDeadline<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(self.time_left()?))?;
        self.stream.read(bytes)
    }
}

impl Write for WithDeadline<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(Some(self.time_left()?))?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
