//! One core of echo's load generator.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, OnceLock};

use ringlab_engine::{Address, Context, Datagram, Nanos, Phase, SocketId, StreamId, Worker};

use super::pattern::Pattern;
use super::tcp::Streams;
use crate::load::{Load, MOST_PER_TURN, Verdict};

pub(super) type Cx = Context<Infallible>;

/// What both protocols work with.
pub(super) struct Desk {
    pub load: Load,
    pub pattern: Pattern,
}

impl Desk {
    /// The trial goes on, so that its figures show how much was wrong.
    #[cold]
    pub fn mismatch(&mut self, how: &str) {
        self.load.accounts.mismatched += 1;
        self.load.accounts.fatal.get_or_insert_with(|| {
            format!("a reply was a mismatch: {how}; check that the server is a plain echo")
        });
    }
}

pub(super) enum Transport {
    Tcp(Box<Streams>),
    /// The socket of each connection.
    Udp(Vec<SocketId>),
}

/// The worker of echo's load generator.
pub struct Generator {
    pub(super) desk: Desk,
    pub(super) transport: Transport,
    /// Why the server can't be reached, once any core has found that. There is then no use waiting.
    pub(super) unreachable: Arc<OnceLock<io::Error>>,
    pub(super) has_had_reply: bool,
    pub(super) dropped: u64,
    pub(super) drained: bool,
}

impl Generator {
    /// Sends what is due, and says whether it could have sent more.
    #[inline]
    fn issue(&mut self, now: Nanos, cx: &mut Cx) -> bool {
        let desk = &mut self.desk;
        for _ in 0..MOST_PER_TURN {
            if matches!(self.transport, Transport::Udp(_)) && !cx.can_send() {
                return false;
            }
            let Some((id, connection)) = desk.load.issue(now, cx) else { break };
            match &mut self.transport {
                Transport::Tcp(streams) => streams.send(id, connection, desk, cx),
                Transport::Udp(sockets) => {
                    let request = cx.send(sockets[connection], &Address::PEER, desk.pattern.size);
                    let request = request.expect("there is room");
                    desk.pattern.show(id, 0, |name, rest| {
                        request[..name.len()].copy_from_slice(name);
                        request[name.len()..].copy_from_slice(rest);
                    });
                }
            }
        }
        true
    }

    fn on_lost(&mut self, stream: StreamId, error: Option<&io::Error>, cx: &mut Cx) {
        if let Transport::Tcp(streams) = &mut self.transport {
            streams.on_lost(stream, error, &mut self.desk, cx);
        }
    }
}

impl Worker for Generator {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        if phase == Phase::Warmup {
            self.desk.load.start(cx);
        }
    }

    #[inline]
    fn on_datagram(
        &mut self,
        Datagram { socket, bytes, truncated, .. }: Datagram<'_>,
        cx: &mut Cx,
    ) {
        let (now, desk) = (cx.now(), &mut self.desk);
        self.has_had_reply = true;
        let id = desk.pattern.id_in(bytes).unwrap_or_default();
        let is_whole = !truncated && bytes.len() == desk.pattern.size;
        let matches = is_whole && desk.pattern.matches(id, 0, bytes);
        let is_right = if let Some(connection) = desk.load.connection_of(id) {
            let is_right = matches && connection == socket.index();
            desk.load.end(id, if is_right { Verdict::Good } else { Verdict::Failed }, now, cx);
            is_right
        } else {
            // Its request has expired, or has been answered before.
            let is_late = matches && desk.load.was_issued(id);
            desk.load.accounts.late_replies += u64::from(is_late);
            is_late
        };
        if !is_right {
            desk.mismatch(if is_whole {
                "other bytes came back than were sent"
            } else {
                "it had another size than its request"
            });
        }
        self.issue(now, cx);
    }

    fn on_dropped(&mut self, _: SocketId, count: u64, _: &mut Cx) {
        self.dropped += count;
    }

    /// The error names no request, so those that it concerns time out.
    fn on_send_error(&mut self, _: SocketId, error: io::Error, cx: &mut Cx) {
        if self.has_had_reply {
            self.desk.load.accounts.trouble.get_or_insert_with(|| error.to_string());
        } else {
            self.unreachable.get_or_init(|| error);
            cx.close_window();
        }
    }

    #[inline]
    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        let now = cx.now();
        if let Transport::Tcp(streams) = &mut self.transport {
            streams.on_data(stream, bytes, now, &mut self.desk, cx);
        }
        self.issue(now, cx);
        bytes.len()
    }

    fn on_writable(&mut self, stream: StreamId, cx: &mut Cx) {
        if let Transport::Tcp(streams) = &mut self.transport {
            streams.on_writable(stream, &self.desk, cx);
        }
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        self.on_lost(stream, None, cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, error: io::Error, cx: &mut Cx) {
        self.on_lost(stream, Some(&error), cx);
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let (now, desk) = (cx.now(), &mut self.desk);
        while let Some((id, connection)) = desk.load.expire(now, cx) {
            if let Transport::Tcp(streams) = &mut self.transport {
                streams.on_expired(id, connection, now, desk, cx);
            }
        }
        let retry = match &mut self.transport {
            Transport::Tcp(streams) => streams.reconnect(now, desk, cx),
            Transport::Udp(_) => None,
        };
        let can_send = self.issue(now, cx);
        self.drained = self.desk.load.is_drained(now, cx);
        self.desk.load.deadline(can_send, now, cx).into_iter().chain(retry).min()
    }

    fn is_drained(&self) -> bool {
        self.drained || self.unreachable.get().is_some()
    }
}
