//! How requests name sockets: by descriptor, or by their entry in the ring's table.
//!
//! The table has the UDP sockets, and then an entry for each stream.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use io_uring::squeue;
use io_uring::types::Fd;
use rustix::io::{Errno, ioctl_fionread};
use rustix::net::{Shutdown, connect_unspec, shutdown};

use super::ring::{Modes, Ring};
use crate::backend::Socket;
use crate::sys::stream::reset_on_close;
use crate::{SocketId, StreamKind};

const EMPTY: RawFd = -1;

pub(super) struct Files {
    pub descriptors: Box<[RawFd]>,
    pub first_stream: usize,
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
        modes: Modes,
    ) -> io::Result<Self> {
        let descriptors = sockets.iter().map(|socket| socket.udp.as_raw_fd());
        let descriptors: Box<[RawFd]> = descriptors.chain(vec![EMPTY; streams]).collect();
        let mut flags = squeue::Flags::empty();
        if modes.registered_files && !descriptors.is_empty() {
            ring.uring.submitter().register_files(&descriptors)?;
            flags = squeue::Flags::FIXED_FILE;
        }
        let (closes_late, is_unix) = (modes.closes_late, kind == StreamKind::Unix);
        Ok(Self { descriptors, first_stream: sockets.len(), flags, closes_late, is_unix })
    }

    #[inline]
    pub fn socket(&self, socket: SocketId) -> Fd {
        self.at(socket.index())
    }

    #[inline]
    pub fn stream(&self, index: usize) -> Fd {
        self.at(self.first_stream + index)
    }

    #[inline]
    fn at(&self, entry: usize) -> Fd {
        Fd(if self.flags.is_empty() { self.descriptors[entry] } else { entry as RawFd })
    }

    /// Puts a stream's socket in its entry, or empties that. No request may name the entry then.
    pub fn set_stream(&mut self, ring: &mut Ring, index: usize, fd: RawFd) -> io::Result<()> {
        let entry = self.first_stream + index;
        self.descriptors[entry] = fd;
        if !self.flags.is_empty() {
            ring.counts.syscalls += 1;
            ring.uring.submitter().register_files_update(entry as u32, &[fd])?;
        }
        Ok(())
    }

    /// Takes a stream's socket out of its entry, and ends its connection at once.
    pub fn close_stream(
        &mut self,
        ring: &mut Ring,
        index: usize,
        fd: OwnedFd,
        reset: bool,
    ) -> io::Result<()> {
        ring.counts.syscalls += 1 + u64::from(reset);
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
        self.set_stream(ring, index, EMPTY)?;
        drop(fd);
        Ok(())
    }

    /// A ring is torn down in the background, and its table would keep the ports taken until then.
    pub fn release(&self, ring: &Ring) -> io::Result<()> {
        if self.flags.is_empty() { Ok(()) } else { ring.uring.submitter().unregister_files() }
    }
}
