//! The compio crate, which sleeps in its ring and receives into its own pool of provided buffers.
//!
//! UDP uses its multishot receives. A stream takes one buffer for each read, as a multishot receive
//! can't be paused without losing what it has brought.
#![allow(unsafe_code)]

use std::cell::Ref;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::pin::pin;
use std::time::Duration;

use compio::buf::IntoInner;
use compio::driver::op::{Accept, Connect, Read};
use compio::driver::{ProactorBuilder, SharedFd, ToSharedFd};
use compio::io::{AsyncReadManaged, AsyncWrite};
use compio::net::{TcpStream, UdpSocket};
use compio::{BufResult, runtime};
use futures_core::Stream;
use socket2::{SockAddr, Socket};

use super::runtime::{AsyncTcp, Received, RingUdp, Runtime};
use crate::backend::{BackendInfo, CoreBuilder, Driver, Stopped, uring};
use crate::param::Params;
use crate::reactor::receive_capacity;
use crate::sys::control::CONTROL_SIZE;
use crate::sys::lent::Lent;
use crate::sys::ring;
use crate::sys::socket::Details;
use crate::sys::stream::StreamSockets;
use crate::{Address, Error, Limits, Report, Result};

/// The crate's own default.
const SQ_ENTRIES: u32 = 1024;

/// What its multishot `recvmsg` puts before a datagram: a header, any address, and control messages.
const PREAMBLE: usize = 16 + size_of::<libc::sockaddr_storage>() + CONTROL_SIZE;

const LARGEST_POOL: usize = 16 << 20;

pub(crate) struct Compio {
    flags: uring::RuntimeFlags,
    cq_entries: u32,
    buffers: u16,
    buffer_size: usize,
}

impl Driver for Compio {
    const INFO: BackendInfo = BackendInfo {
        name: "compio",
        about: "the compio runtime on io_uring, with a task for each socket and its buffer pool",
        params: &[],
        probe: || probe().map(|()| Vec::new()),
    };
    const COUNTS_SYSCALLS: bool = false;

    fn configure(_: &Params, load: &Limits, report: &mut Report) -> Result<Self> {
        probe()?;
        // A runtime has one pool, which is sized for UDP where there is any.
        let (buffer_size, per_turn) = if load.sockets > 0 {
            (receive_capacity(load) + PREAMBLE, load.datagrams_per_turn)
        } else {
            (load.stream_read, load.reads_per_turn)
        };
        let most = (LARGEST_POOL / buffer_size).clamp(2, 1 << 14);
        let buffers = (per_turn + 1).min(most).next_power_of_two();
        let requests = 3 * buffers + load.sockets + 2 * load.streams + load.datagrams_per_turn;
        let cq_entries =
            requests.next_power_of_two().clamp(2 * SQ_ENTRIES as usize, uring::LARGEST_CQ);
        report.set_effective("uring_entries", SQ_ENTRIES);
        report.set_effective("uring_cq_entries", cq_entries);
        report.set_effective("compio_buffers", buffers);
        let flags = uring::RuntimeFlags::find(report);
        Ok(Self { flags, cq_entries: cq_entries as u32, buffers: buffers as u16, buffer_size })
    }

    fn most_unanswered(&self, _sockets: usize) -> usize {
        // The pool may be filled again before the sends of its last answers are known to have ended.
        2 * usize::from(self.buffers)
    }

    fn run<B: CoreBuilder>(&self, core: &B) -> Stopped<B> {
        super::run_core::<B, Self>(core, |reactor, resources| {
            let Quiescing(runtime) = &self.start().map_err(|error| uring::refused(&error))?;
            // As a task it ends each turn before the ring is entered, and not after.
            let main = runtime.spawn(super::run(reactor, resources, 1));
            let panicked = |_| Error::Failed("a task panicked, which is a bug".to_owned());
            runtime.block_on(main).map_err(panicked)?
        })
    }
}

impl Compio {
    fn start(&self) -> io::Result<Quiescing> {
        let uring::RuntimeFlags { single_issuer, coop_taskrun } = self.flags;
        let mut proactor = ProactorBuilder::new();
        proactor
            .capacity(SQ_ENTRIES)
            .cqsize(self.cq_entries)
            .single_issuer(single_issuer)
            .coop_taskrun(coop_taskrun)
            .taskrun_flag(coop_taskrun)
            .buffer_pool_size(self.buffers.try_into().expect("a pool has buffers"))
            .buffer_pool_buffer_len(self.buffer_size);
        let mut builder = runtime::Runtime::builder();
        // By default it enters the ring after every 61 tasks.
        builder.with_proactor(proactor).event_interval(SQ_ENTRIES as usize);
        let runtime = uring::when_free(|| builder.build())?;
        uring::when_free(|| runtime.buffer_pool())?;
        Ok(Quiescing(runtime))
    }
}

fn probe() -> Result<()> {
    uring::missing_multishot()?.map_or(Ok(()), |cause| {
        Err(Error::Unavailable(format!(
            "compio's multishot receives don't work here: {cause}; use a newer kernel, or another --backend"
        )))
    })
}

/// A runtime whose requests are ended before it is dropped.
///
/// The crate itself would free their memory while the kernel may still use it, take each completion
/// of a multishot receive for its last, and leave the ports taken for a while.
struct Quiescing(runtime::Runtime);

impl Drop for Quiescing {
    fn drop(&mut self) {
        loop {
            self.0.poll_with(Some(Duration::ZERO));
            // A cancel misses a request that is between two attempts. So the last one must find only
            // the crate's own, which each poll starts again.
            let cancelled = ring::cancel_all(self.0.as_raw_fd());
            if cancelled.expect("the kernel can cancel since Linux 6.0") <= 1 {
                break;
            }
        }
        self.0.poll_with(Some(Duration::ZERO));
        // A task with a multishot receive holds the runtime, and has to end by itself.
        self.0.enter(|| while self.0.run() {});
        self.0.poll_with(Some(Duration::ZERO));
    }
}

impl Runtime for Compio {
    type Udp = UdpSocket;
    type Tcp = TcpStream;

    fn spawn(task: impl Future<Output = ()> + 'static) {
        runtime::spawn(task).detach();
    }

    fn sleep(time: Duration) -> impl Future<Output = ()> {
        compio::time::sleep(time)
    }

    async fn listen(doorbell: BorrowedFd<'_>, on_ring: impl Fn()) -> io::Result<()> {
        let doorbell = SharedFd::new(doorbell.try_clone_to_owned()?);
        loop {
            runtime::submit(Read::new(doorbell.clone(), [0_u8; 8])).await.0?;
            on_ring();
        }
    }
}

/// Shows each item of a multishot receive until it ends.
async fn show_all<T>(
    items: impl Stream<Item = io::Result<T>>,
    parts: impl Fn(&T) -> Received<'_>,
    deliver: &impl Fn(io::Result<Received<'_>>) -> io::Result<()>,
) -> io::Result<()> {
    let mut items = pin!(items);
    while let Some(item) = poll_fn(|task| items.as_mut().poll_next(task)).await {
        match item {
            Ok(item) => deliver(Ok(parts(&item)))?,
            Err(error) => deliver(Err(error))?,
        }
    }
    Ok(())
}

fn source(address: Option<SockAddr>) -> Option<Address> {
    address?.as_socket().map(Address::from)
}

impl RingUdp for UdpSocket {
    fn adopt(
        socket: std::net::UdpSocket,
        _: Details,
    ) -> io::Result<std::result::Result<Self, std::net::UdpSocket>> {
        Self::from_std(socket).map(Ok)
    }

    async fn receive_all(
        &self,
        details: Details,
        _: usize,
        deliver: impl Fn(io::Result<Received<'_>>) -> io::Result<()>,
    ) -> io::Result<()> {
        loop {
            if details == Details::None {
                show_all(self.recv_multi(0), |own| (own, None, &[]), &deliver).await?;
                // The crate takes an empty datagram for the end.
                deliver(Ok((&[], None, &[])))?;
            } else {
                let all =
                    self.recv_msg_multi(if details == Details::Control { CONTROL_SIZE } else { 0 });
                show_all(all, |own| (own.data(), source(own.addr()), own.ancillary()), &deliver)
                    .await?;
            }
        }
    }

    async fn send(
        &self,
        bytes: Lent,
        to: Option<SocketAddr>,
        control: Option<Vec<u8>>,
    ) -> io::Result<usize> {
        match (to, control) {
            (None, None) => self.send(bytes).await.0,
            (Some(to), None) => self.send_to(bytes, to).await.0,
            (to, Some(control)) => {
                // The crate has no such call without an address.
                let to = to.map_or_else(|| self.peer_addr(), Ok)?;
                Box::pin(self.send_msg(bytes, control, to)).await.0
            }
        }
    }
}

/// The crate's own `accept` and `connect` take only TCP sockets of its making, so these are its
/// operations beneath them.
impl AsyncTcp for TcpStream {
    type Listener = SharedFd<Socket>;

    /// The crate's cancel is lost if its queue is full.
    const OUTLIVES_FUTURES: bool = true;

    fn listen(listener: Socket) -> io::Result<Self::Listener> {
        Ok(SharedFd::new(listener))
    }

    async fn accept(listener: &Self::Listener) -> io::Result<Self> {
        let BufResult(accepted, operation) = runtime::submit(Accept::new(listener.clone())).await;
        accepted.and_then(|_| Self::adopt(operation.into_inner().0.into()))
    }

    async fn connect(sockets: &StreamSockets, to: &SockAddr) -> io::Result<Self> {
        let stream = Self::adopt(sockets.open(to, false)?.0.into())?;
        runtime::submit(Connect::new(stream.to_shared_fd(), to.clone())).await.0.map(|_| stream)
    }

    fn adopt(connection: OwnedFd) -> io::Result<Self> {
        Self::from_std(connection.into())
    }

    fn into_fd(self) -> io::Result<OwnedFd> {
        self.as_fd().try_clone_to_owned()
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.as_fd()
    }

    async fn read(
        mut self: &Self,
        _: &mut Vec<u8>,
        _: usize,
        show: impl FnOnce(io::Result<&[u8]>),
    ) {
        match self.read_managed(0).await {
            Ok(buffer) => show(Ok(buffer.as_deref().unwrap_or_default())),
            Err(error) => show(Err(error)),
        }
    }

    async fn write<'a>(mut self: &Self, unsent: impl Fn() -> Ref<'a, [u8]>) -> io::Result<usize> {
        // SAFETY: the bytes stay as they are until this has ended.
        let bytes = unsafe { Lent::new(&unsent()) };
        AsyncWrite::write(&mut self, bytes).await.0
    }
}
