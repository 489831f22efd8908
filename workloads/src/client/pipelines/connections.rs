//! Which requests are on which connection, how far each has got, and replacing connections.

use std::collections::VecDeque;
use std::io;

use ringlab_engine::{Address, Nanos, StreamId};

use super::{Cx, Messages};
use crate::client::{Load, MOST_PER_TURN, RequestId, Verdict};

/// How long a connection that never worked waits for its next try.
pub(crate) const RETRY: Nanos = 10_000_000;

#[derive(Default)]
struct Connection {
    /// `None` between two connections.
    stream: Option<StreamId>,
    /// Its requests form a list. These are its ends, and the first that is not begun.
    oldest: Option<RequestId>,
    newest: Option<RequestId>,
    unwritten: Option<RequestId>,
    /// A request that is written in part, and how far. It is finished even if it expires.
    writing: Option<(RequestId, usize)>,
    /// How much of the oldest request's reply has come.
    replied: usize,
    /// The bytes that are written and have not come back, and those of them whose requests expired.
    awaited: u64,
    unwanted: u64,
    has_worked: bool,
}

/// The worker of a generator whose messages are `M`.
pub struct Pipelines<M> {
    pub(crate) load: Load,
    pub(crate) messages: M,
    server: Address,
    connections: Vec<Connection>,
    /// The connection of each stream.
    owners: Vec<u32>,
    /// At each request's place, the one after it on its connection. Zeros take no memory.
    next: Vec<u64>,
    /// Connections to replace at once, and those to try again at a time.
    vacant: VecDeque<usize>,
    retries: VecDeque<(Nanos, usize)>,
    late_bytes: u64,
}

impl<M: Messages> Pipelines<M> {
    pub(super) fn new(
        load: Load,
        messages: M,
        server: Address,
        streams: Vec<StreamId>,
        most_streams: usize,
    ) -> Self {
        let mut owners = vec![0; most_streams];
        for (connection, stream) in streams.iter().enumerate() {
            owners[stream.index()] = connection as u32;
        }
        let connection = |stream| Connection { stream: Some(stream), ..Connection::default() };
        Self {
            server,
            vacant: VecDeque::with_capacity(streams.len()),
            retries: VecDeque::with_capacity(streams.len()),
            connections: streams.into_iter().map(connection).collect(),
            owners,
            next: vec![0; load.places()],
            load,
            messages,
            late_bytes: 0,
        }
    }

    #[inline]
    fn after(&self, id: RequestId) -> Option<RequestId> {
        Some(self.next[id.place()]).filter(|&next| next != 0).map(RequestId)
    }

    #[inline]
    fn connection_of(&self, stream: StreamId) -> usize {
        self.owners[stream.index()] as usize
    }

    /// Sends what is due.
    #[inline]
    pub(super) fn issue(&mut self, now: Nanos, cx: &mut Cx) {
        for _ in 0..MOST_PER_TURN {
            let Some((id, index, _)) = self.load.issue(now, cx) else { break };
            self.send(id, index, cx);
        }
    }

    #[inline]
    fn send(&mut self, id: RequestId, index: usize, cx: &mut Cx) {
        let connection = &mut self.connections[index];
        self.next[id.place()] = 0;
        match connection.newest.replace(id) {
            Some(newest) => self.next[newest.place()] = id.0,
            None => connection.oldest = Some(id),
        }
        connection.unwritten.get_or_insert(id);
        self.write(index, cx);
    }

    /// Goes on with the requests that didn't fit, but for those that have expired since.
    pub(super) fn resume(&mut self, stream: StreamId, cx: &mut Cx) {
        let index = self.connection_of(stream);
        self.expire(cx.now(), cx);
        if self.connections[index].stream == Some(stream) {
            self.write(index, cx);
        }
    }

    #[inline]
    fn write(&mut self, index: usize, cx: &mut Cx) {
        let stream = self.connections[index].stream.expect("only an open connection gets requests");
        loop {
            let (id, offset) = if let Some(begun) = self.connections[index].writing.take() {
                begun
            } else {
                let Some(id) = self.connections[index].unwritten else { return };
                self.connections[index].unwritten = self.after(id);
                (id, 0)
            };
            let written = self.messages.write(id, offset, stream, cx);
            self.connections[index].awaited += written as u64;
            if offset + written < self.messages.size() {
                self.connections[index].writing = Some((id, offset + written));
                return;
            }
        }
    }

    /// Takes the oldest request off its connection's list.
    #[inline]
    fn shift(&mut self, index: usize, id: RequestId) {
        let (next, connection) = (self.after(id), &mut self.connections[index]);
        (connection.oldest, connection.replied) = (next, 0);
        connection.newest = connection.newest.filter(|_| next.is_some());
        if connection.unwritten == Some(id) {
            connection.unwritten = next;
        }
    }

    #[inline]
    pub(super) fn receive(&mut self, stream: StreamId, mut bytes: &[u8], cx: &mut Cx) {
        let (index, size) = (self.connection_of(stream), self.messages.size());
        let connection = &mut self.connections[index];
        // Checked first, so that the beginning of a reply that is too long doesn't count as good.
        let Some(awaited) = connection.awaited.checked_sub(bytes.len() as u64) else {
            self.load.accounts.mismatch("more bytes came back than were sent");
            return self.lose(index, Verdict::Failed, cx);
        };
        let late = connection.unwanted.min(bytes.len() as u64);
        (connection.awaited, connection.unwanted) = (awaited, connection.unwanted - late);
        if late > 0 {
            bytes = &bytes[late as usize..];
            self.late_bytes += late;
            self.load.accounts.late_replies = self.late_bytes / size as u64;
        }
        while !bytes.is_empty() {
            let connection = &mut self.connections[index];
            let id = connection.oldest.expect("bytes are awaited only for requests");
            let reply;
            (reply, bytes) = bytes.split_at(bytes.len().min(size - connection.replied));
            if let Err(how) = self.messages.read(index, id, connection.replied, reply, cx) {
                self.load.accounts.mismatch(&how);
                return self.lose(index, Verdict::Failed, cx);
            }
            connection.replied += reply.len();
            if connection.replied == size {
                connection.has_worked = true;
                self.shift(index, id);
                let now = cx.now();
                self.load.end(id, Verdict::Good, now, cx);
                if !self.load.is_open_loop() {
                    self.issue(now, cx);
                }
            }
        }
        // A closed loop's other requests have gone out above.
        if self.replace_if_spent(index, cx) || self.load.is_open_loop() {
            self.issue(cx.now(), cx);
        }
    }

    /// Their connections stay, as the replies that follow may yet be on time.
    #[inline]
    pub(super) fn expire(&mut self, now: Nanos, cx: &mut Cx) {
        while let Some((id, index)) = self.load.expire(now, cx) {
            let connection = &mut self.connections[index];
            if connection.unwritten != Some(id) {
                connection.unwanted += (self.messages.size() - connection.replied) as u64;
            }
            self.shift(index, id);
            self.replace_if_spent(index, cx);
        }
    }

    /// Says whether it did.
    #[inline]
    fn replace_if_spent(&mut self, index: usize, cx: &mut Cx) -> bool {
        let is_spent = self.load.is_spent(index);
        if is_spent {
            let connection = std::mem::take(&mut self.connections[index]);
            let stream = connection.stream.expect("only an open connection has requests");
            // One that still has output could wait for ever to be closed.
            if self.load.settings.closes_with_reset || connection.awaited > 0 {
                cx.reset(stream);
            } else {
                cx.close(stream);
            }
            self.vacant.push_back(index);
            self.reconnect(cx.now(), cx);
        }
        is_spent
    }

    /// The server has closed a connection, or it has broken.
    pub(super) fn note_loss(&mut self, stream: StreamId, error: Option<&io::Error>, cx: &mut Cx) {
        let index = self.connection_of(stream);
        if self.connections[index].oldest.is_some() {
            let cause = || match error {
                None => "the server closed a connection".to_owned(),
                Some(error) if error.kind() == io::ErrorKind::AddrNotAvailable => format!(
                    "{error}, as the generator's ports have run out; use --close reset, or towards \
                     another host set net.ipv4.tcp_tw_reuse to 1"
                ),
                Some(error) => error.to_string(),
            };
            self.load.accounts.trouble.get_or_insert_with(cause);
        }
        let is_refusal =
            error.is_some_and(|error| error.kind() == io::ErrorKind::ConnectionRefused);
        self.lose(index, if is_refusal { Verdict::Rejected } else { Verdict::Failed }, cx);
    }

    #[cold]
    fn lose(&mut self, index: usize, verdict: Verdict, cx: &mut Cx) {
        let now = cx.now();
        self.load.close(index);
        while let Some(id) = self.connections[index].oldest {
            self.shift(index, id);
            self.load.end(id, verdict, now, cx);
        }
        let connection = std::mem::take(&mut self.connections[index]);
        cx.reset(connection.stream.expect("only an open connection has events"));
        if connection.has_worked {
            self.vacant.push_back(index);
        } else {
            self.retries.push_back((now + RETRY, index));
        }
    }

    /// Opens the connections that are missing, and says when to do so again.
    #[inline]
    pub(super) fn reconnect(&mut self, now: Nanos, cx: &mut Cx) -> Option<Nanos> {
        while let Some(&(_, index)) = self.retries.front().filter(|&&(due, _)| due <= now) {
            self.retries.pop_front();
            self.vacant.push_back(index);
        }
        while let Some(&index) = self.vacant.front().filter(|_| self.load.has_more(now, cx)) {
            let Some(stream) = cx.connect(&self.server) else { break };
            self.vacant.pop_front();
            (self.connections[index].stream, self.owners[stream.index()]) =
                (Some(stream), index as u32);
            self.load.open(index);
        }
        self.retries.front().map(|&(due, _)| due)
    }
}
