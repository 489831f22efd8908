//! Opening and ending TCP sockets. All have `TCP_NODELAY`, so that no write waits for another.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, Type};

use super::socket::{bind, explain_bind};
use crate::Result;

/// How many system calls [`open`] makes.
pub(crate) const CALLS_TO_OPEN: u64 = 2;

/// A blocking listener, whose port further listeners can join.
pub(crate) fn listen(address: SocketAddr, joins: bool) -> Result<(TcpListener, SocketAddr)> {
    let listen = || {
        // Accepted sockets inherit the options.
        let socket = open(address, false)?;
        socket.set_reuse_address(true)?;
        bind(&socket, address, Some(joins))?;
        // The kernel cuts this down to net.core.somaxconn.
        socket.listen(i32::MAX)?;
        let listener = TcpListener::from(socket);
        listener.local_addr().map(|address| (listener, address))
    };
    listen().map_err(|error| explain_bind("listen", address, &error))
}

pub(crate) fn open(peer: SocketAddr, nonblocking: bool) -> io::Result<Socket> {
    let kind = if nonblocking { Type::STREAM.nonblocking() } else { Type::STREAM };
    let socket = Socket::new(Domain::for_address(peer), kind, None)?;
    socket.set_tcp_nodelay(true)?;
    Ok(socket)
}

/// Waits for the connection.
pub(crate) fn connect(peer: SocketAddr, timeout: Duration) -> io::Result<OwnedFd> {
    let socket = open(peer, false)?;
    socket.connect_timeout(&peer.into(), timeout)?;
    check_peer(&socket, peer).map(|()| socket.into())
}

/// Makes the close that follows send a reset, and discard what is unsent.
pub(crate) fn reset_on_close(socket: &impl AsFd) -> io::Result<()> {
    SockRef::from(socket).set_linger(Some(Duration::ZERO))
}

/// Connecting again and again to a local port that is closed ends in a socket that is given that
/// very port, and connects to itself. It would be a perfect echo server.
pub(crate) fn check_peer(socket: &impl AsFd, peer: SocketAddr) -> io::Result<()> {
    if SockRef::from(socket).local_addr()?.as_socket() == Some(peer) {
        return Err(io::Error::from_raw_os_error(libc::ECONNREFUSED));
    }
    Ok(())
}

/// Whether an error of `accept` leaves the listener as good as before. Files run out only for a
/// moment, as connections beyond the limit are closed as soon as they are seen.
pub(crate) fn is_fleeting(error: &io::Error) -> bool {
    use libc::{
        ECONNABORTED, EHOSTDOWN, EHOSTUNREACH, EMFILE, ENETDOWN, ENETUNREACH, EPERM, EPROTO,
    };
    let fleeting =
        [ECONNABORTED, EHOSTDOWN, EHOSTUNREACH, EMFILE, ENETDOWN, ENETUNREACH, EPERM, EPROTO];
    error.raw_os_error().is_some_and(|errno| fleeting.contains(&errno))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_that_has_connected_to_itself_counts_as_refused() {
        let any = SocketAddr::from(([127, 0, 0, 1], 0));
        let socket = open(any, false).unwrap();
        socket.bind(&any.into()).unwrap();
        let own = socket.local_addr().unwrap();
        socket.connect(&own).unwrap();
        let error = check_peer(&socket, own.as_socket().unwrap()).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
    }
}
