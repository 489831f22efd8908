//! How a call ends, and what that is when the peer doesn't say.

use h2::Reason;
use http::{HeaderValue, StatusCode};

/// A gRPC status. `as usize` gives its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Code {
    Ok,
    Cancelled,
    Unknown,
    InvalidArgument,
    DeadlineExceeded,
    NotFound,
    AlreadyExists,
    PermissionDenied,
    ResourceExhausted,
    FailedPrecondition,
    Aborted,
    OutOfRange,
    Unimplemented,
    Internal,
    Unavailable,
    DataLoss,
    Unauthenticated,
}

/// Each code at its number, with its name and the value of `grpc-status`.
static CODES: [(Code, &str, HeaderValue); Code::COUNT] = [
    (Code::Ok, "OK", HeaderValue::from_static("0")),
    (Code::Cancelled, "CANCELLED", HeaderValue::from_static("1")),
    (Code::Unknown, "UNKNOWN", HeaderValue::from_static("2")),
    (Code::InvalidArgument, "INVALID_ARGUMENT", HeaderValue::from_static("3")),
    (Code::DeadlineExceeded, "DEADLINE_EXCEEDED", HeaderValue::from_static("4")),
    (Code::NotFound, "NOT_FOUND", HeaderValue::from_static("5")),
    (Code::AlreadyExists, "ALREADY_EXISTS", HeaderValue::from_static("6")),
    (Code::PermissionDenied, "PERMISSION_DENIED", HeaderValue::from_static("7")),
    (Code::ResourceExhausted, "RESOURCE_EXHAUSTED", HeaderValue::from_static("8")),
    (Code::FailedPrecondition, "FAILED_PRECONDITION", HeaderValue::from_static("9")),
    (Code::Aborted, "ABORTED", HeaderValue::from_static("10")),
    (Code::OutOfRange, "OUT_OF_RANGE", HeaderValue::from_static("11")),
    (Code::Unimplemented, "UNIMPLEMENTED", HeaderValue::from_static("12")),
    (Code::Internal, "INTERNAL", HeaderValue::from_static("13")),
    (Code::Unavailable, "UNAVAILABLE", HeaderValue::from_static("14")),
    (Code::DataLoss, "DATA_LOSS", HeaderValue::from_static("15")),
    (Code::Unauthenticated, "UNAUTHENTICATED", HeaderValue::from_static("16")),
];

impl Code {
    pub const COUNT: usize = 17;

    /// In the order of their numbers.
    pub fn all() -> impl Iterator<Item = Self> {
        CODES.iter().map(|&(code, ..)| code)
    }

    /// As in `RESOURCE_EXHAUSTED`.
    pub fn name(self) -> &'static str {
        CODES[self as usize].1
    }

    /// The value of `grpc-status`.
    #[inline]
    pub fn to_header(self) -> HeaderValue {
        CODES[self as usize].2.clone()
    }

    /// Reads `grpc-status`. Anything but one of the numbers is `Unknown`.
    #[inline]
    pub fn from_header(value: &[u8]) -> Self {
        let known = CODES.iter().find(|(.., number)| number.as_bytes() == value);
        known.map_or(Self::Unknown, |&(code, ..)| code)
    }

    /// For a reply that has no `grpc-status`.
    pub fn from_http(status: StatusCode) -> Self {
        match status.as_u16() {
            400 => Self::Internal,
            401 => Self::Unauthenticated,
            403 => Self::PermissionDenied,
            404 => Self::Unimplemented,
            429 | 502..=504 => Self::Unavailable,
            _ => Self::Unknown,
        }
    }

    /// For a stream that the peer has reset.
    pub fn from_reset(reason: Reason) -> Self {
        match reason {
            Reason::REFUSED_STREAM => Self::Unavailable,
            Reason::CANCEL => Self::Cancelled,
            Reason::ENHANCE_YOUR_CALM => Self::ResourceExhausted,
            Reason::INADEQUATE_SECURITY => Self::PermissionDenied,
            _ => Self::Internal,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_code_travels_as_its_number() {
        for (number, code) in Code::all().enumerate() {
            assert_eq!(code as usize, number);
            assert_eq!(code.to_header(), number.to_string());
            assert_eq!(Code::from_header(code.to_header().as_bytes()), code);
        }
        assert_eq!(Code::from_header(b"17"), Code::Unknown);
        assert_eq!(Code::from_header(b""), Code::Unknown);
    }
}
