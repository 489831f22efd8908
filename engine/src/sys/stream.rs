//! Opening and ending the sockets of streams: TCP's, and Unix ones.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::sockopt;
use socket2::{SockAddr, SockRef, Socket};

use super::Address;
use super::socket::{Sharing, bind, explain_bind};
use super::socket_options::{SocketKind, SocketOptions, StreamKind};
use crate::{Error, Result};

/// The name of a Unix socket: a path, or after an `@` a name in the abstract namespace. A file that
/// was made for it is removed with it.
#[derive(Debug)]
pub struct UnixPath {
    name: String,
    has_file: AtomicBool,
}

impl UnixPath {
    /// It opens nothing.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), has_file: AtomicBool::new(false) }
    }

    /// An abstract name that no other socket has.
    pub fn random() -> Self {
        Self::new(&format!("@ringlab-{:016x}", RandomState::new().hash_one(())))
    }

    /// As it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// In the kernel's layout.
    pub fn address(&self) -> io::Result<SockAddr> {
        let in_namespace = self.name.strip_prefix('@').map(|name| format!("\0{name}"));
        SockAddr::unix(OsStr::from_bytes(in_namespace.as_ref().unwrap_or(&self.name).as_bytes()))
    }
}

impl Drop for UnixPath {
    fn drop(&mut self) {
        if *self.has_file.get_mut() {
            // If it stays, the next server there says so.
            let _ = fs::remove_file(&self.name);
        }
    }
}

/// One core's source of sockets for streams.
#[derive(Debug, Clone, Default)]
pub(crate) struct StreamSockets {
    pub options: Arc<SocketOptions>,
    pub kind: StreamKind,
    /// What [`Address::PEER`] stands for.
    pub unix_peer: Option<SockAddr>,
}

impl StreamSockets {
    /// Where a stream is to connect.
    pub fn peer(&self, address: &Address) -> SockAddr {
        self.unix_peer.clone().unwrap_or_else(|| SocketAddr::from(*address).into())
    }

    /// Also says how many system calls that took.
    pub fn open(&self, address: &SockAddr, nonblocking: bool) -> io::Result<(Socket, u64)> {
        address.as_socket().map_or(Ok(()), |address| self.options.check_version(address))?;
        self.options.open(SocketKind::Stream(self.kind), address.domain(), nonblocking)
    }

    /// A blocking listener, whose port further listeners can join.
    pub fn listen(&self, address: SocketAddr, sharing: Sharing) -> Result<(Socket, SocketAddr)> {
        let listen = || {
            let (socket, _) = self.open(&address.into(), false)?;
            socket.set_reuse_address(true)?;
            bind(&socket, address, sharing)?;
            // The kernel cuts this down to net.core.somaxconn.
            socket.listen(i32::MAX)?;
            let address = socket.local_addr()?.as_socket().expect("it was bound to a port");
            io::Result::Ok((socket, address))
        };
        listen().map_err(|error| explain_bind("listen", address, &error))
    }

    pub fn listen_unix(&self, path: &UnixPath) -> Result<Socket> {
        let listen = || {
            let address = path.address()?;
            let (socket, _) = self.open(&address, false)?;
            socket.bind(&address)?;
            path.has_file.store(address.as_pathname().is_some(), Ordering::Relaxed);
            socket.listen(i32::MAX).map(|()| socket)
        };
        listen().map_err(|error| {
            let remedy = match error.kind() {
                io::ErrorKind::AddrInUse => "choose another, or remove it if its server has gone",
                _ => "check that its folder exists, and that you may write there",
            };
            Error::Unavailable(format!("could not listen on {}: {error}; {remedy}", path.name))
        })
    }

    /// Makes `count` blocking connections, with at most `window` handshakes under way at a time.
    /// `timeout` is for each of them.
    pub fn connect_all(
        &self,
        peer: SocketAddr,
        count: usize,
        window: usize,
        timeout: Duration,
    ) -> io::Result<Vec<OwnedFd>> {
        let (peer, mut connected) = (&peer.into(), Vec::with_capacity(count));
        // Oldest first, each with when it began.
        let mut pending: Vec<(Socket, Instant)> = Vec::with_capacity(window);
        while connected.len() < count {
            while pending.len() < window.min(count - connected.len()) {
                let (socket, _) = self.open(peer, true)?;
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
            let ended: Vec<bool> = polled.iter().map(|own| !own.revents().is_empty()).collect();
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

    /// The same for a Unix socket, which becomes the peer of later connects too. It has no
    /// handshake, but a connect waits for room in the listener's queue.
    pub fn connect_all_unix(
        &mut self,
        path: &UnixPath,
        count: usize,
        timeout: Duration,
    ) -> io::Result<Vec<OwnedFd>> {
        let peer = path.address()?;
        self.unix_peer = Some(peer.clone());
        let connect = |_| {
            let (socket, _) = self.open(&peer, false)?;
            socket.set_write_timeout(Some(timeout))?;
            socket.connect(&peer)?;
            socket.set_write_timeout(None).map(|()| socket.into())
        };
        (0..count).map(connect).collect()
    }
}

/// Starts the handshake of a nonblocking socket, which becomes writable when that has ended.
pub(crate) fn begin_connect(socket: &Socket, peer: &SockAddr) -> io::Result<()> {
    match socket.connect(peer) {
        Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => Ok(()),
        result => result,
    }
}

/// Makes the close that follows send a reset, and discard what is unsent.
pub(crate) fn reset_on_close(socket: &impl AsFd) -> io::Result<()> {
    SockRef::from(socket).set_linger(Some(Duration::ZERO))
}

/// Connecting again and again to a local port that is closed ends in a socket that is given that
/// very port, and connects to itself. It would be a perfect echo server.
pub(crate) fn check_peer(socket: &impl AsFd, peer: &SockAddr) -> io::Result<()> {
    let own = SockRef::from(socket).local_addr()?.as_socket();
    if own.is_some() && own == peer.as_socket() {
        return Err(io::Error::from_raw_os_error(libc::ECONNREFUSED));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_mins(1);

    fn open(address: SocketAddr) -> Socket {
        StreamSockets::default().open(&address.into(), false).unwrap().0
    }

    fn connect_all(
        to: SocketAddr,
        count: usize,
        window: usize,
        timeout: Duration,
    ) -> io::Result<Vec<OwnedFd>> {
        StreamSockets::default().connect_all(to, count, window, timeout)
    }

    fn listener(backlog: i32) -> (Socket, SocketAddr) {
        let any = SocketAddr::from(([127, 0, 0, 1], 0));
        let socket = open(any);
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
        let closed = open(address);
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
        let socket = open(any);
        socket.bind(&any.into()).unwrap();
        let own = socket.local_addr().unwrap();
        socket.connect(&own).unwrap();
        let error = check_peer(&socket, &own).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
    }
}
