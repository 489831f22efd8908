//! Runs in a bucket, against a mock on loopback. `make interop` uses a real server.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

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
}

pub struct Mock {
    pub url: String,
    store: Arc<Mutex<Store>>,
}

impl Mock {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let store = Arc::<Mutex<Store>>::default();
        let shared = Arc::clone(&store);
        thread::spawn(move || {
            listener.incoming().for_each(|stream| answer(&stream.unwrap(), &shared));
        });
        Self { url, store }
    }

    fn refuse(&self, refusal: Option<&str>) {
        self.store.lock().unwrap().refusal = refusal.map(str::to_owned);
    }

    fn requests(&self) -> Vec<String> {
        self.store.lock().unwrap().requests.clone()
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

fn answer(mut stream: &TcpStream, store: &Mutex<Store>) {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map(Result::unwrap);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).unwrap();
    let (request, _) = head[0].split_once('?').unwrap();
    let (method, path) = request.split_once(' ').unwrap();
    let Store { objects, requests, refusal } = &mut *store.lock().unwrap();
    requests.push(request.to_owned());
    let (status, body) = match (refusal.as_deref(), method, objects.get(path)) {
        (Some(refusal), ..) => (refusal, head[0].clone().into_bytes()),
        (None, "GET", Some(object)) => ("200 OK", object.clone()),
        (None, "GET", None) => ("404 Not Found", Vec::new()),
        (None, ..) => {
            objects.insert(path.to_owned(), body);
            ("200 OK", Vec::new())
        }
    };
    let head =
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), &body].concat()).unwrap();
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
