//! Runs in a bucket, against a mock on loopback. `make interop` uses a real server.

mod failures;
mod proxies;
mod tls;

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::{BRIEF, Finished, Lab, finish};

pub const KEYS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "key"),
    ("AWS_SECRET_ACCESS_KEY", "hush"),
    ("AWS_SESSION_TOKEN", "hush"),
];

#[derive(Default)]
struct Store {
    objects: HashMap<String, Vec<u8>>,
    requests: Vec<String>,
    /// The status, and any headers, that every request gets in place of its answer.
    refusal: Option<String>,
    /// What befalls each of the next requests.
    faults: VecDeque<Option<Fault>>,
}

#[derive(Debug, Clone, Copy)]
enum Fault {
    /// A status and a body.
    Error(&'static str, &'static str),
    Hangup,
    HalfAnswer,
}

pub struct Mock {
    pub url: String,
    store: Arc<Mutex<Store>>,
}

impl Mock {
    pub fn start() -> Self {
        Self::start_with(None)
    }

    fn start_with(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let store = Arc::<Mutex<Store>>::default();
        let shared = Arc::clone(&store);
        thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                // A client may leave at any time, as it does when it refuses a certificate.
                let _ = match tls.clone().map(|config| ServerConnection::new(config).unwrap()) {
                    Some(session) => answer(StreamOwned::new(session, stream), &shared),
                    None => answer(stream, &shared),
                };
            }
        });
        Self { url, store }
    }

    fn refuse(&self, refusal: Option<&str>) {
        self.store.lock().unwrap().refusal = refusal.map(str::to_owned);
    }

    fn requests(&self) -> Vec<String> {
        self.store.lock().unwrap().requests.clone()
    }

    fn object(&self, path: &str) -> String {
        String::from_utf8(self.store.lock().unwrap().objects[path].clone()).unwrap()
    }

    /// The endpoint is always this mock, so nothing can leave for a real host.
    pub fn run(&self, lab: &Lab, variables: &[(&str, &str)], args: &str) -> Finished {
        let mut command = lab.command(args);
        let finished = finish(
            command.env_clear().env("AWS_ENDPOINT_URL", &self.url).envs(variables.iter().copied()),
        );
        assert!(!finished.stderr.contains("hush"), "{}", finished.stderr);
        finished
    }
}

/// Like a bucket with Object Lock, it stores nothing that lacks a signed checksum.
fn answer(stream: impl Read + Write, store: &Mutex<Store>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut head = read_head(&mut stream)?;
    let Store { objects, requests, refusal, faults } = &mut *store.lock().unwrap();
    if head[0].starts_with("CONNECT") && refusal.is_none() {
        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        head = read_head(&mut stream)?;
    }
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    let is_checked = header("content-md5: ") == Some(&BASE64_STANDARD.encode(Md5::digest(&body)))
        && head[0].contains("SignedHeaders=content-md5");
    let request = head[0].split('?').next().unwrap();
    let (method, path) = request.split_once(' ').unwrap();
    requests.push(request.to_owned());
    let (status, body) = match (faults.pop_front().flatten(), refusal.as_deref()) {
        (Some(Fault::Hangup), _) => return Ok(()),
        (Some(Fault::HalfAnswer), _) => {
            return stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf");
        }
        (Some(Fault::Error(status, body)), _) => (status, body.into()),
        (None, Some(refusal)) => (refusal, head[0].clone().into_bytes()),
        _ if method == "GET" => match objects.get(path) {
            Some(object) => ("200 OK", object.clone()),
            None => ("404 Not Found", Vec::new()),
        },
        _ if !is_checked => ("400 Bad Request", "<Code>InvalidRequest</Code>".into()),
        _ => {
            objects.insert(path.to_owned(), body);
            ("200 OK", Vec::new())
        }
    };
    let head =
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
    stream.get_mut().write_all(&[head.as_bytes(), &body].concat())?;
    stream.get_mut().flush()
}

fn read_head(stream: &mut impl BufRead) -> io::Result<Vec<String>> {
    let lines = stream.lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head: Vec<String> = lines.collect::<io::Result<_>>()?;
    if head.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(head) }
}

#[test]
fn traces_are_uploaded_before_the_manifest() {
    let (lab, mock) = (Lab::new(), Mock::start());
    let run = "run serialize --batches 5 --profile-events --repeat 2 --out run";
    mock.run(&lab, &KEYS, &format!("{run} --upload s3://lab/a")).exits(0);
    for record in lab.records() {
        let trace = record["trace"].as_str().unwrap();
        assert_eq!(mock.object(&format!("/lab/a/{trace}")), lab.read(&format!("run/{trace}")));
    }
    assert_eq!(mock.requests().last().unwrap(), "PUT /lab/a/run.json");
}

#[test]
fn a_failed_upload_loses_nothing_and_can_be_repeated() {
    let (lab, mock) = (Lab::new(), Mock::start());
    let again = "run --resume run --upload s3://lab/a/b";
    mock.refuse(Some("503 Slow Down"));
    mock.run(&lab, &KEYS, &format!("{BRIEF} --upload s3://lab/a/b/"))
        .exits(1)
        .says("503")
        .says(again);
    assert_eq!((lab.statuses(), mock.requests().len()), (vec!["ok".to_owned()], 3));
    mock.refuse(None);
    mock.run(&lab, &KEYS, again).exits(0).says("Uploaded to s3://lab/a/b");
    assert_eq!(mock.requests()[4..], ["PUT /lab/a/b/trials.jsonl", "PUT /lab/a/b/run.json"]);
    mock.run(&lab, &KEYS, again).exits(0);
    mock.run(&lab, &KEYS, "compare s3://lab/a/b run").exits(0).prints("in s3://lab/a/b,");
    assert_eq!(
        mock.run(&lab, &KEYS, "report s3://lab/a/b --format json").json()["folder"],
        "s3://lab/a/b"
    );

    let other = "run exchange --receives 500 --out other --upload s3://lab/a/b";
    mock.run(&lab, &KEYS, other).exits(1).says("another run is there");
    assert_eq!(
        mock.store.lock().unwrap().objects["/lab/a/b/run.json"],
        lab.read("run/run.json").as_bytes()
    );
}

#[test]
fn without_keys_nobody_is_asked_for_any() {
    let (lab, mock, metadata) = (Lab::new(), Mock::start(), Mock::start());
    let sources = ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
    let variables = sources.map(|name| (name, metadata.url.as_str()));
    mock.run(&lab, &variables, &format!("{BRIEF} --upload s3://lab/a")).exits(1).says("will fail");
    mock.run(&lab, &variables, "compare s3://lab/a run").exits(2).says("set AWS_ACCESS_KEY_ID");
    assert_eq!([mock.requests().len(), metadata.requests().len()], [0, 0]);
}

#[test]
fn a_redirect_is_not_followed() {
    let (lab, mock, elsewhere) = (Lab::new(), Mock::start(), Mock::start());
    mock.refuse(Some(&format!("307 Temporary Redirect\r\nlocation: {}/?a", elsewhere.url)));
    mock.run(&lab, &KEYS, "report s3://lab/a").exits(2).says("check AWS_REGION");
    assert_eq!(elsewhere.requests().len(), 0);
}

#[test]
fn a_wrong_address_is_named_before_anything_runs() {
    let (lab, mock) = (Lab::new(), Mock::start());
    for address in ["lab/a", "s3://", "s3://a@b/c", "s3://lab/../x"] {
        mock.run(&lab, &KEYS, &format!("{BRIEF} --upload {address}")).exits(2).says("write");
    }
    assert!(lab.is_empty());
    mock.run(&lab, &KEYS, "report s3://lab/none")
        .exits(2)
        .says("s3://lab/none: it has no run.json");
}
