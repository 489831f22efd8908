//! A tonic server that does the work of `ringlab serve grpc` for the health check and `__call__`.
//!
//! It is as fast as we know how to make tonic: one thread, no router, no boxed handlers, and codec
//! buffers that fit the messages.

mod endpoints;
#[allow(dead_code, reason = "only two of the methods are measured")]
#[path = "../../../src/ray/proxy/messages.rs"]
mod messages;
mod reply;
mod service;

use std::convert::Infallible;
use std::error::Error;

use tokio::signal::unix::{SignalKind, signal};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::endpoints::Endpoints;
use crate::service::Service;

const USAGE: &str = "usage: tonic-peer IP:PORT MAX_ONGOING MAX_QUEUED ENDPOINT...";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [address, ongoing, queued, names @ ..] = &args[..] else { return Err(USAGE.into()) };
    let endpoints = Endpoints::new(names, ongoing.parse()?, queued.parse()?);
    // Leaked, so that no call counts references to it.
    let service: &Service = Box::leak(Box::new(Service::new(endpoints)));

    let mut terminated = signal(SignalKind::terminate())?;
    let listener = TcpIncoming::bind(address.parse()?)?;
    println!("listening on {}", listener.local_addr()?);
    let serving = Server::builder().max_concurrent_streams(None).serve_with_incoming(
        tower::service_fn(|request| async { Ok::<_, Infallible>(service.answer(request).await) }),
        listener.with_nodelay(Some(true)),
    );
    // A graceful shutdown would have each connection poll for it at every turn.
    tokio::select! {
        served = serving => served?,
        _ = terminated.recv() => eprintln!("stopped: {}", service.counts()),
    }
    Ok(())
}
