//! `ringlab endpoints`, on the folder `state` of a lab.

mod admin;
mod durability;
mod offline;
mod served;

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Finished, Lab, Running, await_some, list};

const STORE: &str = "state/endpoints.redb";
const SERVE: &str = "serve grpc --backend epoll --listen 127.0.0.1:0 --state state";

fn endpoints(lab: &Lab, args: &str) -> Finished {
    lab.run(&format!("endpoints {args} --state state"))
}

fn table(lab: &Lab) -> Vec<Value> {
    list(&endpoints(lab, "list --format json").json()).to_vec()
}

/// The names and routes, as in `a=/a b=/b`.
fn routes(lab: &Lab) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let pair = |row: &Value| format!("{}={}", text(&row["name"]), text(&row["route"]));
    table(lab).iter().map(pair).collect::<Vec<_>>().join(" ")
}

fn serve(lab: &Lab) -> Running<'_> {
    let server = lab.start(lab.command(SERVE));
    assert!(server.address().is_some(), "{}", lab.read("stderr"));
    server
}

/// An endpoint as the socket and `watch` spell it, with the default terms.
fn endpoint(name: &str, route: &str) -> Value {
    json!({
        "name": name, "route": route, "max_ongoing_requests": 5, "max_queued_requests": -1,
        "queue_policy": "fifo", "service_time_ns": 0, "service_distribution": "fixed",
        "service_work": "wait",
    })
}

/// Starts `watch` on the state of `lab`, with its output in `own`.
fn watch<'a>(lab: &Lab, own: &'a Lab) -> Running<'a> {
    let watcher = own.start(lab.command("endpoints watch --state state"));
    watched(own, 1);
    watcher
}

/// All that a watcher has printed, once that is `count` lines.
fn watched(own: &Lab, count: usize) -> Vec<Value> {
    let is_enough = |text: &String| text.ends_with('\n') && text.lines().count() >= count;
    let text = await_some("a watcher's lines", || Some(own.read("stdout")).filter(is_enough));
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A client of the admin socket, written from the manual.
struct Admin(BufReader<UnixStream>);

impl Admin {
    /// Unless the server hangs up without a greeting.
    fn try_connect(lab: &Lab) -> Option<Self> {
        let stream = UnixStream::connect(lab.path("state/admin.sock")).unwrap();
        stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        let mut admin = Self(BufReader::new(stream));
        assert_eq!(admin.reply()?, json!({"hello": {"protocol": 1}}));
        Some(admin)
    }

    fn connect(lab: &Lab) -> Self {
        Self::try_connect(lab).unwrap()
    }

    fn send(&mut self, bytes: impl AsRef<[u8]>) -> Option<()> {
        self.0.get_mut().write_all(bytes.as_ref()).ok()
    }

    fn reply(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        line.ends_with('\n').then(|| serde_json::from_str(&line).unwrap())
    }

    fn ask(&mut self, request: &Value) -> Option<Value> {
        self.send(format!("{request}\n"))?;
        self.reply()
    }
}
