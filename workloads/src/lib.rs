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
