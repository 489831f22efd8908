//! How requests name sockets: by descriptor, or by their entry in the ring's table.
//!
//! The table has the UDP sockets, and then an entry for each stream and each direct accept. An accept
//! that succeeds swaps its entry for its new stream's.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};

use io_uring::types::{Fd, Fixed};
use io_uring::{opcode, squeue};
use rustix::io::{Errno, ioctl_fionread};
use rustix::net::{Shutdown, connect_unspec, shutdown};

use super::ring::{Modes, Op, Ring};
use crate::backend::Socket;
use crate::sys::stream::reset_on_close;
use crate::{SocketId, StreamKind};

const EMPTY: RawFd = -1;

pub(super) struct Files {
    pub descriptors: Box<[RawFd]>,
    pub first_stream: usize,
    /// The entry of each stream, and then of each direct accept.
    entries: Box<[u32]>,
    first_accept: usize,
    through_ring: bool,
    /// What each request on a socket must carry.
    pub flags: squeue::Flags,
    closes_late: bool,
    is_unix: bool,
}

impl Files {
    pub fn new(
        ring: &Ring,
        sockets: &[Socket],
        (streams, kind): (usize, StreamKind),
        direct_accepts: usize,
        modes: Modes,
    ) -> io::Result<Self> {
        let descriptors = sockets.iter().map(|socket| socket.udp.as_raw_fd());
        let descriptors: Box<[RawFd]> =
            descriptors.chain(vec![EMPTY; streams + direct_accepts]).collect();
        let entries = (sockets.len() as u32..descriptors.len() as u32).collect();
        let mut flags = squeue::Flags::empty();
        if modes.registered_files && !descriptors.is_empty() {
            ring.uring.submitter().register_files(&descriptors)?;
            flags = squeue::Flags::FIXED_FILE;
        }
        let (closes_late, is_unix) = (modes.closes_late, kind == StreamKind::Unix);
        let (first_stream, first_accept, through_ring) =
            (sockets.len(), streams, modes.direct_close);
        Ok(Self {
            descriptors,
            first_stream,
            entries,
            first_accept,
            through_ring,
            flags,
            closes_late,
            is_unix,
        })
    }

    #[inline]
    pub fn socket(&self, socket: SocketId) -> Fd {
        Fd(if self.flags.is_empty() { self.descriptors[socket.index()] } else { socket.0 as RawFd })
    }

    #[inline]
    pub fn stream(&self, index: usize) -> Fd {
        if self.flags.is_empty() {
            Fd(self.descriptors[self.first_stream + index])
        } else {
            Fd(self.entries[index] as RawFd)
        }
    }

    pub fn entry_of_stream(&self, index: usize) -> Fixed {
        Fixed(self.entries[index])
    }

    pub fn entry_of_accept(&self, accept: usize) -> Fixed {
        Fixed(self.entries[self.first_accept + accept])
    }

    /// Makes what a direct accept has brought the socket of a stream.
    pub fn take_accepted(&mut self, accept: usize, index: usize) {
        self.entries.swap(self.first_accept + accept, index);
    }

    /// Puts a stream's socket in its entry, or empties that. No request may name the entry then.
    pub fn set_stream(&mut self, ring: &mut Ring, index: usize, fd: RawFd) -> io::Result<()> {
        let (descriptor, entry) =
            (&mut self.descriptors[self.first_stream + index], self.entries[index]);
        *descriptor = fd;
        if self.flags.is_empty() {
            return Ok(());
        }
        if self.through_ring {
            let update = opcode::FilesUpdate::new(descriptor, 1).offset(entry as i32).build();
            // SAFETY: the descriptors don't move, and are kept until the ring is quiesced. If this
            // one changes before it is read, then to a socket whose close is queued later.
            return unsafe { change(ring, update) };
        }
        ring.counts.syscalls += 1;
        ring.uring.submitter().register_files_update(entry, &[fd]).map(drop)
    }

    /// Closes a socket that has only an entry.
    pub fn close_entry(ring: &mut Ring, entry: Fixed) -> io::Result<()> {
        // SAFETY: a close points at nothing.
        unsafe { change(ring, opcode::Close::new(entry).build()) }
    }

    /// Takes a stream's socket out of its entry, and ends its connection by the next enter.
    pub fn close_stream(
        &mut self,
        ring: &mut Ring,
        index: usize,
        fd: OwnedFd,
        reset: bool,
    ) -> io::Result<()> {
        ring.counts.syscalls += u64::from(!self.through_ring) + u64::from(reset);
        if self.closes_late {
            // The kernel will keep the socket open, so this does what its close would.
            ring.counts.syscalls += 2 * u64::from(!reset);
            let resets = reset || ioctl_fionread(&fd)? > 0;
            // Only TCP can be disconnected.
            let resets = resets && !self.is_unix;
            match if resets { connect_unspec(&fd) } else { shutdown(&fd, Shutdown::Both) } {
                Ok(()) | Err(Errno::NOTCONN) => {}
                Err(error) => return Err(error.into()),
            }
        } else if reset {
            reset_on_close(&fd)?;
        }
        if !self.through_ring {
            return self.set_stream(ring, index, EMPTY).map(|()| drop(fd));
        }
        if !self.flags.is_empty() {
            Self::close_entry(ring, self.entry_of_stream(index))?;
        }
        // SAFETY: a close points at nothing, and the descriptor is given up.
        unsafe { change(ring, opcode::Close::new(Fd(fd.into_raw_fd())).build()) }
    }

    /// A ring is torn down in the background, and its table would keep the ports taken until then.
    pub fn release(&self, ring: &Ring) -> io::Result<()> {
        if self.flags.is_empty() { Ok(()) } else { ring.uring.submitter().unregister_files() }
    }
}

/// Queues a change of a file. The kernel makes it before it starts any later request.
///
/// # Safety
///
/// As for [`Ring::push`].
unsafe fn change(ring: &mut Ring, entry: squeue::Entry) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { ring.push(entry.flags(squeue::Flags::SKIP_SUCCESS), Op::ChangeFile, 0) }
}
