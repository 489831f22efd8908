//! Every workload on every backend, for minutes and under ill treatment. `make soak` runs it.
//!
//! A seed decides what is done to whom, though not how the kernel interleaves it.

#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../cli/grpc/channel.rs"]
mod channel;
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../cli/grpc/frames.rs"]
mod frames;
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../cli/support.rs"]
mod support;

mod books;
mod echo;
mod growth;
mod grpc;
mod process;
mod server;
mod soak;
mod trials;

use soak::Soak;

const BACKENDS: [&str; 5] = ["epoll", "io_uring", "tokio", "tokio-uring", "compio"];
/// The tests of each backend, which share the time evenly.
const PARTS: usize = 4;

macro_rules! on {
    ($name:ident, $backend:expr) => {
        mod $name {
            on!(@ $backend, short_trials => trials::short, long_trials => trials::long);
            on!(@ $backend, serve_echo => echo::soak, serve_grpc => grpc::soak);
        }
    };
    (@ $backend:expr, $($test:ident => $module:ident::$part:ident),*) => {
        $(#[test] fn $test() {
            if let Some(mut soak) = crate::Soak::begin($backend, stringify!($test)) {
                crate::$module::$part(&mut soak);
            }
        })*
    };
}

on!(epoll, crate::BACKENDS[0]);
on!(io_uring, crate::BACKENDS[1]);
on!(tokio, crate::BACKENDS[2]);
on!(tokio_uring, crate::BACKENDS[3]);
on!(compio, crate::BACKENDS[4]);
