//! One core of echo's load generator, over either protocol.

use std::convert::Infallible;
use std::io;

use ringlab_engine::{Datagram, Nanos, Phase, SocketId, StreamId, Worker};

use super::pattern::Pattern;
use super::udp::Datagrams;
use crate::load::Load;
use crate::load::pipelines::{Cx, Pipelines};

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
}

macro_rules! forward {
    ($($event:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline]
        fn $event(&mut self, $($argument: $kind,)* cx: &mut Cx) $(-> $result)? {
            match self {
                Self::Tcp(tcp) => tcp.$event($($argument,)* cx),
                Self::Udp(udp) => udp.$event($($argument,)* cx),
            }
        }
    )*};
}

impl Worker for Generator {
    type Mail = Infallible;

    forward! {
        on_phase(phase: Phase);
        on_datagram(datagram: Datagram<'_>);
        on_dropped(socket: SocketId, count: u64);
        on_send_error(socket: SocketId, error: io::Error);
        on_stream_data(stream: StreamId, bytes: &[u8]) -> usize;
        on_writable(stream: StreamId);
        on_stream_end(stream: StreamId);
        on_stream_error(stream: StreamId, error: io::Error);
        end_turn() -> Option<Nanos>;
    }

    fn is_drained(&self) -> bool {
        match self {
            Self::Tcp(tcp) => tcp.is_drained(),
            Self::Udp(udp) => udp.is_drained(),
        }
    }
}
