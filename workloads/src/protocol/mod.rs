//! Protocols: bytes to messages and back.

pub(crate) mod echo;
pub(crate) mod grpc;
