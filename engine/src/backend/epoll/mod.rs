//! The epoll backend: wait, read once from each ready socket, and answer while the bytes are in the
//! cache.

mod datagrams;
mod options;
mod streams;
mod zero_copy;

use std::os::fd::{AsFd, OwnedFd, RawFd};

use datagrams::Datagrams;
pub(super) use options::Config;
use rustix::event::epoll::EventFlags;
use streams::Streams;

use crate::backend::Resources;
use crate::backend::alarm::Alarm;
use crate::backend::napi::Search;
use crate::reactor::{Count, Pause, Reactor};
use crate::sys::epoll::Epoll;
use crate::sys::error_queue;
use crate::{Error, Nanos, Result, Worker};

/// What an event is about. It travels in the token, above an index.
#[derive(Debug, Clone, Copy)]
enum Source {
    Doorbell,
    Alarm,
    Socket,
    Listener,
    Stream,
}

impl Source {
    const ALL: [Self; 5] =
        [Self::Doorbell, Self::Alarm, Self::Socket, Self::Listener, Self::Stream];

    pub fn token(self, index: usize) -> u64 {
        (self as u64) << 32 | index as u64
    }
}

struct EventLoop<'a, W: Worker> {
    reactor: &'a mut Reactor<W>,
    epoll: Epoll,
    alarm: Alarm,
    busy_polls: bool,
    napi_search: Search<'a>,
    edge: bool,
    udp: Datagrams,
    tcp: Streams,
}

fn run<W: Worker>(config: &Config, reactor: &mut Reactor<W>, resources: Resources) -> Result<()> {
    let Resources { sockets, listeners, connections, stream_read, stream_sockets, .. } = resources;
    let epoll = Epoll::new(config.precise_timers).map_err(Error::os("make an epoll instance"))?;
    let edges = EventFlags::IN | EventFlags::ET;
    let input_flags = if config.edge { edges } else { EventFlags::IN };
    // Each write to an eventfd is an edge, so the doorbell never needs reading.
    let watched = epoll.add(reactor.doorbell(), Source::Doorbell.token(0), edges);
    watched.map_err(Error::os("watch an eventfd"))?;
    let alarm = Alarm::new().map_err(Error::os("make a timerfd"))?;
    epoll.add(&alarm, Source::Alarm.token(0), edges).map_err(Error::os("watch a timerfd"))?;
    if let Some(napi) = &config.napi {
        epoll
            .set_busy_polling(napi.time, napi.prefer)
            .map_err(Error::os("ask for busy polling"))?;
    }
    for (index, socket) in sockets.iter().enumerate() {
        if config.zero_copy {
            error_queue::enable_zero_copy(socket.udp.as_fd())
                .map_err(Error::os("set SO_ZEROCOPY"))?;
        }
        if let Some(flags) = datagrams::interest(config, socket, input_flags) {
            let watched = epoll.add(&socket.udp, Source::Socket.token(index), flags);
            watched.map_err(Error::os("watch a socket"))?;
        }
    }
    for (index, listener) in listeners.iter().enumerate() {
        // Always by its edges, as a level would never let the loop sleep while accepts back off.
        let watch = |()| epoll.add(listener, Source::Listener.token(index), edges);
        listener.set_nonblocking(true).and_then(watch).map_err(Error::os("watch a listener"))?;
    }
    let (slots, streams) = (reactor.cx.outbox.slots(), reactor.cx.streams.count());
    let udp = Datagrams::new(config, sockets, input_flags, slots, reactor.receive_capacity());
    let tcp = Streams::new(listeners, stream_sockets, streams, stream_read, config.zero_copy);
    let (busy_polls, napi_search) = (config.napi.is_some(), Search::new(config.napi.as_ref()));
    EventLoop { reactor, epoll, alarm, busy_polls, napi_search, edge: config.edge, udp, tcp }
        .run(connections)
}

impl<W: Worker> EventLoop<'_, W> {
    fn run(&mut self, connections: Vec<OwnedFd>) -> Result<()> {
        for (index, fd) in connections.into_iter().enumerate() {
            self.watch(index, fd, true)?;
        }
        self.reactor.wait_for_start()?;
        loop {
            self.reactor.begin_turn();
            self.serve_sockets()?;
            self.serve_streams()?;
            self.reactor.end_turn()?;
            self.flush_outbox()?;
            self.flush_streams()?;
            let Pause::AtMost(timeout) = self.reactor.pause() else { return Ok(()) };
            let has_work = self.udp.has_work() || self.tcp.has_work(self.reactor.may_accept());
            self.wait(if has_work { 0 } else { timeout })?;
        }
    }

    /// Call it for a socket that has just received.
    #[cold]
    fn search_for_queue(&mut self, socket: RawFd) -> Result<()> {
        let calls = self.napi_search.ask(socket).map_err(Error::os("ask for a socket's queue"))?;
        self.reactor.count(Count::Syscalls, calls);
        Ok(())
    }

    #[inline]
    fn wait(&mut self, timeout: Nanos) -> Result<()> {
        self.reactor.count(Count::Syscalls, 1);
        self.reactor.count(Count::BusyPolls, self.busy_polls.into());
        let timeout =
            self.alarm.cover(timeout, self.reactor).map_err(Error::os("set a timerfd"))?;
        self.epoll.wait(timeout).map_err(Error::os("wait on epoll"))?;
        for (token, events) in self.epoll.ready() {
            let index = token as u32 as usize;
            match Source::ALL[(token >> 32) as usize] {
                Source::Doorbell => {}
                Source::Alarm => self.alarm.on_fired(),
                Source::Socket => self.udp.note(index, events),
                Source::Listener => self.tcp.listeners[index].1 = true,
                Source::Stream => self.tcp.note(index, events),
            }
        }
        Ok(())
    }
}
