//! ringlab's workloads. Each is a state machine that runs unchanged on every backend.
#![forbid(unsafe_code)]

mod admission;
pub mod codec;
mod echo;
mod endpoints;
mod exchange;
mod grpc;
mod load;
mod routes;
mod serialize;
mod serving;

pub use admission::Admission;
pub use echo::{Echo, EchoServer};
pub use exchange::Exchange;
pub use grpc::server::GrpcServer;
use ringlab_engine::Entry;
pub use serialize::RoundTrip;

/// Every workload that ships with ringlab.
pub const ALL: &[Entry] = &[
    Entry::of::<Exchange>(),
    Entry::of_pair::<Echo>(),
    serialize::ENTRY,
    admission::ENTRY,
    routes::ENTRY,
];
