//! What to call, and the requests that are made of that.

use bytes::Bytes;
use http::header::USER_AGENT;
use http::{HeaderName, HeaderValue, Uri};
use ringlab_engine::{Error, Result};

use super::streaming::Streaming;
use crate::protocol::grpc::http2::{Body, Field, Indexing};
use crate::protocol::grpc::wire::header;

/// Up to this size each core has its own copy of a request, so that none share a reference count.
const LARGEST_COPY: usize = 64 << 10;

/// A call.
#[derive(Debug, Clone)]
pub(crate) struct Call {
    /// As in `/package.Service/Method`.
    pub method: String,
    pub metadata: Vec<(HeaderName, HeaderValue)>,
    /// The message with its prefix.
    pub request: Bytes,
    /// The message of a good reply, without its prefix, where that is known.
    pub expected: Option<Bytes>,
    /// `None` for a unary one.
    pub streaming: Option<Streaming>,
}

/// A call as one core makes it.
pub(crate) struct Template {
    /// The fields that come before the timeout, and those behind it.
    start: [Field; 4],
    metadata: Vec<Field>,
    message: Bytes,
    pub streaming: Option<Streaming>,
    pub expected: Option<Bytes>,
}

impl Call {
    /// `origin` is the scheme and the authority, as in `http://lab:9000`.
    pub fn template(&self, origin: &str) -> Result<Template> {
        let address = format!("{origin}{}", self.method);
        let uri: Uri = address.parse().map_err(|error| {
            Error::Usage(format!("{address} is no URI ({error}); check --target and --method"))
        })?;
        let agent = concat!("ringlab/", env!("CARGO_PKG_VERSION")).as_bytes();
        let has_agent = self.metadata.iter().any(|(name, _)| name == USER_AGENT);
        let usual =
            [("content-type", header::GRPC.as_bytes()), ("te", b"trailers"), ("user-agent", agent)];
        let usual = usual.into_iter().filter(|own| !(has_agent && own.0 == USER_AGENT));
        let mut metadata: Vec<_> =
            usual.map(|(name, value)| Field::new(name, value, Indexing::Wanted)).collect();
        for (name, value) in &self.metadata {
            let indexing =
                if value.is_sensitive() { Indexing::Forbidden } else { Indexing::Wanted };
            metadata.push(Field::new(name.as_str(), value.as_bytes(), indexing));
        }
        let message = match &self.request {
            small if small.len() <= LARGEST_COPY => Bytes::copy_from_slice(small),
            large => large.clone(),
        };
        Ok(Template {
            start: pseudo_headers("POST", &uri),
            metadata,
            message,
            streaming: self.streaming,
            expected: self.expected.clone(),
        })
    }
}

/// The fields with which a request to an absolute URI begins.
pub(crate) fn pseudo_headers(method: &str, uri: &Uri) -> [Field; 4] {
    let authority = uri.authority().map(http::uri::Authority::as_str);
    let path = uri.path_and_query().map(http::uri::PathAndQuery::as_str);
    [
        (":method", Some(method)),
        (":scheme", uri.scheme_str()),
        (":authority", authority),
        (":path", path),
    ]
    .map(|(name, value)| Field::new(name, value.unwrap_or_default().as_bytes(), Indexing::Wanted))
}

impl Template {
    /// gRPC wants the timeout ahead of the metadata.
    #[inline]
    pub fn fields<'a>(&'a self, timeout: Option<&'a Field>) -> impl Iterator<Item = &'a Field> {
        self.start.iter().chain(timeout).chain(&self.metadata)
    }

    #[inline]
    pub fn body(&self) -> Body {
        let count = self.streaming.map_or(1, |own| own.messages);
        let in_lockstep = self.streaming.is_some_and(|own| own.in_lockstep);
        Body { message: self.message.clone(), count, allowed: if in_lockstep { 1 } else { count } }
    }
}
