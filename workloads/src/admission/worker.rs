//! One core of admission's client, in either scenario.

use std::convert::Infallible;
use std::io;

use ringlab_engine::{Nanos, Phase, StreamId, Worker};

use super::scenario::Script;
use crate::grpc::client::Generator;
use crate::load::pipelines::Cx;

/// The worker of admission's client.
pub enum Player {
    /// Under load.
    Load(Box<Generator>),
    /// In the backpressure scenario.
    Script(Box<Script>),
}

macro_rules! forward {
    ($($event:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline]
        fn $event(&mut self, $($argument: $kind,)* cx: &mut Cx) $(-> $result)? {
            match self {
                Self::Load(load) => load.$event($($argument,)* cx),
                Self::Script(script) => script.$event($($argument,)* cx),
            }
        }
    )*};
}

impl Worker for Player {
    type Mail = Infallible;

    forward! {
        on_phase(phase: Phase);
        on_stream_data(stream: StreamId, bytes: &[u8]) -> usize;
        on_writable(stream: StreamId);
        on_stream_end(stream: StreamId);
        on_stream_error(stream: StreamId, error: io::Error);
        end_turn() -> Option<Nanos>;
    }

    fn is_drained(&self) -> bool {
        match self {
            Self::Load(load) => load.is_drained(),
            Self::Script(script) => script.is_drained(),
        }
    }
}
