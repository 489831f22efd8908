//! One connection's thread: a blocking read, the worker, and a write.
//!
//! A write never blocks, as two ends that both wait for room would never read. The thread waits in
//! `ppoll` where a read won't do: while it lacks room or connects, or if a deadline is near.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::RecvFlags;
use rustix::net::sockopt::{self, Timeout};

use super::group::{Group, Member};
use super::streams::Stream;
use crate::backend::batches::Batches;
use crate::backend::{Resources, Socket};
use crate::reactor::{Count, Demand, Erased, Reactor, Slot};
use crate::sys::epoll::without_slack;
use crate::sys::stream::StreamSockets;
use crate::{Error, Nanos, Result, SocketId};

/// A read's own timeout counts in the kernel's ticks, and serves no deadline that is nearer.
const NEAREST: Nanos = 40_000_000;

/// What a wait has brought.
enum Input {
    Nothing,
    Connection(OwnedFd),
    /// The result of a blocking read.
    Bytes(usize, rustix::io::Result<usize>),
    Datagram(SocketId, io::Result<usize>),
    /// The sockets in `ready`.
    Ready,
}

#[derive(Clone, Copy)]
enum Source {
    Socket(SocketId),
    Stream(usize),
}

pub(super) struct Connection<'a, M: Send + 'static> {
    pub reactor: &'a mut Reactor<Erased<M>>,
    /// Each with its `SO_RCVTIMEO`.
    pub sockets: Vec<(Socket, Nanos)>,
    pub batches: Batches,
    /// A send that waits for room.
    pub blocked: Option<Slot>,
    pub streams: Vec<Option<Stream>>,
    pub stream_sockets: StreamSockets,
    pub buffer: Box<[u8]>,
    /// What is waited for, and after a poll what is ready.
    ready: Vec<(Source, PollFlags)>,
}

/// The thread's whole life. `number` is its own among the core's, if it takes accepted connections.
pub(super) fn run<M: Send + 'static>(
    mut reactor: Reactor<Erased<M>>,
    resources: Resources,
    group: &Group<M>,
    member: &Member,
    number: Option<usize>,
) -> Option<Reactor<Erased<M>>> {
    let Resources { sockets, connections, stream_sockets, stream_read, .. } = resources;
    let (capacity, streams) = (reactor.receive_capacity(), reactor.cx.streams.count());
    let mut own = Connection {
        reactor: &mut reactor,
        sockets: sockets.into_iter().map(|socket| (socket, Nanos::MAX)).collect(),
        batches: Batches::new(1, capacity),
        blocked: None,
        streams: (0..streams).map(|_| None).collect(),
        stream_sockets,
        buffer: vec![0; if streams > 0 { stream_read } else { 0 }].into(),
        ready: Vec::new(),
    };
    let ran =
        Error::catch_panic("a connection's thread", || own.run(connections, group, member, number));
    // The cause of an abort is another thread's to tell.
    if let Some(error) = ran.as_ref().err().filter(|_| !group.shared.is_aborted()) {
        group.fail(error.clone());
    }
    member.seen.store(u64::MAX, Ordering::Release);
    group.count_down(&group.running);
    group.may_end.wait();
    drop(own);
    ran.ok().map(|()| reactor)
}

impl<M: Send + 'static> Connection<'_, M> {
    fn run(
        &mut self,
        connections: Vec<OwnedFd>,
        group: &Group<M>,
        member: &Member,
        number: Option<usize>,
    ) -> Result<()> {
        for (index, fd) in connections.into_iter().enumerate() {
            self.add_connected(index, fd)?;
        }
        if !self.reactor.is_preparing() {
            group.count_down(&group.unready);
        }
        self.reactor.wait_for_start()?;
        let mut input = member.connection.take().map_or(Input::Nothing, Input::Connection);
        let mut is_listed = false;
        loop {
            let was_preparing = self.reactor.is_preparing();
            member.seen.store(group.requests.load(Ordering::Acquire), Ordering::Release);
            self.reactor.begin_own_turn();
            self.handle(input)?;
            self.reactor.end_own_turn()?;
            self.flush_outbox();
            self.flush_streams()?;
            if was_preparing && !self.reactor.is_preparing() {
                group.count_down(&group.unready);
            }
            let Some(deadline) = self.reactor.next_turn() else { return Ok(()) };
            let timeout = match deadline {
                0 | Nanos::MAX => deadline,
                _ => deadline.saturating_sub(self.reactor.cx.now()),
            };
            input = if let Some(number) = number.filter(|_| self.streams[0].is_none()) {
                if !std::mem::replace(&mut is_listed, true) {
                    group.idle.push(number);
                }
                self.reactor.count(Count::Syscalls, 1);
                thread::park_timeout(Duration::from_nanos(timeout));
                let connection = member.connection.take();
                is_listed = connection.is_none();
                connection.map_or(Input::Nothing, Input::Connection)
            } else {
                self.wait(timeout).map_err(Error::os("wait for a socket"))?
            };
        }
    }

    #[inline]
    fn wait(&mut self, timeout: Nanos) -> io::Result<Input> {
        self.list_interests();
        self.reactor.count(Count::Syscalls, 1);
        let (&[(source, PollFlags::IN)], NEAREST..) = (&self.ready[..], timeout) else {
            return self.poll(timeout).map(|()| Input::Ready);
        };
        let (fd, limit) = match source {
            Source::Socket(id) => {
                let (socket, limit) = &mut self.sockets[id.index()];
                (socket.udp.as_fd(), limit)
            }
            Source::Stream(index) => {
                let stream = self.streams[index].as_mut().expect("it was listed");
                (stream.fd.as_fd(), &mut stream.read_timeout)
            }
        };
        // It may end early, which is only an empty turn. So it seldom has to change.
        let is_right = match timeout {
            Nanos::MAX => *limit == Nanos::MAX,
            _ => (timeout / 8..timeout / 4 * 3).contains(limit),
        };
        if !is_right {
            *limit = if timeout == Nanos::MAX { timeout } else { timeout / 2 };
            let time = (timeout < Nanos::MAX).then(|| Duration::from_nanos(*limit));
            sockopt::set_socket_timeout(fd, Timeout::Recv, time)?;
            self.reactor.count(Count::Syscalls, 1);
        }
        Ok(match source {
            Source::Socket(id) => Input::Datagram(id, self.receive(id, 0)),
            Source::Stream(index) => Input::Bytes(index, self.read(index, RecvFlags::empty())),
        })
    }

    #[inline]
    fn list_interests(&mut self) {
        self.ready.clear();
        let mut list = |source, read, write| {
            let flag = |is_set, flag| if is_set { flag } else { PollFlags::empty() };
            let flags = flag(read, PollFlags::IN) | flag(write, PollFlags::OUT);
            self.ready.extend((read || write).then_some((source, flags)));
        };
        let full = self.blocked.map(|slot| self.reactor.cx.outbox.socket(slot));
        for (index, (socket, _)) in self.sockets.iter().enumerate() {
            let id = SocketId(index as u32);
            list(Source::Socket(id), !socket.only_sends, full == Some(id));
        }
        for index in (0..self.streams.len()).filter(|&index| self.streams[index].is_some()) {
            match self.reactor.cx.streams.demand(index) {
                Demand::Connect => list(Source::Stream(index), false, true),
                Demand::Transfer { read, write, .. } => list(Source::Stream(index), read, write),
                Demand::Nothing | Demand::Close { .. } => {}
            }
        }
    }

    fn poll(&mut self, timeout: Nanos) -> io::Result<()> {
        let fd_of = |source| match source {
            Source::Socket(id) => self.sockets[id.index()].0.udp.as_fd(),
            Source::Stream(index) => {
                self.streams[index].as_ref().expect("it was listed").fd.as_fd()
            }
        };
        let polled = |&(source, flags): &_| PollFd::from_borrowed_fd(fd_of(source), flags);
        // One socket needs no allocation.
        let (mut one, mut many);
        let all: &mut [PollFd<'_>] = if let [only] = &self.ready[..] {
            one = [polled(only)];
            &mut one
        } else {
            many = self.ready.iter().map(polled).collect::<Vec<_>>();
            &mut many
        };
        poll(all, timeout)?;
        for ((_, flags), polled) in self.ready.iter_mut().zip(all) {
            // Trouble shows in whatever is tried next.
            if !polled.revents().intersects(PollFlags::ERR | PollFlags::HUP) {
                *flags = polled.revents();
            }
        }
        Ok(())
    }

    #[inline]
    fn handle(&mut self, input: Input) -> Result<()> {
        match input {
            Input::Nothing => {}
            Input::Connection(fd) => {
                let index = self.reactor.open_accepted().expect("an idle thread has no stream");
                self.add_connected(index, fd)?;
            }
            Input::Bytes(index, read) => self.on_read(index, read),
            Input::Datagram(id, received) => self.on_receive(id, received)?,
            Input::Ready => {
                for at in 0..self.ready.len() {
                    self.on_ready(self.ready[at])?;
                }
            }
        }
        Ok(())
    }

    fn on_ready(&mut self, (source, flags): (Source, PollFlags)) -> Result<()> {
        self.reactor.count(Count::Syscalls, flags.contains(PollFlags::IN).into());
        match source {
            Source::Socket(id) if flags.contains(PollFlags::IN) => {
                let received = self.receive(id, libc::MSG_DONTWAIT);
                self.on_receive(id, received)?;
                self.flush_outbox();
            }
            Source::Socket(_) => {}
            Source::Stream(index) => {
                if flags.contains(PollFlags::OUT) {
                    self.on_writable(index);
                }
                if flags.contains(PollFlags::IN) {
                    let read = self.read(index, RecvFlags::DONTWAIT);
                    self.on_read(index, read);
                }
            }
        }
        Ok(())
    }
}

/// `ppoll`, which ends no later than `timeout`. An interrupted one has no events.
pub(super) fn poll(sockets: &mut [PollFd<'_>], timeout: Nanos) -> io::Result<()> {
    let time = Duration::from_nanos(without_slack(timeout, false));
    let time = Timespec::try_from(time).ok().filter(|_| timeout < Nanos::MAX);
    match rustix::event::poll(sockets, time.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
