//! Every way in which the server says no, with Ray's words where Ray has any.

use std::fmt;

use http::StatusCode;
use ringlab_engine::Nanos;

use super::request::SENDING_TIME;
use super::stats::CallResult;
use crate::protocol::grpc::wire::{BadMessage, Code, LARGEST_MESSAGE};
use crate::ray::proxy::messages::LIST_APPLICATIONS;

/// What clients look for at the start of a rejection.
const BACKPRESSURE: &str = "Request dropped due to backpressure";

/// How much of a client's own text is quoted back to it. Clients limit the size of headers.
const QUOTED: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Refusal {
    QueueFull {
        queued: usize,
        limit: usize,
    },
    /// By CoDel, after this long.
    Dropped(Nanos),
    OutOfMemory,
    TimedOut(Nanos),
    /// The rest of the request never came.
    Unfinished,
    NoApplication,
    UnknownApplication(String),
    UnknownPath(String),
    UnknownMethod(String),
    UnknownService(String),
    NotPopulated,
    Draining,
    NotGrpc,
    NotPost,
    BadTimeout,
    BadMessage(BadMessage),
    /// A message has the compressed flag, and its call names no compression.
    NoEncoding,
    BodyTooLarge,
    NotOneMessage,
    CutOff,
    Undecodable(prost::DecodeError),
    /// The client has reset the stream or is gone, so it hears nothing.
    Cancelled,
}

impl Refusal {
    /// For a gRPC call, and for a plain request.
    pub fn statuses(&self) -> (Code, StatusCode) {
        match self {
            Self::QueueFull { .. } | Self::Dropped(_) | Self::OutOfMemory => {
                (Code::ResourceExhausted, StatusCode::SERVICE_UNAVAILABLE)
            }
            Self::TimedOut(_) | Self::Unfinished => {
                (Code::DeadlineExceeded, StatusCode::REQUEST_TIMEOUT)
            }
            Self::NoApplication
            | Self::UnknownApplication(_)
            | Self::UnknownPath(_)
            | Self::UnknownService(_) => (Code::NotFound, StatusCode::NOT_FOUND),
            Self::UnknownMethod(_) => (Code::Unimplemented, StatusCode::NOT_FOUND),
            Self::NotPopulated | Self::Draining => {
                (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE)
            }
            Self::NotGrpc => (Code::Internal, StatusCode::UNSUPPORTED_MEDIA_TYPE),
            Self::NotPost => (Code::Internal, StatusCode::METHOD_NOT_ALLOWED),
            Self::BadMessage(bad) => (bad.code(), StatusCode::BAD_REQUEST),
            Self::BodyTooLarge => (Code::ResourceExhausted, StatusCode::PAYLOAD_TOO_LARGE),
            Self::NotOneMessage => (Code::Unimplemented, StatusCode::BAD_REQUEST),
            Self::BadTimeout | Self::NoEncoding | Self::CutOff | Self::Undecodable(_) => {
                (Code::Internal, StatusCode::BAD_REQUEST)
            }
            Self::Cancelled => (Code::Cancelled, StatusCode::BAD_REQUEST),
        }
    }

    pub fn result(&self) -> CallResult {
        match self {
            Self::QueueFull { .. } | Self::Dropped(_) | Self::OutOfMemory => CallResult::Rejected,
            Self::TimedOut(_) | Self::Unfinished => CallResult::TimedOut,
            Self::Cancelled => CallResult::Cancelled,
            _ => CallResult::Failed,
        }
    }
}

impl From<prost::DecodeError> for Refusal {
    fn from(error: prost::DecodeError) -> Self {
        Self::Undecodable(error)
    }
}

impl From<h2::Error> for Refusal {
    fn from(_: h2::Error) -> Self {
        Self::Cancelled
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ping = format_args!("Ping {LIST_APPLICATIONS} for available applications.");
        match self {
            Self::QueueFull { queued, limit } => write!(
                f,
                "{BACKPRESSURE} (num_queued_requests={queued}, max_queued_requests={limit})."
            ),
            Self::Dropped(waited) => {
                write!(f, "{BACKPRESSURE} (queue_policy=codel, queued_ms={}).", waited / 1_000_000)
            }
            Self::OutOfMemory => {
                write!(f, "{BACKPRESSURE} (this connection holds its share of call_memory).")
            }
            Self::TimedOut(limit) => {
                write!(f, "Request timed out after {:?}s.", *limit as f64 / 1e9)
            }
            Self::Unfinished => {
                write!(f, "The request did not arrive within {}s.", SENDING_TIME / 1_000_000_000)
            }
            Self::NoApplication => write!(f, "Application metadata not set. {ping}"),
            Self::UnknownApplication(name) => {
                write!(f, "Application '{name:.QUOTED$}' not found. {ping}")
            }
            Self::UnknownPath(path) => {
                write!(f, "Path '{path}' not found. Ping http://.../-/routes for available routes.")
            }
            Self::UnknownMethod(path) => {
                write!(f, "Method '{path:.QUOTED$}' not found. Reflection lists the methods.")
            }
            Self::UnknownService(name) => write!(f, "Service '{name:.QUOTED$}' not found."),
            Self::NotPopulated => f.write_str("Route table is not populated yet."),
            Self::Draining => f.write_str("This node is being drained."),
            Self::NotGrpc => f.write_str("This is a gRPC method. Send it application/grpc."),
            Self::NotPost => f.write_str("This path takes only POST."),
            Self::BadTimeout => {
                f.write_str("grpc-timeout is not 1 to 8 digits and one of H, M, S, m, u and n.")
            }
            Self::BadMessage(bad) => bad.fmt(f),
            Self::NoEncoding => f.write_str(
                "The message has the compressed flag, and grpc-encoding names no compression.",
            ),
            Self::BodyTooLarge => {
                write!(f, "The body is over the limit of {LARGEST_MESSAGE} bytes.")
            }
            Self::NotOneMessage => f.write_str("This method takes exactly one message."),
            Self::CutOff => f.write_str("The request ends in the middle of a message."),
            Self::Undecodable(error) => write!(f, "The message is not this method's: {error}."),
            Self::Cancelled => f.write_str("The call was cancelled."),
        }
    }
}
