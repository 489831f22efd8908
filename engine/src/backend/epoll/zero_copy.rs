//! `MSG_ZEROCOPY`: the kernel keeps a send's bytes until it names the send in the socket's error
//! queue. It numbers each socket's sends itself, so these count along.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;

use super::EventLoop;
use crate::backend::zero_copy::{self, ZeroCopyInFlight};
use crate::reactor::{Count, Slot};
use crate::sys::error_queue::{self, Notice};
use crate::{Error, Result, SocketId, Worker};

/// The slots of one UDP socket's sends that the kernel still has.
#[derive(Debug, Clone, Default)]
pub(super) struct HeldSlots {
    /// By their numbers, from `first` on. Those that came back out of turn are `None`.
    slots: VecDeque<Option<Slot>>,
    first: u32,
}

impl HeldSlots {
    pub fn add(&mut self, slot: Slot) {
        self.slots.push_back(Some(slot));
    }

    fn take(&mut self, number: u32) -> Option<Slot> {
        let at = number.wrapping_sub(self.first) as usize;
        if at == self.slots.len() {
            // The number of a send that was refused on its way out.
            self.slots.push_back(None);
        }
        let slot = self.slots.get_mut(at)?.take();
        while self.slots.pop_front_if(|own| own.is_none()).is_some() {
            self.first = self.first.wrapping_add(1);
        }
        slot
    }
}

/// Fails if a zero-copy send's error is that the kernel has no memory to account for it.
pub(super) fn check_memory(error: &io::Error) -> Result<()> {
    if error.raw_os_error() == Some(libc::ENOBUFS) {
        return Err(Error::os("send")(zero_copy::out_of_memory()));
    }
    Ok(())
}

impl<W: Worker> EventLoop<'_, W> {
    pub fn take_back_slots(&mut self, id: SocketId) -> Result<()> {
        loop {
            self.reactor.count(Count::Syscalls, 1);
            let notice = error_queue::read(self.udp.sockets[id.index()].socket.udp.as_fd());
            match notice.map_err(Error::os("read a socket's error queue"))? {
                None => return Ok(()),
                Some(Notice::Sent { first, count, were_copied }) => {
                    for number in (0..count).map(|nth| first.wrapping_add(nth)) {
                        if let Some(slot) = self.udp.held[id.index()].take(number) {
                            self.reactor.cx.outbox.release(slot);
                            self.reactor.cx.counters.add_zero_copy(1, were_copied);
                        }
                    }
                }
                Some(Notice::Bounced(error)) => self.reactor.bounced(id, error),
                Some(Notice::Other) => {}
            }
        }
    }

    /// A send that was refused late has used a number, whose notice is in the queue by now.
    #[cold]
    pub fn after_refused_send(&mut self, id: SocketId, error: &io::Error) -> Result<()> {
        // On a socket that only sends, the same error means that this host's queue was full.
        if !self.udp.sockets[id.index()].socket.only_sends {
            check_memory(error)?;
        }
        self.take_back_slots(id)
    }

    pub fn take_back_bytes(&mut self, index: usize) -> Result<()> {
        let Some(stream) = &self.tcp.table[index] else { return Ok(()) };
        loop {
            self.reactor.count(Count::Syscalls, 1);
            let notice = error_queue::read(stream.fd.as_fd());
            match notice.map_err(Error::os("read a socket's error queue"))? {
                None => return Ok(()),
                Some(Notice::Sent { first, count, were_copied }) => {
                    self.reactor.cx.counters.add_zero_copy(count.into(), were_copied);
                    for tag in
                        (0..count).map(|nth| ZeroCopyInFlight::tag_of(first.wrapping_add(nth)))
                    {
                        let free = self.tcp.zero_copy[index].on_notice(tag);
                        self.reactor.cx.streams.release(index, free);
                    }
                }
                Some(_) => {}
            }
        }
    }
}
