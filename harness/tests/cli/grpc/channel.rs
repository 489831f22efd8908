//! A well-behaved client, which blocks. It shares no code with the server.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use h2::client::{Builder, ResponseFuture, SendRequest};
use h2::{Reason, RecvStream, SendStream};
use http::{HeaderMap, Request};
use tokio::runtime::{self, Handle};
use tokio::task::JoinHandle;

pub const CALL: &str = "/ray.serve.UserDefinedService/__call__";
pub const HEALTH: &str = "/grpc.health.v1.Health/Check";
pub const LIST: &str = "/ray.serve.RayServeAPIService/ListApplications";

type Headers<'a> = &'a [(&'a str, &'a str)];

/// Its thread moves the bytes of every channel.
static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

#[track_caller]
fn wait<T>(future: impl Future<Output = T>) -> T {
    let bounded = async { tokio::time::timeout(Duration::from_mins(1), future).await };
    RUNTIME.block_on(bounded).expect("the server is silent")
}

/// A message whose field 1 is this text.
pub fn text_field(text: &str) -> Vec<u8> {
    let (mut field, mut len) = (vec![0x0a], text.len());
    while len >= 0x80 {
        field.push(len as u8 | 0x80);
        len >>= 7;
    }
    [&field[..], &[len as u8], text.as_bytes()].concat()
}

pub fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

/// A connection, which closes when this is dropped.
pub struct Channel {
    sender: SendRequest<Bytes>,
    driver: JoinHandle<Result<(), h2::Error>>,
}

pub struct Call {
    stream: SendStream<Bytes>,
    response: ResponseFuture,
    /// Once the headers have come.
    opened: Option<(Reply, RecvStream)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub trailers: HeaderMap,
}

impl Channel {
    pub fn new(address: SocketAddr) -> Self {
        let (sender, connection) = wait(async {
            let socket = tokio::net::TcpStream::connect(address).await.unwrap();
            socket.set_nodelay(true).unwrap();
            let mut builder = Builder::new();
            builder.initial_max_send_streams(0).data_frame_budget(1 << 30);
            builder.initial_connection_window_size(1 << 30).handshake(socket).await.unwrap()
        });
        Self { sender, driver: RUNTIME.spawn(connection) }
    }

    /// Sends only the headers.
    pub fn open(&self, method: &str, path: &str, headers: Headers<'_>) -> Call {
        let head = Request::builder().method(method).uri(format!("http://test{path}"));
        let head = headers.iter().fold(head, |head, &(name, value)| head.header(name, value));
        let mut sender = wait(self.sender.clone().ready()).unwrap();
        let (response, stream) = sender.send_request(head.body(()).unwrap(), false).unwrap();
        Call { stream, response, opened: None }
    }

    pub fn open_grpc(&self, path: &str, metadata: Headers<'_>) -> Call {
        let own = [("content-type", "application/grpc"), ("te", "trailers")];
        self.open("POST", path, &[&own, metadata].concat())
    }

    pub fn start(&self, path: &str, metadata: Headers<'_>, message: &[u8]) -> Call {
        self.open_grpc(path, metadata).end(&framed(message))
    }

    pub fn greet(&self, name: &str, metadata: Headers<'_>) -> Call {
        self.start(CALL, metadata, &text_field(name))
    }

    pub fn get(&self, path: &str) -> Reply {
        self.open("GET", path, &[]).end(&[]).reply()
    }

    /// A round trip, after which the server has seen all that was sent before.
    #[track_caller]
    pub fn assert_healthy(&self) {
        self.start(HEALTH, &[], &[]).reply().is(&[8, 1]);
    }

    /// Waits for the server to end the connection in good order.
    pub fn await_close(&mut self) {
        wait(&mut self.driver).unwrap().unwrap();
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Call {
    pub fn send(&mut self, bytes: &[u8]) {
        self.push(bytes, false);
    }

    pub fn end(mut self, bytes: &[u8]) -> Self {
        self.push(bytes, true);
        self
    }

    /// The server may have answered already, and then takes no more.
    fn push(&mut self, bytes: &[u8], is_last: bool) {
        drop(self.stream.send_data(Bytes::copy_from_slice(bytes), is_last));
    }

    pub fn cancel(mut self) {
        self.stream.send_reset(Reason::CANCEL);
    }

    /// The next DATA frame, which the reply's body then lacks.
    pub fn chunk(&mut self) -> Option<Bytes> {
        let (_, stream) = self.opened.get_or_insert_with(|| {
            let (head, stream) = wait(&mut self.response).unwrap().into_parts();
            let (status, headers) = (head.status.as_u16(), head.headers);
            (Reply { status, headers, body: Vec::new(), trailers: HeaderMap::new() }, stream)
        });
        if stream.is_end_stream() {
            return None;
        }
        let chunk = wait(stream.data())?.unwrap();
        stream.flow_control().release_capacity(chunk.len()).unwrap();
        Some(chunk)
    }

    pub fn reply(mut self) -> Reply {
        let body = std::iter::from_fn(|| self.chunk()).collect::<Vec<_>>().concat();
        let (reply, mut stream) = self.opened.unwrap();
        let trailers = (!stream.is_end_stream()).then(|| wait(stream.trailers()).unwrap());
        Reply { body, trailers: trailers.flatten().unwrap_or_default(), ..reply }
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.trailers.get(name).or(self.headers.get(name))?.to_str().unwrap())
    }

    pub fn code(&self) -> u8 {
        assert_eq!(self.status, 200);
        self.header("grpc-status").unwrap().parse().unwrap()
    }

    pub fn text(&self) -> (u16, &str) {
        (self.status, str::from_utf8(&self.body).unwrap())
    }

    #[track_caller]
    pub fn is(&self, message: &[u8]) {
        assert_eq!(self.code(), 0, "{:?}", self.header("grpc-message"));
        assert!(self.body == framed(message), "{:?}", &self.body[..self.body.len().min(99)]);
    }

    #[track_caller]
    pub fn greets(&self, name: &str) {
        self.is(&text_field(name));
    }

    #[track_caller]
    pub fn fails(&self, code: u8, words: &str) {
        let text = self.header("grpc-message").unwrap_or_default();
        assert!(self.code() == code && text.contains(words), "{}: {text}", self.code());
    }
}
