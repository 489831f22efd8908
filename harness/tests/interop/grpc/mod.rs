//! gRPC and HTTP/2 as others implement them, on both sides of the wire.

mod etcd;
mod generator;
mod grpcio;
mod grpcurl;
mod nghttp;
mod nginx;
mod streams;

use std::net::SocketAddr;

use crate::support::{Lab, Running};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/grpc");

/// Starts `serve grpc`, and waits until it listens.
fn serve<'a>(lab: &'a Lab, flags: &str) -> (Running<'a>, SocketAddr) {
    let server = lab.start(lab.command(&format!("serve grpc --listen 127.0.0.1:0 {flags}")));
    let address = server.address().unwrap_or_else(|| panic!("{}", lab.read("stderr")));
    (server, address)
}
