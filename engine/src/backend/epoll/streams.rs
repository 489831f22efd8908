//! Listeners and streams.
//!
//! A short read or write is taken to mean that the socket is empty or full, which spares the call
//! that would only fail. But a read also stops short before the end of the input, and before an
//! urgent byte, and no further edge comes for what lies behind those.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown, SocketFlags, sockopt};
use socket2::Socket;

use super::zero_copy::check_memory;
use super::{EventLoop, Source};
use crate::backend::zero_copy::ZeroCopyInFlight;
use crate::reactor::{Connection, Count, Demand};
use crate::sys::error_queue;
use crate::sys::stream::{StreamSockets, begin_connect, check_peer, reset_on_close};
use crate::{Context, Error, Result, Worker};

/// Bounds a turn's accepts, so that a flood of them can't starve open streams.
const MOST_ACCEPTS: usize = 64;

const TROUBLE: EventFlags = EventFlags::ERR.union(EventFlags::HUP);

/// The end of the input, and an urgent byte.
const STOPS_READS: EventFlags = EventFlags::RDHUP.union(EventFlags::PRI);

const INPUT_EDGES: EventFlags = EventFlags::IN.union(STOPS_READS).union(EventFlags::ET);

pub(super) struct Stream {
    pub fd: OwnedFd,
    interest: EventFlags,
    readable: bool,
    writable: bool,
    /// Whether a short read may leave something behind, so that it is read until one fails.
    stops_short: bool,
    /// Whether its error queue has notices of zero-copy sends.
    has_notices: bool,
}

pub(super) struct Streams {
    /// Each with whether it may have connections.
    pub listeners: Vec<(Socket, bool)>,
    sockets: StreamSockets,
    pub table: Vec<Option<Stream>>,
    /// One for each stream, if sends are zero-copy.
    pub zero_copy: Box<[ZeroCopyInFlight]>,
    /// The streams to serve, and whether each is among them.
    ready: VecDeque<u32>,
    listed: Vec<bool>,
    buffer: Box<[u8]>,
}

impl Streams {
    pub fn new(
        listeners: Vec<Socket>,
        sockets: StreamSockets,
        count: usize,
        read_size: usize,
        zero_copy: bool,
    ) -> Self {
        Self {
            zero_copy: vec![ZeroCopyInFlight::default(); if zero_copy { count } else { 0 }].into(),
            sockets,
            listeners: listeners.into_iter().map(|listener| (listener, false)).collect(),
            table: (0..count).map(|_| None).collect(),
            ready: VecDeque::with_capacity(count),
            listed: vec![false; count],
            buffer: vec![0; read_size].into(),
        }
    }

    #[inline]
    pub fn note(&mut self, index: usize, mut events: EventFlags) {
        let stream = self.table[index].as_mut().expect("a closed socket has no events");
        if !self.zero_copy.is_empty() {
            // A connection's own errors come with a hang-up.
            stream.has_notices |= events.contains(EventFlags::ERR);
            events -= EventFlags::ERR;
        }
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
}

impl<W: Worker> EventLoop<'_, W> {
    /// Reads each ready stream once, so that a busy one can't starve the others.
    #[inline]
    pub fn serve_streams(&mut self) -> Result<()> {
        for _ in 0..self.tcp.ready.len() {
            let index = self.tcp.ready.pop_front().expect("it was counted") as usize;
            self.tcp.listed[index] = false;
            let stream = self.tcp.table[index].as_mut();
            if stream.is_some_and(|stream| std::mem::take(&mut stream.has_notices)) {
                self.take_back_bytes(index)?;
            }
            self.read(index)?;
            self.reactor.cx.streams.mark_changed(index);
            self.flush_streams()?;
        }
        while let Some((index, connection)) = self.reactor.adopt(drop) {
            self.watch(index, connection.into_fd(), true)?;
        }
        (0..self.tcp.listeners.len()).try_for_each(|listener| self.accept(listener))
    }

    fn accept(&mut self, listener: usize) -> Result<()> {
        for _ in 0..MOST_ACCEPTS {
            let (socket, ready @ true) = &mut self.tcp.listeners[listener] else { break };
            if !self.reactor.may_accept() {
                break;
            }
            self.reactor.count(Count::Syscalls, 1);
            match net::accept_with(&*socket, SocketFlags::CLOEXEC).map_err(io::Error::from) {
                Ok(fd) => {
                    if let Some((index, connection)) = self.reactor.accepted(Connection::Real(fd)) {
                        self.watch(index, connection.into_fd(), true)?;
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => *ready = false,
                Err(error) => {
                    self.reactor.accept_failed(error).map_err(Error::os("accept a connection"))?;
                }
            }
        }
        Ok(())
    }

    pub fn watch(&mut self, index: usize, fd: OwnedFd, connected: bool) -> Result<()> {
        let interest = if !self.edge {
            level_interest(connected, !connected)
        } else if connected {
            // Room is watched for only once it has lacked. It would be an event at once, and on a
            // Unix socket at each read by the peer.
            INPUT_EDGES
        } else {
            INPUT_EDGES | EventFlags::OUT
        };
        if connected {
            self.reactor.established(index, fd.as_fd()).map_err(Error::os("set up a stream"))?;
        }
        if let Some(in_flight) = self.tcp.zero_copy.get_mut(index) {
            *in_flight = ZeroCopyInFlight::default();
            self.reactor.count(Count::Syscalls, 1);
            error_queue::enable_zero_copy(fd.as_fd()).map_err(Error::os("set SO_ZEROCOPY"))?;
        }
        self.reactor.count(Count::Syscalls, 1);
        let watched = self.epoll.add(&fd, Source::Stream.token(index), interest);
        watched.map_err(Error::os("watch a stream"))?;
        let (readable, writable, stops_short, has_notices) = (false, connected, false, false);
        self.tcp.table[index] =
            Some(Stream { fd, interest, readable, writable, stops_short, has_notices });
        Ok(())
    }

    #[inline]
    fn read(&mut self, index: usize) -> Result<()> {
        let Some(stream) = &mut self.tcp.table[index] else { return Ok(()) };
        match self.reactor.cx.streams.demand(index) {
            Demand::Connect if stream.writable => {
                self.reactor.count(Count::Syscalls, 2);
                let peer = self.tcp.sockets.peer(self.reactor.cx.streams.peer(index));
                let outcome = sockopt::socket_error(&stream.fd).flatten().map_err(io::Error::from);
                let outcome = outcome.and_then(|()| check_peer(&stream.fd, &peer));
                match outcome.and_then(|()| self.reactor.established(index, stream.fd.as_fd())) {
                    Ok(()) => self.reactor.connected(index),
                    Err(error) => self.reactor.stream_failed(index, error),
                }
            }
            Demand::Transfer { read: true, .. } if stream.readable => {
                self.reactor.count(Count::Syscalls, 1);
                stream.readable = false;
                match net::recv(&stream.fd, &mut self.tcp.buffer[..], RecvFlags::DONTWAIT) {
                    Ok((len, _)) => {
                        stream.readable =
                            self.edge && (len == self.tcp.buffer.len() || stream.stops_short);
                        self.reactor.received(index, &self.tcp.buffer[..len]);
                        if self.napi_search.goes_on() {
                            let fd = stream.fd.as_raw_fd();
                            self.search_for_queue(fd)?;
                        }
                    }
                    Err(Errno::AGAIN) => {}
                    Err(error) => self.reactor.stream_failed(index, error.into()),
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Meets the demand of every stream that has changed.
    #[inline]
    pub fn flush_streams(&mut self) -> Result<()> {
        while let Some(index) = self.reactor.cx.streams.take_changed() {
            match self.reactor.cx.streams.demand(index) {
                Demand::Connect if self.tcp.table[index].is_none() => self.connect(index)?,
                Demand::Nothing | Demand::Connect => {}
                Demand::Transfer { read, write, shut } => {
                    self.transfer(index, read, write, shut)?;
                }
                Demand::Close { reset } => {
                    if let Some(stream) = self.tcp.table[index].take() {
                        self.reactor.closing(index);
                        self.reactor.count(Count::Syscalls, 1 + u64::from(reset));
                        let lingers = if reset { reset_on_close(&stream.fd) } else { Ok(()) };
                        lingers.map_err(Error::os("reset a connection"))?;
                    }
                    self.reactor.free(index);
                }
            }
        }
        Ok(())
    }

    fn connect(&mut self, index: usize) -> Result<()> {
        let peer = self.tcp.sockets.peer(self.reactor.cx.streams.peer(index));
        let (socket, calls) =
            self.tcp.sockets.open(&peer, true).map_err(Error::os("open a socket"))?;
        self.reactor.count(Count::Syscalls, calls + 1);
        match begin_connect(&socket, &peer) {
            Ok(()) => return self.watch(index, socket.into(), false),
            Err(error) => self.reactor.stream_failed(index, error),
        }
        Ok(())
    }

    #[inline]
    fn transfer(&mut self, index: usize, read: bool, write: bool, shut: bool) -> Result<()> {
        let stream = self.tcp.table[index].as_mut().expect("an open stream has its socket");
        let in_flight = self.tcp.zero_copy.get_mut(index);
        // With too many zero-copy sends under way, the next notice lists the stream.
        let write = write && in_flight.as_ref().is_none_or(|own| own.next_tag().is_some());
        if write && stream.writable || shut {
            self.reactor.count(Count::Syscalls, 1);
            let done = if shut {
                self.reactor.cx.streams.mark_shut(index);
                net::shutdown(&stream.fd, Shutdown::Write)
            } else {
                send(&mut self.reactor.cx, index, stream, in_flight)
            };
            if let Err(error) = done {
                if !self.tcp.zero_copy.is_empty() {
                    check_memory(&error.into())?;
                }
                self.reactor.stream_failed(index, error.into());
            }
            // What is left to do follows from the new demand.
            self.reactor.cx.streams.mark_changed(index);
            return Ok(());
        }
        let interest = match (self.edge, write) {
            (true, true) => stream.interest | EventFlags::OUT,
            (true, false) => stream.interest,
            (false, _) => level_interest(read, write),
        };
        if std::mem::replace(&mut stream.interest, interest) != interest {
            self.reactor.count(Count::Syscalls, 1);
            let changed = self.epoll.modify(&stream.fd, Source::Stream.token(index), interest);
            changed.map_err(Error::os("watch a stream"))?;
        }
        if read && stream.readable {
            self.tcp.list(index);
        }
        Ok(())
    }
}

#[inline]
fn send<M>(
    cx: &mut Context<M>,
    index: usize,
    stream: &mut Stream,
    in_flight: Option<&mut ZeroCopyInFlight>,
) -> rustix::io::Result<()> {
    let (unsent, mut flags) = (cx.streams.unsent(index), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    flags.set(SendFlags::from_bits_retain(libc::MSG_ZEROCOPY as u32), in_flight.is_some());
    let len = match net::send(&stream.fd, unsent, flags) {
        Err(Errno::AGAIN) => 0,
        result => result?,
    };
    stream.writable = len == unsent.len();
    cx.counters.add(Count::SendsBlocked, (!stream.writable).into());
    cx.streams.mark_sent(index, len);
    let free = in_flight.filter(|_| len > 0).map_or(len, |own| own.on_sent(len, true));
    cx.streams.release(index, free);
    Ok(())
}

fn level_interest(read: bool, write: bool) -> EventFlags {
    let mut interest = EventFlags::empty();
    interest.set(EventFlags::IN, read);
    interest.set(EventFlags::OUT, write);
    // Trouble is reported whatever is watched, and as a level it would never let the loop sleep.
    interest.set(EventFlags::ET, !read && !write);
    interest
}
