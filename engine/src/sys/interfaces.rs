//! Network interfaces, as the calling thread's namespace has them. `/sys` may show another's.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::checked;

/// The MTU of an interface in the namespace of `socket`.
pub(crate) fn mtu(socket: BorrowedFd<'_>, interface: &str) -> io::Result<u32> {
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(interface.bytes()) {
        *slot = byte as libc::c_char;
    }
    // SAFETY: the name ends in a zero, and the call writes only the union's `ifru_mtu`.
    unsafe {
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFMTU as _, &raw mut request) as isize)?;
        Ok(request.ifr_ifru.ifru_mtu as u32)
    }
}
