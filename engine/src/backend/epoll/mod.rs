//! The epoll backend: wait, read once from each ready socket, and answer while the bytes are in the
//! cache.

mod datagrams;
mod options;
mod streams;

use std::os::fd::OwnedFd;

use datagrams::Datagrams;
pub(super) use options::Config;
use rustix::event::epoll::EventFlags;
use streams::Streams;

use crate::backend::Resources;
use crate::reactor::{Count, Pause, Reactor};
use crate::sys::epoll::Epoll;
use crate::{Error, Nanos, Result, Worker};

/// What an event is about. It travels in the token, above an index.
#[derive(Debug, Clone, Copy)]
enum Source {
    Doorbell,
    Socket,
    Listener,
    Stream,
}

impl Source {
    const ALL: [Self; 4] = [Self::Doorbell, Self::Socket, Self::Listener, Self::Stream];

    pub fn token(self, index: usize) -> u64 {
        (self as u64) << 32 | index as u64
    }
}

struct EventLoop<'a, W: Worker> {
    reactor: &'a mut Reactor<W>,
    epoll: Epoll,
    edge: bool,
    /// The flags with which a UDP socket is watched for input.
    input_flags: EventFlags,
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
    for (index, socket) in
        sockets.iter().enumerate().filter(|own| !config.scan && !own.1.only_sends)
    {
        let watched = epoll.add(&socket.udp, Source::Socket.token(index), input_flags);
        watched.map_err(Error::os("watch a socket"))?;
    }
    for (index, listener) in listeners.iter().enumerate() {
        // Always by its edges, as a level would never let the loop sleep while accepts back off.
        let watch = |()| epoll.add(listener, Source::Listener.token(index), edges);
        listener.set_nonblocking(true).and_then(watch).map_err(Error::os("watch a listener"))?;
    }
    let udp =
        Datagrams::new(config, sockets, reactor.cx.outbox.slots(), reactor.receive_capacity());
    let tcp = Streams::new(listeners, stream_sockets, reactor.cx.streams.count(), stream_read);
    EventLoop { reactor, epoll, edge: config.edge, input_flags, udp, tcp }.run(connections)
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

    #[inline]
    fn wait(&mut self, timeout: Nanos) -> Result<()> {
        self.reactor.count(Count::Syscalls, 1);
        self.epoll.wait(timeout).map_err(Error::os("wait on epoll"))?;
        for (token, events) in self.epoll.ready() {
            let index = token as u32 as usize;
            match Source::ALL[(token >> 32) as usize] {
                Source::Doorbell => {}
                Source::Socket => self.udp.note(index, events),
                Source::Listener => self.tcp.listeners[index].1 = true,
                Source::Stream => self.tcp.note(index, events),
            }
        }
        Ok(())
    }
}
