//! One client's connection: its preface, HTTP/2, and a close that loses nothing.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use h2::server::{Builder, SendResponse};
use h2::{Ping, PingPong, Reason, RecvStream};
use ringlab_engine::{Context, Nanos, StreamId};

use super::control::Mail;
use super::memory::Account;
use super::reply::Payload;
use crate::protocol::grpc::wire::{Pipe, Transport};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const NOT_HTTP2: &str = "This port speaks gRPC and HTTP/2, without TLS and without an upgrade. \
                         Try grpcurl -plaintext, or curl --http2-prior-knowledge.\n";

const MOST_STREAMS: u32 = 4096;

const SECOND: Nanos = 1_000_000_000;
const PREFACE_TIMEOUT: Nanos = 10 * SECOND;
/// A client that is silent for this long gets a ping, and after as long again a reset.
const SILENCE: Nanos = 60 * SECOND;
/// How long a client has to answer a GOAWAY, and to close its side after ours.
pub(super) const LINGER: Nanos = SECOND / 2;
/// How often a connection that is on its way out is looked at.
const CLOSING_TICK: Nanos = SECOND / 100;
/// What a client's kernel takes without being read. More may still wait in ours, where the client's
/// next frame would destroy it after a close. So a client that got more has to close first.
const SURELY_DELIVERED: u64 = 32 << 10;

pub(super) type Arrival = (http::Request<RecvStream>, SendResponse<Payload>);

struct Session {
    h2: h2::server::Connection<Transport, Payload>,
    pings: Option<PingPong>,
}

enum Stage {
    /// With how much of the preface has come. `h2` would speak before it had seen any.
    Greeting(usize, Transport),
    Open(Box<Session>),
    /// Input is read and dropped, as closing over unread bytes would destroy the last replies.
    Closing {
        since: Nanos,
    },
}

pub(super) struct Connection {
    pub stream: StreamId,
    pub account: Arc<Account>,
    pipe: Pipe,
    stage: Stage,
    /// When the client last sent or took bytes.
    heard_at: Nanos,
    told_to_go_at: Option<Nanos>,
    is_paused: bool,
    has_input_ended: bool,
}

impl Connection {
    pub fn new(stream: StreamId, account: Arc<Account>, now: Nanos) -> Self {
        let (pipe, transport) = Pipe::new();
        Self {
            stream,
            account,
            pipe,
            stage: Stage::Greeting(0, transport),
            heard_at: now,
            told_to_go_at: None,
            is_paused: false,
            has_input_ended: false,
        }
    }

    /// Says how many bytes it took. A client that doesn't read its replies is not read either.
    #[inline]
    pub fn receive(&mut self, bytes: &[u8], now: Nanos, cx: &mut Context<Mail>) -> usize {
        match &mut self.stage {
            Stage::Open(_) if !self.pipe.is_flushed() => {
                self.is_paused = true;
                0
            }
            Stage::Open(_) => {
                self.heard_at = now;
                self.pipe.feed(bytes)
            }
            Stage::Greeting(seen, _) => {
                let len = bytes.len().min(PREFACE.len() - *seen);
                if !PREFACE[*seen..].starts_with(&bytes[..len]) {
                    self.stage = Stage::Closing { since: now };
                    cx.write(self.stream, not_http2().as_bytes());
                    return bytes.len();
                }
                *seen += len;
                let (is_whole, taken) = (*seen == PREFACE.len(), self.pipe.feed(bytes));
                if is_whole {
                    self.open(now);
                }
                taken
            }
            Stage::Closing { .. } => bytes.len(),
        }
    }

    #[cold]
    fn open(&mut self, now: Nanos) {
        let closing = Stage::Closing { since: now };
        let Stage::Greeting(_, transport) = std::mem::replace(&mut self.stage, closing) else {
            return;
        };
        let mut handshake = Builder::new()
            .max_concurrent_streams(MOST_STREAMS)
            .max_header_list_size(16 << 10)
            .initial_window_size(1 << 20)
            .initial_connection_window_size(4 << 20)
            // `h2` would take an overloaded client for an attack. These guards bound what it holds
            // unread, which the pipe does here: all that it reads is taken in the same turn.
            .max_pending_accept_reset_streams(usize::MAX)
            .max_local_error_reset_streams(None)
            .data_frame_budget(usize::MAX / 2)
            .handshake(transport);
        if let Poll::Ready(Ok(mut h2)) = Pin::new(&mut handshake).poll(&mut unwoken()) {
            if self.told_to_go_at.is_some() {
                h2.graceful_shutdown();
            }
            self.stage = Stage::Open(Box::new(Session { pings: h2.ping_pong(), h2 }));
        }
    }

    pub fn note_progress(&mut self, now: Nanos) {
        self.heard_at = now;
    }

    /// Dropping `h2`'s connection wakes its calls, which find themselves cancelled.
    pub fn end_input(&mut self, now: Nanos) {
        self.has_input_ended = true;
        self.stage = Stage::Closing { since: now };
    }

    pub fn go_away(&mut self, now: Nanos) {
        self.told_to_go_at = Some(now);
        if let Stage::Open(session) = &mut self.stage {
            session.h2.graceful_shutdown();
        }
    }

    /// Lets `h2` read and write, and collects the new calls.
    #[inline]
    pub fn poll(&mut self, arrivals: &mut VecDeque<Arrival>, now: Nanos) {
        while let Stage::Open(session) = &mut self.stage {
            match session.h2.poll_accept(&mut unwoken()) {
                Poll::Pending => break,
                Poll::Ready(Some(Ok(arrival))) => arrivals.push_back(arrival),
                // If the client was at fault, `h2` has told it so in a GOAWAY.
                Poll::Ready(None | Some(Err(_))) => self.stage = Stage::Closing { since: now },
            }
        }
    }

    /// Hands the output to the reactor, and says whether another poll would make more.
    #[inline]
    pub fn flush(&mut self, cx: &mut Context<Mail>) -> bool {
        let has_more = self.pipe.flush(self.stream, cx);
        if (self.is_paused || self.is_closing()) && self.pipe.is_flushed() {
            self.is_paused = false;
            cx.resume(self.stream);
            if self.is_closing() {
                cx.shut_down(self.stream);
            }
        }
        has_more
    }

    #[inline]
    pub fn is_closing(&self) -> bool {
        matches!(self.stage, Stage::Closing { .. })
    }

    /// Does what the time calls for, and says when to do so again, unless it has closed the stream.
    /// A poll has to follow.
    pub fn check(&mut self, now: Nanos, cx: &mut Context<Mail>) -> Option<Nanos> {
        let is_overdue = self.told_to_go_at.is_some_and(|told| now >= told + LINGER);
        let next = match &mut self.stage {
            Stage::Greeting(..) if is_overdue || now >= self.heard_at + PREFACE_TIMEOUT => {
                cx.close(self.stream);
                return None;
            }
            Stage::Greeting(..) => self.heard_at + PREFACE_TIMEOUT,
            _ if now >= self.heard_at + 2 * SILENCE => {
                cx.reset(self.stream);
                return None;
            }
            Stage::Open(session) if is_overdue && !session.h2.has_streams() => {
                session.h2.abrupt_shutdown(Reason::NO_ERROR);
                now + CLOSING_TICK
            }
            Stage::Open(session) if now >= self.heard_at + SILENCE => {
                session.ping();
                (now + SILENCE / 4).min(self.heard_at + 2 * SILENCE)
            }
            Stage::Open(_) => self.heard_at + SILENCE,
            Stage::Closing { since } => {
                if !self.pipe.is_flushed() || cx.has_output(self.stream) {
                    *since = now;
                    now + CLOSING_TICK
                } else if !self.has_input_ended && self.pipe.written() > SURELY_DELIVERED {
                    self.heard_at + 2 * SILENCE
                } else if !self.has_input_ended && now < *since + LINGER {
                    *since + LINGER
                } else {
                    cx.close(self.stream);
                    return None;
                }
            }
        };
        Some(if self.told_to_go_at.is_some() { now + CLOSING_TICK } else { next })
    }
}

impl Session {
    /// Any answer counts as hearing from the client, so the pong itself is of no interest.
    fn ping(&mut self) {
        if let Some(pings) = &mut self.pings {
            drop(pings.poll_pong(&mut unwoken()));
            // This fails only while the last ping is unanswered, which then does as well.
            drop(pings.send_ping(Ping::opaque()));
        }
    }
}

/// A connection is polled after everything that could give it work.
#[inline]
fn unwoken() -> task::Context<'static> {
    task::Context::from_waker(Waker::noop())
}

fn not_http2() -> String {
    format!(
        "HTTP/1.1 505 HTTP Version Not Supported\r\ncontent-type: text/plain\r\n\
         content-length: {}\r\nconnection: close\r\n\r\n{NOT_HTTP2}",
        NOT_HTTP2.len()
    )
}
