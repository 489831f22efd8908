//! The parameters of echo, and the buffers that follow from them.

use ringlab_engine::param::{Kind, Param, Params};
use ringlab_engine::{Error, Limits, Result};

use crate::load::settings::{
    self as load, ARRIVALS, CONNECTIONS, PIPELINE, RATE, REQUEST_TIMEOUT, REQUESTS_PER_CONNECTION,
    SLO,
};

pub(super) const LARGEST_DATAGRAM: usize = 65_507;

/// How deep a pipeline without a limit is taken to be, for sizing buffers.
const USUAL_DEPTH: usize = 256;

/// A core's buffers for one turn may take this much memory.
const BYTES_PER_TURN: usize = 16 << 20;

pub(super) const PROTOCOL: Param =
    Param::new("protocol", Kind::Choice(&["tcp", "udp"]), "What carries the requests")
        .default("tcp");

const PAYLOAD_SIZE: Param = Param::new(
    "payload_size",
    Kind::Size(1, 1 << 20),
    "Bytes in each request; from 8 to 65507 on UDP",
)
.default("64");

const CLOSE: Param = Param::new(
    "close",
    Kind::Choice(&["reset", "fin"]),
    "How --requests-per-connection ends one; after a fin its port stays taken for a while",
)
.default("reset");

pub(super) const PARAMS: &[Param] = &[
    PROTOCOL,
    CONNECTIONS,
    PAYLOAD_SIZE,
    PIPELINE,
    REQUESTS_PER_CONNECTION,
    CLOSE,
    RATE,
    ARRIVALS,
    SLO,
    REQUEST_TIMEOUT,
];

#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    pub load: load::Settings,
    pub is_tcp: bool,
    pub size: usize,
    pub closes_with_reset: bool,
}

impl Settings {
    pub fn read(params: &Params) -> Result<Self> {
        let settings = Self {
            load: load::Settings::read(params)?,
            is_tcp: params.required(&PROTOCOL, Params::text)? == "tcp",
            size: params.required(&PAYLOAD_SIZE, Params::number)? as usize,
            closes_with_reset: params.required(&CLOSE, Params::text)? == "reset",
        };
        let churns = settings.load.requests_per_connection.is_some();
        let mistake = if !settings.is_tcp && !(8..=LARGEST_DATAGRAM).contains(&settings.size) {
            "a datagram needs 8 bytes to name its request, and holds at most 65507; change \
             --payload-size, or use --protocol tcp"
        } else if !settings.is_tcp && churns {
            "UDP has no connections to replace; leave out --requests-per-connection, or use --protocol tcp"
        } else if !settings.closes_with_reset && !churns {
            "--close says how connections are replaced; give --requests-per-connection too"
        } else {
            return Ok(settings);
        };
        Err(Error::Usage(mistake.to_owned()))
    }

    fn depth(&self) -> usize {
        self.load.pipeline.map_or(USUAL_DEPTH, |pipeline| pipeline as usize)
    }

    /// What to ask of a UDP socket that must hold the datagrams of this many connections.
    pub fn socket_buffer(&self, connections: usize) -> usize {
        // Linux doubles it, and charges each datagram for up to twice its size and its own records.
        (connections * self.depth() * (self.size + 1024)).clamp(128 << 10, 64 << 20)
    }

    /// Enough that nothing in a closed loop waits for a buffer, within reason. It has no sockets.
    pub fn limits(&self, cores: usize) -> Limits {
        let each_core = self.load.connections.div_ceil(cores);
        let limits = Limits { patience: None, ..Limits::default() };
        let limits = Limits { drain: limits.drain + self.load.timeout, ..limits };
        if !self.is_tcp {
            let most = (BYTES_PER_TURN / self.size).min(4095);
            let datagrams_per_turn = (each_core * self.depth()).max(63).min(most);
            return Limits { datagram_size: self.size, datagrams_per_turn, ..limits };
        }
        let under_way = self.size * self.depth();
        // A read that fills its buffer has to be followed by another.
        let stream_read = (under_way + 1).next_power_of_two().clamp(4 << 10, 256 << 10);
        let reads = each_core * self.depth().min(8).max(2 * under_way.div_ceil(stream_read));
        Limits {
            stream_buffer: under_way.clamp(16 << 10, 4 << 20),
            stream_read,
            reads_per_turn: reads.max(63).min(BYTES_PER_TURN / stream_read - 1),
            ..limits
        }
    }
}
