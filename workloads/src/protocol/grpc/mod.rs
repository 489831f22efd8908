//! gRPC: a server on the `h2` crate, and a generator on an HTTP/2 client of its own.

pub(crate) mod client;
pub(crate) mod http2;
pub(crate) mod options;
pub(crate) mod server;
pub(crate) mod wire;

/// HTTP/2's name in TLS.
pub(crate) const ALPN: Option<&str> = Some("h2");
