//! The node protocol under a fuzzer. An input's first byte chooses the receiver, and its second is
//! the size of each read.

use std::io::{self, Read};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use flate2::read::ZlibDecoder;
use ringlab_engine::param::{Params, Value};
use ringlab_engine::{Announcement, Report, Role, Site, histogram};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Query;
use super::controller::launcher::Launcher;
use super::handshake::Handshake;
use super::protocol::{Assignment, Control, FromNode, FromTrial, ProcessResult, ToNode, ToTrial};
use super::wire::{self, Line};
use crate::model::Launch;

fn seed(receiver: u8, message: &impl Serialize) -> Vec<u8> {
    let mut bytes = [&[receiver, 3][..], b"Welcome\r\n@ringlab \n"].concat();
    wire::send(&mut bytes, message).expect("a Vec takes any write");
    bytes
}

/// Each kind of message after a banner and a heartbeat, and the bytes of a report's histogram.
pub fn seeds() -> Vec<Vec<u8>> {
    let site = Site::local(Role::Client);
    let peer = Announcement::new(vec![([127, 0, 0, 1], 7).into()], 1);
    let mut params = Params::default();
    params.set("cores", Value::Number(2));
    params.set("metadata", Value::List(vec!["a=b".into()]));
    let assignment = || Assignment {
        workload: "echo".into(),
        params: params.clone(),
        seed: 1,
        site,
        server: Some(peer.clone()),
        is_alone: false,
    };
    let check =
        Query::Check { workload: "echo".into(), points: vec![(params.clone(), vec![site])] };
    let mut latency = histogram::empty(1);
    latency.record_n(1000, 3).expect("it is in range");
    let mut report = Report::default();
    report.set_histogram("latency", &latency, &[]);
    report.keep_fraction("share", 1.0, 2.5);
    let measured = FromTrial::Ended(ProcessResult::Measured(Box::new(report)));
    let deflated = STANDARD.decode(histogram::encode(&latency)).expect("it is base64");
    let mut plain = Vec::new();
    ZlibDecoder::new(&deflated[8..]).read_to_end(&mut plain).expect("it is deflated");
    vec![
        seed(0, &ToNode::Spawn(0, assignment())),
        seed(0, &ToNode::Control(1, Control::Start(5, vec![peer.clone()]))),
        seed(0, &ToNode::ReadClock),
        seed(0, &ToNode::Query(check)),
        seed(1, &FromNode::Handshake(Box::<Handshake>::default())),
        seed(1, &FromNode::Process(0, measured)),
        seed(1, &FromNode::Process(0, FromTrial::Ready(peer.clone()))),
        seed(1, &FromNode::Answer(Ok(serde_json::json!([{ "a": 1.5 }])))),
        seed(
            2,
            &ToTrial::Run { assignment: Box::new(assignment()), node_pid: 1, known_params: None },
        ),
        seed(2, &ToTrial::Control(Control::Sums([1; 8]))),
        [vec![3, 0], deflated].concat(),
        [vec![3, 0], plain].concat(),
    ]
}

/// Lines don't depend on how they are cut, and a node can pass on every message unchanged.
pub fn check(data: &[u8]) {
    let [receiver, size, bytes @ ..] = data else { return };
    let size = u64::from(*size) + 1;
    match receiver % 4 {
        0 => check_lines::<ToNode>(bytes, size),
        1 => check_lines::<FromNode>(bytes, size),
        2 => check_lines::<ToTrial>(bytes, size),
        _ => read_histogram(bytes),
    }
}

/// A pipe that gives only so many bytes at a time.
struct Trickle<'a>(&'a [u8], u64);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(self.1).read(buffer)
    }
}

/// The lines, with each message as it would be passed on.
fn received<T: Serialize + DeserializeOwned>(pipe: impl Read) -> Vec<Line<Vec<u8>>> {
    let lines = wire::receive::<T, _>(pipe).map(|line| match line {
        Line::Message(message) => {
            let mut bytes = Vec::new();
            wire::send(&mut bytes, &message).expect("a Vec takes any write");
            Line::Message(bytes)
        }
        Line::Alive => Line::Alive,
        Line::Stray(text) => Line::Stray(text),
        Line::Garbled(cause) => Line::Garbled(cause),
    });
    lines.collect()
}

fn check_lines<T: Serialize + DeserializeOwned>(bytes: &[u8], size: u64) {
    let lines = received::<T>(bytes);
    assert_eq!(received::<T>(Trickle(bytes, size)), lines);
    for line in &lines {
        if let Line::Message(passed_on) = line {
            assert_eq!(received::<T>(&passed_on[..]).last(), Some(line));
        }
    }
}

fn read_histogram(bytes: &[u8]) {
    let Ok(read) = histogram::decode(&STANDARD.encode(bytes)) else { return };
    assert!(histogram::quantile(&read, 0.5) <= histogram::quantile(&read, 0.99));
    assert_eq!(histogram::decode(&histogram::encode(&read)), Ok(read));
}

/// A host's name never changes how many words a launcher gets.
pub(crate) fn check_launcher(template: &str, host: &str) {
    let (launcher, remote_binary) = (Some(template.to_owned()), Some("ringlab".to_owned()));
    let launch = Launch { launcher, remote_binary, ..Launch::default() };
    let Ok(launcher) = Launcher::new(&launch) else { return };
    let plain = launcher.command("a", || Ok(1)).expect("a plain name fits anywhere");
    if let Ok(words) = launcher.command(host, || Ok(1)) {
        assert_eq!((words.len(), &words[0]), (plain.len(), &plain[0]));
    }
}
