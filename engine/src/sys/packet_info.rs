//! `IP_PKTINFO`: the local address to which a datagram came, so that its answer can leave from it.
//!
//! A socket that is bound to a wildcard address would else answer from whichever address the route
//! prefers, and a client that has connected its socket ignores such an answer.
#![allow(unsafe_code)]

use std::io;
use std::net::Ipv6Addr;
use std::os::fd::{AsRawFd, BorrowedFd};

/// A control message begins with its length, level and type, and is padded to a whole word.
const WORD: usize = size_of::<usize>();
const HEADER: usize = WORD + 8;

const V4: (i32, i32) = (libc::IPPROTO_IP, libc::IP_PKTINFO);
const V6: (i32, i32) = (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO);
const V4_SPACE: usize = (HEADER + size_of::<libc::in_pktinfo>()).next_multiple_of(WORD);
const V6_SPACE: usize = (HEADER + size_of::<libc::in6_pktinfo>()).next_multiple_of(WORD);

/// Room for the control messages of one receive. An IPv4 datagram on an IPv6 socket has both kinds.
pub(crate) type Control = [u8; CONTROL_SIZE];
pub(crate) const CONTROL_SIZE: usize = V4_SPACE + V6_SPACE;

/// Makes every receive come with its local address.
pub(super) fn enable(socket: BorrowedFd<'_>, is_ipv6: bool) -> io::Result<()> {
    let turn_on = |(level, name)| {
        let (on, len) = (1_i32, size_of::<i32>() as libc::socklen_t);
        // SAFETY: the kernel reads `len` bytes, which is the size of `on`.
        let result = unsafe {
            libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const on).cast(), len)
        };
        super::checked(result as isize).map(drop)
    };
    if is_ipv6 {
        turn_on((libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO))?;
    }
    // For IPv6 sockets too, as only this kind names an address that can answer a broadcast.
    turn_on(V4)
}

/// The control message that makes a datagram leave from one local address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PacketInfo([u8; V6_SPACE]);

impl PacketInfo {
    pub const EMPTY: Self = Self([0; V6_SPACE]);

    /// Reads a receive's control messages, which need no alignment and may be followed by zeros.
    /// `None` leaves the choice to the route, as after an IPv6 multicast.
    pub fn for_answering(mut control: &[u8]) -> Option<Self> {
        loop {
            let len = usize::from_ne_bytes(field(control, 0)?);
            let [level, kind] =
                [WORD, WORD + 4].map(|at| field(control, at).map(i32::from_ne_bytes));
            let data = control.get(HEADER..len)?;
            // Interfaces are left out, so that the answer is routed like any other datagram.
            match (level?, kind?) {
                V4 => {
                    let mut info = [0; size_of::<libc::in_pktinfo>()];
                    info[4..8].copy_from_slice(data.get(4..8)?); // ipi_spec_dst
                    return Some(Self::new(V4, &info));
                }
                V6 => {
                    let mut info: [u8; size_of::<libc::in6_pktinfo>()] = field(data, 0)?;
                    let address = Ipv6Addr::from(field::<16>(data, 0)?);
                    // But a link-local address means nothing without its interface.
                    if !address.is_unicast_link_local() {
                        info[16..].fill(0);
                    }
                    if address.to_ipv4_mapped().is_none() && !address.is_multicast() {
                        return Some(Self::new(V6, &info));
                    }
                }
                _ => {}
            }
            control = control.get(len.next_multiple_of(WORD)..)?;
        }
    }

    fn new((level, kind): (i32, i32), data: &[u8]) -> Self {
        let (mut bytes, len) = ([0; V6_SPACE], HEADER + data.len());
        bytes[..WORD].copy_from_slice(&len.to_ne_bytes());
        bytes[WORD..WORD + 4].copy_from_slice(&level.to_ne_bytes());
        bytes[WORD + 4..HEADER].copy_from_slice(&kind.to_ne_bytes());
        bytes[HEADER..len].copy_from_slice(data);
        Self(bytes)
    }

    fn as_bytes(&self) -> &[u8] {
        &self.0[..usize::from_ne_bytes(field(&self.0, 0).expect("there is a header"))]
    }
}

/// Gives a message to send this packet info, or none. The kernel only reads it.
#[inline]
pub(crate) fn attach(header: &mut libc::msghdr, from: Option<&PacketInfo>) {
    let bytes = from.map_or(&[][..], PacketInfo::as_bytes);
    (header.msg_control, header.msg_controllen) =
        (bytes.as_ptr().cast_mut().cast(), bytes.len() as _);
}

/// Gives a message to receive this room for its control messages, and clears it.
pub(crate) fn expect(header: &mut libc::msghdr, control: &mut Control) {
    control.fill(0);
    (header.msg_control, header.msg_controllen) = (control.as_mut_ptr().cast(), CONTROL_SIZE as _);
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn v6(address: &str, interface: u32) -> PacketInfo {
        let address = address.parse::<Ipv6Addr>().unwrap().octets();
        PacketInfo::new(V6, &[&address[..], &interface.to_ne_bytes()].concat())
    }

    #[test]
    fn an_ipv6_answer_names_its_interface_only_if_it_must_and_never_a_group() {
        for (received, answer) in [
            (v6("2001:db8::1", 3), Some(v6("2001:db8::1", 0))),
            (v6("fe80::1", 3), Some(v6("fe80::1", 3))),
            (v6("ff02::1", 3), None),
        ] {
            assert_eq!(PacketInfo::for_answering(&received.0), answer);
        }
    }

    #[test]
    fn a_broadcast_to_an_ipv6_socket_is_answered_from_the_interfaces_address() {
        let v4 = PacketInfo::new(V4, &[3, 0, 0, 0, 192, 0, 2, 1, 192, 0, 2, 255]);
        let control = [v6("::ffff:192.0.2.255", 3).0, v4.0].concat();
        let answer = PacketInfo::new(V4, &[0, 0, 0, 0, 192, 0, 2, 1, 0, 0, 0, 0]);
        assert_eq!(PacketInfo::for_answering(&control[..CONTROL_SIZE]), Some(answer));
        for cut in 0..V6_SPACE + v4.as_bytes().len() {
            assert_eq!(PacketInfo::for_answering(&control[..cut]), None);
        }
        assert_eq!(PacketInfo::for_answering(&[0; CONTROL_SIZE]), None);
    }
}
