//! The parameters of echo, and the buffers that follow from them.

use std::net::IpAddr;

use ringlab_engine::param::{Kind, Param, Params};
use ringlab_engine::{Error, Limits, Result};

use crate::client::settings::{self as load, BYTES_PER_TURN, CONNECTIONS, PACING, USUAL_DEPTH};
use crate::lists::joined;

const LARGEST_DATAGRAM: usize = 65_507;

/// 20 bytes more than over IPv4, whose length counts its own header.
pub(super) const LARGEST_IPV6_DATAGRAM: usize = 65_527;

/// What a server's core can take of an open loop's burst in one turn. It still fits in a cache.
const BURST_BYTES: usize = 1 << 20;

pub(super) const PROTOCOL: Param =
    Param::new("protocol", Kind::Choice(&["tcp", "udp"]), "What carries the requests")
        .default("tcp");

const PAYLOAD_SIZE: Param = Param::new(
    "payload_size",
    Kind::Size(1, 1 << 20),
    "Bytes in each request; on UDP from 8 to 65507, or 65527 over IPv6",
)
.default("64");

pub(super) const PARAMS: &[Param] = joined![&[PROTOCOL, CONNECTIONS, PAYLOAD_SIZE], PACING];

#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    pub load: load::Settings,
    pub is_tcp: bool,
    pub size: usize,
}

impl Settings {
    pub fn read(params: &Params) -> Result<Self> {
        let settings = Self {
            load: load::Settings::read(params, None)?,
            is_tcp: params.required(&PROTOCOL, Params::text)? == "tcp",
            size: params.required(&PAYLOAD_SIZE, Params::number)? as usize,
        };
        if !settings.is_tcp && settings.load.requests_per_connection.is_some() {
            return Err(Error::Usage(
                "UDP has no connections to replace; leave out --requests-per-connection, or use --protocol tcp".to_owned(),
            ));
        }
        Ok(settings)
    }

    /// Refuses requests that can't be sent to `server`.
    pub fn check_size(&self, server: IpAddr) -> Result<()> {
        let largest =
            if server.to_canonical().is_ipv6() { LARGEST_IPV6_DATAGRAM } else { LARGEST_DATAGRAM };
        if self.is_tcp || (8..=largest).contains(&self.size) {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "a datagram needs 8 bytes to name its request, and holds at most {largest}; change \
             --payload-size, or use --protocol tcp"
        )))
    }

    pub fn client_socket_buffer(&self) -> usize {
        self.buffer_for(self.load.depth())
    }

    /// It is the same in any kind of loop.
    pub fn server_socket_buffer(&self, cores: usize) -> usize {
        self.buffer_for(
            self.load.connections.div_ceil(cores) * self.load.server_depth().max(USUAL_DEPTH),
        )
    }

    fn buffer_for(&self, datagrams: usize) -> usize {
        // Linux doubles it, and charges each datagram for up to twice its size and its own records.
        (datagrams * (self.size + 1024)).clamp(128 << 10, 64 << 20)
    }

    pub fn udp_client_limits(&self, cores: usize) -> Limits {
        let under_way = self.load.connections.div_ceil(cores) * self.load.depth();
        self.udp_limits(self.load.connections, under_way)
    }

    pub fn udp_server_limits(&self, cores: usize) -> Limits {
        let connections = self.load.connections.div_ceil(cores);
        let burst = (connections * USUAL_DEPTH).min(BURST_BYTES / self.size);
        self.udp_limits(cores, burst.max(connections * self.load.server_depth()))
    }

    fn udp_limits(&self, sockets: usize, under_way: usize) -> Limits {
        let mut limits = self.load.limits();
        limits.sockets = sockets;
        limits.datagram_size = self.size;
        limits.datagrams_per_turn = under_way.clamp(63, 4095).min(BYTES_PER_TURN / self.size);
        limits
    }
}
