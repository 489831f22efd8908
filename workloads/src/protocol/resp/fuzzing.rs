//! The parser of RESP under a fuzzer. An input's first byte is the size of its chunks.

use std::time::Duration;

use super::keys::{Distribution, Keys};
use super::requester::{RespRequester, Script};
use super::template::Template;
use crate::connection::Requester;
use crate::protocol::mock::Mock;

const REPLIES: &[u8] = b"+OK\r\n$4\r\na\r\nb\r\n$0\r\n\r\n$-1\r\n*-1\r\n*0\r\n:-12\r\n-ERR no\r\n\
    *3\r\n:1\r\n*2\r\n$1\r\na\r\n*0\r\n+b\r\n*2\r\n-ERR inside\r\n:1\r\n";

/// A pipeline of each kind of reply.
pub fn seeds() -> Vec<Vec<u8>> {
    vec![[&[3], REPLIES].concat()]
}

/// What is ended, and whether the connection is, don't depend on how the bytes are cut.
pub fn check(data: &[u8]) {
    let Some((&chunk, bytes)) = data.split_first() else { return };
    assert_eq!(read(bytes.chunks(usize::from(chunk) + 1)), read([bytes]));
}

fn read<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Mock {
    let ping = Template::new(&["PING"], "", 0);
    let script = Script {
        own: None,
        get: ping.clone(),
        set: ping,
        get_share: 1.0,
        keys: Keys::new(1, Distribution::Uniform),
        value_size: 0,
        is_filled: false,
        auth: None,
        timeout: Duration::MAX,
    };
    let (mut client, mut mock) =
        (RespRequester::new(script, fastrand::Rng::with_seed(0)), Mock::default());
    let mut connection = client.connect();
    mock.feed(chunks, |bytes, io| client.on_data(&mut connection, bytes, io));
    mock
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::connection::RequestResult::{Failed, Good};
    use crate::protocol::mock::cuts;

    #[test]
    fn valid_replies_are_read_the_same_wherever_they_are_cut() {
        let results = [&[Good; 7][..], &[Failed, Good, Failed]].concat();
        for chunks in cuts(REPLIES) {
            let mock = read(chunks);
            assert_eq!((&mock.results, mock.has_failed), (&results, false));
        }
    }

    #[test]
    fn a_bad_or_oversized_reply_ends_no_request() {
        let long = format!("+{}", "a".repeat(20_000));
        for reply in [
            "%1\r\n",
            "+OK\n",
            ":x\r\n",
            "$-2\r\n",
            "$1\r\nab\r\n",
            "$9999999\r\n",
            "*9999999999\r\n",
            &long,
        ] {
            let mock = read(reply.as_bytes().chunks(97));
            assert!(mock.has_failed && mock.results.is_empty(), "{reply:.80}");
        }
    }

    #[test]
    fn arrays_may_nest_to_any_depth() {
        let nested = "*1\r\n".repeat(100_000) + ":1\r\n";
        assert_eq!(read([nested.as_bytes()]).results, [Good]);
    }
}
