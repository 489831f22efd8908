//! A thread's streams.

use std::os::fd::{AsFd, OwnedFd};

use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{self, RecvFlags, SendFlags, Shutdown, sockopt};

use super::connection::Connection;
use crate::reactor::{Count, Demand};
use crate::sys::stream::{begin_connect, check_peer, reset_on_close};
use crate::{Error, Nanos, Result};

pub(super) struct Stream {
    pub fd: OwnedFd,
    is_full: bool,
    /// Its `SO_RCVTIMEO`.
    pub read_timeout: Nanos,
}

impl<M: Send + 'static> Connection<'_, M> {
    pub fn add_connected(&mut self, index: usize, fd: OwnedFd) -> Result<()> {
        self.reactor.established(index, fd.as_fd()).map_err(Error::os("set up a stream"))?;
        self.streams[index] = Some(Stream { fd, is_full: false, read_timeout: Nanos::MAX });
        Ok(())
    }

    #[inline]
    pub fn read(&mut self, index: usize, flags: RecvFlags) -> rustix::io::Result<usize> {
        let stream = self.streams[index].as_ref().expect("it was listed");
        net::recv(&stream.fd, &mut self.buffer[..], flags).map(|(len, _)| len)
    }

    #[inline]
    pub fn on_read(&mut self, index: usize, read: rustix::io::Result<usize>) {
        match read {
            Ok(len) => self.reactor.received(index, &self.buffer[..len]),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => self.reactor.stream_failed(index, error.into()),
        }
    }

    pub fn on_writable(&mut self, index: usize) {
        let stream = self.streams[index].as_mut().expect("it was listed");
        stream.is_full = false;
        self.reactor.cx.streams.mark_changed(index);
        if self.reactor.cx.streams.demand(index) != Demand::Connect {
            return;
        }
        self.reactor.count(Count::Syscalls, 3);
        let peer = self.stream_sockets.peer(self.reactor.cx.streams.peer(index));
        let mut finish = || {
            sockopt::socket_error(&stream.fd)??;
            check_peer(&stream.fd, &peer)?;
            ioctl_fionbio(&stream.fd, false)?;
            self.reactor.established(index, stream.fd.as_fd())
        };
        match finish() {
            Ok(()) => self.reactor.connected(index),
            Err(error) => self.reactor.stream_failed(index, error),
        }
    }

    #[inline]
    pub fn flush_streams(&mut self) -> Result<()> {
        while let Some(index) = self.reactor.cx.streams.take_changed() {
            match self.reactor.cx.streams.demand(index) {
                Demand::Connect if self.streams[index].is_none() => self.connect(index)?,
                Demand::Transfer { write: true, .. } => self.write(index),
                Demand::Transfer { shut: true, .. } => self.shut_down(index),
                Demand::Close { reset } => {
                    if let Some(stream) = self.streams[index].take() {
                        self.reactor.closing(index);
                        self.reactor.count(Count::Syscalls, 1 + u64::from(reset));
                        let lingers = if reset { reset_on_close(&stream.fd) } else { Ok(()) };
                        lingers.map_err(Error::os("reset a connection"))?;
                    }
                    self.reactor.free(index);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn connect(&mut self, index: usize) -> Result<()> {
        let peer = self.stream_sockets.peer(self.reactor.cx.streams.peer(index));
        let (socket, calls) =
            self.stream_sockets.open(&peer, true).map_err(Error::os("open a socket"))?;
        self.reactor.count(Count::Syscalls, calls + 1);
        match begin_connect(&socket, &peer) {
            Ok(()) => {
                self.streams[index] =
                    Some(Stream { fd: socket.into(), is_full: true, read_timeout: Nanos::MAX });
            }
            Err(error) => self.reactor.stream_failed(index, error),
        }
        Ok(())
    }

    #[inline]
    fn write(&mut self, index: usize) {
        let Some(stream) = self.streams[index].as_mut().filter(|own| !own.is_full) else { return };
        self.reactor.count(Count::Syscalls, 1);
        let unsent = self.reactor.cx.streams.unsent(index);
        let len = match net::send(&stream.fd, unsent, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(len) => len,
            Err(Errno::AGAIN) => 0,
            Err(error) => return self.reactor.stream_failed(index, error.into()),
        };
        stream.is_full = len < unsent.len();
        self.reactor.count(Count::SendsBlocked, stream.is_full.into());
        self.reactor.cx.streams.mark_written(index, len);
        self.reactor.cx.streams.mark_changed(index);
    }

    fn shut_down(&mut self, index: usize) {
        let stream = self.streams[index].as_ref().expect("an open stream has its socket");
        self.reactor.count(Count::Syscalls, 1);
        self.reactor.cx.streams.mark_shut(index);
        if let Err(error) = net::shutdown(&stream.fd, Shutdown::Write) {
            self.reactor.stream_failed(index, error.into());
        }
    }
}
