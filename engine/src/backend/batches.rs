//! Moving datagrams between a socket and the reactor, up to a batch in each system call.

use std::io;
use std::os::fd::BorrowedFd;

use crate::reactor::{Outbox, Reactor, Slot};
use crate::sys::datagrams::{Receiver, Sender};
use crate::sys::socket::Details;
use crate::{SocketId, Worker};

/// One for all sockets of a thread, so that its buffers stay in the cache.
pub(super) struct Batches {
    pub receiver: Receiver,
    pub sender: Sender,
    pub size: usize,
}

impl Batches {
    /// A datagram is cut after `capacity` bytes.
    pub fn new(size: usize, capacity: usize) -> Self {
        Self { receiver: Receiver::new(size, capacity), sender: Sender::new(size), size }
    }

    /// Says how many datagrams there were.
    #[inline]
    pub fn receive(&mut self, socket: BorrowedFd<'_>, details: Details) -> io::Result<usize> {
        if details == Details::Control {
            self.receiver.receive_with_control(socket)
        } else {
            self.receiver.receive(socket, details == Details::Source)
        }
    }

    /// Hands the worker what the last receive has brought.
    #[inline]
    pub fn deliver(
        &self,
        (id, details): (SocketId, Details),
        count: usize,
        reactor: &mut Reactor<impl Worker>,
    ) {
        if details == Details::Control {
            return self.deliver_with_control(id, count, reactor);
        }
        for index in 0..count {
            let (bytes, source) = self.receiver.get(index);
            reactor.deliver(id, bytes, source);
        }
    }

    #[inline(never)]
    fn deliver_with_control(&self, id: SocketId, count: usize, reactor: &mut Reactor<impl Worker>) {
        for index in 0..count {
            let (bytes, source) = self.receiver.get(index);
            reactor.deliver_with_control(id, bytes, source, self.receiver.control(index));
        }
    }

    /// Says how many of `slots` went. An error is that of the first.
    #[inline]
    pub fn send(
        &mut self,
        (socket, has_control): (BorrowedFd<'_>, bool),
        slots: &[Slot],
        outbox: &Outbox,
    ) -> io::Result<usize> {
        if has_control {
            let datagrams = slots.iter().map(|&slot| (outbox.datagram(slot), outbox.control(slot)));
            self.sender.send_with_control(socket, datagrams)
        } else {
            self.sender.send(socket, slots.iter().map(|&slot| outbox.datagram(slot)))
        }
    }
}
