//! HTTP's two parsers under a fuzzer. An input's first byte is the size of its chunks.

use std::time::Duration;

use super::request::Message;
use super::requester::{Expected, HttpRequester};
use super::responder::HttpResponder;
use crate::connection::{Requester, Responder};
use crate::protocol::mock::Mock;

const REQUESTS: &[u8] = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n\
    \r\nPOST /b HTTP/1.1\r\nhost: a\r\nContent-Length: 3\r\nExpect: 100-continue\r\n\r\nabc\
    PUT /c HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: gzip, chunked\r\n\r\n2;x=y\r\nab\r\n0\r\nSum: 1\r\n\r\n\
    HEAD / HTTP/1.0\nConnection: Keep-Alive\n\n";

const REPLIES: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok\
    HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204\r\n\r\n\
    HTTP/1.1 304 Not Modified\r\nContent-Length: 50\r\n\r\n\
    HTTP/1.1 503 Busy\r\nTransfer-Encoding: chunked\r\n\r\nA\r\n0123456789\r\n1\r\n\n\r\n0\r\nSum: 1\r\n\r\n\
    HTTP/1.0 404 Not Found\r\nConnection: keep-alive\r\ncontent-length: 0, 0\r\n\r\n";

/// Pipelines of each kind of request, and of each kind of reply.
pub fn seeds() -> Vec<Vec<u8>> {
    [REQUESTS, REPLIES].map(|bytes| [&[3], bytes].concat()).into()
}

/// What is answered and what is ended don't depend on how the bytes are cut.
pub fn check(data: &[u8]) {
    let Some((&chunk, bytes)) = data.split_first() else { return };
    let chunks = || bytes.chunks(usize::from(chunk) + 1);
    assert_eq!(serve(chunks()).requests, serve([bytes]).requests);
    let (cut, whole) = (read(chunks()), read([bytes]));
    // A server's plea for TLS is known only by words that come in one piece.
    assert!(cut.results == whole.results || bytes.windows(5).any(|own| own == b" 400 "));
}

fn serve<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Mock {
    let (mut server, mut mock) = (HttpResponder::new(5, 0), Mock::default());
    let mut connection = server.accept(0);
    mock.feed(chunks, |bytes, io| server.on_data(&mut connection, bytes, io));
    mock
}

fn read<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Mock {
    let expected = Expected { size: None, largest: 1000, timeout: Duration::MAX, depth: 1 };
    let (mut client, mut mock) =
        (HttpRequester::new(Message::default(), expected), Mock::default());
    let mut connection = client.connect();
    connection.awaited = u64::MAX;
    mock.feed(chunks, |bytes, io| client.on_data(&mut connection, bytes, io));
    mock
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::connection::RequestResult::{Failed, Good, Rejected};
    use crate::protocol::mock::cuts;

    #[test]
    fn valid_messages_are_read_the_same_wherever_they_are_cut() {
        let len = serve([REQUESTS]).written.len();
        for chunks in cuts(REQUESTS) {
            let mock = serve(chunks);
            assert_eq!((mock.requests, mock.has_failed, mock.written.len()), (4, false, len));
        }
        for chunks in cuts(REPLIES) {
            let mock = read(chunks);
            assert_eq!(
                (&mock.results[..], mock.has_failed),
                (&[Good, Good, Good, Rejected, Failed][..], false)
            );
        }
    }

    #[test]
    fn a_bad_request_gets_its_status_and_no_answer() {
        let chunked = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n";
        for (request, status) in [
            ("GET / HTTP/1.1\r\n\r\n".to_owned(), 400),
            ("GET / HTTP/1.1\r\nHost: a\r\nContent-Length: +1\r\n\r\n".to_owned(), 400),
            (
                "GET / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"
                    .to_owned(),
                400,
            ),
            (format!("{chunked}Content-Length: 1\r\n\r\n"), 400),
            (format!("{chunked}\r\n\r\n"), 400),
            (format!("{chunked}\r\n1\r\nab\r\n"), 400),
            (format!("{chunked}\r\n{}", "0".repeat(9000)), 400),
            (format!("{chunked}\r\nffffffffffffffff\r\n"), 413),
            (format!("{chunked}\r\n0\r\n{}", "a: b\r\n".repeat(20_000)), 431),
            (format!("GET /{}", "a".repeat(70_000)), 431),
            (format!("GET / HTTP/1.1\r\n{}\r\n", "a: b\r\n".repeat(300)), 431),
            ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_owned(), 505),
        ] {
            let mock = serve(request.as_bytes().chunks(97));
            assert!(mock.has_failed && mock.requests == 0, "{request:.80}");
            assert!(
                mock.written.starts_with(format!("HTTP/1.1 {status} ").as_bytes()),
                "{request:.80}"
            );
        }
    }

    #[test]
    fn a_bad_or_endless_reply_ends_no_request() {
        for reply in [
            "HTTP/1.1 101 Switching Protocols\r\n\r\n".to_owned(),
            "HTTP/1.1 999 What\r\n\r\n".to_owned(),
            "HTTP/1.1 200 OK\r\nContent-Length: 1001\r\n\r\n".to_owned(),
            "HTTP/1.1 100 Continue\r\n\r\n".repeat(101),
            format!("HTTP/1.1 200 OK\r\n\r\n{}", "a".repeat(1001)),
            format!(
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{}",
                "1\r\na\r\n".repeat(1001)
            ),
        ] {
            let mock = read(reply.as_bytes().chunks(7));
            assert!(mock.has_failed && mock.results.is_empty(), "{reply:.80}");
        }
    }
}
