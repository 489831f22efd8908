//! A protocol of your own, on ringlab's load generator and server.
//!
//! Write an encoder and a parser for each side, as a [`Requester`] and a [`Responder`], name them in
//! a [`Protocol`], and give [`entry`] of that to [`main`](crate::main). The workload then has open
//! and closed loops, `--slo`, `--target`, `--hosts`, `--tls` and `serve`. `examples/memcache` is a whole one.

#[doc(inline)]
pub use ringlab_workloads::{
    Capacity, ClientIo, Clock, DatagramRequester, DatagramResponder, DatagramSink, Drain, Loss,
    NoServer, Protocol, ProtocolError, Request, RequestCounter, RequestId, RequestResult,
    Requester, Responder, ServerIo, Sink, Sizes, entry, entry_with_udp, entry_without_server,
};
