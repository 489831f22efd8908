//! One core of echo's load generator, over either protocol.

use super::pattern::Pattern;
use super::udp::Datagrams;
use crate::client::Load;
use crate::client::pipelines::Pipelines;
use crate::either::worker_of_either;

/// The worker of echo's load generator.
pub enum Generator {
    /// Over TCP.
    Tcp(Box<Pipelines<Pattern>>),
    /// Over UDP.
    Udp(Box<Datagrams>),
}

impl Generator {
    pub(super) fn load(&self) -> &Load {
        match self {
            Self::Tcp(tcp) => &tcp.load,
            Self::Udp(udp) => &udp.load,
        }
    }

    pub(super) fn dropped(&self) -> u64 {
        match self {
            Self::Tcp(_) => 0,
            Self::Udp(udp) => udp.dropped,
        }
    }

    pub(super) fn stale(&self) -> u64 {
        match self {
            Self::Tcp(_) => 0,
            Self::Udp(udp) => udp.stale,
        }
    }
}

worker_of_either!(Generator: Tcp | Udp);
