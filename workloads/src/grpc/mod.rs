//! gRPC on the reactor: the `h2` crate, polled by hand.
