//! Opening and ending TCP sockets. All have `TCP_NODELAY`, so that no write waits for another.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{self, sockopt};
use socket2::{Domain, SockRef, Socket, Type};

use super::socket::{Sharing, bind, explain_bind};
use crate::Result;

/// How many system calls [`open`] makes.
pub(crate) const CALLS_TO_OPEN: u64 = 2;

/// A blocking listener, whose port further listeners can join.
pub(crate) fn listen(address: SocketAddr, sharing: Sharing) -> Result<(TcpListener, SocketAddr)> {
    let listen = || {
        // Accepted sockets inherit the options.
        let socket = open(address, false)?;
        socket.set_reuse_address(true)?;
        bind(&socket, address, sharing)?;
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

/// Starts the handshake of a nonblocking socket, which becomes writable when that has ended.
pub(crate) fn begin_connect(socket: &Socket, peer: SocketAddr) -> io::Result<()> {
    match net::connect(socket, &peer) {
        Err(Errno::INPROGRESS) => Ok(()),
        result => Ok(result?),
    }
}

/// Makes `count` blocking connections, with at most `window` handshakes under way at a time.
/// `timeout` is for each of them.
pub(crate) fn connect_all(
    peer: SocketAddr,
    count: usize,
    window: usize,
    timeout: Duration,
) -> io::Result<Vec<OwnedFd>> {
    let mut connected = Vec::with_capacity(count);
    // Oldest first, each with when it began.
    let mut pending: Vec<(Socket, Instant)> = Vec::with_capacity(window);
    while connected.len() < count {
        while pending.len() < window.min(count - connected.len()) {
            let socket = open(peer, true)?;
            begin_connect(&socket, peer)?;
            pending.push((socket, Instant::now()));
        }
        let left = timeout.saturating_sub(pending[0].1.elapsed());
        let mut polled: Vec<_> =
            pending.iter().map(|(socket, _)| PollFd::new(socket, PollFlags::OUT)).collect();
        // A time that is too long for the kernel is no limit.
        match poll(&mut polled, Timespec::try_from(left).ok().as_ref()) {
            Err(Errno::INTR) => continue,
            result => result?,
        };
        let ended: Vec<bool> = polled.iter().map(|socket| !socket.revents().is_empty()).collect();
        if left.is_zero() && !ended[0] {
            return Err(Errno::TIMEDOUT.into());
        }
        let mut ended = ended.into_iter();
        for (socket, _) in pending.extract_if(.., |_| ended.next() == Some(true)) {
            sockopt::socket_error(&socket)??;
            check_peer(&socket, peer)?;
            socket.set_nonblocking(false)?;
            connected.push(socket.into());
        }
    }
    Ok(connected)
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

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    fn listener(backlog: i32) -> (Socket, SocketAddr) {
        let any = SocketAddr::from(([127, 0, 0, 1], 0));
        let socket = open(any, false).unwrap();
        socket.bind(&any.into()).unwrap();
        socket.listen(backlog).unwrap();
        let address = socket.local_addr().unwrap().as_socket().unwrap();
        (socket, address)
    }

    #[test]
    fn as_many_connections_are_made_as_were_asked_for() {
        for count in [0, 1, 8, 50] {
            let (listener, address) = listener(128);
            let connections = connect_all(address, count, 8, LONG).unwrap();
            assert_eq!(connections.len(), count);
            for connection in &connections {
                assert!(!SockRef::from(connection).nonblocking().unwrap());
                listener.accept().unwrap();
            }
            listener.set_nonblocking(true).unwrap();
            assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
        }
    }

    #[test]
    fn a_refusal_or_a_timeout_fails_them_all() {
        let (_listener, address) = listener(1);
        let error = connect_all(address, 20, 8, Duration::from_millis(50)).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
        // Bound, so that nobody else listens there.
        let closed = open(address, false).unwrap();
        closed.bind(&SocketAddr::new(address.ip(), 0).into()).unwrap();
        let address = closed.local_addr().unwrap().as_socket().unwrap();
        let error = connect_all(address, 20, 8, Duration::MAX).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
    }

    /// A listener with a full queue answers no handshake, so those that were begun stay in sight.
    #[test]
    fn a_window_of_handshakes_is_under_way_at_once() {
        let (listener, address) = listener(0);
        let _queued = connect_all(address, 1, 1, LONG).unwrap();
        poll(&mut [PollFd::new(&listener, PollFlags::IN)], None).unwrap();
        let connecting = std::thread::spawn(move || connect_all(address, 20, 8, LONG));
        let syn_sent = format!(":{:04X} 02 ", address.port());
        let under_way =
            || std::fs::read_to_string("/proc/net/tcp").unwrap().matches(&syn_sent).count();
        while under_way() != 8 {
            assert!(!connecting.is_finished(), "8 handshakes were never under way");
            std::thread::sleep(Duration::from_millis(1));
        }
        listener.listen(128).unwrap();
        assert_eq!(connecting.join().unwrap().unwrap().len(), 20);
    }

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
