//! gRPC without TLS: the `h2` crate, polled by hand.

pub(crate) mod client;
pub(crate) mod server;
pub(crate) mod wire;
