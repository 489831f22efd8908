//! The tokio-uring crate, which sleeps in epoll on its ring and submits apart from that.

use std::cell::Ref;
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::ioctl_fionbio;
use socket2::{SockAddr, Socket};
use tokio_uring::buf::BoundedBuf;
use tokio_uring::net::{TcpListener, TcpStream, UdpSocket};

use super::on_tokio::TcpStream as EpollStream;
use super::runtime::{AsyncTcp, AsyncUdp, Received, Runtime, WithBuffer};
use crate::backend::{BackendInfo, Driver, Resources, uring};
use crate::param::Params;
use crate::reactor::Reactor;
use crate::sys::async_fd::borrow;
use crate::sys::control::SendControl;
use crate::sys::stream::StreamSockets;
use crate::{Error, Limits, Report, Result, Worker};

/// The crate's own default.
const SQ_ENTRIES: u32 = 256;

/// What a short write leaves is copied again, so there is a limit to how much is copied at once.
const LONGEST_WRITE: usize = 256 << 10;

pub(crate) struct TokioUring {
    cq_entries: u32,
}

impl Driver for TokioUring {
    const INFO: BackendInfo = BackendInfo {
        name: "tokio-uring",
        about: "the tokio-uring crate, with a task for each socket and no multishot or buffer ring",
        params: &[],
        probe: || uring::basics().map(|_| Vec::new()),
    };
    const COUNTS_SYSCALLS: bool = false;

    fn configure(_: &Params, load: &Limits, report: &mut Report) -> Result<Self> {
        if load.offload.gro {
            return Err(Error::Unavailable(
                "--udp-gro doesn't work on tokio-uring, which can't receive the control message that \
                 says where a datagram ends; use another --backend"
                    .to_owned(),
            ));
        }
        uring::basics()?;
        // The crate doesn't look for an overflow, so there is room for every request at once.
        let requests = 2 * (load.sockets + load.streams) + load.datagrams_per_turn;
        let cq_entries = requests.next_power_of_two().clamp(512, uring::LARGEST_CQ) as u32;
        report.set_effective("uring_entries", SQ_ENTRIES);
        report.set_effective("uring_cq_entries", cq_entries);
        Ok(Self { cq_entries })
    }

    fn run<W: Worker>(&self, reactor: Reactor<W>, resources: Resources) -> Result<Reactor<W>> {
        let mut builder = tokio_uring::builder();
        builder.entries(SQ_ENTRIES);
        builder.uring_builder(tokio_uring::uring_builder().setup_cqsize(self.cq_entries));
        let runtime =
            tokio_uring::Runtime::new(&builder).map_err(|error| uring::refused(&error))?;
        let core = runtime.block_on(super::run::<W, Self>(reactor, resources))?;
        drop(runtime);
        Ok(core.into_reactor())
    }
}

impl Runtime for TokioUring {
    type Udp = UdpSocket;
    type Tcp = TcpStream;

    const WILDCARD_ALERT: Option<&str> = Some(
        "on a wildcard address UDP goes through epoll, as tokio-uring can't tell which address was \
         asked; listen on one address to measure its ring",
    );
}

impl AsyncUdp for UdpSocket {
    /// The crate's own `bind` sets `SO_REUSEPORT`, with which two sockets can get the same port.
    fn adopt(socket: std::net::UdpSocket) -> io::Result<Self> {
        Ok(Self::from_std(socket))
    }

    async fn receive(&self, buffer: Vec<u8>, _: bool) -> WithBuffer<Received> {
        let (received, buffer) = self.recv_from(buffer).await;
        (received.map(|(len, source)| (len, Some(source))), buffer)
    }

    async fn send(&self, buffer: Vec<u8>, len: usize, to: Option<SocketAddr>) -> WithBuffer<usize> {
        let (sent, slice) = match to {
            Some(to) => self.send_to(buffer.slice(..len), to).await,
            None => self.write(buffer.slice(..len)).submit().await,
        };
        (sent, slice.into_inner())
    }

    async fn send_with_control(
        &self,
        buffer: Vec<u8>,
        len: usize,
        to: Option<SocketAddr>,
        control: SendControl,
    ) -> WithBuffer<usize> {
        let (bytes, control) = (vec![buffer.slice(..len)], control.as_bytes().to_vec());
        let (sent, mut bytes, _) = self.sendmsg(bytes, to, Some(control)).await;
        (sent, bytes.swap_remove(0).into_inner())
    }
}

/// The crate can accept and connect only TCP sockets of its own making. Others go through epoll
/// until they are connected.
pub(crate) enum Listener {
    Ring(TcpListener),
    Epoll(<EpollStream as AsyncTcp>::Listener),
}

fn move_to_ring(stream: EpollStream) -> io::Result<TcpStream> {
    let fd = stream.into_fd()?;
    ioctl_fionbio(&fd, false)?;
    TcpStream::adopt(fd)
}

impl AsyncTcp for TcpStream {
    type Listener = Listener;

    fn listen(listener: Socket) -> io::Result<Listener> {
        if listener.local_addr()?.is_unix() {
            return EpollStream::listen(listener).map(Listener::Epoll);
        }
        Ok(Listener::Ring(TcpListener::from_std(listener.into())))
    }

    async fn accept(listener: &Listener) -> io::Result<Self> {
        match listener {
            Listener::Ring(listener) => Ok(listener.accept().await?.0),
            Listener::Epoll(listener) => move_to_ring(EpollStream::accept(listener).await?),
        }
    }

    async fn connect(sockets: &StreamSockets, to: &SockAddr) -> io::Result<Self> {
        let Some(address) = to.as_socket().filter(|_| sockets.options.settings.is_empty()) else {
            return move_to_ring(EpollStream::connect(sockets, to).await?);
        };
        let stream = Self::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    fn adopt(connection: OwnedFd) -> io::Result<Self> {
        Ok(Self::from_std(connection.into()))
    }

    fn into_fd(self) -> io::Result<OwnedFd> {
        borrow(&self).try_clone_to_owned()
    }

    fn fd(&self) -> BorrowedFd<'_> {
        borrow(self)
    }

    async fn read(&self, buffer: Vec<u8>) -> WithBuffer<usize> {
        self.read(buffer).await
    }

    async fn write<'a>(
        &self,
        unsent: impl Fn() -> Ref<'a, [u8]>,
        copy: &mut Vec<u8>,
    ) -> io::Result<usize> {
        copy.clear();
        copy.extend_from_slice(unsent().chunks(LONGEST_WRITE).next().unwrap_or_default());
        let written;
        (written, *copy) = self.write(std::mem::take(copy)).submit().await;
        written
    }

    async fn write_constant(&self, bytes: &'static [u8]) -> io::Result<usize> {
        self.write(bytes).submit().await.0
    }

    /// The crate doesn't cancel a dropped operation, which then keeps the socket open.
    fn interrupt(&self, was_writing: bool) {
        // This fails only on a connection that is gone, whose operations have ended with it.
        let _ = self.shutdown(if was_writing { Shutdown::Both } else { Shutdown::Read });
    }
}
