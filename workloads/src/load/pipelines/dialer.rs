//! Making a generator's first connections, and sizing both sides for them.

use std::io;
use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::Duration;

use ringlab_engine::{Error, Limits, Result, Setup, StreamId};

use super::{Messages, Pipelines};
use crate::load::Plan;
use crate::load::settings::{BYTES_PER_TURN, Settings};

/// Long enough for a connect to be tried again after a full backlog.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Dialer {
    /// Those of one server. The first that takes a connection gets them all.
    pub addresses: Vec<SocketAddr>,
    reached: OnceLock<SocketAddr>,
}

impl Dialer {
    pub fn new(addresses: Vec<SocketAddr>) -> Self {
        Self { addresses, reached: OnceLock::new() }
    }

    /// Connects one core's part of the load.
    pub fn worker<M: Messages>(
        &self,
        plan: &Plan,
        messages: M,
        setup: &mut Setup<'_>,
    ) -> Result<Pipelines<M>> {
        let load = plan.load(setup.core())?;
        let streams = plan
            .connections_of(setup.core())
            .map(|_| self.connect(setup))
            .collect::<Result<_>>()?;
        Ok(Pipelines::new(load, messages, self.server().into(), streams, setup.streams()))
    }

    /// Where further connections go.
    pub fn server(&self) -> SocketAddr {
        self.reached.get().copied().unwrap_or(self.addresses[0])
    }

    pub fn connect(&self, setup: &mut Setup<'_>) -> Result<StreamId> {
        let addresses = self.reached.get().map_or(&self.addresses[..], std::slice::from_ref);
        let mut cause = None;
        for &address in addresses {
            match setup.connect(address, CONNECT_TIMEOUT) {
                Ok(stream) => {
                    self.reached.get_or_init(|| address);
                    return Ok(stream);
                }
                Err(error) => cause = cause.or_else(|| Some(explain(address, &error))),
            }
        }
        Err(Error::Failed(cause.unwrap_or_else(|| "there is no server".to_owned())))
    }
}

pub(crate) fn explain(address: SocketAddr, error: &io::Error) -> String {
    let remedy = match error.kind() {
        io::ErrorKind::ConnectionRefused => "check that a server of this protocol listens there",
        io::ErrorKind::AddrNotAvailable => {
            "use fewer --connections, or widen net.ipv4.ip_local_port_range"
        }
        _ => {
            "check the address, the route and any firewall, and that the server accepts connections"
        }
    };
    format!("could not connect to {address}: {error}; {remedy}")
}

/// Enough that nothing in a closed loop of messages of `size` waits for a buffer, within reason.
impl Settings {
    pub fn tcp_client_limits(&self, size: usize, cores: usize) -> Limits {
        // A connection is opened while the one that it replaces is still closing.
        let each_core = self.connections.div_ceil(cores).max(1);
        self.tcp_limits(size, cores, cores * (each_core + each_core.min(64)))
    }

    pub fn tcp_server_limits(&self, size: usize, cores: usize, files_left: usize) -> Limits {
        let least = self.connections + 64;
        // Under churn a core that falls behind still holds connections that were replaced.
        let spare = self.requests_per_connection.map_or(0, |_| 4 * self.connections);
        self.tcp_limits(size, cores, (least + spare).min(files_left).max(least))
    }

    fn tcp_limits(&self, size: usize, cores: usize, streams: usize) -> Limits {
        let under_way = size * self.depth();
        // A read that fills its buffer has to be followed by another.
        let stream_read = (under_way + 1).next_power_of_two().clamp(4 << 10, 256 << 10);
        let each = self.depth().min(8).max(2 * under_way.div_ceil(stream_read));
        let reads = self.connections.div_ceil(cores) * each;
        let mut limits = self.limits();
        limits.streams = streams;
        limits.stream_buffer = under_way.clamp(16 << 10, 4 << 20);
        limits.stream_read = stream_read;
        limits.reads_per_turn = reads.max(63).min(BYTES_PER_TURN / stream_read - 1);
        limits
    }
}
