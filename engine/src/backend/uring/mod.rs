//! The io_uring backend: one enter submits a turn's sends and brings the next turn's input.
//!
//! Memory that a request names belongs to the kernel until that request's last completion, even
//! after a cancel. So the loop cancels and reaps everything before any of it is freed, on errors
//! and panics too. A send without a completion is the exception; `sends` explains it.
#![allow(unsafe_code)]

mod buffers;
mod config;
mod files;
mod memlock;
mod message;
mod napi;
mod options;
mod probe;
mod quirks;
mod receives;
mod refusal;
mod ring;
mod sends;
mod streams;
mod zero_copy;

use std::os::fd::{AsRawFd, OwnedFd};
use std::{io, mem};

pub(super) use config::Config;
use files::Files;
use io_uring::{opcode, types};
use napi::Search;
pub(super) use probe::basics;
use receives::Receives;
pub(super) use refusal::refused;
use refusal::refused_ring;
use ring::{Completion, Op, Ring};
use sends::Sends;
use streams::Streams;

use crate::backend::Resources;
use crate::reactor::{Count, Pause, Reactor};
use crate::{Error, Result, Worker};

/// The most completions that the kernel lets a ring hold.
pub(super) const LARGEST_CQ: usize = 65536;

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
    /// An empty list, which the ring gets in exchange for each turn's completions.
    spare: Vec<Completion>,
    sockets: u32,
    busy_polls: bool,
    napi_search: Option<Search<'a>>,
}

fn run<W: Worker>(config: &Config, reactor: &mut Reactor<W>, resources: Resources) -> Result<()> {
    let Resources { sockets, listeners, connections, stream_read, stream_sockets, poller_cpu } =
        resources;
    let (kind, has_control) = (stream_sockets.kind, sockets.iter().any(|own| own.sends_control));
    let (slots, streams) = (reactor.cx.outbox.slots(), reactor.cx.streams.count());
    let most_completions = 2 * (config.buffers + slots) + sockets.len() + 4 * streams + 64;
    let capacity = reactor.receive_capacity();
    let set_up = || {
        let mut ring = Ring::new(config.modes, config.sq_entries, config.cq_entries, poller_cpu)?;
        ring.completions.reserve(most_completions);
        let napi_search = config.napi.as_ref().map(|napi| napi.start(&ring.uring)).transpose()?;
        Ok(EventLoop {
            files: Files::new(&ring, &sockets, (streams, kind), config.modes)?,
            // SAFETY: nothing is armed before it lies in the loop.
            receives: unsafe { Receives::new(config, &ring, &sockets, capacity)? },
            // SAFETY: as above.
            streams: unsafe {
                Streams::new(config, &ring, listeners, stream_sockets, streams, stream_read)?
            },
            sends: Sends::new(config.modes, slots, has_control),
            rings: Box::new(0),
            spare: Vec::with_capacity(most_completions),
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
            if !self.sends.silent.is_empty() && self.reactor.waits_for_sends() {
                timeout = 0;
            }
            self.ring.turn(timeout).map_err(Error::os("enter the ring"))?;
            let counts = mem::take(&mut self.ring.counts);
            self.reactor.count(Count::Syscalls, counts.syscalls);
            self.reactor.count(Count::SqFull, counts.sq_full);
            self.reactor.count(Count::CqOverflows, counts.cq_overflows);
            self.reactor.count(Count::BusyPolls, self.busy_polls.into());
        }
    }

    fn arm_all(&mut self, connections: Vec<OwnedFd>) -> io::Result<()> {
        self.receives.arm_next(&mut self.ring, &self.files)?;
        self.start_streams(connections)?;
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
        let mut completions = mem::replace(&mut self.ring.completions, mem::take(&mut self.spare));
        if let Some(search) = &mut self.napi_search
            && !search.look(&completions, &self.files, &mut self.ring.counts.syscalls)?
        {
            self.napi_search = None;
        }
        // Sends come first, so that the answers find their slots free.
        self.settle_sends(&completions)?;
        let mut rung = false;
        for completion in &completions {
            match completion.op {
                Op::Receive => self.receives.complete(completion, self.reactor)?,
                Op::Read => self.on_read(completion)?,
                Op::Write => self.on_write(completion)?,
                // SAFETY: the list has left the ring, and is gone through once.
                Op::Accept => self.on_accept(completion, unsafe { completion.accepted() })?,
                Op::Connect => self.on_connect(completion),
                Op::Cancel => self.on_cancel(completion),
                Op::Doorbell => rung = completion.outcome()? > 0,
                Op::Send | Op::SilentSend => {}
            }
        }
        completions.clear();
        self.spare = completions;
        self.adopt_streams()?;
        if rung { self.arm_doorbell() } else { Ok(()) }
    }

    #[inline]
    fn flush(&mut self) -> io::Result<()> {
        self.flush_streams()?;
        self.flush_outbox()?;
        self.receives.arm_next(&mut self.ring, &self.files)
    }

    fn quiesce(&mut self) -> io::Result<()> {
        self.ring.submit_all()?;
        // Sized for all at once, so that a core's allocations never depend on its traffic.
        let mut requests = Vec::with_capacity(self.spare.capacity());
        self.abandon_streams(&mut requests)?;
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
