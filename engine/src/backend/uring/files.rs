//! How requests name sockets: by descriptor, or by their place in the ring's table.

use std::io;
use std::os::fd::{AsRawFd, RawFd};

use io_uring::types::Fd;
use io_uring::{IoUring, squeue};

use crate::SocketId;
use crate::backend::Socket;

pub(super) struct Files {
    numbers: Box<[RawFd]>,
    /// What each request on a socket must carry.
    pub flags: squeue::Flags,
}

impl Files {
    pub fn new(uring: &IoUring, sockets: &[Socket], register: bool) -> io::Result<Self> {
        let numbers: Box<[RawFd]> = sockets.iter().map(|socket| socket.udp.as_raw_fd()).collect();
        if !register || sockets.is_empty() {
            return Ok(Self { numbers, flags: squeue::Flags::empty() });
        }
        uring.submitter().register_files(&numbers)?;
        let numbers = (0..sockets.len() as RawFd).collect();
        Ok(Self { numbers, flags: squeue::Flags::FIXED_FILE })
    }

    #[inline]
    pub fn get(&self, socket: SocketId) -> Fd {
        Fd(self.numbers[socket.index()])
    }

    /// A ring is torn down in the background, and its table would keep the ports taken until then.
    pub fn release(&self, uring: &IoUring) -> io::Result<()> {
        if self.flags.is_empty() { Ok(()) } else { uring.submitter().unregister_files() }
    }
}
