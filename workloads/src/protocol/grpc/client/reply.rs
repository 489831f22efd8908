//! Reading the reply to a call, whatever a server makes of it.

use std::fmt;
use std::pin::Pin;
use std::task::{self, Poll, Waker, ready};

use bytes::Bytes;
use h2::client::ResponseFuture;
use h2::{Reason, RecvStream, SendStream};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};

use super::goaway;
use crate::connection::stranger;
use crate::protocol::grpc::wire::{BadMessage, Code, Deframer, header, text};

/// How a call ended.
#[derive(Debug)]
pub(crate) struct CallEnd {
    pub code: Code,
    pub source: Source,
    /// Without its prefix. A unary call has one if it is `Ok`.
    pub message: Option<Bytes>,
}

/// Where a status came from.
#[derive(Debug)]
pub(crate) enum Source {
    /// `grpc-status`, with any `grpc-message`.
    Status(Option<HeaderValue>),
    /// A reply that is HTTP's and not gRPC's.
    Http(StatusCode),
    /// The server reset the stream.
    Reset(Reason),
    /// REFUSED_STREAM. The server has done none of its work.
    Refused,
    /// A stream above the last one of this GOAWAY, of which the same holds.
    AboveGoAway(Reason, String),
    /// The connection ended under it, after this GOAWAY if there was one.
    Broken(Option<String>),
    /// The generator's own finding, which is never a refusal.
    Local(String),
}

impl Source {
    pub fn is_unprocessed(&self) -> bool {
        matches!(self, Self::Refused | Self::AboveGoAway(..))
    }
}

type OnMessage<'a> = &'a mut dyn FnMut(&mut SendStream<Bytes>) -> bool;

/// A call that has begun.
pub(crate) struct Reply {
    pub request: SendStream<Bytes>,
    stage: Stage,
    deframer: Deframer,
    message: Option<Bytes>,
}

enum Stage {
    Head(ResponseFuture),
    Body(RecvStream),
}

impl Reply {
    #[inline]
    pub fn new((response, request): (ResponseFuture, SendStream<Bytes>)) -> Self {
        Self { request, stage: Stage::Head(response), deframer: Deframer::default(), message: None }
    }

    /// Takes messages of up to this size.
    #[inline]
    pub fn up_to(mut self, largest: usize) -> Self {
        self.deframer.largest = largest;
        self
    }

    pub fn cancel(mut self) {
        self.request.send_reset(Reason::CANCEL);
    }

    /// Reads what has come. Unless that ends the call, `waker` is woken when there is more.
    #[inline]
    pub fn read(&mut self, waker: &Waker) -> Option<CallEnd> {
        self.read_stream(waker, None)
    }

    /// The same for a call that streams, if there is `on_message`. That is called for each message,
    /// and says whether the call goes on.
    #[inline]
    pub fn read_stream(
        &mut self,
        waker: &Waker,
        on_message: Option<OnMessage<'_>>,
    ) -> Option<CallEnd> {
        match self.poll(&mut task::Context::from_waker(waker), on_message) {
            Poll::Ready(end) => Some(end.unwrap_or_else(|error| CallEnd::of_error(&error))),
            Poll::Pending => None,
        }
    }

    fn poll(
        &mut self,
        task: &mut task::Context<'_>,
        mut on_message: Option<OnMessage<'_>>,
    ) -> Poll<Result<CallEnd, h2::Error>> {
        let ends = |end| Poll::Ready(Ok(end));
        let body = match &mut self.stage {
            Stage::Body(body) => body,
            Stage::Head(response) => {
                let (head, body) = ready!(Pin::new(response).poll(task))?.into_parts();
                if head.headers.contains_key(&header::STATUS) {
                    return ends(self.conclude(Some(head.headers), on_message.is_some()));
                }
                let is_grpc = head.headers.get(CONTENT_TYPE).is_some_and(header::is_grpc);
                if head.status != StatusCode::OK || !is_grpc {
                    let code = Code::from_http(head.status);
                    return ends(CallEnd {
                        code,
                        source: Source::Http(head.status),
                        message: None,
                    });
                }
                self.stage = Stage::Body(body);
                return self.poll(task, on_message);
            }
        };
        while let Some(mut chunk) = ready!(body.poll_data(task)).transpose()? {
            body.flow_control().release_capacity(chunk.len())?;
            while !chunk.is_empty() {
                match (self.deframer.next(&mut chunk), &mut on_message) {
                    (Ok(None), _) => {}
                    (Ok(_), Some(goes_on)) => {
                        if !goes_on(&mut self.request) {
                            self.request.send_reset(Reason::CANCEL);
                            return ends(CallEnd {
                                code: Code::Ok,
                                source: Source::Status(None),
                                message: None,
                            });
                        }
                    }
                    (Ok(message), None) if self.message.is_none() => self.message = message,
                    (Ok(_), None) => return ends(CallEnd::local(Code::Internal, SEVERAL)),
                    (Err(bad), _) => return ends(CallEnd::of_message(bad, self.deframer.largest)),
                }
            }
        }
        let trailers = ready!(body.poll_trailers(task))?;
        ends(self.conclude(trailers, on_message.is_some()))
    }

    fn conclude(&mut self, trailers: Option<HeaderMap>, streams: bool) -> CallEnd {
        let mut trailers = trailers.unwrap_or_default();
        let status = trailers.get(&header::STATUS).map(|code| Code::from_header(code.as_bytes()));
        match status {
            None => CallEnd::local(Code::Unknown, "the reply had no grpc-status"),
            Some(Code::Ok) if (self.message.is_none() && !streams) || self.deframer.held() > 0 => {
                CallEnd::local(Code::Internal, "the reply said OK, and was not one whole message")
            }
            Some(code) => {
                let source = Source::Status(trailers.remove(&header::MESSAGE));
                CallEnd { code, source, message: self.message.take() }
            }
        }
    }
}

const SEVERAL: &str = "the reply had several messages, and the call is unary; for a stream, use `ringlab run grpc` with reflection or --proto";

impl CallEnd {
    #[cold]
    pub fn local(code: Code, finding: impl Into<String>) -> Self {
        Self { code, source: Source::Local(finding.into()), message: None }
    }

    #[cold]
    pub fn of_error(error: &h2::Error) -> Self {
        if let Some((reason, goaway)) = error.reason().zip(goaway::describe(error)) {
            return Self {
                code: Code::Unavailable,
                source: Source::AboveGoAway(reason, goaway),
                message: None,
            };
        }
        let (code, source) = match error.reason().filter(|_| error.is_remote()) {
            Some(Reason::REFUSED_STREAM) => (Code::Unavailable, Source::Refused),
            Some(reason) => (Code::from_reset(reason), Source::Reset(reason)),
            None if error.is_io() => (Code::Unavailable, Source::Broken(None)),
            None => return Self::local(Code::Internal, format!("HTTP/2: {error}")),
        };
        Self { code, source, message: None }
    }

    #[cold]
    fn of_message(bad: BadMessage, largest: usize) -> Self {
        match bad {
            BadMessage::TooLarge(len) => Self::local(
                bad.code(),
                format!(
                    "a reply had {len} bytes, and the generator takes {largest}; raise --max-response-size of `ringlab run grpc`"
                ),
            ),
            BadMessage::Compressed => Self::local(Code::Internal, "a reply was compressed unasked"),
            BadMessage::UnknownFlag(_) => {
                Self::local(Code::Internal, "a reply was no gRPC message")
            }
        }
    }

    /// The server's `grpc-message`, cut short and fit to print.
    pub fn text(&self) -> String {
        let Source::Status(Some(value)) = &self.source else { return String::new() };
        stranger::printable(&text::parse(value.as_bytes()))
    }
}

impl fmt::Display for CallEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code.name())?;
        match &self.source {
            Source::Status(None) => Ok(()),
            Source::Status(Some(_)) => write!(f, " \"{}\"", self.text()),
            Source::Http(status) => write!(f, " (HTTP {status}, and no gRPC reply)"),
            Source::Reset(reason) => write!(f, " (the server reset the stream: {reason:?})"),
            Source::Refused => f.write_str(" (the server took no more streams)"),
            Source::Broken(None) => f.write_str(" (the connection broke)"),
            Source::Broken(Some(goaway)) => write!(f, " ({goaway}, and ended the connection)"),
            Source::AboveGoAway(_, finding) | Source::Local(finding) => write!(f, " ({finding})"),
        }
    }
}
