//! ringlab's workloads. Each is a state machine that runs unchanged on every backend.
//!
//! **This crate is an internal part of `ringlab`, and any version may change any of it.** A program
//! gets these workloads as `ringlab::BUILT_IN`.
#![forbid(unsafe_code)]

mod client;
mod either;
mod exchange;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod lists;
mod protocol;
mod ray;
mod server;

use ringlab_engine::Entry;
// For tests in the simulator.
#[doc(hidden)]
pub use {
    exchange::Exchange,
    protocol::echo::{Echo, EchoServer},
    protocol::grpc::server::GrpcServer,
    ray::{admission::Admission, codec},
};

/// How other tools write the address of a gRPC server without TLS.
const GRPC_SCHEMES: &[&str] = &["grpc", "http", "h2c", "tcp"];

/// Every workload that ships with ringlab.
pub const ALL: &[Entry] = &[
    Entry::of::<Exchange>(),
    Entry::of_pair::<Echo>(),
    ray::serialize::ENTRY,
    ray::admission::ENTRY.with_schemes(&GRPC_SCHEMES),
    ray::routes::ENTRY,
];

#[cfg(test)]
mod tests {
    #[test]
    fn every_metric_says_how_it_merges_over_hosts() {
        let metrics = super::ALL.iter().flat_map(ringlab_engine::Entry::metrics);
        let silent: Vec<_> =
            metrics.filter(|own| own.merge.is_none()).map(|own| own.name).collect();
        assert_eq!(silent, [""; 0]);
    }
}
