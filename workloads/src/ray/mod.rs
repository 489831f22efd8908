//! Ray Serve's cases: its serialization, its gRPC admission control, and its table of endpoints.

pub(crate) mod admission;
pub mod codec;
pub(crate) mod endpoints;
pub(crate) mod routes;
pub(crate) mod serialize;
