//! A small HTTP/2 client, with no I/O of its own.
//!
//! A load generator repeats one request, so its headers are encoded once, and a reply's are shown as
//! they are decoded. With the `h2` crate's header maps a call cost the generator as much as the server.

mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod hpack;
mod huffman;
mod receiving;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasherDefault, Hasher};

use bytes::Bytes;
use frame::{
    CONTINUATION, DATA, END_HEADERS, END_STREAM, HEADERS, LARGEST_NUMBER, LARGEST_PAYLOAD,
};
use h2::Reason;
use hpack::{Decoder, Encoder};
pub(crate) use hpack::{Field, Indexing};

use crate::connection::{Capacity, Sink};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

const FIRST_WINDOW: u32 = 65_535;

/// Replies are read as they come, so wide windows hold no memory.
const CONNECTION_WINDOW: u32 = 1 << 30;
const STREAM_WINDOW: u32 = 8 << 20;

/// No more bodies are framed while so much waits to be written.
const MOST_FRAMED: usize = 64 << 10;

/// What happens on a stream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Event<'a> {
    Field(&'a [u8], &'a [u8]),
    /// The fields of the headers or of the trailers have all come.
    FieldsEnd,
    Data(&'a [u8]),
    /// It is the stream's last.
    End(Ending),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The server has sent all of its reply.
    Complete,
    Reset(Reason),
    /// The stream is above the last one of this GOAWAY, so the server has done none of its work.
    AboveGoAway(Reason, String),
    /// The connection has ended, after this GOAWAY if there was one.
    Broken(Option<String>),
    /// The server broke the protocol in this way.
    Fault(&'static str),
}

/// The answer to an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    /// The stream goes on, and may send so many more messages.
    Send(u64),
    /// It has no further events, and is reset unless it has ended.
    Done,
}

/// A request's body: one message, so many times.
#[derive(Debug, Clone, Default)]
pub(crate) struct Body {
    pub message: Bytes,
    /// How many are left, and how many of those may be sent now.
    pub count: u64,
    pub allowed: u64,
}

struct Stream<T> {
    owner: T,
    body: Body,
    /// How much of the next message has been sent.
    offset: usize,
    window: i64,
    is_blocked: bool,
    /// The bytes that have come since its window was last opened.
    received: u32,
}

/// Stream ids are ours and in sequence, so one multiplication spreads them.
#[derive(Default)]
struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("an id is a u32");
    }

    fn write_u32(&mut self, id: u32) {
        self.0 = u64::from(id >> 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// One connection to a server. Each stream has a `T`, which gets its events.
pub(crate) struct Session<T> {
    streams: HashMap<u32, Stream<T>, BuildHasherDefault<IdHasher>>,
    next_id: u32,
    /// `None` until the server's SETTINGS have come, for which requests wait.
    most_streams: Option<usize>,
    window: i64,
    first_window: i64,
    /// The streams whose bodies wait for a window or for room, and whether either may have come.
    blocked: VecDeque<u32>,
    may_unblock: bool,
    encoder: Encoder,
    block: Vec<u8>,
    out: Vec<u8>,

    is_greeted: bool,
    /// The start of a frame.
    partial: Vec<u8>,
    /// The HEADERS that a CONTINUATION has to follow, with the block so far.
    unfinished: Option<(frame::Header, Vec<u8>)>,
    decoder: Decoder,
    received: u32,
    goaway: Option<(Reason, String)>,
    /// Why it has ended, once it has.
    end: Option<String>,
}

impl<T> Session<T> {
    /// Nothing is sent until it is [flushed](Self::flush).
    pub fn new() -> Self {
        // No push, the window of each stream, and the largest list of fields.
        let settings = [(2_u16, 0), (4, STREAM_WINDOW), (6, hpack::LARGEST_LIST as u32)];
        let settings =
            settings.map(|(key, value)| [&key.to_be_bytes()[..], &value.to_be_bytes()].concat());
        let mut out = PREFACE.to_vec();
        frame::put((frame::SETTINGS, 0), 0, &settings.concat(), &mut out);
        frame::put(
            (frame::WINDOW_UPDATE, 0),
            0,
            &(CONNECTION_WINDOW - FIRST_WINDOW).to_be_bytes(),
            &mut out,
        );
        Self {
            streams: HashMap::default(),
            next_id: 1,
            most_streams: None,
            window: FIRST_WINDOW.into(),
            first_window: FIRST_WINDOW.into(),
            blocked: VecDeque::new(),
            may_unblock: false,
            encoder: Encoder::new(),
            block: Vec::new(),
            out,
            is_greeted: false,
            partial: Vec::new(),
            unfinished: None,
            decoder: Decoder::new(),
            received: 0,
            goaway: None,
            end: None,
        }
    }

    /// Whether the server has shown that it speaks HTTP/2.
    #[inline]
    pub fn is_greeted(&self) -> bool {
        self.is_greeted
    }

    #[inline]
    pub fn capacity(&self) -> Capacity {
        if self.goaway.is_some() || self.end.is_some() || self.next_id > LARGEST_NUMBER {
            Capacity::Never
        } else if self.most_streams.is_some_and(|most| self.streams.len() < most) {
            Capacity::Now
        } else {
            Capacity::Later
        }
    }

    /// How a request ends that finds no [capacity](Self::capacity) for good.
    pub fn broken(&self) -> Ending {
        Ending::Broken(self.goaway.as_ref().map(|(_, text)| text.clone()))
    }

    /// Begins a request, for which there must be capacity, and gives its stream.
    #[inline]
    pub fn open<'a>(
        &mut self,
        fields: impl Iterator<Item = &'a Field>,
        body: Body,
        owner: T,
    ) -> u32 {
        let id = self.next_id;
        self.next_id += 2;
        self.block.clear();
        self.encoder.encode(fields, &mut self.block);
        let mut kind = (HEADERS, if body.count == 0 { END_STREAM } else { 0 });
        let mut parts = self.block.chunks(LARGEST_PAYLOAD).peekable();
        while let Some(part) = parts.next() {
            kind.1 |= if parts.peek().is_none() { END_HEADERS } else { 0 };
            frame::put(std::mem::replace(&mut kind, (CONTINUATION, 0)), id, part, &mut self.out);
        }
        let window = self.first_window;
        self.streams
            .insert(id, Stream { owner, body, offset: 0, window, is_blocked: false, received: 0 });
        self.send_body(id);
        id
    }

    /// Resets a stream, and gives its owner back unless it had ended.
    pub fn cancel(&mut self, id: u32) -> Option<T> {
        let stream = self.remove(id)?;
        frame::put(
            (frame::RST_STREAM, 0),
            id,
            &u32::from(Reason::CANCEL).to_be_bytes(),
            &mut self.out,
        );
        Some(stream.owner)
    }

    /// Forgets a stream. Ended ones can't pile up among the blocked, as the oldest there is alive.
    #[inline]
    fn remove(&mut self, id: u32) -> Option<Stream<T>> {
        let stream = self.streams.remove(&id)?;
        while self.blocked.pop_front_if(|id| !self.streams.contains_key(id)).is_some() {}
        Some(stream)
    }

    /// Frames as much of a body as may go.
    #[inline]
    fn send_body(&mut self, id: u32) {
        let Some(Stream { body, offset, window, is_blocked, .. }) = self.streams.get_mut(&id)
        else {
            return;
        };
        while body.allowed.min(body.count) > 0 {
            let room = self.window.min(*window).clamp(0, LARGEST_PAYLOAD as i64) as usize;
            if room == 0 || self.out.len() >= MOST_FRAMED {
                self.may_unblock |= room > 0;
                return self.blocked.extend((!std::mem::replace(is_blocked, true)).then_some(id));
            }
            let part = &body.message[*offset..body.message.len().min(*offset + room)];
            (self.window, *window) = (self.window - part.len() as i64, *window - part.len() as i64);
            *offset += part.len();
            if *offset == body.message.len() {
                (*offset, body.count, body.allowed) = (0, body.count - 1, body.allowed - 1);
            }
            frame::put(
                (DATA, if body.count == 0 { END_STREAM } else { 0 }),
                id,
                part,
                &mut self.out,
            );
        }
    }

    /// Writes what there is to send, as far as the sink has room. Once the connection has ended it
    /// says why, and has no streams left.
    #[inline]
    pub fn flush(&mut self, sink: &mut impl Sink) -> Result<(), String> {
        while !sink.is_full() && (self.may_unblock || !self.out.is_empty()) {
            if !self.out.is_empty() {
                sink.write(&self.out);
                self.out.clear();
            }
            if std::mem::take(&mut self.may_unblock) {
                self.unblock();
            }
        }
        match (&self.end, &self.goaway) {
            (Some(cause), _) => Err(cause.clone()),
            (None, Some((Reason::NO_ERROR, _))) if self.streams.is_empty() => Err(ENDED.to_owned()),
            (None, Some((_, text))) if self.streams.is_empty() => Err(text.clone()),
            _ => Ok(()),
        }
    }

    /// The oldest body goes first, and whole, as a server holds each until it has all of it.
    fn unblock(&mut self) {
        let mut waiting = std::mem::take(&mut self.blocked);
        while let Some(id) = waiting.pop_front_if(|_| !self.may_unblock && self.window > 0) {
            if let Some(stream) = self.streams.get_mut(&id) {
                stream.is_blocked = false;
                self.send_body(id);
            }
        }
        // Those that were tried are older than those that were not.
        self.blocked.drain(..).rev().for_each(|id| waiting.push_front(id));
        self.blocked = waiting;
    }

    /// The connection is gone, which ends its streams.
    pub fn hang_up(&mut self, on: &mut impl FnMut(&mut T, Event<'_>) -> Next) {
        self.end.get_or_insert_with(|| ENDED.to_owned());
        self.end_streams_above(0, &self.broken(), on);
    }

    #[cold]
    fn end_streams_above(
        &mut self,
        last: u32,
        ending: &Ending,
        on: &mut impl FnMut(&mut T, Event<'_>) -> Next,
    ) {
        let mut ended: Vec<_> = self.streams.extract_if(|&id, _| id > last).collect();
        ended.sort_unstable_by_key(|&(id, _)| id);
        for (_, mut stream) in ended {
            on(&mut stream.owner, Event::End(ending.clone()));
        }
    }
}

const ENDED: &str = "the server ended the connection";
