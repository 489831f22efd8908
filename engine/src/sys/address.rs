//! Socket addresses in the kernel's own layout, so that a send converts nothing.

use std::fmt;
use std::net::{SocketAddr, SocketAddrV6};

const V4: u16 = libc::AF_INET as u16;
const V6: u16 = libc::AF_INET6 as u16;

/// An IPv4 or IPv6 address and port, ready for the kernel.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(C, align(4))]
pub struct Address([u8; Self::CAPACITY]);

const _: () = assert!(Address::CAPACITY == size_of::<libc::sockaddr_in6>());

impl Address {
    /// Stands for the peer of a socket that has one, and spares the kernel finding a route.
    pub const PEER: Self = Self([0; Self::CAPACITY]);

    pub(crate) const CAPACITY: usize = 28;

    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        let mut address = Self::default();
        address.0[..bytes.len()].copy_from_slice(bytes);
        address
    }

    pub(crate) fn len(&self) -> libc::socklen_t {
        match u16::from_ne_bytes(self.field(0)) {
            V4 => size_of::<libc::sockaddr_in>() as libc::socklen_t,
            V6 => Self::CAPACITY as libc::socklen_t,
            _ => 0,
        }
    }

    /// Null for [`Self::PEER`].
    pub(crate) fn as_ptr(&self) -> *const libc::sockaddr {
        if self.len() == 0 { std::ptr::null() } else { std::ptr::from_ref(self).cast() }
    }

    /// Clears the address for the kernel to fill, as IPv4 overwrites only a part of it.
    pub(crate) fn clear_for_kernel(&mut self) -> *mut libc::c_void {
        *self = Self::default();
        std::ptr::from_mut(self).cast()
    }

    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        self.0[at..at + N].try_into().expect("the range has N bytes")
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let mut bytes = [0; Self::CAPACITY];
        bytes[2..4].copy_from_slice(&address.port().to_be_bytes());
        match address {
            SocketAddr::V4(v4) => {
                bytes[..2].copy_from_slice(&V4.to_ne_bytes());
                bytes[4..8].copy_from_slice(&v4.ip().octets());
            }
            SocketAddr::V6(v6) => {
                bytes[..2].copy_from_slice(&V6.to_ne_bytes());
                bytes[4..8].copy_from_slice(&v6.flowinfo().to_ne_bytes());
                bytes[8..24].copy_from_slice(&v6.ip().octets());
                bytes[24..].copy_from_slice(&v6.scope_id().to_ne_bytes());
            }
        }
        Self(bytes)
    }
}

impl From<Address> for SocketAddr {
    fn from(address: Address) -> Self {
        let port = u16::from_be_bytes(address.field(2));
        if u16::from_ne_bytes(address.field(0)) == V6 {
            let [flow, scope] = [4, 24].map(|at| u32::from_ne_bytes(address.field(at)));
            SocketAddrV6::new(address.field::<16>(8).into(), port, flow, scope).into()
        } else {
            (address.field::<4>(4), port).into()
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        SocketAddr::from(*self).fmt(f)
    }
}
