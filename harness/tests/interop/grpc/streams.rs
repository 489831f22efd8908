//! Python's `grpcio` as a server of streams, with reflection and TLS.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::FOLDER;
use crate::daemons::{count, self_sign, trial};
use crate::support::{Lab, signal};

#[test]
fn its_counts_of_messages_equal_ours() {
    let home = Lab::new();
    let trust = format!("--tls-ca {} --authority lab.example", self_sign(&home));
    let mut python = home.program("python3", "");
    python.arg(format!("{FOLDER}/grpcio_streams.py"));
    let server = home.start(python);
    let address = server.address().unwrap_or_else(|| panic!("{}", home.read("stderr")));
    let call = |args: &str, json| {
        let load = format!(
            "grpc --target grpcs://{address} {trust} --connections 2 --method lab.Feed/{args}"
        );
        trial(&load, &["--request-json", json])
    };

    let paused = call("Follow --rate 20", r#"{"count": 4, "pause": "0.01s"}"#);
    assert_eq!([count(&paused, "ok"), count(&paused, "messages")], [6, 24]);
    let time = |name| paused["metrics"][name].as_f64().unwrap();
    assert!(time("first_message_p50_ns") >= 1e7 && time("latency_p50_ns") >= 4e7, "{paused}");
    let short = call("Follow --rate 10 --stop-after 2", r#"{"count": 1}"#);
    assert_eq!(count(&short, "failed"), 3);
    let large = r#"{"count": 1, "size": 9000000}"#;
    assert_eq!(count(&call("Follow --rate 5", large), "failed"), 2);
    assert_eq!(count(&call("Follow --rate 5 --max-response-size 16m", large), "ok"), 2);
    let chats = ["", "--lockstep"]
        .map(|own| count(&call(&format!("Chat --messages 20 {own}"), "{}"), "messages"));
    let collected = count(&call("Collect --messages 7", "{}"), "ok");

    signal(server.pid(), Signal::TERM);
    let theirs: Value =
        serde_json::from_str(server.finish().exits(0).stdout.lines().last().unwrap()).unwrap();
    assert_eq!(
        theirs,
        json!({"followed": 31, "chatted": chats[0] + chats[1], "collected": 7 * collected})
    );
}
