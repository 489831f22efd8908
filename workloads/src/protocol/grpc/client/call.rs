//! What to call, and the requests that are made of that.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, TE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};
use ringlab_engine::{Error, Result};

use super::streaming::Streaming;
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
    uri: Uri,
    headers: HeaderMap,
    pub body: Bytes,
    pub streaming: Option<Streaming>,
    pub expected: Option<Bytes>,
}

impl Call {
    /// `origin` is the scheme and the authority, as in `http://lab:9000`.
    pub fn template(&self, origin: &str) -> Result<Template> {
        let address = format!("{origin}{}", self.method);
        let uri = address.parse().map_err(|error| {
            Error::Usage(format!("{address} is no URI ({error}); check --target and --method"))
        })?;
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, header::GRPC.clone());
        headers.insert(TE, HeaderValue::from_static("trailers"));
        for (name, value) in &self.metadata {
            let mut own = HeaderValue::from_bytes(value.as_bytes()).expect("it was a header");
            own.set_sensitive(value.is_sensitive());
            headers.append(HeaderName::from_bytes(name.as_ref()).expect("it was a header"), own);
        }
        let agent = HeaderValue::from_static(concat!("ringlab/", env!("CARGO_PKG_VERSION")));
        headers.entry(USER_AGENT).or_insert(agent);
        let body = match &self.request {
            small if small.len() <= LARGEST_COPY => Bytes::copy_from_slice(small),
            large => large.clone(),
        };
        Ok(Template {
            uri,
            headers,
            body,
            streaming: self.streaming,
            expected: self.expected.clone(),
        })
    }
}

impl Template {
    #[inline]
    pub fn head(&self, timeout: Option<HeaderValue>) -> Request<()> {
        let mut request = Request::new(());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        let headers = request.headers_mut();
        headers.reserve(self.headers.len() + 1);
        // gRPC wants the timeout ahead of the metadata.
        headers.extend(timeout.map(|timeout| (header::TIMEOUT.clone(), timeout)));
        for (name, value) in &self.headers {
            headers.append(name, value.clone());
        }
        request
    }
}
