//! tokio's single-thread runtime, over epoll.

use std::cell::Ref;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::{Context, Poll, ready};

use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{self, RecvFlags, SendFlags, SocketFlags, sockopt};
use socket2::{MsgHdr, SockAddr, SockRef, Socket};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::UdpSocket;
use tokio::runtime::{Builder, LocalOptions};

use super::runtime::{AsyncTcp, AsyncUdp, Received, Runtime, WithBuffer};
use crate::backend::{BackendInfo, Driver, Resources};
use crate::param::Params;
use crate::reactor::Reactor;
use crate::sys::async_fd::watch;
use crate::sys::control::SendControl;
use crate::sys::stream::{StreamSockets, begin_connect};
use crate::{Error, Limits, Report, Result, Worker};

pub(crate) struct Tokio;

impl Driver for Tokio {
    const INFO: BackendInfo = BackendInfo {
        name: "tokio",
        about: "tokio's single-thread runtime, with a task for each socket",
        params: &[],
        probe: || runtime().map(|_| Vec::new()),
    };
    const COUNTS_SYSCALLS: bool = false;

    fn configure(_: &Params, _: &Limits, _: &mut Report) -> Result<Self> {
        Ok(Self)
    }

    fn run<W: Worker>(&self, reactor: Reactor<W>, resources: Resources) -> Result<Reactor<W>> {
        let runtime = runtime()?;
        let core = runtime.block_on(super::run::<W, Self>(reactor, resources))?;
        drop(runtime);
        Ok(core.into_reactor())
    }
}

fn runtime() -> Result<tokio::runtime::LocalRuntime> {
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default());
    runtime.map_err(Error::os("start tokio"))
}

impl Runtime for Tokio {
    type Udp = UdpSocket;
    type Tcp = TcpStream;
}

impl AsyncUdp for UdpSocket {
    fn adopt(socket: std::net::UdpSocket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Self::from_std(socket)
    }

    async fn receive(&self, mut buffer: Vec<u8>, source: bool) -> WithBuffer<Received> {
        let received = if source {
            self.recv_from(&mut buffer).await.map(|(len, source)| (len, Some(source)))
        } else {
            self.recv(&mut buffer).await.map(|len| (len, None))
        };
        (received, buffer)
    }

    async fn send(&self, buffer: Vec<u8>, len: usize, to: Option<SocketAddr>) -> WithBuffer<usize> {
        let sent = match to {
            Some(to) => self.send_to(&buffer[..len], to).await,
            None => self.send(&buffer[..len]).await,
        };
        (sent, buffer)
    }

    async fn send_with_control(
        &self,
        buffer: Vec<u8>,
        len: usize,
        to: Option<SocketAddr>,
        control: SendControl,
    ) -> WithBuffer<usize> {
        let send = || {
            let (bytes, to) = ([IoSlice::new(&buffer[..len])], to.map(SockAddr::from));
            let message = MsgHdr::new().with_buffers(&bytes).with_control(control.as_bytes());
            let message = to.iter().fold(message, MsgHdr::with_addr);
            SockRef::from(self).sendmsg(&message, 0)
        };
        (self.async_io(Interest::WRITABLE, send).await, buffer)
    }
}

/// A nonblocking stream socket that makes the same calls as tokio's `TcpStream`.
///
/// Both take a short read to mean that the socket is empty. But a read also stops before an urgent
/// byte, for which tokio's own stream doesn't watch, and it then stalls.
pub(crate) struct TcpStream(AsyncFd<OwnedFd>);

impl TcpStream {
    fn new(fd: OwnedFd) -> io::Result<Self> {
        watch(fd, Interest::READABLE | Interest::WRITABLE | Interest::PRIORITY).map(Self)
    }

    fn poll_read(&self, task: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        loop {
            let mut readiness = ready!(self.0.poll_read_ready(task))?;
            match net::recv(&self.0, &mut *buffer, RecvFlags::empty()) {
                Err(Errno::AGAIN) => readiness.clear_ready(),
                read => {
                    let (len, _) = read?;
                    // This only looks at what tokio has seen, and nothing ever clears that.
                    let had_urgent_byte = self.0.try_io(Interest::PRIORITY, |_| Ok(())).is_ok();
                    if len < buffer.len() && !had_urgent_byte {
                        readiness.clear_ready();
                    }
                    return Poll::Ready(Ok(len));
                }
            }
        }
    }

    fn poll_write(&self, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            let mut readiness = ready!(self.0.poll_write_ready(task))?;
            match net::send(&self.0, bytes, SendFlags::NOSIGNAL) {
                Err(Errno::AGAIN) => readiness.clear_ready(),
                written => {
                    if written.is_ok_and(|len| len < bytes.len()) {
                        readiness.clear_ready();
                    }
                    return Poll::Ready(Ok(written?));
                }
            }
        }
    }
}

impl AsyncTcp for TcpStream {
    type Listener = AsyncFd<OwnedFd>;

    fn listen(listener: Socket) -> io::Result<Self::Listener> {
        listener.set_nonblocking(true)?;
        watch(listener.into(), Interest::READABLE)
    }

    async fn accept(listener: &Self::Listener) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let accept = |fd: &OwnedFd| Ok(net::accept_with(fd, flags)?);
        Self::new(listener.async_io(Interest::READABLE, accept).await?)
    }

    async fn connect(sockets: &StreamSockets, to: &SockAddr) -> io::Result<Self> {
        let (socket, _) = sockets.open(to, true)?;
        begin_connect(&socket, to)?;
        let stream = Self::new(socket.into())?;
        stream.0.writable().await?.retain_ready();
        sockopt::socket_error(&stream.0)??;
        Ok(stream)
    }

    fn adopt(connection: OwnedFd) -> io::Result<Self> {
        ioctl_fionbio(&connection, true)?;
        Self::new(connection)
    }

    fn into_fd(self) -> io::Result<OwnedFd> {
        Ok(self.0.into_inner())
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    async fn read(&self, mut buffer: Vec<u8>) -> WithBuffer<usize> {
        (poll_fn(|task| self.poll_read(task, &mut buffer)).await, buffer)
    }

    async fn write<'a>(
        &self,
        unsent: impl Fn() -> Ref<'a, [u8]>,
        _: &mut Vec<u8>,
    ) -> io::Result<usize> {
        poll_fn(|task| self.poll_write(task, &unsent())).await
    }

    async fn write_constant(&self, bytes: &'static [u8]) -> io::Result<usize> {
        poll_fn(|task| self.poll_write(task, bytes)).await
    }
}
