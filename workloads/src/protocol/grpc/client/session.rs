//! One HTTP/2 connection to a server.

use std::pin::{Pin, pin};
use std::task::Poll;

use bytes::Bytes;
use h2::SendStream;
use h2::client::{Builder, Connection, ResponseFuture, SendRequest};
use http::Request;

use super::goaway;
use crate::connection::{Capacity, Sink};
use crate::protocol::grpc::wire::{LARGEST_MESSAGE, Pipe, Transport, unwatched};

/// The header of a frame. A server's first is that of its SETTINGS.
const GREETING: usize = 9;

/// Replies are read as they come, so a wide window holds no memory.
const WINDOW: u32 = 1 << 30;

pub(crate) struct ClientSession {
    /// What the server's GOAWAY said, once the connection has ended.
    pub goaway: Option<String>,
    pipe: Pipe,
    /// `None` once it has ended.
    connection: Option<Connection<Transport>>,
    sender: SendRequest<Bytes>,
    greeting: Vec<u8>,
}

impl ClientSession {
    /// Nothing is sent until it is [driven](Self::drive).
    pub fn new() -> Self {
        let (pipe, transport) = Pipe::new();
        let mut builder = Builder::new();
        builder
            .enable_push(false)
            // Calls wait for the server's real limit.
            .initial_max_send_streams(0)
            .initial_window_size(2 * LARGEST_MESSAGE as u32)
            .initial_connection_window_size(WINDOW)
            .max_header_list_size(1 << 20)
            // These guard against floods, which is what many small or cancelled replies look like.
            .data_frame_budget(WINDOW as usize)
            .max_local_error_reset_streams(None);
        let Poll::Ready(Ok((sender, connection))) =
            pin!(builder.handshake(transport)).poll(&mut unwatched())
        else {
            unreachable!("a handshake only writes the preface, for which a new pipe has room")
        };
        let (connection, greeting) = (Some(connection), Vec::new());
        Self { goaway: None, pipe, connection, sender, greeting }
    }

    /// Takes what fits of the server's bytes, or says what it speaks if that is not HTTP/2.
    #[inline]
    pub fn feed(&mut self, bytes: &[u8]) -> Result<usize, String> {
        if !self.is_greeted() {
            self.greeting.extend(bytes.iter().take(GREETING - self.greeting.len()));
            if let Some(other_protocol) = other_protocol(&self.greeting) {
                self.greeting.clear();
                return Err(other_protocol);
            }
        }
        Ok(self.pipe.feed(bytes))
    }

    /// Whether the server has shown that it speaks HTTP/2.
    #[inline]
    pub fn is_greeted(&self) -> bool {
        self.greeting.len() == GREETING
    }

    /// Moves bytes both ways. Once the connection has ended it says why, and has woken its calls.
    #[inline]
    pub fn drive(&mut self, sink: &mut impl Sink) -> Result<(), String> {
        while let Some(connection) = &mut self.connection {
            if let Poll::Ready(end) = Pin::new(connection).poll(&mut unwatched()) {
                self.hang_up();
                end.map_err(|error| goaway::describe(&error).unwrap_or_else(|| error.to_string()))?;
            } else if !self.pipe.flush(sink) {
                return Ok(());
            }
        }
        Err("the server ended the connection".to_owned())
    }

    /// Wakes its calls, which fail unless their replies have come.
    pub fn hang_up(&mut self) {
        if self.connection.is_some()
            && let Poll::Ready(Err(error)) = self.sender.poll_ready(&mut unwatched())
        {
            self.goaway = goaway::describe(&error);
        }
        self.connection = None;
    }

    #[inline]
    pub fn capacity(&mut self, in_flight: usize) -> Capacity {
        match self.sender.poll_ready(&mut unwatched()) {
            // The server has sent GOAWAY, or the stream ids are used up.
            Poll::Ready(Err(_)) => Capacity::Never,
            Poll::Ready(Ok(())) if in_flight < self.sender.current_max_send_streams() => {
                Capacity::Now
            }
            _ => Capacity::Later,
        }
    }

    /// Begins a request whose body is yet to be sent.
    pub fn open(
        &mut self,
        head: Request<()>,
    ) -> Result<(ResponseFuture, SendStream<Bytes>), h2::Error> {
        self.sender.send_request(head, false)
    }

    /// Begins a request, where there is [capacity](Self::capacity). Flow control meters its body out.
    #[inline]
    pub fn send(
        &mut self,
        head: Request<()>,
        body: Bytes,
    ) -> Result<(ResponseFuture, SendStream<Bytes>), h2::Error> {
        let (response, mut stream) = self.sender.send_request(head, body.is_empty())?;
        if !body.is_empty() {
            stream.send_data(body, true)?;
        }
        Ok((response, stream))
    }
}

/// What a server's first bytes show it to be, unless they may be HTTP/2's.
#[cold]
fn other_protocol(greeting: &[u8]) -> Option<String> {
    match greeting {
        [0x15 | 0x16, 3, ..] => Some("it answered in TLS".to_owned()),
        [b'H', b'T', b'T', b'P', ..] => Some("it answered in HTTP/1".to_owned()),
        [_, _, _, 4, _, 0, 0, 0, 0] => None,
        _ if greeting.len() < GREETING => None,
        _ => Some(format!("it began with \"{}\"", greeting.escape_ascii())),
    }
}
