//! Listeners, and what becomes of the connections that they bring.
//!
//! A direct accept needs a free entry of the table, and the kernel drops a connection that finds
//! none. So a listener has several single ones, each with its own entry, and not one multishot.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::null_mut;

use io_uring::types::{DestinationSlot, Fd};
use io_uring::{cqueue, opcode};
use socket2::Socket;

use super::EventLoop;
use super::files::Files;
use super::ring::{Completion, Modes, Op};
use crate::Worker;
use crate::reactor::{Assigned, Connection};

const DIRECT_PER_LISTENER: usize = 8;

pub(super) struct Accepts {
    listeners: Vec<Socket>,
    modes: Modes,
    /// The accepts that have no request. After a shortage they wait here for a while.
    unarmed: Vec<usize>,
    /// For each accept, the core to which its connection is on its way.
    targets: Box<[usize]>,
}

impl Accepts {
    pub fn new(listeners: Vec<Socket>, modes: Modes) -> Self {
        let count = listeners.len() * if modes.direct_accept { DIRECT_PER_LISTENER } else { 1 };
        Self { listeners, modes, unarmed: (0..count).collect(), targets: vec![0; count].into() }
    }

    /// How many entries of the table of files they need.
    pub fn entries(&self) -> usize {
        if self.modes.direct_accept { self.targets.len() } else { 0 }
    }

    fn op(&self) -> Op {
        if self.modes.direct_accept { Op::DirectAccept } else { Op::Accept }
    }

    /// Those that may be under way.
    pub fn requests(&self) -> impl Iterator<Item = (Op, u32, u8)> {
        (0..self.targets.len() as u32).map(|accept| (self.op(), accept, 0))
    }
}

impl<W: Worker> EventLoop<'_, W> {
    #[inline]
    pub fn arm_listeners(&mut self) -> io::Result<()> {
        while let Some(accept) = self.accepts.unarmed.pop_if(|_| self.reactor.may_accept()) {
            let Accepts { listeners, modes, .. } = &self.accepts;
            let fd = Fd(listeners[accept % listeners.len()].as_raw_fd());
            let single = opcode::Accept::new(fd, null_mut(), null_mut());
            let request = if modes.direct_accept {
                let entry =
                    DestinationSlot::try_from_slot_target(self.files.entry_of_accept(accept).0);
                single.file_index(Some(entry.expect("the table is not that large"))).build()
            } else if modes.multishot {
                opcode::AcceptMulti::new(fd).flags(libc::SOCK_CLOEXEC).build()
            } else {
                single.flags(libc::SOCK_CLOEXEC).build()
            };
            // SAFETY: it points at nothing.
            unsafe { self.ring.push(request, self.accepts.op(), accept as u32)? };
        }
        Ok(())
    }

    /// Takes the connections that other cores have handed over.
    #[inline]
    pub fn adopt_streams(&mut self) -> io::Result<()> {
        while let Some((index, connection)) = self.reactor.adopt(drop) {
            self.add_connected(index, connection.into_fd())?;
        }
        Ok(())
    }

    pub fn on_accept(
        &mut self,
        completion: &Completion,
        fd: io::Result<OwnedFd>,
    ) -> io::Result<()> {
        match fd {
            Ok(fd) => {
                if let Some((index, connection)) = self.reactor.accepted(Connection::Real(fd)) {
                    self.add_connected(index, connection.into_fd())?;
                }
            }
            Err(error) => self.reactor.accept_failed(error)?,
        }
        if !cqueue::more(completion.flags) {
            self.accepts.unarmed.push(completion.index as usize);
        }
        Ok(())
    }

    pub fn on_direct_accept(&mut self, completion: &Completion) -> io::Result<()> {
        let accept = completion.index as usize;
        let entry = self.files.entry_of_accept(accept);
        match completion.outcome().map(|_| self.reactor.assign()) {
            Ok(Assigned::Here(index)) => {
                self.files.take_accepted(accept, index);
                self.add_direct(index)?;
            }
            Ok(Assigned::Elsewhere(core)) => {
                self.accepts.targets[accept] = core;
                let install = opcode::FixedFdInstall::new(entry, 0).build();
                // SAFETY: it points at nothing.
                return unsafe { self.ring.push(install, Op::HandOver, completion.index) };
            }
            Ok(Assigned::Refused) => Files::close_entry(&mut self.ring, entry)?,
            Err(error) => self.reactor.accept_failed(error)?,
        }
        self.accepts.unarmed.push(accept);
        Ok(())
    }

    /// Another core's ring can take a connection only by a descriptor.
    pub fn on_hand_over(&mut self, completion: &Completion, fd: OwnedFd) -> io::Result<()> {
        let accept = completion.index as usize;
        self.reactor.hand_over(self.accepts.targets[accept], Connection::Real(fd));
        self.accepts.unarmed.push(accept);
        Files::close_entry(&mut self.ring, self.files.entry_of_accept(accept))
    }
}
