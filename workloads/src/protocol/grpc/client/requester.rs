//! One core's calls: starting them, and reading how they ended.

use std::cmp::Reverse;
use std::task::Waker;

use h2::Reason;
use http::HeaderValue;
use ringlab_engine::Nanos;

use super::streaming::{MessageTimes, Progress};
use super::{CallEnd, CallStats, ClientSession, Reply, Source, Template};
use crate::connection::{
    Capacity, ClientIo, Loss, ProtocolError, Request, RequestId, RequestResult, Requester,
};
use crate::protocol::grpc::wire::{Code, Wakeups, timeout};

const MILLISECOND: Nanos = 1_000_000;

/// What is kept at a request's [slot](RequestId::slot).
struct Slot {
    waker: Waker,
    /// While the call is in flight.
    call: Option<(Request, Reply)>,
    /// If that streams.
    progress: Option<Progress>,
}

/// One connection of the generator.
pub struct Connection {
    session: ClientSession,
    /// The calls that started on it, less those that a GOAWAY gave back.
    taken: u64,
    /// Calls that a GOAWAY has just given back.
    returned: Vec<(Request, CallEnd)>,
}

/// One core of a gRPC load generator.
pub struct GrpcRequester {
    pub(super) stats: CallStats,
    pub(super) times: MessageTimes,
    largest_reply: usize,
    /// They are called in turn.
    templates: Vec<Template>,
    /// The last `grpc-timeout` that went out, and its time.
    last_timeout: Option<(Nanos, HeaderValue)>,
    slots: Vec<Slot>,
    wakeups: Wakeups,
    woken: Vec<usize>,
}

impl GrpcRequester {
    pub(super) fn new(templates: Vec<Template>, stats: CallStats, largest_reply: usize) -> Self {
        let (slots, wakeups, woken) = Default::default();
        Self {
            stats,
            times: MessageTimes::new(),
            largest_reply,
            templates,
            last_timeout: None,
            slots,
            wakeups,
            woken,
        }
    }

    #[inline]
    fn template(&self, id: RequestId) -> &Template {
        &self.templates[id.serial() as usize % self.templates.len()]
    }

    /// Rounded up to a millisecond, so that most calls have one value and HPACK sends it as a byte.
    #[inline]
    fn timeout_header(&mut self, time_left: Nanos) -> HeaderValue {
        let left = time_left.max(1).next_multiple_of(MILLISECOND).min(self.stats.timeout);
        self.last_timeout.take_if(|(last, _)| *last != left);
        self.last_timeout.get_or_insert_with(|| (left, timeout::to_header(left))).1.clone()
    }

    /// Reads the replies that have news. `h2` wakes only those of the connection that it has just
    /// polled or dropped.
    #[inline]
    fn collect(&mut self, connection: &mut Connection, io: &mut impl ClientIo) {
        let mut woken = std::mem::take(&mut self.woken);
        self.wakeups.take(&mut woken);
        for &slot in &woken {
            self.read(slot, connection, io);
        }
        self.woken = woken;
        if !connection.returned.is_empty() {
            self.resend(connection, io);
        }
    }

    /// Sends the calls above a GOAWAY again, as gRPC's clients do. One that a connection with no
    /// other use gives back, and not for the first time, is refused: the server takes no calls.
    #[cold]
    fn resend(&mut self, connection: &mut Connection, io: &mut impl ClientIo) {
        connection.returned.sort_unstable_by_key(|(request, _)| Reverse(request.id.serial()));
        for (request, end) in connection.returned.drain(..) {
            if connection.taken == 0 && request.is_resent {
                self.end(request.id, end, io);
            } else {
                io.resend(request.id);
            }
        }
    }

    #[inline]
    fn read(&mut self, slot: usize, connection: &mut Connection, io: &mut impl ClientIo) {
        let Slot { waker, call, progress } = &mut self.slots[slot];
        let Some((request, reply)) = call else { return };
        let end = match progress {
            None => reply.read(waker),
            Some(progress) => {
                let message =
                    &self.templates[request.id.serial() as usize % self.templates.len()].body;
                progress.send(&mut reply.request, message);
                reply.read_stream(
                    waker,
                    Some(&mut |stream| {
                        let goes_on = progress.receive(&mut self.times, io);
                        progress.send(stream, message);
                        goes_on
                    }),
                )
            }
        };
        let (request, Some(mut end)) = (*request, end) else { return };
        *call = None;
        if let Some(finding) =
            progress.filter(|_| end.code == Code::Ok).and_then(|own| own.shortfall())
        {
            end = CallEnd::local(Code::OutOfRange, finding);
        }
        match &mut end.source {
            Source::AboveGoAway(reason, goaway) => {
                if *reason != Reason::NO_ERROR {
                    io.note_error(|| goaway.clone());
                }
                connection.taken -= 1;
                return connection.returned.push((request, end));
            }
            Source::Broken(goaway) => goaway.clone_from(&connection.session.goaway),
            _ => {}
        }
        self.end(request.id, end, io);
    }

    #[inline]
    fn end(&mut self, id: RequestId, mut end: CallEnd, io: &mut impl ClientIo) {
        let expected = &self.template(id).expected;
        if end.code == Code::Ok && expected.is_some() && *expected != end.message {
            let finding = "its message was not the one for its request";
            io.mismatch(finding);
            end = CallEnd::local(Code::Internal, finding);
        }
        let result = self.stats.judge(&end);
        if let Some(latency) = io.end(id, result) {
            self.stats.enter(&end, result, latency);
            if result == RequestResult::Failed {
                io.note_error(|| describe(&end));
            }
        }
    }
}

impl Requester for GrpcRequester {
    type Connection = Connection;

    fn connect(&mut self) -> Connection {
        Connection { session: ClientSession::new(), taken: 0, returned: Vec::new() }
    }

    #[inline]
    fn capacity(&mut self, connection: &mut Connection, in_flight: usize) -> Capacity {
        connection.session.capacity(in_flight)
    }

    #[inline]
    fn start(&mut self, connection: &mut Connection, request: Request, io: &mut impl ClientIo) {
        let slot = request.id.slot();
        while self.slots.len() <= slot {
            self.slots.push(Slot {
                waker: self.wakeups.waker(self.slots.len()),
                call: None,
                progress: None,
            });
        }
        connection.taken += 1;
        let timeout = self.timeout_header(request.time_left);
        let template = self.template(request.id);
        let (head, session) = (template.head(Some(timeout)), &mut connection.session);
        let progress = template.streaming.map(|streaming| {
            let deadline = io.now() + request.time_left;
            Progress::new(streaming, [deadline.saturating_sub(self.stats.timeout), deadline], io)
        });
        match if progress.is_some() {
            session.open(head)
        } else {
            session.send(head, template.body.clone())
        } {
            Ok(sent) => {
                self.slots[slot].call = Some((request, Reply::new(sent).up_to(self.largest_reply)));
                self.slots[slot].progress = progress;
                self.read(slot, connection, io);
            }
            Err(error) => self.end(request.id, CallEnd::of_error(&error), io),
        }
    }

    #[inline]
    fn on_data(
        &mut self,
        connection: &mut Connection,
        bytes: &[u8],
        io: &mut impl ClientIo,
    ) -> Result<usize, ProtocolError> {
        let taken = connection.session.feed(bytes).map_err(|sign| {
            self.stats.handshake_error = Some(sign.clone());
            if self.stats.is_greeted {
                ProtocolError::Closed(sign)
            } else {
                ProtocolError::WrongProtocol(format!("a connection was not HTTP/2: {sign}"))
            }
        })?;
        self.stats.is_greeted |= connection.session.is_greeted();
        self.flush(connection, io).map(|()| taken)
    }

    #[inline]
    fn flush(
        &mut self,
        connection: &mut Connection,
        io: &mut impl ClientIo,
    ) -> Result<(), ProtocolError> {
        connection.session.drive(io).map_err(ProtocolError::Closed)?;
        self.collect(connection, io);
        if self.templates.first().is_some_and(|own| own.streaming.is_some()) {
            // Reading has sent the next messages, and opened windows.
            connection.session.drive(io).map_err(ProtocolError::Closed)?;
            self.collect(connection, io);
        }
        Ok(())
    }

    fn cancel(&mut self, _: &mut Connection, id: RequestId) -> bool {
        if let Some((_, reply)) = self.slots[id.slot()].call.take() {
            reply.cancel();
            if let Some(progress) = &self.slots[id.slot()].progress {
                progress.time_out(&mut self.times);
            }
        }
        true
    }

    /// Its calls fail, unless their replies had come.
    fn on_lost(&mut self, mut connection: Connection, loss: Loss<'_>, io: &mut impl ClientIo) {
        if !connection.session.is_greeted() {
            self.stats.handshake_error.get_or_insert_with(|| loss.cause.to_owned());
        }
        connection.session.hang_up();
        self.collect(&mut connection, io);
    }

    fn on_unanswered(&mut self, latency: Nanos) {
        self.stats.enter_unanswered(latency);
    }
}

#[cold]
fn describe(end: &CallEnd) -> String {
    match (end.code, &end.source) {
        (Code::Unavailable | Code::ResourceExhausted, Source::Status(_) | Source::Http(_)) => {
            format!("{end}; if that is how the server refuses, add it to --rejected-status")
        }
        _ => end.to_string(),
    }
}
