//! Sending and receiving datagrams in batches. No call blocks unless it is told to.
//!
//! The kernel uses a header's pointers only during a call, and each call sets those that it needs.
//! The calls are made directly, as libc's wrappers spend two atomic operations on cancellation.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::null_mut;

use super::control::{self, CONTROL_SIZE, Control, SendControl};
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

/// Follows a call with control messages, so that the other calls need not think of them.
fn forget_controls(headers: &mut [libc::mmsghdr]) {
    for header in headers {
        (header.msg_hdr.msg_control, header.msg_hdr.msg_controllen) = (null_mut(), 0);
    }
}

/// Room for one batch of received datagrams.
pub(crate) struct Receiver {
    headers: Vec<libc::mmsghdr>,
    /// `headers` point at these, and these into `memory`. None of them is ever resized.
    vectors: Vec<libc::iovec>,
    memory: Vec<u8>,
    sources: Vec<Address>,
    controls: Vec<Control>,
    stride: usize,
    /// How many headers have room for the source, from an earlier call.
    named: usize,
    /// Those of each call.
    pub flags: i32,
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
        let controls = vec![[0; CONTROL_SIZE]; batch];
        Self {
            headers,
            vectors,
            memory,
            sources,
            controls,
            stride,
            named: 0,
            flags: libc::MSG_DONTWAIT,
        }
    }

    /// Reads up to a batch with one system call, and says how many datagrams there were.
    #[inline]
    pub fn receive(&mut self, socket: BorrowedFd<'_>, sources: bool) -> io::Result<usize> {
        self.ask_for_sources(sources);
        if self.headers.len() == 1 {
            let fd = socket.as_raw_fd();
            let libc::iovec { iov_base: bytes, iov_len: room } = self.vectors[0];
            let header = &mut self.headers[0];
            let name = header.msg_hdr.msg_name;
            let name_len = if sources { &raw mut header.msg_hdr.msg_namelen } else { null_mut() };
            let flags = self.flags;
            // SAFETY: `bytes` lie in `memory`; `name` is null, or is an `Address` of `name_len`.
            let len = unsafe {
                libc::syscall(libc::SYS_recvfrom, fd, bytes, room, flags, name, name_len)
            };
            header.msg_len = checked(len as isize)? as u32;
            return Ok(1);
        }
        self.recvmmsg(socket)
    }

    /// The same with sources, and with the messages for [`Self::control`].
    pub fn receive_with_control(&mut self, socket: BorrowedFd<'_>) -> io::Result<usize> {
        self.ask_for_sources(true);
        for (header, room) in self.headers.iter_mut().zip(&mut self.controls) {
            control::expect(&mut header.msg_hdr, room);
        }
        let received = self.recvmmsg(socket);
        forget_controls(&mut self.headers);
        received
    }

    #[inline]
    fn ask_for_sources(&mut self, sources: bool) {
        let named = if sources { self.headers.len() } else { 0 };
        for (header, source) in self.headers.iter_mut().zip(&mut self.sources).take(named) {
            header.msg_hdr.msg_name = source.clear_for_kernel();
            header.msg_hdr.msg_namelen = Address::CAPACITY as libc::socklen_t;
        }
        for header in self.headers.iter_mut().take(self.named).skip(named) {
            header.msg_hdr.msg_name = null_mut();
        }
        self.named = named;
    }

    #[inline]
    fn recvmmsg(&mut self, socket: BorrowedFd<'_>) -> io::Result<usize> {
        let (fd, headers, most) =
            (socket.as_raw_fd(), self.headers.as_mut_ptr(), self.headers.len());
        // SAFETY: there are `most` headers, which point only into `self`.
        let count =
            unsafe { libc::syscall(libc::SYS_recvmmsg, fd, headers, most, self.flags, 0_usize) };
        checked(count as isize)
    }

    /// One datagram of the last batch, and its source if that was asked for.
    #[inline]
    pub fn get(&self, index: usize) -> (&[u8], Option<&Address>) {
        let bytes = &self.memory[index * self.stride..][..self.headers[index].msg_len as usize];
        (bytes, (index < self.named).then(|| &self.sources[index]))
    }

    /// The control messages of one datagram of the last batch, if they were asked for.
    pub fn control(&self, index: usize) -> &[u8] {
        &self.controls[index]
    }
}

/// Room to describe one batch of datagrams to send.
pub(crate) struct Sender {
    headers: Vec<libc::mmsghdr>,
    vectors: Vec<libc::iovec>,
    /// Those of each call.
    pub flags: i32,
}

impl Sender {
    pub fn new(batch: usize) -> Self {
        let mut vectors = vec![NO_BYTES; batch];
        Self { headers: headers_for(&mut vectors), vectors, flags: libc::MSG_DONTWAIT }
    }

    /// Sends up to a batch with one system call, and says how many went. An error is that of the
    /// first datagram.
    #[inline]
    pub fn send<'a>(
        &mut self,
        socket: BorrowedFd<'_>,
        datagrams: impl Iterator<Item = (&'a [u8], &'a Address)>,
    ) -> io::Result<usize> {
        let count = self.describe(datagrams);
        if count != 1 {
            // SAFETY: the datagrams are borrowed for `'a`.
            return unsafe { self.sendmmsg(socket, count) };
        }
        // A lone datagram spares the kernel copying a header and a vector.
        let (fd, flags) = (socket.as_raw_fd(), self.flags);
        let libc::iovec { iov_base: bytes, iov_len: len } = self.vectors[0];
        let libc::msghdr { msg_name: to, msg_namelen: to_len, .. } = self.headers[0].msg_hdr;
        // SAFETY: the bytes and the address are borrowed for `'a`, and are only read.
        let sent = unsafe { libc::syscall(libc::SYS_sendto, fd, bytes, len, flags, to, to_len) };
        checked(sent as isize).map(|_| 1)
    }

    /// # Safety
    ///
    /// What the first `count` headers point at must be readable.
    #[inline]
    unsafe fn sendmmsg(&mut self, socket: BorrowedFd<'_>, count: usize) -> io::Result<usize> {
        let (fd, headers) = (socket.as_raw_fd(), self.headers.as_mut_ptr());
        // SAFETY: the caller's promise.
        let sent = unsafe { libc::syscall(libc::SYS_sendmmsg, fd, headers, count, self.flags) };
        checked(sent as isize)
    }

    /// The same, where a datagram may have control messages.
    pub fn send_with_control<'a>(
        &mut self,
        socket: BorrowedFd<'_>,
        datagrams: impl Iterator<Item = ((&'a [u8], &'a Address), Option<&'a SendControl>)> + Clone,
    ) -> io::Result<usize> {
        let count = self.describe(datagrams.clone().map(|(datagram, _)| datagram));
        for (header, (_, messages)) in self.headers.iter_mut().zip(datagrams) {
            control::attach(&mut header.msg_hdr, messages);
        }
        // SAFETY: the datagrams and their control messages are borrowed for `'a`.
        let sent = unsafe { self.sendmmsg(socket, count) };
        forget_controls(&mut self.headers[..count]);
        sent
    }

    /// Points the headers at up to a batch, and says how many datagrams that is.
    #[inline]
    fn describe<'a>(&mut self, datagrams: impl Iterator<Item = (&'a [u8], &'a Address)>) -> usize {
        let mut count = 0;
        let entries = self.headers.iter_mut().zip(&mut self.vectors);
        for ((header, vector), (bytes, to)) in entries.zip(datagrams) {
            *vector =
                libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
            header.msg_hdr.msg_name = to.as_ptr().cast_mut().cast();
            header.msg_hdr.msg_namelen = to.len();
            count += 1;
        }
        count
    }
}
