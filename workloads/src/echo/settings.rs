//! The parameters of echo, and the buffers that follow from them.

use ringlab_engine::param::{Kind, Param, Params};
use ringlab_engine::{Error, Limits, Result};

use crate::lists::joined;
use crate::load::settings::{self as load, BYTES_PER_TURN, CONNECTIONS, PACING};

pub(super) const LARGEST_DATAGRAM: usize = 65_507;

pub(super) const PROTOCOL: Param =
    Param::new("protocol", Kind::Choice(&["tcp", "udp"]), "What carries the requests")
        .default("tcp");

const PAYLOAD_SIZE: Param = Param::new(
    "payload_size",
    Kind::Size(1, 1 << 20),
    "Bytes in each request; from 8 to 65507 on UDP",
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
        let churns = settings.load.requests_per_connection.is_some();
        let mistake = if !settings.is_tcp && !(8..=LARGEST_DATAGRAM).contains(&settings.size) {
            "a datagram needs 8 bytes to name its request, and holds at most 65507; change \
             --payload-size, or use --protocol tcp"
        } else if !settings.is_tcp && churns {
            "UDP has no connections to replace; leave out --requests-per-connection, or use --protocol tcp"
        } else {
            return Ok(settings);
        };
        Err(Error::Usage(mistake.to_owned()))
    }

    /// What to ask of a UDP socket that must hold the datagrams of this many connections.
    pub fn socket_buffer(&self, connections: usize) -> usize {
        // Linux doubles it, and charges each datagram for up to twice its size and its own records.
        (connections * self.load.depth() * (self.size + 1024)).clamp(128 << 10, 64 << 20)
    }

    pub fn udp_limits(&self, sockets: usize, cores: usize) -> Limits {
        let under_way = self.load.connections.div_ceil(cores) * self.load.depth();
        let datagrams_per_turn = under_way.clamp(63, 4095).min(BYTES_PER_TURN / self.size);
        let mut limits = self.load.limits();
        limits.sockets = sockets;
        limits.datagram_size = self.size;
        limits.datagrams_per_turn = datagrams_per_turn;
        limits
    }
}
