//! The headers that gRPC and Ray Serve give a meaning. Cloning one allocates nothing.

use http::{HeaderName, HeaderValue};

pub(crate) static STATUS: HeaderName = HeaderName::from_static("grpc-status");
pub(crate) static MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
pub(crate) static TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
pub(crate) static ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");
/// Names the endpoint.
pub(crate) static APPLICATION: HeaderName = HeaderName::from_static("application");

/// The content type of calls and replies.
pub(crate) static GRPC: HeaderValue = HeaderValue::from_static("application/grpc");

/// Whether a content type is gRPC's, which `application/grpc-web` is not.
pub(crate) fn is_grpc(content_type: &[u8]) -> bool {
    let rest = content_type.strip_prefix(GRPC.as_bytes());
    matches!(rest, Some([] | [b'+' | b';', ..]))
}
