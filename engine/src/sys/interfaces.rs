//! The addresses of the network interfaces.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::net::{IpAddr, Ipv4Addr};
use std::{io, ptr};

/// Each address, with the name of the interface that has it.
pub(crate) fn addresses() -> io::Result<Vec<(IpAddr, String)>> {
    let mut first = ptr::null_mut();
    // SAFETY: it writes one pointer.
    super::checked(unsafe { libc::getifaddrs(&raw mut first) } as isize)?;
    let (mut found, mut next) = (Vec::new(), first);
    // SAFETY: the list is whole until it is freed, and an address is of the type that it names.
    unsafe {
        while let Some(entry) = next.as_ref() {
            next = entry.ifa_next;
            let address = match entry.ifa_addr.as_ref().map(|any| any.sa_family.into()) {
                Some(libc::AF_INET) => {
                    let own = entry.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned();
                    Ipv4Addr::from_bits(u32::from_be(own.sin_addr.s_addr)).into()
                }
                Some(libc::AF_INET6) => {
                    let own = entry.ifa_addr.cast::<libc::sockaddr_in6>().read_unaligned();
                    own.sin6_addr.s6_addr.into()
                }
                _ => continue,
            };
            // An alias is called as in eth0:1.
            let label = CStr::from_ptr(entry.ifa_name).to_string_lossy();
            found.push((address, label.split(':').next().unwrap_or_default().to_owned()));
        }
        libc::freeifaddrs(first);
    }
    Ok(found)
}
