//! A client that writes HTTP/2's frames itself, and so can break its rules.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use super::channel::{CALL, framed, text_field};

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RESET: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const END_STREAM: u8 = 1;

const END_HEADERS: u8 = 4;
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let len = (payload.len() as u32).to_be_bytes();
    [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// The two frames of a `__call__` with a name that fits one.
pub fn call(stream: u32, name: &str) -> Vec<u8> {
    call_with(stream, &[], name)
}

/// The same, with more pseudo-headers.
pub fn call_with(stream: u32, pseudo: &[(&str, &str)], name: &str) -> Vec<u8> {
    let fields = [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", CALL),
        ("content-type", "application/grpc"),
    ];
    let literal = |(name, value): (&str, &str)| {
        [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    };
    let block: Vec<u8> = pseudo.iter().copied().chain(fields).flat_map(literal).collect();
    let head = frame(HEADERS, END_HEADERS, stream, &block);
    [head, frame(DATA, END_STREAM, stream, &framed(&text_field(name)))].concat()
}

pub fn socket(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
    socket.set_nodelay(true).unwrap();
    socket
}

pub struct Raw(pub TcpStream);

pub struct Frame {
    pub kind: u8,
    pub flags: u8,
    pub payload: Vec<u8>,
}

impl Raw {
    /// With a window of this many bytes for each reply, and no limit on all together.
    pub fn new(address: SocketAddr, window: u32) -> Self {
        let mut raw = Self(socket(address));
        raw.send(PREFACE);
        raw.send(&frame(SETTINGS, 0, 0, &[&[0, 4][..], &window.to_be_bytes()].concat()));
        raw.send(&frame(WINDOW_UPDATE, 0, 0, &(1_u32 << 30).to_be_bytes()));
        raw.await_frame(SETTINGS);
        raw.send(&frame(SETTINGS, 1, 0, &[]));
        raw
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// `None` at an orderly end.
    pub fn read(&mut self) -> Option<Frame> {
        let mut head = [0; 9];
        match self.0.read_exact(&mut head) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return None,
            result => result.unwrap(),
        }
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        self.0.read_exact(&mut payload).unwrap();
        Some(Frame { kind: head[3], flags: head[4], payload })
    }

    #[track_caller]
    pub fn await_frame(&mut self, kind: u8) -> Frame {
        std::iter::from_fn(|| self.read()).find(|frame| frame.kind == kind).expect("it closed")
    }

    /// Returns once the server has read all that was sent.
    pub fn sync(&mut self) {
        self.send(&frame(PING, 0, 0, &[0; 8]));
        self.await_frame(PING);
    }
}
