//! A worker that is one of two, chosen when the trial is set up.

/// Implements `Worker` for an enum whose two variants each hold a worker that takes no mail.
macro_rules! worker_of_either {
    ($name:ident: $one:ident | $other:ident) => {
        impl ringlab_engine::Worker for $name {
            type Mail = std::convert::Infallible;

            worker_of_either! {
                $one | $other:
                on_phase(phase: ringlab_engine::Phase);
                on_datagram(datagram: ringlab_engine::Datagram<'_>);
                on_dropped(socket: ringlab_engine::SocketId, count: u64);
                on_send_error(socket: ringlab_engine::SocketId, error: std::io::Error);
                on_accept(stream: ringlab_engine::StreamId);
                on_connect(stream: ringlab_engine::StreamId);
                on_stream_data(stream: ringlab_engine::StreamId, bytes: &[u8]) -> usize;
                on_stream_end(stream: ringlab_engine::StreamId);
                on_writable(stream: ringlab_engine::StreamId);
                on_stream_error(stream: ringlab_engine::StreamId, error: std::io::Error);
                end_turn() -> Option<ringlab_engine::Nanos>;
            }

            fn is_drained(&self) -> bool {
                match self {
                    Self::$one(worker) => worker.is_drained(),
                    Self::$other(worker) => worker.is_drained(),
                }
            }
        }
    };
    ($one:ident | $other:ident: $($event:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline]
        fn $event(
            &mut self,
            $($argument: $kind,)*
            cx: &mut ringlab_engine::Context<Self::Mail>,
        ) $(-> $result)? {
            match self {
                Self::$one(worker) => worker.$event($($argument,)* cx),
                Self::$other(worker) => worker.$event($($argument,)* cx),
            }
        }
    )*};
}
pub(crate) use worker_of_either;
