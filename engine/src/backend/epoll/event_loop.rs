//! The loop: wait, read once from each ready socket, and answer while the bytes are in the cache.

use rustix::event::epoll::EventFlags;

use super::Config;
use super::datagrams::Datagrams;
use super::streams::Streams;
use crate::backend::Equipment;
use crate::reactor::{Count, Pause, Reactor};
use crate::sys::epoll::Epoll;
use crate::{Error, Nanos, Result, Worker};

/// What an event is about. It travels in the token, above an index.
#[derive(Debug, Clone, Copy)]
pub(super) enum Source {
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

/// What both halves of the loop work with.
pub(super) struct Core<'a, W: Worker> {
    pub reactor: &'a mut Reactor<W>,
    pub epoll: Epoll,
    pub edge: bool,
}

impl<W: Worker> Core<'_, W> {
    #[inline]
    pub fn count_syscalls(&mut self, calls: u64) {
        self.reactor.cx.counters.add(Count::Syscalls, calls);
    }

    /// The flags with which a socket is watched for input.
    pub fn readable(&self) -> EventFlags {
        if self.edge { EventFlags::IN | EventFlags::ET } else { EventFlags::IN }
    }
}

pub(super) fn run<W: Worker>(
    config: &Config,
    reactor: &mut Reactor<W>,
    equipment: Equipment,
) -> Result<()> {
    let epoll = Epoll::new(config.precise_timers).map_err(Error::os("make an epoll instance"))?;
    // Each write to an eventfd is an edge, so the doorbell never needs reading.
    let watched =
        epoll.add(reactor.doorbell(), Source::Doorbell.token(0), EventFlags::IN | EventFlags::ET);
    watched.map_err(Error::os("watch an eventfd"))?;
    let core = &mut Core { reactor, epoll, edge: config.edge };
    let Equipment { sockets, listeners, connections, stream_read, .. } = equipment;
    let mut datagrams = Datagrams::new(core, sockets, config)?;
    let mut streams = Streams::new(core, listeners, connections, stream_read)?;

    core.reactor.wait_for_start()?;
    loop {
        core.reactor.begin_turn();
        datagrams.serve(core)?;
        streams.serve(core)?;
        core.reactor.end_turn()?;
        datagrams.flush(core)?;
        streams.flush(core)?;
        let Pause::AtMost(timeout) = core.reactor.pause() else { return Ok(()) };
        let has_work = datagrams.has_work() || streams.has_work(core.reactor.may_accept());
        wait(core, if has_work { 0 } else { timeout }, &mut datagrams, &mut streams)?;
    }
}

#[inline]
fn wait<W: Worker>(
    core: &mut Core<'_, W>,
    timeout: Nanos,
    datagrams: &mut Datagrams,
    streams: &mut Streams,
) -> Result<()> {
    core.count_syscalls(1);
    core.epoll.wait(timeout).map_err(Error::os("wait on epoll"))?;
    for (token, events) in core.epoll.ready() {
        let index = token as u32 as usize;
        match Source::ALL[(token >> 32) as usize] {
            Source::Doorbell => {}
            Source::Socket => datagrams.note(index, events),
            Source::Listener => streams.note_listener(index),
            Source::Stream => streams.note(index, events),
        }
    }
    Ok(())
}
