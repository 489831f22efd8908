//! The `request_id` trailer. tonic gives a unary handler only the headers, so the body adds it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use http_body::{Body, Frame, SizeHint};
use tonic::Status;
use uuid::fmt::Hyphenated;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("request_id");

pub struct Reply {
    pub body: tonic::body::Body,
    pub request_id: Option<HeaderValue>,
}

pub fn new_request_id() -> HeaderValue {
    let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_ne_bytes()).into_uuid();
    HeaderValue::from_str(id.hyphenated().encode_lower(&mut [0; Hyphenated::LENGTH]))
        .expect("a UUID is ASCII")
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let mut frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if let Some(Ok(frame)) = &mut frame
            && let Some(trailers) = frame.trailers_mut()
            && let Some(mut id) = self.request_id.take()
        {
            // Keeps it out of HPACK's table, as ringlab does.
            id.set_sensitive(true);
            trailers.insert(REQUEST_ID, id);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
