//! What went wrong with a request: whether to send it again, and what to tell the user.

use std::io::ErrorKind;

use ureq::http::StatusCode;

use super::proxy::Route;
use super::tls;

/// S3's error code. The rest of the response is never shown, as it may repeat the session token.
pub(super) fn code(body: &[u8]) -> Option<String> {
    let body = String::from_utf8_lossy(body);
    let (code, _) = body.split_once("<Code>")?.1.split_once("</Code>")?;
    Some(code.chars().take(64).collect())
}

pub(super) fn is_transient(status: StatusCode, body: &[u8]) -> bool {
    match status.as_u16() {
        408 | 429 | 500.. => true,
        400 | 409 => matches!(
            code(body).as_deref(),
            Some("RequestTimeout" | "BadDigest" | "IncompleteBody" | "OperationAborted")
        ),
        _ => false,
    }
}

/// Whether the connection ended before the whole answer had come.
pub(super) fn is_dropped(error: &ureq::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    let ureq::Error::Io(error) = error else { return false };
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
}

pub(super) fn refusal(route: &Route, status: StatusCode, body: &[u8]) -> String {
    let code = code(body);
    // Amazon denies a signed URL from a wrong clock with the code of any other denial.
    let text = String::from_utf8_lossy(body);
    let is_mistimed =
        ["Request has expired", "Request is not yet valid", "Request is not valid yet"]
            .iter()
            .any(|words| text.contains(words));
    let remedy = match (code.as_deref().unwrap_or_default(), status.as_u16()) {
        ("ExpiredToken" | "TokenRefreshRequired", _) => {
            "the temporary keys have expired, so renew them and AWS_SESSION_TOKEN"
        }
        ("InvalidToken", _) => "check that AWS_SESSION_TOKEN belongs to these keys, or unset it",
        ("InvalidAccessKeyId", _) => {
            "check the keys: it doesn't know AWS_ACCESS_KEY_ID, and temporary keys need AWS_SESSION_TOKEN"
        }
        ("SignatureDoesNotMatch", _) => "check the keys: AWS_SECRET_ACCESS_KEY doesn't fit the ID",
        (code, _) if is_mistimed || code == "RequestTimeTooSkewed" => "set this machine's clock",
        ("InvalidBucketName", _) => "check the bucket's name",
        ("InvalidObjectState", _) => "the run is archived, so restore it first",
        ("EntityTooLarge", _) | (_, 413) => {
            "a file of the run is too large for one request, so copy the folder with another tool"
        }
        ("RequestTimeout" | "BadDigest" | "IncompleteBody", _) | (_, 408) => {
            "the request did not reach it whole and in time, so check the network and try again"
        }
        ("SlowDown", _) | (_, 429) => "it limits the rate of requests, so try again later",
        (_, 300..=400) => "check AWS_REGION and AWS_ENDPOINT_URL",
        (_, 401 | 403) => "check the keys, and that they may get, put and list in this bucket",
        (_, 404) => "check the bucket's name, or create it",
        (_, 405 | 501) => "check that AWS_ENDPOINT_URL names an S3 server",
        _ => "try again later",
    };
    let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
    format!("the server answered {status}{code}{}; {remedy}", route.describe())
}

pub(super) fn unanswered(server: &str, route: &Route, error: &ureq::Error) -> String {
    // A signed URL is as good as a key for a while, so no message may quote one.
    let cause = error.to_string();
    let cause = cause.split('?').next().unwrap_or_default();
    let remedy = tls::remedy(error).map_or_else(|| route.remedy(), str::to_owned);
    format!("no whole answer from {server}{} ({cause}); {remedy}", route.describe())
}
