//! The admin protocol under a fuzzer. An input's first byte is the size of each read.

use std::io::{BufRead, BufReader};
use std::iter;

use serde::Serialize;

use super::protocol::{self, LONGEST_REQUEST, Listed, PROTOCOL, Reply, Request};
use crate::ray::endpoints::deployment::SAMPLE;
use crate::ray::endpoints::endpoint::Update;
use crate::ray::endpoints::{Change, Endpoint, Table};

fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::new();
    protocol::send(&mut line, message).expect("a Vec takes any write");
    line
}

/// Each kind of request and reply, and a conversation in which a route is taken over.
pub fn seeds() -> Vec<Vec<u8>> {
    let at =
        |name: &str, to: &str| Endpoint { name: name.into(), route: to.into(), deployment: SAMPLE };
    let change = Change { removed: Some("b".into()), set: Some(at("a", "/")) };
    let listed =
        Listed { endpoint: at("a", "/"), ongoing: Some(1), queued: None, held: Some(true) };
    let requests = [
        Request::Set(at("a", "/a")),
        Request::Set(at("b", "/é\n")),
        Request::Set(at("b", "/a")),
        Request::Delete("b".into()),
        Request::Hold("a".into()),
        Request::Release("a".into()),
        Request::List,
        Request::Clear,
        Request::Poll(Some(7)),
    ];
    let replies = [
        Reply::Hello { protocol: PROTOCOL },
        Reply::Updated(Update { existed: true, change: Some(change.clone()) }),
        Reply::Held { before: false },
        Reply::Listed(vec![listed]),
        Reply::Cleared { existed: true, is_served: false },
        Reply::Table { version: 1, endpoints: vec![at("a", "/")] },
        Reply::Changes { version: 2, changes: vec![change] },
        Reply::TimedOut,
        Reply::Invalid("why".into()),
    ];
    let conversation = requests.iter().flat_map(line).collect();
    let all = requests.iter().map(line).chain(replies.iter().map(line)).chain([conversation]);
    all.map(|bytes| [vec![3], bytes].concat()).collect()
}

fn lines(mut reader: impl BufRead) -> Vec<Vec<u8>> {
    iter::from_fn(|| protocol::receive(&mut reader, LONGEST_REQUEST).ok()).collect()
}

/// Lines don't depend on how they are cut, each message reads back from what is written, and no
/// run of requests leaves a table that a restart would refuse.
pub fn check(data: &[u8]) {
    let Some((&size, bytes)) = data.split_first() else { return };
    let whole = lines(bytes);
    assert_eq!(lines(BufReader::with_capacity(usize::from(size) + 1, bytes)), whole);
    let mut table = Table::default();
    for text in whole {
        if let Ok(reply) = serde_json::from_slice::<Reply>(&text) {
            assert_eq!(serde_json::from_slice(&line(&reply)).ok(), Some(reply));
        }
        let Ok(request) = Request::parse(&text) else { continue };
        let again = protocol::receive(&line(&request)[..], LONGEST_REQUEST).expect("it fits");
        assert_eq!(Request::parse(&again).as_ref(), Ok(&request));
        let change = match request {
            Request::Set(endpoint) => table.plan_set(endpoint).expect("it has been checked"),
            Request::Delete(name) => table.plan_delete(&name),
            _ => None,
        };
        if let Some(change) = change {
            table.apply(&change);
            assert!(change.removed.is_none_or(|name| table.get(&name).is_none()));
            assert!(change.set.is_none_or(|set| table.get(&set.name) == Some(&set)));
        }
    }
    Table::in_order(table.endpoints().cloned().collect()).expect("the table keeps its rules");
}
