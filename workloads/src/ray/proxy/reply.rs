//! The sending half of a call, in gRPC or in plain HTTP/2.

use std::hash::{BuildHasher, RandomState};
use std::task::Context;

use bytes::{Buf, Bytes};
use h2::SendStream;
use h2::server::SendResponse;
use http::header::{ALLOW, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};

use super::memory::Charge;
use super::refusal::Refusal;
use crate::protocol::grpc::wire::{Code, header, text};

static REQUEST_ID: HeaderName = HeaderName::from_static("request_id");
static X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
static ACCEPT_ENCODING: HeaderName = HeaderName::from_static("grpc-accept-encoding");
static TEXT: HeaderValue = HeaderValue::from_static("text/plain; charset=utf-8");
static JSON: HeaderValue = HeaderValue::from_static("application/json");

/// Bytes that count against their connection until `h2` has written them.
pub(super) struct Payload {
    bytes: Bytes,
    _charge: Charge,
}

impl Buf for Payload {
    #[inline]
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    fn advance(&mut self, len: usize) {
        self.bytes.advance(len);
    }
}

/// A good reply.
pub(super) enum Reply {
    /// A framed message of the server's own.
    Message(Bytes),
    /// A framed message of an endpoint, which comes with the request's id.
    Handled(Bytes),
    Text(Bytes),
    Json(Bytes),
    /// A stream's messages have all been sent.
    End,
}

impl Reply {
    pub fn len(&self) -> usize {
        match self {
            Self::Message(bytes) | Self::Handled(bytes) | Self::Text(bytes) | Self::Json(bytes) => {
                bytes.len()
            }
            Self::End => 0,
        }
    }
}

/// Makes the ids of requests that bring none.
pub(super) struct Ids(fastrand::Rng);

impl Ids {
    /// Not from the trial's seed, as two servers must not repeat each other.
    pub fn new() -> Self {
        Self(fastrand::Rng::with_seed(RandomState::new().hash_one(())))
    }

    /// A UUID of version 4.
    fn next(&mut self) -> HeaderValue {
        /// Where the two digits of each byte stand.
        const PLACES: [usize; 16] = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
        let bits = self.0.u128(..) & !(0xf << 76 | 0b11 << 62) | 4 << 76 | 0b10 << 62;
        let mut text = [b'-'; 36];
        for (byte, place) in bits.to_be_bytes().into_iter().zip(PLACES) {
            text[place] = b"0123456789abcdef"[usize::from(byte >> 4)];
            text[place + 1] = b"0123456789abcdef"[usize::from(byte & 15)];
        }
        HeaderValue::from_bytes(&text).expect("digits and dashes are valid")
    }
}

pub(super) struct ReplySender {
    respond: SendResponse<Payload>,
    /// Once the headers of a stream of messages have left.
    stream: Option<SendStream<Payload>>,
    is_grpc: bool,
    wants_body: bool,
    id: Option<HeaderValue>,
    charge: Charge,
}

impl ReplySender {
    #[inline]
    pub fn new(
        head: &Parts,
        is_grpc: bool,
        respond: SendResponse<Payload>,
        charge: Charge,
    ) -> Self {
        let id = head.headers.get_all(if is_grpc { &REQUEST_ID } else { &X_REQUEST_ID });
        let id = id.iter().next_back().filter(|id| !id.is_empty());
        Self {
            respond,
            stream: None,
            // Only a POST is answered in gRPC, so that no other client takes a 200 for success.
            is_grpc: is_grpc && head.method == Method::POST,
            wants_body: head.method != Method::HEAD,
            id: id.and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok()),
            charge,
        }
    }

    /// RequestStats for a call that keeps this many bytes.
    #[inline]
    pub fn keep(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.charge.cover(bytes + self.id.as_ref().map_or(0, HeaderValue::len))
    }

    /// Fails if the call is cancelled, and otherwise wakes the task once it is.
    pub fn watch(&mut self, task: &mut Context<'_>) -> Result<(), Refusal> {
        let reset = match &mut self.stream {
            Some(stream) => stream.poll_reset(task),
            None => self.respond.poll_reset(task),
        };
        if reset.is_ready() { Err(Refusal::Cancelled) } else { Ok(()) }
    }

    /// Sends one framed message of several.
    pub fn send_message(&mut self, bytes: Bytes) -> Result<(), Refusal> {
        let mut charge = self.charge.another();
        charge.cover(bytes.len())?;
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => self.stream.insert(self.respond.send_response(grpc_head(1), false)?),
        };
        Ok(stream.send_data(Payload { bytes, _charge: charge }, false)?)
    }

    /// The reply must have been accounted for with [`keep`](Self::keep).
    #[inline]
    pub fn reply(mut self, reply: Reply, ids: &mut Ids) -> Result<(), h2::Error> {
        let mut trailers = HeaderMap::with_capacity(2);
        let bytes = match reply {
            Reply::Text(body) => return self.send_plain(StatusCode::OK, &TEXT, body, ids),
            Reply::Json(body) => return self.send_plain(StatusCode::OK, &JSON, body, ids),
            Reply::End => return self.send_status(Code::Ok, None),
            Reply::Message(bytes) => bytes,
            Reply::Handled(bytes) => {
                trailers.insert(&REQUEST_ID, self.take_id(ids));
                bytes
            }
        };
        trailers.insert(&header::STATUS, Code::Ok.to_header());
        let mut stream = self.respond.send_response(grpc_head(1), false)?;
        stream.send_data(Payload { bytes, _charge: self.charge }, false)?;
        stream.send_trailers(trailers)
    }

    pub fn refuse(mut self, refusal: &Refusal, ids: &mut Ids) -> Result<(), h2::Error> {
        let ((code, status), text) = (refusal.statuses(), refusal.to_string());
        if self.is_grpc {
            return self.send_status(code, Some(&text));
        }
        // Unlike headers, a body may have to wait for the client's window.
        let body = if self.keep(text.len()).is_ok() { text.into() } else { Bytes::new() };
        self.send_plain(status, &TEXT, body, ids)
    }

    /// In the trailers, which are the only headers unless a message has left.
    fn send_status(mut self, code: Code, text: Option<&str>) -> Result<(), h2::Error> {
        let mut head = if self.stream.is_some() { Response::new(()) } else { grpc_head(3) };
        let headers = head.headers_mut();
        headers.insert(&header::STATUS, code.to_header());
        if let Some(text) = text {
            headers.insert(&header::MESSAGE, text::to_header(text));
        }
        if code == Code::Unimplemented {
            headers.insert(&ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        match &mut self.stream {
            Some(stream) => stream.send_trailers(std::mem::take(headers)),
            None => self.respond.send_response(head, true).map(drop),
        }
    }

    fn send_plain(
        mut self,
        status: StatusCode,
        content_type: &HeaderValue,
        bytes: Bytes,
        ids: &mut Ids,
    ) -> Result<(), h2::Error> {
        let mut head = Response::new(());
        *head.status_mut() = status;
        let headers = head.headers_mut();
        headers.insert(CONTENT_TYPE, content_type.clone());
        headers.insert(CONTENT_LENGTH, bytes.len().into());
        headers.insert(&X_REQUEST_ID, self.take_id(ids));
        if status == StatusCode::METHOD_NOT_ALLOWED {
            headers.insert(ALLOW, HeaderValue::from_static("POST"));
        }
        let has_body = self.wants_body && !bytes.is_empty();
        let mut stream = self.respond.send_response(head, !has_body)?;
        if has_body {
            stream.send_data(Payload { bytes, _charge: self.charge }, true)?;
        }
        Ok(())
    }

    fn take_id(&mut self, ids: &mut Ids) -> HeaderValue {
        let mut id = self.id.take().unwrap_or_else(|| ids.next());
        // Keeps it out of HPACK's table, where it would evict the headers that do repeat.
        id.set_sensitive(true);
        id
    }
}

#[inline]
fn grpc_head(headers: usize) -> Response<()> {
    let mut head = Response::new(());
    *head.headers_mut() = HeaderMap::with_capacity(headers);
    head.headers_mut().insert(CONTENT_TYPE, header::GRPC.clone());
    head
}
