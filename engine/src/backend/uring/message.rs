//! Message headers for `sendmsg` and `recvmsg` requests, at addresses that never change.
#![allow(unsafe_code)]

use crate::Address;
use crate::sys::control::{self, SendControl};

/// A header with its one vector and room for a sender's address.
pub(super) struct Message {
    pub header: libc::msghdr,
    vector: libc::iovec,
    pub source: Address,
}

impl Message {
    pub fn many(count: usize) -> Box<[Self]> {
        // SAFETY: all zeros are null pointers, no lengths and an unspecified address.
        (0..count).map(|_| unsafe { std::mem::zeroed() }).collect()
    }

    pub fn for_sending(
        &mut self,
        bytes: &[u8],
        to: &Address,
        messages: Option<&SendControl>,
    ) -> *const libc::msghdr {
        control::attach(&mut self.header, messages);
        self.header.msg_name = to.as_ptr().cast_mut().cast();
        self.header.msg_namelen = to.len();
        self.point_at(bytes.as_ptr().cast_mut(), bytes.len())
    }

    pub fn for_receiving(&mut self, buffer: *mut u8, len: usize) -> *mut libc::msghdr {
        self.header.msg_name = self.source.clear_for_kernel();
        self.header.msg_namelen = Address::CAPACITY as libc::socklen_t;
        self.point_at(buffer, len)
    }

    fn point_at(&mut self, bytes: *mut u8, len: usize) -> *mut libc::msghdr {
        self.vector = libc::iovec { iov_base: bytes.cast(), iov_len: len };
        (self.header.msg_iov, self.header.msg_iovlen) = (&raw mut self.vector, 1);
        &raw mut self.header
    }
}
