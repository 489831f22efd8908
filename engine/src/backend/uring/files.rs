//! How requests name sockets: by descriptor, or by their place in the ring's table.
//!
//! The table has the UDP sockets, and then a place for each stream.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use io_uring::squeue;
use io_uring::types::Fd;

use super::ring::Ring;
use crate::SocketId;
use crate::backend::Socket;

const EMPTY: RawFd = -1;

pub(super) struct Files {
    descriptors: Box<[RawFd]>,
    pub first_stream: usize,
    /// What each request on a socket must carry.
    pub flags: squeue::Flags,
}

impl Files {
    pub fn new(
        ring: &Ring,
        sockets: &[Socket],
        streams: usize,
        register: bool,
    ) -> io::Result<Self> {
        let descriptors = sockets.iter().map(|socket| socket.udp.as_raw_fd());
        let descriptors: Box<[RawFd]> = descriptors.chain(vec![EMPTY; streams]).collect();
        let mut flags = squeue::Flags::empty();
        if register && !descriptors.is_empty() {
            ring.uring.submitter().register_files(&descriptors)?;
            flags = squeue::Flags::FIXED_FILE;
        }
        Ok(Self { descriptors, first_stream: sockets.len(), flags })
    }

    #[inline]
    pub fn socket(&self, socket: SocketId) -> Fd {
        self.at(socket.index())
    }

    #[inline]
    pub fn stream(&self, index: usize) -> Fd {
        self.at(self.first_stream + index)
    }

    pub fn descriptor(&self, place: usize) -> RawFd {
        self.descriptors[place]
    }

    #[inline]
    fn at(&self, place: usize) -> Fd {
        Fd(if self.flags.is_empty() { self.descriptors[place] } else { place as RawFd })
    }

    /// Puts a stream's socket in its place, or takes it out. No request may name the place then.
    pub fn set_stream(
        &mut self,
        ring: &mut Ring,
        index: usize,
        fd: Option<&OwnedFd>,
    ) -> io::Result<()> {
        let place = self.first_stream + index;
        self.descriptors[place] = fd.map_or(EMPTY, AsRawFd::as_raw_fd);
        if !self.flags.is_empty() {
            ring.effort.syscalls += 1;
            ring.uring
                .submitter()
                .register_files_update(place as u32, &[self.descriptors[place]])?;
        }
        Ok(())
    }

    /// A ring is torn down in the background, and its table would keep the ports taken until then.
    pub fn release(&self, ring: &Ring) -> io::Result<()> {
        if self.flags.is_empty() { Ok(()) } else { ring.uring.submitter().unregister_files() }
    }
}
