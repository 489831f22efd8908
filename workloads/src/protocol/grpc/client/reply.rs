//! Reading the reply to a call, whatever a server makes of it.

use std::fmt;

use bytes::Bytes;
use h2::Reason;
use http::StatusCode;

use crate::connection::stranger;
use crate::protocol::grpc::http2::{Ending, Event};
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
    Status(Option<Box<[u8]>>),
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

/// What has come of a call's reply.
pub(crate) struct Reply {
    has_head: bool,
    has_trailers: bool,
    /// What `content-length` has announced, less what has come.
    missing: Option<i64>,
    http_status: Option<StatusCode>,
    is_grpc: bool,
    /// `grpc-status` and `grpc-message`.
    code: Option<Code>,
    text: Option<Box<[u8]>>,
    deframer: Deframer,
    message: Option<Bytes>,
}

impl Reply {
    /// It takes messages of up to this size.
    #[inline]
    pub fn new(largest: usize) -> Self {
        let mut deframer = Deframer::default();
        deframer.largest = largest;
        Self {
            has_head: false,
            has_trailers: false,
            missing: None,
            http_status: None,
            is_grpc: false,
            code: None,
            text: None,
            deframer,
            message: None,
        }
    }

    /// Takes an event of its stream, and says how the call ended, if it has. If it streams,
    /// `on_message` is called for each message, and says whether the call goes on.
    #[inline]
    pub fn read(
        &mut self,
        event: Event<'_>,
        on_message: Option<&mut dyn FnMut() -> bool>,
    ) -> Option<CallEnd> {
        match event {
            Event::FieldsEnd | Event::Data(_) if self.has_trailers => {
                return Some(CallEnd::local(Code::Internal, "a reply went on after its trailers"));
            }
            Event::Field(b"content-length", value) if !self.has_head => {
                let len = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
                self.missing = Some(len.unwrap_or(-1));
            }
            Event::Field(b":status", value) => {
                self.http_status = StatusCode::from_bytes(value).ok();
            }
            Event::Field(b"content-type", value) => self.is_grpc = header::is_grpc(value),
            Event::Field(b"grpc-status", value) => {
                self.code = self.code.or(Some(Code::from_header(value)));
            }
            Event::Field(b"grpc-message", value) => self.text = Some(value.into()),
            Event::FieldsEnd if !self.has_head => return self.read_head(on_message.is_some()),
            Event::FieldsEnd => self.has_trailers = true,
            Event::Field(..) => {}
            Event::Data(bytes) if self.has_head => return self.read_messages(bytes, on_message),
            Event::Data(_) => {
                return Some(CallEnd::local(Code::Internal, "a reply had no headers"));
            }
            Event::End(Ending::Complete) => return Some(self.conclude(on_message.is_some())),
            Event::End(ending) => return Some(CallEnd::of(ending)),
        }
        None
    }

    #[inline]
    fn read_head(&mut self, streams: bool) -> Option<CallEnd> {
        match self.http_status.take() {
            None => return Some(CallEnd::local(Code::Internal, "a reply had no HTTP status")),
            Some(status) if status.is_informational() => {}
            Some(_) if self.code.is_some() => return Some(self.conclude(streams)),
            Some(StatusCode::OK) if self.is_grpc => self.has_head = true,
            Some(status) => {
                return Some(CallEnd {
                    code: Code::from_http(status),
                    source: Source::Http(status),
                    message: None,
                });
            }
        }
        None
    }

    #[inline]
    fn read_messages(
        &mut self,
        bytes: &[u8],
        mut on_message: Option<&mut dyn FnMut() -> bool>,
    ) -> Option<CallEnd> {
        self.missing = self.missing.map(|len| len.saturating_sub(bytes.len() as i64));
        let mut chunk = Bytes::copy_from_slice(bytes);
        while !chunk.is_empty() {
            match (self.deframer.next(&mut chunk), &mut on_message) {
                (Ok(None), _) => {}
                (Ok(_), Some(goes_on)) => {
                    if !goes_on() {
                        return Some(CallEnd {
                            code: Code::Ok,
                            source: Source::Status(None),
                            message: None,
                        });
                    }
                }
                (Ok(message), None) if self.message.is_none() => self.message = message,
                (Ok(_), None) => return Some(CallEnd::local(Code::Internal, SEVERAL)),
                (Err(bad), _) => return Some(CallEnd::of_message(bad, self.deframer.largest)),
            }
        }
        None
    }

    #[inline]
    fn conclude(&mut self, streams: bool) -> CallEnd {
        match self.code {
            None => CallEnd::local(Code::Unknown, "the reply had no grpc-status"),
            Some(Code::Ok) if (self.message.is_none() && !streams) || self.deframer.held() > 0 => {
                CallEnd::local(Code::Internal, "the reply said OK, and was not one whole message")
            }
            Some(Code::Ok) if self.missing.is_some_and(|len| len != 0) => CallEnd::local(
                Code::Internal,
                "the reply said OK, and had another length than its content-length",
            ),
            Some(code) => {
                // Some servers send an empty one with every reply.
                let source = Source::Status(self.text.take().filter(|text| !text.is_empty()));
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
    pub fn of(ending: Ending) -> Self {
        let (code, source) = match ending {
            Ending::Complete => (Code::Ok, Source::Status(None)),
            Ending::Reset(Reason::REFUSED_STREAM) => (Code::Unavailable, Source::Refused),
            Ending::Reset(reason) => (Code::from_reset(reason), Source::Reset(reason)),
            Ending::AboveGoAway(reason, goaway) => {
                (Code::Unavailable, Source::AboveGoAway(reason, goaway))
            }
            Ending::Broken(goaway) => (Code::Unavailable, Source::Broken(goaway)),
            Ending::Fault(fault) => return Self::local(Code::Internal, format!("HTTP/2: {fault}")),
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
        stranger::printable(&text::parse(value))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_reply_is_not_ok_though_it_says_so() {
        let code = |length: &[u8], rest: &[Event<'_>]| {
            let head = [
                Event::Field(b":status", b"200"),
                Event::Field(b"content-type", b"application/grpc"),
                Event::Field(b"content-length", length),
                Event::FieldsEnd,
            ];
            let mut reply = Reply::new(100);
            let mut events = head.iter().chain(rest).chain([&Event::End(Ending::Complete)]);
            events.find_map(|event| reply.read(event.clone(), None)).unwrap().code
        };
        let mut rest = [Event::Data(&[0; 5]), Event::Field(b"grpc-status", b"0"), Event::FieldsEnd];
        assert_eq!(code(b"5", &rest), Code::Ok);
        for length in [&b"4"[..], b"99", b"five"] {
            assert_eq!(code(length, &rest), Code::Internal);
        }
        rest.rotate_left(1);
        assert_eq!(code(b"5", &rest), Code::Internal);
    }
}
