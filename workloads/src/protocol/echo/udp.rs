//! Echo's load generator over UDP, where each reply names its request.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, OnceLock};

use ringlab_engine::{Address, Datagram, Nanos, Phase, SocketId, Worker};

use super::pattern::{HEADER_SIZE, OTHER_BYTES, Pattern};
use crate::client::pipelines::Cx;
use crate::client::{Load, MOST_PER_TURN, RequestId, Verdict};

pub struct Datagrams {
    pub(super) load: Load,
    pub(super) pattern: Pattern,
    /// The socket of each connection.
    pub(super) sockets: Vec<SocketId>,
    /// Why the server can't be reached, once any core has found that. There is then no use waiting.
    pub(super) unreachable: Arc<OnceLock<io::Error>>,
    pub(super) has_had_reply: bool,
    pub(super) dropped: u64,
    /// Replies to an earlier trial, which had one of these ports.
    pub(super) stale: u64,
}

impl Datagrams {
    /// Sends what is due, and says whether it could have sent more.
    #[inline]
    fn issue(&mut self, now: Nanos, cx: &mut Cx) -> bool {
        for _ in 0..MOST_PER_TURN {
            if !cx.can_send() {
                return false;
            }
            let Some((id, connection, _)) = self.load.issue(now, cx) else { break };
            let request = cx.send(self.sockets[connection], &Address::PEER, self.pattern.size);
            let request = request.expect("there is room");
            self.pattern.show(id, 0, |name, rest| {
                request[..name.len()].copy_from_slice(name);
                request[name.len()..].copy_from_slice(rest);
            });
        }
        true
    }

    /// Whether an id is that of a request under way, but for one byte. A stale one is random.
    #[cold]
    fn is_one_byte_off(&self, id: RequestId) -> bool {
        let flips = (0..8).flat_map(|byte| (1..=255_u64).map(move |bits| bits << (8 * byte)));
        flips.map(|flip| RequestId(id.0 ^ flip)).any(|near| self.load.connection_of(near).is_some())
    }
}

impl Worker for Datagrams {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        if phase == Phase::Warmup {
            self.load.start(cx);
        }
    }

    #[inline]
    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Cx) {
        let (Datagram { socket, bytes, truncated, .. }, now) = (datagram, cx.now());
        self.has_had_reply = true;
        let id = self.pattern.id_in(bytes).unwrap_or_default();
        let is_whole = !truncated && bytes.len() == self.pattern.size;
        let matches = is_whole && self.pattern.matches(id, 0, bytes);
        let is_right = if let Some(connection) = self.load.connection_of(id) {
            let is_right = matches && connection == socket.index();
            self.load.end(id, if is_right { Verdict::Good } else { Verdict::Failed }, now, cx);
            is_right
        } else if self.load.was_issued(id) {
            // Its request has expired, or has been answered before.
            self.load.accounts.late_replies += u64::from(matches);
            matches
        } else {
            let is_garbled = bytes.len() < HEADER_SIZE && self.is_one_byte_off(id);
            let is_stale = self.pattern.is_foreign(bytes) && !is_garbled;
            self.stale += u64::from(is_stale);
            is_stale
        };
        if !is_right {
            self.load.accounts.mismatch(if is_whole {
                OTHER_BYTES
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
            self.load.accounts.trouble.get_or_insert_with(|| error.to_string());
        } else {
            self.unreachable.get_or_init(|| error);
            cx.close_window();
        }
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let now = cx.now();
        while self.load.expire(now, cx).is_some() {}
        let can_send = self.issue(now, cx);
        self.load.end_turn(can_send, now, cx)
    }

    fn is_drained(&self) -> bool {
        self.load.is_drained() || self.unreachable.get().is_some()
    }
}
