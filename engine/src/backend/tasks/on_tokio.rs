//! tokio's single-thread runtime, over epoll.

use std::cell::{Ref, RefCell};
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::runtime::{Builder, LocalOptions};

use super::{AsyncTcp, AsyncUdp, Runtime, conductor};
use crate::backend::{BackendInfo, Driver, Equipment, Load};
use crate::param::Params;
use crate::reactor::Reactor;
use crate::{Error, Report, Result, Worker};

pub(crate) struct Tokio;

impl Driver for Tokio {
    const INFO: BackendInfo = BackendInfo {
        name: "tokio",
        about: "tokio's single-thread runtime, with a task for each socket",
        params: &[],
        probe: || runtime().map(|_| Vec::new()),
    };

    fn configure(_: &Params, _: Load, _: &mut Report) -> Result<Self> {
        Ok(Self)
    }

    fn most_unanswered(&self, sockets: usize) -> usize {
        sockets
    }

    fn counts_syscalls(&self) -> bool {
        false
    }

    fn run<W: Worker>(&self, reactor: Reactor<W>, equipment: Equipment) -> Result<Reactor<W>> {
        let runtime = runtime()?;
        let core = runtime.block_on(conductor::run::<W, Self>(reactor, equipment))?;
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
    type Tcp = RefCell<TcpStream>;
}

impl AsyncUdp for UdpSocket {
    fn adopt(socket: std::net::UdpSocket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Self::from_std(socket)
    }

    async fn receive(
        &self,
        mut buffer: Vec<u8>,
        source: bool,
    ) -> (io::Result<(usize, Option<SocketAddr>)>, Vec<u8>) {
        let received = if source {
            self.recv_from(&mut buffer).await.map(|(len, source)| (len, Some(source)))
        } else {
            self.recv(&mut buffer).await.map(|len| (len, None))
        };
        (received, buffer)
    }

    async fn send(
        &self,
        buffer: Vec<u8>,
        len: usize,
        to: Option<SocketAddr>,
    ) -> (io::Result<usize>, Vec<u8>) {
        let sent = match to {
            Some(to) => self.send_to(&buffer[..len], to).await,
            None => self.send(&buffer[..len]).await,
        };
        (sent, buffer)
    }
}

/// Its `AsyncRead` needs it mutable, and unlike `try_read` spares the call after a short read.
impl AsyncTcp for RefCell<TcpStream> {
    type Listener = TcpListener;

    fn listen(listener: std::net::TcpListener) -> io::Result<TcpListener> {
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener)
    }

    async fn accept(listener: &TcpListener) -> io::Result<Self> {
        Ok(Self::new(listener.accept().await?.0))
    }

    async fn connect(to: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(to).await?;
        stream.set_nodelay(true)?;
        Ok(Self::new(stream))
    }

    fn adopt(connection: OwnedFd) -> io::Result<Self> {
        let stream = std::net::TcpStream::from(connection);
        stream.set_nonblocking(true)?;
        TcpStream::from_std(stream).map(Self::new)
    }

    fn into_fd(self) -> io::Result<OwnedFd> {
        self.into_inner().into_std().map(OwnedFd::from)
    }

    fn with_fd<T>(&self, action: impl FnOnce(BorrowedFd<'_>) -> T) -> T {
        action(self.borrow().as_fd())
    }

    async fn read(&self, mut buffer: Vec<u8>) -> (io::Result<usize>, Vec<u8>) {
        let mut into = ReadBuf::new(&mut buffer);
        let read =
            poll_fn(|task| Pin::new(&mut *self.borrow_mut()).poll_read(task, &mut into)).await;
        (read.map(|()| into.filled().len()), buffer)
    }

    async fn write<'a>(
        &self,
        unsent: impl Fn() -> Ref<'a, [u8]>,
        _: &mut Vec<u8>,
    ) -> io::Result<usize> {
        poll_fn(|task| Pin::new(&mut *self.borrow_mut()).poll_write(task, &unsent())).await
    }
}
