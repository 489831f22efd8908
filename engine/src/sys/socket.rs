//! Opening UDP sockets, and asking the kernel about them.
#![allow(unsafe_code)]

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::RawFd;

use socket2::{Domain, Socket, Type};

use crate::{Error, Result, UdpOptions};

/// Opens a blocking socket, and returns it with its address and the real size of its buffer.
///
/// No reuse option is set: with one, two binds to port 0 can get the same port.
pub(crate) fn bind_udp(options: &UdpOptions) -> Result<(UdpSocket, SocketAddr, usize)> {
    let open = || {
        let socket = Socket::new(Domain::for_address(options.address), Type::DGRAM, None)?;
        if let Some(size) = options.receive_buffer {
            socket.set_recv_buffer_size(size)?;
        }
        socket.bind(&options.address.into())?;
        let buffer = socket.recv_buffer_size()?;
        let socket = UdpSocket::from(socket);
        let address = socket.local_addr()?;
        Ok((socket, address, buffer))
    };
    open().map_err(|error: io::Error| {
        let cause = format!("could not open a UDP socket on {}: {error}", options.address);
        match error.raw_os_error() {
            Some(libc::EADDRINUSE | libc::EAGAIN) if options.address.port() == 0 => {
                Error::Unavailable(format!(
                    "{cause}; the free ports have run out, so use fewer sockets or widen \
                     net.ipv4.ip_local_port_range"
                ))
            }
            Some(libc::EAFNOSUPPORT | libc::EADDRNOTAVAIL) => Error::Unavailable(format!(
                "{cause}; check that an interface is up with this address, and that its IP \
                 version is enabled"
            )),
            _ => Error::Failed(cause),
        }
    })
}

/// How many datagrams the kernel has dropped at this socket. The count wraps.
pub(crate) fn drops(socket: RawFd) -> io::Result<u32> {
    let mut fields = [0_u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut len = size_of_val(&fields) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes, which is the size of `fields`.
    let result = unsafe {
        let out = fields.as_mut_ptr().cast();
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_MEMINFO, out, &raw mut len)
    };
    super::checked(result as isize)?;
    Ok(fields[libc::SK_MEMINFO_DROPS as usize])
}
