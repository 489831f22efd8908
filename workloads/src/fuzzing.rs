//! What `make fuzz` runs. Each target has `seeds` from our own encoders, and a `check` that panics
//! if any bytes break a rule.

pub use crate::protocol::grpc::http2::fuzzing as http2;
pub use crate::protocol::grpc::wire::fuzzing as grpc;
pub use crate::protocol::http::fuzzing as http;
pub use crate::protocol::resp::fuzzing as resp;
pub use crate::ray::codec::fuzzing::{Formats, PICKLE, RAY};
pub use crate::ray::endpoints::admin::fuzzing as admin;

#[test]
fn the_checks_hold_for_every_seed_and_its_first_half() {
    let run = |seeds: Vec<Vec<u8>>, check: fn(&[u8])| {
        for seed in seeds {
            check(&seed);
            check(&seed[..seed.len() / 2]);
        }
    };
    run(PICKLE.seeds(), |data| PICKLE.check(data));
    run(RAY.seeds(), |data| RAY.check(data));
    run(grpc::seeds(), grpc::check);
    run(http2::seeds(), http2::check);
    run(http::seeds(), http::check);
    run(resp::seeds(), resp::check);
    run(admin::seeds(), admin::check);
}
