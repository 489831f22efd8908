//! Sending and receiving datagrams in batches, without blocking.
//!
//! The kernel uses a header's pointers only during a call, and each call sets those that it needs.
//! The calls are made directly, as libc's wrappers spend two atomic operations on cancellation.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::null_mut;

use super::{Address, checked};

const NO_BYTES: libc::iovec = libc::iovec { iov_base: null_mut(), iov_len: 0 };

/// One header for each of `vectors`, pointing at it.
fn headers_for(vectors: &mut [libc::iovec]) -> Vec<libc::mmsghdr> {
    let header = |vector: &mut libc::iovec| {
        // SAFETY: all zeros is a valid header, with null pointers and no lengths.
        let mut header: libc::mmsghdr = unsafe { std::mem::zeroed() };
        header.msg_hdr.msg_iov = vector;
        header.msg_hdr.msg_iovlen = 1;
        header
    };
    vectors.iter_mut().map(header).collect()
}

/// Room for one batch of received datagrams.
pub(crate) struct Receiver {
    headers: Vec<libc::mmsghdr>,
    /// `headers` point at these, and these into `memory`. None of them is ever resized.
    vectors: Vec<libc::iovec>,
    memory: Vec<u8>,
    sources: Vec<Address>,
    stride: usize,
    /// How many headers have a place for the source, from an earlier call.
    named: usize,
}

impl Receiver {
    /// A datagram is cut after `capacity` bytes.
    pub fn new(batch: usize, capacity: usize) -> Self {
        let stride = capacity.next_multiple_of(64);
        let mut memory = vec![0; batch * stride];
        let buffers = memory.chunks_exact_mut(stride);
        let mut vectors: Vec<libc::iovec> = buffers
            .map(|buffer| libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: capacity })
            .collect();
        let headers = headers_for(&mut vectors);
        let sources = vec![Address::default(); batch];
        Self { headers, vectors, memory, sources, stride, named: 0 }
    }

    /// Reads up to a batch with one system call, and says how many datagrams there were.
    #[inline]
    pub fn receive(&mut self, socket: BorrowedFd<'_>, sources: bool) -> io::Result<usize> {
        let most = self.headers.len();
        let named = if sources { most } else { 0 };
        for (header, source) in self.headers.iter_mut().zip(&mut self.sources).take(named) {
            header.msg_hdr.msg_name = source.clear_for_kernel();
            header.msg_hdr.msg_namelen = Address::CAPACITY as libc::socklen_t;
        }
        for header in self.headers.iter_mut().take(self.named).skip(named) {
            header.msg_hdr.msg_name = null_mut();
        }
        self.named = named;

        let fd = socket.as_raw_fd();
        if most == 1 {
            let (header, vector) = (&mut self.headers[0], self.vectors[0]);
            let name = header.msg_hdr.msg_name;
            let name_len = if sources { &raw mut header.msg_hdr.msg_namelen } else { null_mut() };
            let flags = libc::MSG_DONTWAIT;
            // SAFETY: `vector` lies in `memory`; `name` is null, or is an `Address` of `name_len`.
            let len = unsafe {
                libc::syscall(
                    libc::SYS_recvfrom,
                    fd,
                    vector.iov_base,
                    vector.iov_len,
                    flags,
                    name,
                    name_len,
                )
            };
            header.msg_len = checked(len as isize)? as u32;
            return Ok(1);
        }
        let headers = self.headers.as_mut_ptr();
        // SAFETY: there are `most` headers, which point only into `self`.
        let count = unsafe {
            libc::syscall(libc::SYS_recvmmsg, fd, headers, most, libc::MSG_DONTWAIT, 0_usize)
        };
        checked(count as isize)
    }

    /// One datagram of the last batch, and its source if that was asked for.
    #[inline]
    pub fn get(&self, index: usize) -> (&[u8], Option<&Address>) {
        let bytes = &self.memory[index * self.stride..][..self.headers[index].msg_len as usize];
        (bytes, (index < self.named).then(|| &self.sources[index]))
    }
}

/// Room to describe one batch of datagrams to send.
pub(crate) struct Sender {
    headers: Vec<libc::mmsghdr>,
    vectors: Vec<libc::iovec>,
}

impl Sender {
    pub fn new(batch: usize) -> Self {
        let mut vectors = vec![NO_BYTES; batch];
        Self { headers: headers_for(&mut vectors), vectors }
    }

    /// Sends up to a batch with one system call, and says how many went. An error is that of the
    /// first datagram.
    #[inline]
    pub fn send<'a>(
        &mut self,
        socket: BorrowedFd<'_>,
        datagrams: impl Iterator<Item = (&'a [u8], &'a Address)>,
    ) -> io::Result<usize> {
        let mut count = 0;
        let places = self.headers.iter_mut().zip(&mut self.vectors);
        for ((header, vector), (bytes, to)) in places.zip(datagrams) {
            *vector =
                libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
            header.msg_hdr.msg_name = to.as_ptr().cast_mut().cast();
            header.msg_hdr.msg_namelen = to.len();
            count += 1;
        }
        let (fd, flags) = (socket.as_raw_fd(), libc::MSG_DONTWAIT);
        if count == 1 {
            // A lone datagram spares the kernel copying a header and a vector.
            let (header, vector) = (&self.headers[0].msg_hdr, self.vectors[0]);
            let (to, to_len) = (header.msg_name, header.msg_namelen);
            // SAFETY: the bytes and the address are borrowed for `'a`, and are only read.
            let len = unsafe {
                libc::syscall(
                    libc::SYS_sendto,
                    fd,
                    vector.iov_base,
                    vector.iov_len,
                    flags,
                    to,
                    to_len,
                )
            };
            return checked(len as isize).map(|_| 1);
        }
        // SAFETY: the first `count` headers point at data that is borrowed for `'a` and only read.
        checked(unsafe {
            libc::syscall(libc::SYS_sendmmsg, fd, self.headers.as_mut_ptr(), count, flags)
        } as isize)
    }
}
