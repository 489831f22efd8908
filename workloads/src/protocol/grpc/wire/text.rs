//! `grpc-message`: UTF-8, with `%` and all that isn't printable ASCII percent-encoded.

use bytes::Bytes;
use http::HeaderValue;
use percent_encoding::percent_decode;

pub(crate) fn to_header(text: &str) -> HeaderValue {
    const HEX: &[u8; 16] = b"0123456789ABCDEF";
    let mut value = Vec::with_capacity(text.len());
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if byte != b'%' => value.push(byte),
            _ => value.extend([b'%', HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]),
        }
    }
    HeaderValue::from_maybe_shared(Bytes::from(value)).expect("printable ASCII is valid")
}

/// A broken escape stays as it is. The result may hold control characters.
pub(crate) fn parse(value: &[u8]) -> String {
    percent_decode(value).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_and_broken_escapes_stay() {
        let text = "100% d\u{e9}j\u{e0}\r\n~";
        assert_eq!(to_header(text), "100%25 d%C3%A9j%C3%A0%0D%0A~");
        assert_eq!(parse(to_header(text).as_bytes()), text);
        assert_eq!(parse(b"%zz %4 %ff %"), "%zz %4 \u{fffd} %");
    }
}
