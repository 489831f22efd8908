//! TCP listeners and streams.
//!
//! A short read or write is taken to mean that the socket is empty or full, which spares the call
//! that would only fail. But a read also stops short before the end of the input, and before an
//! urgent byte, and no further edge comes for what lies behind those.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;

use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown, SocketFlags, sockopt};

use super::event_loop::{Core, Source};
use crate::reactor::{Connection, Count, Demand};
use crate::sys::tcp;
use crate::{Error, Result, Worker};

/// Bounds a turn's accepts, so that a flood of them can't starve open streams.
const MOST_ACCEPTS: usize = 64;

const TROUBLE: EventFlags = EventFlags::ERR.union(EventFlags::HUP);

/// The end of the input, and an urgent byte.
const STOPS_READS: EventFlags = EventFlags::RDHUP.union(EventFlags::PRI);

/// With edges there is no need ever to change what is watched.
const EVERY_EDGE: EventFlags =
    EventFlags::IN.union(EventFlags::OUT).union(STOPS_READS).union(EventFlags::ET);

struct Stream {
    fd: OwnedFd,
    interest: EventFlags,
    readable: bool,
    writable: bool,
    /// Whether a short read may leave something behind, so that it is read until one fails.
    stops_short: bool,
}

pub(super) struct Streams {
    /// Each with whether it may have connections.
    listeners: Vec<(TcpListener, bool)>,
    table: Vec<Option<Stream>>,
    /// The streams to serve, and whether each is among them.
    ready: VecDeque<u32>,
    listed: Vec<bool>,
    buffer: Box<[u8]>,
}

impl Streams {
    pub fn new<W: Worker>(
        core: &mut Core<'_, W>,
        listeners: Vec<TcpListener>,
        connections: Vec<OwnedFd>,
        read_size: usize,
    ) -> Result<Self> {
        for (index, listener) in listeners.iter().enumerate() {
            // Always by its edges, as a level would never let the loop sleep while accepts back off.
            let edges = EventFlags::IN | EventFlags::ET;
            let watch = |()| core.epoll.add(listener, Source::Listener.token(index), edges);
            listener
                .set_nonblocking(true)
                .and_then(watch)
                .map_err(Error::os("watch a listener"))?;
        }
        let count = core.reactor.cx.streams.count();
        let mut streams = Self {
            listeners: listeners.into_iter().map(|listener| (listener, false)).collect(),
            table: (0..count).map(|_| None).collect(),
            ready: VecDeque::with_capacity(count),
            listed: vec![false; count],
            buffer: vec![0; read_size].into(),
        };
        for (index, fd) in connections.into_iter().enumerate() {
            streams.watch(core, index, fd, true)?;
        }
        Ok(streams)
    }

    pub fn note_listener(&mut self, index: usize) {
        self.listeners[index].1 = true;
    }

    #[inline]
    pub fn note(&mut self, index: usize, events: EventFlags) {
        let stream = self.table[index].as_mut().expect("a closed socket has no events");
        stream.stops_short |= events.intersects(TROUBLE | STOPS_READS);
        stream.readable |= events.intersects(TROUBLE | EventFlags::IN);
        stream.writable |= events.intersects(TROUBLE | EventFlags::OUT);
        self.list(index);
    }

    #[inline]
    fn list(&mut self, index: usize) {
        if !std::mem::replace(&mut self.listed[index], true) {
            self.ready.push_back(index as u32);
        }
    }

    #[inline]
    pub fn has_work(&self, may_accept: bool) -> bool {
        !self.ready.is_empty() || (may_accept && self.listeners.iter().any(|&(_, ready)| ready))
    }

    /// Reads each ready stream once, so that a busy one can't starve the others.
    #[inline]
    pub fn serve<W: Worker>(&mut self, core: &mut Core<'_, W>) -> Result<()> {
        for _ in 0..self.ready.len() {
            let index = self.ready.pop_front().expect("it was counted") as usize;
            self.listed[index] = false;
            self.read(core, index);
            core.reactor.cx.streams.mark_changed(index);
            self.flush(core)?;
        }
        while let Some((index, connection)) = core.reactor.adopt() {
            self.watch(core, index, connection.into_fd(), true)?;
        }
        (0..self.listeners.len()).try_for_each(|listener| self.accept(core, listener))
    }

    fn accept<W: Worker>(&mut self, core: &mut Core<'_, W>, listener: usize) -> Result<()> {
        for _ in 0..MOST_ACCEPTS {
            let (socket, ready @ true) = &mut self.listeners[listener] else { break };
            if !core.reactor.may_accept() {
                break;
            }
            core.count_syscalls(1);
            match net::accept_with(&*socket, SocketFlags::CLOEXEC).map_err(io::Error::from) {
                Ok(fd) => {
                    if let Some((index, connection)) = core.reactor.accepted(Connection::Real(fd)) {
                        self.watch(core, index, connection.into_fd(), true)?;
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => *ready = false,
                Err(error) => {
                    core.reactor.accept_failed(error).map_err(Error::os("accept a connection"))?;
                }
            }
        }
        Ok(())
    }

    fn watch<W: Worker>(
        &mut self,
        core: &mut Core<'_, W>,
        index: usize,
        fd: OwnedFd,
        connected: bool,
    ) -> Result<()> {
        let interest = if core.edge { EVERY_EDGE } else { level_interest(connected, !connected) };
        core.count_syscalls(1);
        core.epoll
            .add(&fd, Source::Stream.token(index), interest)
            .map_err(Error::os("watch a stream"))?;
        self.table[index] =
            Some(Stream { fd, interest, readable: false, writable: connected, stops_short: false });
        Ok(())
    }

    #[inline]
    fn read<W: Worker>(&mut self, core: &mut Core<'_, W>, index: usize) {
        let Some(stream) = &mut self.table[index] else { return };
        match core.reactor.cx.streams.demand(index) {
            Demand::Connect if stream.writable => {
                core.count_syscalls(2);
                let peer = SocketAddr::from(*core.reactor.cx.streams.peer(index));
                let outcome = sockopt::socket_error(&stream.fd).flatten().map_err(io::Error::from);
                match outcome.and_then(|()| tcp::check_peer(&stream.fd, peer)) {
                    Ok(()) => core.reactor.connected(index),
                    Err(error) => core.reactor.stream_failed(index, error),
                }
            }
            Demand::Transfer { read: true, .. } if stream.readable => {
                core.count_syscalls(1);
                stream.readable = false;
                match net::recv(&stream.fd, &mut self.buffer[..], RecvFlags::DONTWAIT) {
                    Ok((len, _)) => {
                        stream.readable =
                            core.edge && (len == self.buffer.len() || stream.stops_short);
                        core.reactor.received(index, &self.buffer[..len]);
                    }
                    Err(Errno::AGAIN) => {}
                    Err(error) => core.reactor.stream_failed(index, error.into()),
                }
            }
            _ => {}
        }
    }

    /// Meets the demand of every stream that has changed.
    #[inline]
    pub fn flush<W: Worker>(&mut self, core: &mut Core<'_, W>) -> Result<()> {
        while let Some(index) = core.reactor.cx.streams.take_changed() {
            match core.reactor.cx.streams.demand(index) {
                Demand::Connect if self.table[index].is_none() => self.connect(core, index)?,
                Demand::Nothing | Demand::Connect => {}
                Demand::Transfer { read, write, shut } => {
                    self.transfer(core, index, [read, write, shut])?;
                }
                Demand::Close { reset } => {
                    if let Some(stream) = self.table[index].take() {
                        core.count_syscalls(1 + u64::from(reset));
                        let lingers = if reset { tcp::reset_on_close(&stream.fd) } else { Ok(()) };
                        lingers.map_err(Error::os("reset a connection"))?;
                    }
                    core.reactor.free(index);
                }
            }
        }
        Ok(())
    }

    fn connect<W: Worker>(&mut self, core: &mut Core<'_, W>, index: usize) -> Result<()> {
        let peer = SocketAddr::from(*core.reactor.cx.streams.peer(index));
        core.count_syscalls(tcp::CALLS_TO_OPEN + 1);
        let socket = tcp::open(peer, true).map_err(Error::os("open a TCP socket"))?;
        match net::connect(&socket, &peer) {
            Ok(()) | Err(Errno::INPROGRESS) => {
                return self.watch(core, index, socket.into(), false);
            }
            Err(error) => core.reactor.stream_failed(index, error.into()),
        }
        Ok(())
    }

    #[inline]
    fn transfer<W: Worker>(
        &mut self,
        core: &mut Core<'_, W>,
        index: usize,
        [read, write, shut]: [bool; 3],
    ) -> Result<()> {
        let stream = self.table[index].as_mut().expect("an open stream has its socket");
        if write && stream.writable || shut {
            let done =
                if shut { shut_down(core, index, stream) } else { send(core, index, stream) };
            if let Err(error) = done {
                core.reactor.stream_failed(index, error.into());
            }
            // What is left to do follows from the new demand.
            core.reactor.cx.streams.mark_changed(index);
            return Ok(());
        }
        let interest = if core.edge { EVERY_EDGE } else { level_interest(read, write) };
        if std::mem::replace(&mut stream.interest, interest) != interest {
            core.count_syscalls(1);
            let changed = core.epoll.modify(&stream.fd, Source::Stream.token(index), interest);
            changed.map_err(Error::os("watch a stream"))?;
        }
        if read && stream.readable {
            self.list(index);
        }
        Ok(())
    }
}

#[inline]
fn send<W: Worker>(
    core: &mut Core<'_, W>,
    index: usize,
    stream: &mut Stream,
) -> rustix::io::Result<()> {
    core.count_syscalls(1);
    let cx = &mut core.reactor.cx;
    let unsent = cx.streams.unsent(index);
    let len = match net::send(&stream.fd, unsent, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
        Err(Errno::AGAIN) => 0,
        result => result?,
    };
    stream.writable = len == unsent.len();
    cx.counters.add(Count::SendsBlocked, (!stream.writable).into());
    cx.streams.mark_written(index, len);
    Ok(())
}

fn shut_down<W: Worker>(
    core: &mut Core<'_, W>,
    index: usize,
    stream: &Stream,
) -> rustix::io::Result<()> {
    core.count_syscalls(1);
    core.reactor.cx.streams.mark_shut(index);
    net::shutdown(&stream.fd, Shutdown::Write)
}

fn level_interest(read: bool, write: bool) -> EventFlags {
    let mut interest = EventFlags::empty();
    interest.set(EventFlags::IN, read);
    interest.set(EventFlags::OUT, write);
    // Trouble is reported whatever is watched, and as a level it would never let the loop sleep.
    interest.set(EventFlags::ET, !read && !write);
    interest
}
