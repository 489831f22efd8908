//! The HTTP/2 client under a fuzzer. An input's first byte is the size of its chunks, and the rest is
//! what a server sends after its SETTINGS, with four requests under way.

use super::{Body, Event, Field, Indexing, Next, Session, frame};
use crate::client::first_request::Recording;

/// A whole reply, one with padding and a continuation, and each other kind of frame.
pub fn seeds() -> Vec<Vec<u8>> {
    // `:status 200`, a field that is inserted with a value in Huffman's code, and that entry again.
    let fields = b"\x88\x40\x01a\x82\x1c\x64\xbe";
    let frames = |frames: &[((u8, u8), u32, &[u8])]| {
        let mut bytes = vec![5];
        for &(kind, stream, payload) in frames {
            frame::put(kind, stream, payload, &mut bytes);
        }
        bytes
    };
    vec![
        frames(&[((1, 4), 1, fields), ((0, 0), 1, b"hello"), ((1, 5), 1, b"\xbe")]),
        frames(&[((1, 8), 3, b"\x01\x88\0"), ((9, 4), 3, fields), ((0, 9), 3, b"\x01hi\0")]),
        frames(&[
            ((4, 0), 0, b"\0\x04\0\x01\0\0\0\x01\0\0\0\0"),
            ((8, 0), 0, b"\0\0\x10\0"),
            ((6, 0), 0, &[7; 8]),
        ]),
        frames(&[((3, 0), 5, b"\0\0\0\x07"), ((7, 0), 0, b"\0\0\0\x03\0\0\0\x0bcalm")]),
    ]
}

/// Events don't depend on how the bytes are cut, and each stream ends exactly once, with its last.
pub fn check(data: &[u8]) {
    let Some((&chunk, bytes)) = data.split_first() else { return };
    let whole = events(bytes, usize::MAX);
    assert_eq!(events(bytes, usize::from(chunk) + 1), whole);
    for stream in whole {
        assert_eq!(
            stream.iter().position(|event| event.starts_with("End")),
            Some(stream.len() - 1)
        );
    }
}

fn events(bytes: &[u8], chunk_size: usize) -> [Vec<String>; 4] {
    let (mut session, mut events) = (Session::new(), <[Vec<String>; 4]>::default());
    let mut on = |stream: &mut usize, event: Event<'_>| {
        events[*stream].push(format!("{event:?}"));
        Next::Send(1)
    };
    session.feed(b"\0\0\0\x04\0\0\0\0\0", &mut on).expect("those are SETTINGS");
    let field = Field::new("te", b"trailers", Indexing::Wanted);
    for stream in 0..4 {
        let body = Body { message: vec![0; 20_000].into(), count: stream as u64, allowed: 1 };
        session.open([&field].into_iter(), body, stream);
    }
    for mut chunk in bytes.chunks(chunk_size) {
        while !chunk.is_empty() {
            chunk = &chunk[session.feed(chunk, &mut on).expect("it has been greeted")..];
            drop(session.flush(&mut Recording(Vec::new())));
        }
    }
    session.hang_up(&mut on);
    events
}
