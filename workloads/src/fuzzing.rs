//! What `make fuzz` runs. Each target has `seeds` from our own encoders, and a `check` that panics
//! if any bytes break a rule.

pub use crate::protocol::grpc::wire::fuzzing as grpc;
pub use crate::ray::codec::fuzzing::{pickle, ray};
pub use crate::ray::endpoints::admin::fuzzing as admin;

#[test]
fn the_checks_hold_for_every_seed_and_its_first_half() {
    let run = |seeds: Vec<Vec<u8>>, check: fn(&[u8])| {
        for seed in seeds {
            check(&seed);
            check(&seed[..seed.len() / 2]);
        }
    };
    run(pickle::seeds(), pickle::check);
    run(ray::seeds(), ray::check);
    run(grpc::seeds(), grpc::check);
    run(admin::seeds(), admin::check);
}
