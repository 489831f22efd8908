//! System calls, behind a safe surface. With the backends that use a ring, the only home of `unsafe`.

mod address;
mod allocator;
pub(crate) mod async_fd;
pub(crate) mod children;
pub(crate) mod control;
pub(crate) mod datagrams;
pub(crate) mod epoll;
pub(crate) mod error_queue;
pub(crate) mod files;
pub(crate) mod interfaces;
pub(crate) mod interrupt;
pub(crate) mod lent;
pub(crate) mod names;
pub(crate) mod pages;
pub(crate) mod perf;
pub(crate) mod process;
pub(crate) mod ring;
pub(crate) mod sampling;
pub(crate) mod socket;
pub(crate) mod socket_options;
pub(crate) mod sockopt;
pub(crate) mod stream;
pub(crate) mod tcp_info;

use std::io;

pub use address::Address;
pub use allocator::{CountingAllocator, allocations};
pub use socket::UdpOptions;
pub use socket_options::{IpVersion, StreamKind};
pub use stream::UnixPath;

/// Nanoseconds. As a point in time, on this host's monotonic clock.
pub type Nanos = u64;

/// Turns a C return value into a count or the thread's errno.
fn checked(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
