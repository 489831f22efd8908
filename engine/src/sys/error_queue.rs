//! A socket's error queue, through which the kernel gives back the bytes of `MSG_ZEROCOPY` sends.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::control::{field, messages};
use super::{checked, sockopt};

/// From `linux/errqueue.h`.
const ORIGIN_ZEROCOPY: u8 = 5;
const CODE_COPIED: u8 = 1;

/// One entry of the queue.
pub(crate) enum Notice {
    /// The kernel is done with `count` sends. It numbers a socket's sends from 0, and wraps.
    Sent { first: u32, count: u32, were_copied: bool },
    /// The network's answer to an earlier send, on a socket with `IP_RECVERR`.
    Bounced(io::Error),
    /// An error of this host, which the send itself has returned.
    Other,
}

/// Lets a socket take `MSG_ZEROCOPY`, which it would otherwise ignore.
pub(crate) fn enable_zero_copy(socket: BorrowedFd<'_>) -> io::Result<()> {
    sockopt::set(socket.as_raw_fd(), (libc::SOL_SOCKET, libc::SO_ZEROCOPY), 1)
}

/// Takes the oldest entry, if there is one.
pub(crate) fn read(socket: BorrowedFd<'_>) -> io::Result<Option<Notice>> {
    let mut control = [0_u8; 256];
    // SAFETY: all zeros is a valid header, and it points only at `control`, with that one's size.
    let result = unsafe {
        let mut header: libc::msghdr = std::mem::zeroed();
        (header.msg_control, header.msg_controllen) = (control.as_mut_ptr().cast(), 256);
        libc::recvmsg(socket.as_raw_fd(), &raw mut header, libc::MSG_ERRQUEUE)
    };
    match checked(result) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
        result => result?,
    };
    let keys = [(libc::IPPROTO_IP, libc::IP_RECVERR), (libc::IPPROTO_IPV6, libc::IPV6_RECVERR)];
    let notice =
        messages(&control).find(|(key, _)| keys.contains(key)).and_then(|own| parse(own.1));
    notice.map(Some).ok_or_else(|| io::Error::other("the error queue has an entry with no error"))
}

/// Reads a `sock_extended_err`.
fn parse(bytes: &[u8]) -> Option<Notice> {
    let [errno, first, last] = [0, 8, 12].map(|at| field(bytes, at).map(u32::from_ne_bytes));
    let [origin, _, code] = field(bytes, 4)?;
    Some(match origin {
        ORIGIN_ZEROCOPY => Notice::Sent {
            first: first?,
            count: last?.wrapping_sub(first?) + 1,
            were_copied: code == CODE_COPIED,
        },
        libc::SO_EE_ORIGIN_ICMP | libc::SO_EE_ORIGIN_ICMP6 => {
            Notice::Bounced(io::Error::from_raw_os_error(errno? as i32))
        }
        _ => Notice::Other,
    })
}
