//! The control messages of UDP: the local address of a datagram, and the size of its segments.
//!
//! A socket that is bound to a wildcard address would answer from whichever address the route
//! prefers, and a client that has connected its socket ignores such an answer. `IP_PKTINFO` says
//! which address was asked, and sets the one to answer from.

use std::io;
use std::net::Ipv6Addr;
use std::os::fd::RawFd;

use super::sockopt::{self, Key};

/// A control message begins with its length, level and type, and is padded to a whole word.
const WORD: usize = size_of::<usize>();
const HEADER: usize = WORD + 8;

const V4: Key = (libc::IPPROTO_IP, libc::IP_PKTINFO);
const V6: Key = (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO);
pub(crate) const GSO: Key = (libc::IPPROTO_UDP, libc::UDP_SEGMENT);
pub(crate) const GRO: Key = (libc::IPPROTO_UDP, libc::UDP_GRO);

const fn space(data: usize) -> usize {
    (HEADER + data).next_multiple_of(WORD)
}

const SEND_SIZE: usize = space(size_of::<libc::in6_pktinfo>()) + space(size_of::<u16>());

/// Room for the control messages of one receive. An IPv4 datagram on an IPv6 socket has both kinds
/// of packet info.
pub(crate) type Control = [u8; CONTROL_SIZE];
pub(crate) const CONTROL_SIZE: usize = space(size_of::<libc::in_pktinfo>())
    + space(size_of::<libc::in6_pktinfo>())
    + space(size_of::<i32>());

/// Makes every receive come with its local address.
pub(super) fn enable_packet_info(socket: RawFd, is_ipv6: bool) -> io::Result<()> {
    if is_ipv6 {
        sockopt::set(socket, (libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO), 1)?;
    }
    // For IPv6 sockets too, as only this kind names an address that can answer a broadcast.
    sockopt::set(socket, V4, 1)
}

/// A receive's control messages, which need no alignment and may be followed by zeros.
pub(super) fn messages(mut control: &[u8]) -> impl Iterator<Item = (Key, &[u8])> {
    std::iter::from_fn(move || {
        let len = usize::from_ne_bytes(field(control, 0)?);
        let [level, kind] = [WORD, WORD + 4].map(|at| field(control, at).map(i32::from_ne_bytes));
        let data = control.get(HEADER..len)?;
        control = control.get(len.next_multiple_of(WORD)..).unwrap_or_default();
        Some(((level?, kind?), data))
    })
}

/// The length of each datagram but the last, if a receive has brought several.
pub(crate) fn segment_size(control: &[u8]) -> Option<usize> {
    let (_, data) = messages(control).find(|&(key, _)| key == GRO)?;
    usize::try_from(i32::from_ne_bytes(field(data, 0)?)).ok().filter(|&size| size > 0)
}

/// The control messages of one send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SendControl {
    bytes: [u8; SEND_SIZE],
    len: u8,
}

impl SendControl {
    pub const EMPTY: Self = Self { bytes: [0; SEND_SIZE], len: 0 };

    /// What makes the answer to a receive leave from the address that was asked. `None` leaves the
    /// choice to the route, as after an IPv6 multicast.
    pub fn for_answering(control: &[u8]) -> Option<Self> {
        // Interfaces are left out, so that the answer is routed like any other datagram.
        messages(control).find_map(|(key, data)| match key {
            V4 => {
                let mut info = [0; size_of::<libc::in_pktinfo>()];
                info[4..8].copy_from_slice(data.get(4..8)?); // ipi_spec_dst
                Some(Self::EMPTY.with(V4, &info))
            }
            V6 => {
                let mut info: [u8; size_of::<libc::in6_pktinfo>()] = field(data, 0)?;
                let address = Ipv6Addr::from(field::<16>(data, 0)?);
                // But a link-local address means nothing without its interface.
                if !address.is_unicast_link_local() {
                    info[16..].fill(0);
                }
                let can_answer = address.to_ipv4_mapped().is_none() && !address.is_multicast();
                can_answer.then(|| Self::EMPTY.with(V6, &info))
            }
            _ => None,
        })
    }

    /// Has the kernel cut the send into datagrams of this length.
    pub fn with_segment_size(self, size: u16) -> Self {
        self.with(GSO, &size.to_ne_bytes())
    }

    fn with(mut self, (level, kind): Key, data: &[u8]) -> Self {
        let (bytes, len) = (&mut self.bytes[self.len.into()..], HEADER + data.len());
        bytes[..WORD].copy_from_slice(&len.to_ne_bytes());
        bytes[WORD..WORD + 4].copy_from_slice(&level.to_ne_bytes());
        bytes[WORD + 4..HEADER].copy_from_slice(&kind.to_ne_bytes());
        bytes[HEADER..len].copy_from_slice(data);
        self.len += space(data.len()) as u8;
        self
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// Gives a message to send these control messages, or none. The kernel only reads them.
#[inline]
pub(crate) fn attach(header: &mut libc::msghdr, control: Option<&SendControl>) {
    let bytes = control.map_or(&[][..], SendControl::as_bytes);
    (header.msg_control, header.msg_controllen) =
        (bytes.as_ptr().cast_mut().cast(), bytes.len() as _);
}

/// Gives a message to receive this room for its control messages, and clears it.
pub(crate) fn expect(header: &mut libc::msghdr, control: &mut Control) {
    control.fill(0);
    (header.msg_control, header.msg_controllen) = (control.as_mut_ptr().cast(), CONTROL_SIZE as _);
}

pub(super) fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn v6(address: &str, interface: u32) -> SendControl {
        let address = address.parse::<Ipv6Addr>().unwrap().octets();
        SendControl::EMPTY.with(V6, &[&address[..], &interface.to_ne_bytes()].concat())
    }

    #[test]
    fn an_ipv6_answer_names_its_interface_only_if_it_must_and_never_a_group() {
        for (received, answer) in [
            (v6("2001:db8::1", 3), Some(v6("2001:db8::1", 0))),
            (v6("fe80::1", 3), Some(v6("fe80::1", 3))),
            (v6("ff02::1", 3), None),
        ] {
            assert_eq!(SendControl::for_answering(received.as_bytes()), answer);
        }
    }

    #[test]
    fn a_broadcast_to_an_ipv6_socket_is_answered_from_the_interfaces_address() {
        let v4 = SendControl::EMPTY.with(V4, &[3, 0, 0, 0, 192, 0, 2, 1, 192, 0, 2, 255]);
        let joined = SendControl::EMPTY.with(GRO, &1400_i32.to_ne_bytes());
        let mapped = v6("::ffff:192.0.2.255", 3);
        let control = [joined.as_bytes(), mapped.as_bytes(), v4.as_bytes()].concat();
        assert_eq!((control.len(), segment_size(&control)), (CONTROL_SIZE, Some(1400)));
        let answer = SendControl::EMPTY.with(V4, &[0, 0, 0, 0, 192, 0, 2, 1, 0, 0, 0, 0]);
        assert_eq!(SendControl::for_answering(&control), Some(answer));
        for cut in 0..CONTROL_SIZE - 4 {
            assert_eq!(SendControl::for_answering(&control[..cut]), None);
        }
        assert_eq!(SendControl::for_answering(&[0; CONTROL_SIZE]), None);
    }
}
