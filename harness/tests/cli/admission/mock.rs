//! Servers that are not ringlab's: an HTTP/2 one that answers as it is told, and some that aren't.

use std::future::poll_fn;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::{HeaderMap, Request, Response};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

#[derive(Clone, Copy)]
pub enum Answer {
    /// So many messages of a size, and then any status in trailers.
    Messages(usize, usize, Option<u32>),
    TrailersOnly(u32),
    Http(u16),
    Reset(Reason),
    Never,
}

pub const GOOD: Answer = Answer::Messages(1, 3, Some(0));

#[derive(Clone, Copy)]
pub struct Manner {
    /// Takes the number of the call, from 0.
    pub answer: fn(usize) -> Answer,
    pub delay: Duration,
    pub streams: u32,
    /// After so many calls a connection gets a GOAWAY, or is dropped.
    pub retires_after: usize,
    pub drops_after: usize,
}

pub const PLAIN: Manner = Manner {
    answer: |_| GOOD,
    delay: Duration::ZERO,
    streams: 1000,
    retires_after: usize::MAX,
    drops_after: usize::MAX,
};

#[derive(Default)]
pub struct Log {
    /// Each with its whole body.
    pub calls: Vec<Request<Vec<u8>>>,
    pub resets: Vec<Reason>,
}

/// It serves until it is dropped.
pub struct Mock {
    pub address: SocketAddr,
    pub log: Arc<Mutex<Log>>,
    _alive: oneshot::Sender<()>,
}

impl Mock {
    pub fn start(manner: Manner) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (alive, dropped) = oneshot::channel();
        let mock =
            Self { address: listener.local_addr().unwrap(), log: Arc::default(), _alive: alive };
        let log = Arc::clone(&mock.log);
        let accept = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, manner, Arc::clone(&log)));
            }
        };
        thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.spawn(accept);
            runtime.block_on(dropped)
        });
        mock
    }
}

async fn serve(socket: TcpStream, manner: Manner, log: Arc<Mutex<Log>>) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let mut builder = h2::server::Builder::new();
    builder.max_concurrent_streams(manner.streams).max_pending_accept_reset_streams(10_000);
    let mut connection = builder.handshake(socket).await.ok()?;
    for nth in 1..manner.drops_after {
        let (request, respond) = connection.accept().await?.ok()?;
        tokio::spawn(answer(request, respond, manner, Arc::clone(&log)));
        if nth == manner.retires_after {
            connection.graceful_shutdown();
        }
    }
    connection.accept().await.map(drop)
}

async fn answer(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    manner: Manner,
    log: Arc<Mutex<Log>>,
) -> Option<()> {
    let ((head, mut stream), mut body) = (request.into_parts(), Vec::new());
    while let Some(Ok(chunk)) = stream.data().await {
        stream.flow_control().release_capacity(chunk.len()).ok()?;
        body.extend_from_slice(&chunk);
    }
    let answer = {
        let calls = &mut log.lock().unwrap().calls;
        calls.push(Request::from_parts(head, body));
        (manner.answer)(calls.len() - 1)
    };
    if !manner.delay.is_zero() {
        tokio::time::sleep(manner.delay).await;
    }
    let grpc = Response::builder().header("content-type", "application/grpc");
    let head = match answer {
        Answer::Messages(count, size, status) => {
            let mut stream = respond.send_response(grpc.body(()).unwrap(), false).ok()?;
            let message = [&[0][..], &(size as u32).to_be_bytes(), &vec![7; size]].concat();
            stream.send_data(message.repeat(count).into(), status.is_none()).ok()?;
            let mut trailers = HeaderMap::new();
            trailers.insert("grpc-status", status?.into());
            return stream.send_trailers(trailers).ok();
        }
        Answer::TrailersOnly(code) => {
            grpc.header("grpc-status", code).header("grpc-message", "no%20luck%1B")
        }
        Answer::Http(status) => Response::builder().status(status),
        Answer::Reset(reason) => {
            respond.send_reset(reason);
            return None;
        }
        Answer::Never => {
            let reason = poll_fn(|task| respond.poll_reset(task)).await.ok()?;
            log.lock().unwrap().resets.push(reason);
            return None;
        }
    };
    respond.send_response(head.body(()).unwrap(), true).ok().map(drop)
}

/// Takes one connection, and answers its first bytes with `greeting`.
pub fn stranger(greeting: &'static [u8]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (mut socket, _) = listener.accept()?;
        socket.read_exact(&mut [0; 24])?;
        socket.write_all(greeting)?;
        std::io::copy(&mut socket, &mut std::io::sink())
    });
    address
}
