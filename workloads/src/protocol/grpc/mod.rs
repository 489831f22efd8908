//! gRPC on the reactor: the `h2` crate, polled by hand.

pub(crate) mod client;
mod gate;
pub(crate) mod messages;
pub(crate) mod reflection;
mod schema;
pub(crate) mod server;
pub(crate) mod wire;
