//! ringlab against programs that others wrote. `make interop` installs them.

mod chromium;
mod daemons;
mod grpc;
mod hdrhistogram;
mod hosts;
mod http;
mod redis;
mod s3_servers;
mod servers;
mod socat;
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../cli/support.rs"]
mod support;

const BACKENDS: [&str; 5] = ["epoll", "io_uring", "tokio", "tokio-uring", "compio"];
