//! The loop: one enter submits a turn's sends and brings the next turn's input.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, OwnedFd};
use std::{io, mem};

use io_uring::{opcode, types};

use super::Config;
use super::files::Files;
use super::napi::Search;
use super::receives::Receives;
use super::refusal::refused_ring;
use super::ring::{Completion, Op, Ring};
use super::sends::Sends;
use super::streams::{Core, Streams};
use crate::backend::Equipment;
use crate::reactor::{Count, Pause, Reactor};
use crate::{Error, Result, Worker};

/// Its `Drop` quiesces the ring, before any of the memory that requests point at is freed.
struct EventLoop<'a, W: Worker> {
    reactor: &'a mut Reactor<W>,
    ring: Ring,
    files: Files,
    receives: Receives,
    sends: Sends,
    streams: Streams,
    /// Where the doorbell's count is read to.
    rings: Box<u64>,
    /// This turn's completions. It trades places with the ring's list.
    completions: Vec<Completion>,
    sockets: u32,
    busy_polls: bool,
    napi_search: Option<Search<'a>>,
}

pub(super) fn run<W: Worker>(
    config: &Config,
    reactor: &mut Reactor<W>,
    equipment: Equipment,
) -> Result<()> {
    let Equipment { sockets, listeners, connections, stream_read, poller_cpu } = equipment;
    let (slots, streams) = (reactor.cx.outbox.slots(), reactor.cx.streams.count());
    let most_completions = 2 * (config.buffers + slots) + sockets.len() + 4 * streams + 64;
    let sizes = [stream_read, reactor.cx.streams.buffer_size()];
    let set_up = || {
        let mut ring = Ring::new(config.modes, config.sq_entries, config.cq_entries, poller_cpu)?;
        ring.completions.reserve(most_completions);
        let napi_search = config.napi.as_ref().map(|napi| napi.start(&ring.uring)).transpose()?;
        Ok(EventLoop {
            files: Files::new(&ring, &sockets, streams, config.modes)?,
            // SAFETY: nothing is armed before it lies in the loop.
            receives: unsafe {
                Receives::new(config, &ring, &sockets, reactor.receive_capacity())?
            },
            // SAFETY: as above.
            streams: unsafe { Streams::new(config, &ring, listeners, streams, sizes)? },
            sends: Sends::new(config.modes, slots),
            rings: Box::new(0),
            completions: Vec::with_capacity(most_completions),
            sockets: sockets.len() as u32,
            busy_polls: config.napi.is_some(),
            napi_search,
            ring,
            reactor,
        })
    };
    set_up().map_err(|error| refused_ring(&error, Some(config.ring_bytes())))?.run(connections)
}

impl<W: Worker> EventLoop<'_, W> {
    fn run(&mut self, connections: Vec<OwnedFd>) -> Result<()> {
        self.arm_all(connections).map_err(Error::os("start receiving on the ring"))?;
        self.reactor.wait_for_start()?;
        loop {
            self.reactor.begin_turn();
            self.handle_completions().map_err(Error::os("handle a completion"))?;
            self.reactor.end_turn()?;
            self.flush().map_err(Error::os("queue a request"))?;
            let Pause::AtMost(mut timeout) = self.reactor.pause() else { return Ok(()) };
            if self.sends.has_silent() && self.reactor.waits_for_sends() {
                timeout = 0;
            }
            self.ring.turn(timeout).map_err(Error::os("enter the ring"))?;
            let (counts, counters) =
                (mem::take(&mut self.ring.counts), &mut self.reactor.cx.counters);
            counters.add(Count::Syscalls, counts.syscalls);
            counters.add(Count::SqFull, counts.sq_full);
            counters.add(Count::CqOverflows, counts.cq_overflows);
            counters.add(Count::BusyPolls, self.busy_polls.into());
        }
    }

    fn arm_all(&mut self, connections: Vec<OwnedFd>) -> io::Result<()> {
        self.receives.arm_next(&mut self.ring, &self.files)?;
        let core =
            &mut Core { reactor: self.reactor, ring: &mut self.ring, files: &mut self.files };
        self.streams.start(core, connections)?;
        self.arm_doorbell()?;
        self.ring.turn(0)?;
        mem::take(&mut self.ring.counts);
        Ok(())
    }

    fn arm_doorbell(&mut self) -> io::Result<()> {
        let doorbell = types::Fd(self.reactor.doorbell().as_raw_fd());
        let read = opcode::Read::new(doorbell, (&raw mut *self.rings).cast(), 8).build();
        // SAFETY: `rings` is boxed, and is kept until the ring is quiesced.
        unsafe { self.ring.push(read, Op::Doorbell, 0) }
    }

    #[inline]
    fn handle_completions(&mut self) -> io::Result<()> {
        self.completions.clear();
        mem::swap(&mut self.completions, &mut self.ring.completions);
        if let Some(search) = &mut self.napi_search
            && !search.look(&self.completions, &self.files, &mut self.ring.counts.syscalls)?
        {
            self.napi_search = None;
        }
        let Self { receives, sends, streams, .. } = self;
        // Sends come first, so that the answers find their slots free.
        sends.settle(&self.completions, &mut self.ring, &self.files, self.reactor)?;
        let core =
            &mut Core { reactor: self.reactor, ring: &mut self.ring, files: &mut self.files };
        let mut rung = false;
        for completion in &self.completions {
            match completion.op {
                Op::Receive => receives.complete(completion, core.reactor)?,
                Op::Read => streams.received(core, completion)?,
                Op::Write => streams.sent(core.reactor, completion)?,
                Op::Accept => {
                    // SAFETY: the list has left the ring, and is gone through once.
                    streams.accepted(core, completion, unsafe { completion.accepted() })?;
                }
                Op::Connect => streams.connected(core.reactor, completion),
                Op::Cancel => streams.cancelled(core.reactor, completion),
                Op::Doorbell => rung = completion.outcome()? > 0,
                Op::Send | Op::SilentSend => {}
            }
        }
        streams.adopt(core)?;
        if rung { self.arm_doorbell() } else { Ok(()) }
    }

    #[inline]
    fn flush(&mut self) -> io::Result<()> {
        let core =
            &mut Core { reactor: self.reactor, ring: &mut self.ring, files: &mut self.files };
        self.streams.flush(core)?;
        self.sends.flush(core.ring, core.files, &mut core.reactor.cx.outbox)?;
        self.receives.arm_next(core.ring, core.files)
    }

    fn quiesce(&mut self) -> io::Result<()> {
        self.ring.submit_all()?;
        let core =
            &mut Core { reactor: self.reactor, ring: &mut self.ring, files: &mut self.files };
        // Sized for all at once, so that a core's allocations never depend on its traffic.
        let mut requests = Vec::with_capacity(self.completions.capacity());
        self.streams.abandon(core, &mut requests)?;
        requests.extend((0..self.sockets).map(|socket| (Op::Receive, socket, 0)));
        requests.extend(self.reactor.cx.outbox.slots_in_use().map(|slot| (Op::Send, slot.0, 0)));
        requests.push((Op::Doorbell, 0, 0));
        self.ring.quiesce(&requests)?;
        self.files.release(&self.ring)
    }
}

impl<W: Worker> Drop for EventLoop<'_, W> {
    fn drop(&mut self) {
        if let Err(error) = self.quiesce() {
            // Memory is about to be freed under the kernel's hands, and no error could stop that.
            eprintln!("ringlab: could not take memory back from io_uring: {error}");
            std::process::abort();
        }
    }
}
