//! Ray Serve's cases: its serialization, its gRPC proxy with admission control, and its table of endpoints.

pub(crate) mod admission;
pub mod codec;
pub(crate) mod endpoints;
pub(crate) mod proxy;
pub(crate) mod routes;
pub(crate) mod serialize;
