//! tokio's single-thread runtime, over epoll.

use std::io;
use std::net::SocketAddr;

use tokio::net::UdpSocket;
use tokio::runtime::{Builder, LocalOptions};

use super::{AsyncUdp, conductor};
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
        let core = runtime.block_on(conductor::run::<W, UdpSocket>(reactor, equipment.sockets))?;
        drop(runtime);
        Ok(core.into_reactor())
    }
}

fn runtime() -> Result<tokio::runtime::LocalRuntime> {
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default());
    runtime.map_err(Error::os("start tokio"))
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
        to: SocketAddr,
    ) -> (io::Result<usize>, Vec<u8>) {
        (self.send_to(&buffer[..len], to).await, buffer)
    }
}
