//! One core's calls: starting them, and reading how they ended.

use std::cmp::Reverse;

use h2::Reason;
use ringlab_engine::Nanos;

use super::streaming::{MessageTimes, Progress};
use super::{CallEnd, CallStats, Reply, Source, Template};
use crate::connection::{
    Capacity, ClientIo, Loss, ProtocolError, Request, RequestId, RequestResult, Requester,
};
use crate::protocol::grpc::http2::{Event, Field, Indexing, Next, Session};
use crate::protocol::grpc::wire::{Code, header, timeout};

const MILLISECOND: Nanos = 1_000_000;

/// A call in flight. It is kept at its request's [slot](RequestId::slot).
struct Call {
    request: Request,
    stream: u32,
    reply: Reply,
    /// If it streams.
    progress: Option<Progress>,
}

/// One connection of the generator.
pub struct Connection {
    /// Each stream has the slot of its call.
    session: Session<usize>,
    /// The calls that started on it, less those that a GOAWAY gave back.
    taken: u64,
}

/// One core of a gRPC load generator.
pub struct GrpcRequester {
    pub(super) stats: CallStats,
    pub(super) times: MessageTimes,
    largest_reply: usize,
    /// They are called in turn.
    templates: Vec<Template>,
    /// The last `grpc-timeout` that went out, and its time.
    last_timeout: Option<(Nanos, Field)>,
    calls: Vec<Option<Call>>,
    /// Calls that a GOAWAY has just given back.
    returned: Vec<(Request, CallEnd)>,
}

impl GrpcRequester {
    pub(super) fn new(templates: Vec<Template>, stats: CallStats, largest_reply: usize) -> Self {
        let (last_timeout, calls, returned) = Default::default();
        Self {
            stats,
            times: MessageTimes::new(),
            largest_reply,
            templates,
            last_timeout,
            calls,
            returned,
        }
    }

    #[inline]
    fn template(&self, id: RequestId) -> &Template {
        &self.templates[id.serial() as usize % self.templates.len()]
    }

    /// Rounded up to a millisecond, so that most calls have one value and HPACK sends it as a byte.
    #[inline]
    fn set_timeout(&mut self, time_left: Nanos) {
        let left = time_left.max(1).next_multiple_of(MILLISECOND).min(self.stats.timeout);
        if self.last_timeout.as_ref().is_none_or(|(last, _)| *last != left) {
            let indexing =
                if left == self.stats.timeout { Indexing::Wanted } else { Indexing::Pointless };
            let value = timeout::to_header(left);
            self.last_timeout =
                Some((left, Field::new(header::TIMEOUT.as_str(), value.as_bytes(), indexing)));
        }
    }

    /// Sends the calls above a GOAWAY again, as gRPC's clients do. One that a connection with no
    /// other use gives back, and not for the first time, is refused: the server takes no calls.
    #[cold]
    fn resend(&mut self, connection: &mut Connection, io: &mut impl ClientIo) {
        connection.taken -= self.returned.len() as u64;
        self.returned.sort_unstable_by_key(|(request, _)| Reverse(request.id.serial()));
        for (request, end) in std::mem::take(&mut self.returned) {
            if connection.taken == 0 && request.is_resent {
                self.end(request.id, end, io);
            } else {
                io.resend(request.id);
            }
        }
    }

    #[inline]
    fn on_event(&mut self, slot: usize, event: Event<'_>, io: &mut impl ClientIo) -> Next {
        let Call { request, reply, progress, .. } =
            self.calls[slot].as_mut().expect("it has a stream");
        let mut earned = 0;
        let end = match progress {
            None => reply.read(event, None),
            Some(progress) => {
                let mut on_message = || {
                    earned += progress.earned();
                    progress.receive(&mut self.times, io)
                };
                reply.read(event, Some(&mut on_message))
            }
        };
        let Some(mut end) = end else { return Next::Send(earned) };
        let request = *request;
        if let Some(finding) =
            progress.filter(|_| end.code == Code::Ok).and_then(|own| own.shortfall())
        {
            end = CallEnd::local(Code::OutOfRange, finding);
        }
        self.calls[slot] = None;
        if let Source::AboveGoAway(reason, goaway) = &end.source {
            if *reason != Reason::NO_ERROR {
                io.note_error(|| goaway.clone());
            }
            self.returned.push((request, end));
        } else {
            self.end(request.id, end, io);
        }
        Next::Done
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
        Connection { session: Session::new(), taken: 0 }
    }

    #[inline]
    fn capacity(&mut self, connection: &mut Connection, _: usize) -> Capacity {
        connection.session.capacity()
    }

    #[inline]
    fn start(&mut self, connection: &mut Connection, request: Request, io: &mut impl ClientIo) {
        let slot = request.id.slot();
        if self.calls.len() <= slot {
            self.calls.resize_with(slot + 1, || None);
        }
        connection.taken += 1;
        self.set_timeout(request.time_left);
        let (template, timeout) = (self.template(request.id), self.last_timeout.as_ref());
        let progress = template.streaming.map(|streaming| {
            let deadline = io.now() + request.time_left;
            Progress::new(streaming, [deadline.saturating_sub(self.stats.timeout), deadline], io)
        });
        let fields = template.fields(timeout.map(|(_, field)| field));
        let stream = connection.session.open(fields, template.body(), slot);
        self.calls[slot] =
            Some(Call { request, stream, reply: Reply::new(self.largest_reply), progress });
    }

    #[inline]
    fn on_data(
        &mut self,
        connection: &mut Connection,
        bytes: &[u8],
        io: &mut impl ClientIo,
    ) -> Result<usize, ProtocolError> {
        // Taking no bytes must mean that the sink is full.
        self.flush(connection, io)?;
        let taken =
            connection.session.feed(bytes, &mut |slot, event| self.on_event(*slot, event, io));
        let taken = taken.map_err(|sign| {
            self.stats.handshake_error = Some(sign.clone());
            if self.stats.is_greeted {
                ProtocolError::Closed(sign)
            } else {
                ProtocolError::WrongProtocol(format!("a connection was not HTTP/2: {sign}"))
            }
        })?;
        self.stats.is_greeted |= connection.session.is_greeted();
        if !self.returned.is_empty() {
            self.resend(connection, io);
        }
        self.flush(connection, io).map(|()| taken)
    }

    #[inline]
    fn flush(
        &mut self,
        connection: &mut Connection,
        io: &mut impl ClientIo,
    ) -> Result<(), ProtocolError> {
        connection.session.flush(io).map_err(ProtocolError::Closed)
    }

    fn cancel(&mut self, connection: &mut Connection, id: RequestId) -> bool {
        if let Some(call) = self.calls[id.slot()].take() {
            connection.session.cancel(call.stream);
            call.progress.iter().for_each(|progress| progress.time_out(&mut self.times));
        }
        true
    }

    fn on_lost(&mut self, mut connection: Connection, loss: Loss<'_>, io: &mut impl ClientIo) {
        if !connection.session.is_greeted() {
            self.stats.handshake_error.get_or_insert_with(|| loss.cause.to_owned());
        }
        connection.session.hang_up(&mut |slot, event| self.on_event(*slot, event, io));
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
