//! gRPC's framing and headers under a fuzzer. An input's first byte is the size of its chunks.

use bytes::Bytes;

use super::{BadMessage, Code, Deframer, frame, text, timeout};

/// Runs of messages, and a value of each header.
pub fn seeds() -> Vec<Vec<u8>> {
    let messages = [frame(b""), frame(b"hello"), frame(&[7; 300])].concat();
    let headers =
        [timeout::to_header(1 << 40), text::to_header("5% é\n"), Code::Aborted.to_header()];
    let all = headers.iter().map(http::HeaderValue::as_bytes).chain([&messages[..]]);
    all.map(|bytes| [&[3], bytes].concat()).collect()
}

/// Messages don't depend on how they are cut, and each header reads back from what is written.
pub fn check(data: &[u8]) {
    let Some((&chunk, bytes)) = data.split_first() else { return };
    let whole = deframe(bytes, usize::MAX);
    assert_eq!(deframe(bytes, usize::from(chunk) + 1), whole);
    let framed: Vec<u8> = whole.0.iter().flat_map(|message| frame(message)).collect();
    assert!(bytes.starts_with(&framed));
    assert_eq!(whole.1 == Ok(false), framed.len() == bytes.len());

    let message = text::parse(bytes);
    assert_eq!(text::parse(text::to_header(&message).as_bytes()), message);
    let code = Code::from_header(bytes);
    assert!(code == Code::Unknown || code.to_header() == bytes);
    if let Some(time) = timeout::parse(bytes) {
        assert_eq!(timeout::parse(timeout::to_header(time).as_bytes()), Some(time));
    }
}

/// The messages, and whether a part of one more is left.
fn deframe(bytes: &[u8], chunk_size: usize) -> (Vec<Bytes>, Result<bool, BadMessage>) {
    let (mut deframer, mut messages) = (Deframer::default(), Vec::new());
    for mut chunk in bytes.chunks(chunk_size).map(Bytes::copy_from_slice) {
        while let Some(message) = deframer.next(&mut chunk).transpose() {
            match message {
                Ok(message) => messages.push(message),
                Err(bad) => return (messages, Err(bad)),
            }
        }
        assert!(chunk.is_empty() && deframer.held() <= 2 * bytes.len());
    }
    (messages, Ok(deframer.held() > 0))
}
