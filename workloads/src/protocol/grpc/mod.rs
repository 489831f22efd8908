//! gRPC: the `h2` crate, polled by hand.

pub(crate) mod client;
pub(crate) mod options;
pub(crate) mod server;
pub(crate) mod wire;

/// HTTP/2's name in TLS.
pub(crate) const ALPN: Option<&str> = Some("h2");
