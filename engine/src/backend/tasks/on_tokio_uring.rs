//! The tokio-uring crate, which sleeps in epoll on its ring and submits apart from that.

use std::io;
use std::net::SocketAddr;

use tokio_uring::buf::BoundedBuf;
use tokio_uring::net::UdpSocket;

use super::{AsyncUdp, conductor};
use crate::backend::{BackendInfo, Driver, Equipment, Load, uring};
use crate::param::Params;
use crate::reactor::Reactor;
use crate::{Report, Result, Worker};

/// The crate's own default.
const SQ_ENTRIES: u32 = 256;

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

    fn configure(_: &Params, load: Load, report: &mut Report) -> Result<Self> {
        uring::basics()?;
        // The crate doesn't look for an overflow, so there is room for every request at once.
        let requests = 2 * load.sockets + load.datagrams_per_turn;
        let cq_entries = requests.next_power_of_two().clamp(512, uring::LARGEST_CQ) as u32;
        report.set_effective("uring_entries", SQ_ENTRIES);
        report.set_effective("uring_cq_entries", cq_entries);
        Ok(Self { cq_entries })
    }

    fn most_unanswered(&self, sockets: usize) -> usize {
        sockets
    }

    fn counts_syscalls(&self) -> bool {
        false
    }

    fn run<W: Worker>(&self, reactor: Reactor<W>, equipment: Equipment) -> Result<Reactor<W>> {
        let mut builder = tokio_uring::builder();
        builder.entries(SQ_ENTRIES);
        builder.uring_builder(tokio_uring::uring_builder().setup_cqsize(self.cq_entries));
        let runtime =
            tokio_uring::Runtime::new(&builder).map_err(|error| uring::refused(&error))?;
        let core = runtime.block_on(conductor::run::<W, UdpSocket>(reactor, equipment.sockets))?;
        drop(runtime);
        Ok(core.into_reactor())
    }
}

impl AsyncUdp for UdpSocket {
    /// The crate's own `bind` sets `SO_REUSEPORT`, with which two sockets can get the same port.
    fn adopt(socket: std::net::UdpSocket) -> io::Result<Self> {
        Ok(Self::from_std(socket))
    }

    async fn receive(
        &self,
        buffer: Vec<u8>,
        _: bool,
    ) -> (io::Result<(usize, Option<SocketAddr>)>, Vec<u8>) {
        let (received, buffer) = self.recv_from(buffer).await;
        (received.map(|(len, source)| (len, Some(source))), buffer)
    }

    async fn send(
        &self,
        buffer: Vec<u8>,
        len: usize,
        to: SocketAddr,
    ) -> (io::Result<usize>, Vec<u8>) {
        let (sent, slice) = self.send_to(buffer.slice(..len), to).await;
        (sent, slice.into_inner())
    }
}
