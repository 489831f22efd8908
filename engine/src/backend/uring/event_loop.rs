//! The loop: one enter submits a turn's sends and brings the next turn's datagrams.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::{io, mem};

use io_uring::{opcode, types};

use super::Config;
use super::files::Files;
use super::receives::Receives;
use super::refusal::refused;
use super::ring::{Completion, Op, Ring};
use super::sends::Sends;
use crate::backend::Equipment;
use crate::reactor::{Count, Pause, Reactor};
use crate::{Error, Result, SocketId, Worker};

/// The memory that requests point at, apart from the outbox.
struct Lent {
    receives: Receives,
    sends: Sends,
    /// Where the doorbell's count is read to.
    rings: Box<u64>,
}

struct EventLoop<'a, W: Worker> {
    reactor: &'a mut Reactor<W>,
    ring: Ring,
    files: Files,
    lent: Lent,
    /// This turn's completions. It trades places with the ring's list.
    completions: Vec<Completion>,
    sockets: u32,
}

pub(super) fn run<W: Worker>(
    config: &Config,
    reactor: &mut Reactor<W>,
    Equipment { sockets, poller_cpu }: &Equipment,
) -> Result<()> {
    let ring = Ring::new(config.modes, config.sq_entries, config.cq_entries, *poller_cpu);
    let mut ring = ring.map_err(|error| refused(&error))?;
    let files = Files::new(&ring.uring, sockets, config.modes.registered_files);
    let files = files.map_err(|error| refused(&error))?;
    // SAFETY: nothing is armed before it lies in `lent`, which is dropped only after quiescing.
    let receives = unsafe { Receives::new(config, &ring, sockets, reactor.receive_capacity()) };
    let receives = receives.map_err(|error| refused(&error))?;
    let slots = reactor.cx.outbox.slots();
    let sends = Sends::new(config.modes, slots);
    let most_completions = config.buffers + sockets.len() + slots + 1;
    ring.completions.reserve(most_completions);
    EventLoop {
        reactor,
        ring,
        files,
        lent: Lent { receives, sends, rings: Box::new(0) },
        completions: Vec::with_capacity(most_completions),
        sockets: sockets.len() as u32,
    }
    .run()
}

impl<W: Worker> EventLoop<'_, W> {
    fn run(&mut self) -> Result<()> {
        self.arm_all().map_err(Error::os("start receiving on the ring"))?;
        self.reactor.wait_for_start()?;
        loop {
            self.reactor.begin_turn();
            self.handle_completions().map_err(Error::os("receive on the ring"))?;
            self.reactor.end_turn()?;
            let (sends, outbox) = (&mut self.lent.sends, &mut self.reactor.cx.outbox);
            sends.flush(&mut self.ring, &self.files, outbox).map_err(Error::os("queue a send"))?;
            let Pause::AtMost(mut timeout) = self.reactor.pause() else { return Ok(()) };
            if sends.has_silent() && self.reactor.waits_for_sends() {
                timeout = 0;
            }
            self.ring.turn(timeout).map_err(Error::os("enter the ring"))?;
            let (effort, counters) =
                (mem::take(&mut self.ring.effort), &mut self.reactor.cx.counters);
            counters.add(Count::Syscalls, effort.enters);
            counters.add(Count::SqFull, effort.sq_full);
            counters.add(Count::CqOverflows, effort.cq_overflows);
        }
    }

    fn arm_all(&mut self) -> io::Result<()> {
        for socket in (0..self.sockets).map(SocketId) {
            self.lent.receives.arm(&mut self.ring, &self.files, socket)?;
        }
        self.arm_doorbell()?;
        self.ring.turn(0)?;
        mem::take(&mut self.ring.effort);
        Ok(())
    }

    fn arm_doorbell(&mut self) -> io::Result<()> {
        let doorbell = types::Fd(self.reactor.doorbell().as_raw_fd());
        let read = opcode::Read::new(doorbell, (&raw mut *self.lent.rings).cast(), 8).build();
        // SAFETY: `rings` is boxed, and is kept until the ring is quiesced.
        unsafe { self.ring.push(read, Op::Doorbell, 0) }
    }

    #[inline]
    fn handle_completions(&mut self) -> io::Result<()> {
        self.completions.clear();
        mem::swap(&mut self.completions, &mut self.ring.completions);
        let Lent { receives, sends, .. } = &mut self.lent;
        // Sends come first, so that the answers find their slots free.
        sends.settle(&self.completions, &mut self.ring, &self.files, self.reactor)?;
        let mut rung = false;
        for completion in &self.completions {
            if completion.op == Op::Receive {
                receives.complete(completion, &mut self.ring, &self.files, self.reactor)?;
            } else if completion.op == Op::Doorbell {
                completion.outcome()?;
                rung = true;
            }
        }
        receives.arm_served(&mut self.ring, &self.files)?;
        if rung { self.arm_doorbell() } else { Ok(()) }
    }
}

impl<W: Worker> Drop for EventLoop<'_, W> {
    fn drop(&mut self) {
        let receives = (0..self.sockets).map(|socket| (Op::Receive, socket));
        let sends = self.reactor.cx.outbox.slots_in_use().map(|slot| (Op::Send, slot.0));
        let requests: Vec<_> = receives.chain(sends).chain([(Op::Doorbell, 0)]).collect();
        if let Err(error) = self.ring.quiesce(&requests) {
            // Memory is about to be freed under the kernel's hands, and no error could stop that.
            eprintln!("ringlab: could not take memory back from io_uring: {error}");
            std::process::abort();
        }
        if let Err(error) = self.files.release(&self.ring.uring) {
            eprintln!("ringlab: ports stay taken for a moment, as io_uring keeps them: {error}");
        }
    }
}
