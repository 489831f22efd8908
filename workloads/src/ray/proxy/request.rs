//! What a client asks: the headers, and then the body as it arrives.
//!
//! What is kept is copied, as a slice would keep the whole of `h2`'s read buffer alive.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::RecvStream;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use ringlab_engine::Nanos;

use super::refusal::Refusal;
use super::services::{HOLD, RELEASE};
use super::{messages, reflection};
use crate::protocol::grpc::wire::{BadMessage, Deframer, LARGEST_MESSAGE, header, timeout};

/// How long a request may take to arrive, or one message of a stream.
pub(super) const SENDING_TIME: Nanos = 60_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Call,
    ListApplications,
    Healthz,
    HealthCheck,
    HealthWatch,
    Reflection,
    /// HTTP/2 that isn't gRPC.
    Plain,
}

impl Method {
    #[inline]
    fn at(path: &str) -> Self {
        match path {
            messages::CALL => Self::Call,
            messages::HEALTH_CHECK => Self::HealthCheck,
            messages::HEALTH_WATCH => Self::HealthWatch,
            messages::LIST_APPLICATIONS => Self::ListApplications,
            messages::HEALTHZ => Self::Healthz,
            reflection::V1 | reflection::V1_ALPHA => Self::Reflection,
            _ => Self::Plain,
        }
    }
}

pub(super) struct Request {
    pub method: Method,
    /// What picks the endpoint: the application of a call, or the path of a plain request.
    pub target: Box<[u8]>,
    pub timeout: Option<Nanos>,
    /// Whether `grpc-encoding` names a compression, without which no message may be compressed.
    names_compression: bool,
    body: RecvStream,
    has_ended: bool,
    /// The length of a plain body so far, which is all that is kept of it.
    plain_len: usize,
    chunk: Bytes,
    deframer: Deframer,
    message: Option<Bytes>,
    expiry: Option<Nanos>,
}

#[inline]
pub(super) fn is_grpc(head: &Parts) -> bool {
    head.headers.get(CONTENT_TYPE).is_some_and(|own| header::is_grpc(own.as_bytes()))
}

impl Request {
    #[inline]
    pub fn new(
        head: &Parts,
        is_grpc: bool,
        is_steered: bool,
        body: RecvStream,
    ) -> Result<Self, Refusal> {
        let (path, headers) = (head.uri.path(), &head.headers);
        let method = Method::at(path);
        let needs_post = is_grpc || (is_steered && matches!(path, HOLD | RELEASE));
        let target = match (method, is_grpc) {
            _ if needs_post && head.method != http::Method::POST => return Err(Refusal::NotPost),
            (Method::Plain, true) => return Err(Refusal::UnknownMethod(path.to_owned())),
            (Method::Plain, false) => path.as_bytes(),
            (_, false) => return Err(Refusal::NotGrpc),
            (Method::Call, true) => {
                let last = headers.get_all(&header::APPLICATION).iter().next_back();
                last.map(http::HeaderValue::as_bytes).unwrap_or_default()
            }
            (_, true) => &[],
        };
        let timeout = headers.get(&header::TIMEOUT).filter(|_| is_grpc);
        let timeout =
            timeout.map(|value| timeout::parse(value.as_bytes()).ok_or(Refusal::BadTimeout));
        Ok(Self {
            method,
            target: target.into(),
            timeout: timeout.transpose()?,
            names_compression: headers
                .get(&header::ENCODING)
                .is_some_and(|name| name != "identity"),
            body,
            has_ended: false,
            plain_len: 0,
            chunk: Bytes::new(),
            deframer: Deframer::default(),
            message: None,
            expiry: None,
        })
    }

    /// The bytes that it keeps between polls.
    pub fn held(&self) -> usize {
        self.target.len() + self.deframer.held() + self.message.as_ref().map_or(0, Bytes::len)
    }

    /// When the rest of what has begun to arrive is given up. Ask after each poll that is pending.
    pub fn expiry(&mut self, now: Nanos) -> Option<Nanos> {
        let is_between_messages = self.method == Method::Reflection && self.deframer.held() == 0;
        (!is_between_messages).then(|| *self.expiry.get_or_insert(now + SENDING_TIME))
    }

    /// Reads to the end, and gives the only message. That of a plain request is empty.
    #[inline]
    pub fn poll_whole(&mut self, task: &mut Context<'_>) -> Poll<Result<Bytes, Refusal>> {
        if self.method == Method::Plain {
            while ready!(self.poll_chunk(task))? {
                self.plain_len += std::mem::take(&mut self.chunk).len();
                if self.plain_len > LARGEST_MESSAGE {
                    return Poll::Ready(Err(Refusal::BodyTooLarge));
                }
            }
            return Poll::Ready(Ok(Bytes::new()));
        }
        while let Some(message) = ready!(self.poll_message(task))? {
            let kept = if self.has_ended { message } else { Bytes::copy_from_slice(&message) };
            if self.message.replace(kept).is_some() {
                return Poll::Ready(Err(Refusal::NotOneMessage));
            }
        }
        Poll::Ready(self.message.take().ok_or(Refusal::NotOneMessage))
    }

    /// The next message, or `None` at the end.
    #[inline]
    pub fn poll_message(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Refusal>> {
        loop {
            if !self.chunk.is_empty()
                && let Some(message) =
                    self.deframer.next(&mut self.chunk).map_err(|bad| self.refusal(bad))?
            {
                self.expiry.take_if(|_| self.method == Method::Reflection);
                return Poll::Ready(Ok(Some(message)));
            }
            self.chunk = Bytes::new();
            if !ready!(self.poll_chunk(task))? {
                let is_whole = self.deframer.held() == 0;
                return Poll::Ready(if is_whole { Ok(None) } else { Err(Refusal::CutOff) });
            }
        }
    }

    #[cold]
    fn refusal(&self, bad: BadMessage) -> Refusal {
        if bad == BadMessage::Compressed && !self.names_compression {
            return Refusal::NoEncoding;
        }
        Refusal::BadMessage(bad)
    }

    /// Says whether there was one. The window reopens at once, as the memory has its own ceiling.
    #[inline]
    fn poll_chunk(&mut self, task: &mut Context<'_>) -> Poll<Result<bool, Refusal>> {
        if self.has_ended {
            return Poll::Ready(Ok(false));
        }
        let Some(chunk) = ready!(self.body.poll_data(task)) else { return Poll::Ready(Ok(false)) };
        self.chunk = chunk?;
        self.body.flow_control().release_capacity(self.chunk.len())?;
        self.has_ended = self.body.is_end_stream();
        Poll::Ready(Ok(true))
    }
}
