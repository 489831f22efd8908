//! Python's `grpcio` as the server of `run admission --target`.

use rustix::process::Signal;
use serde_json::Value;

use super::FOLDER;
use crate::BACKENDS;
use crate::support::{Lab, signal};

/// Loads a new `grpcio_server.py`, whose own counts must be the generator's. Gives the metrics.
fn load_grpcio(backend: &str, load: &str) -> Value {
    let (home, lab) = (Lab::new(), Lab::new());
    let mut python = home.program("python3", "");
    python.arg(format!("{FOLDER}/grpcio_server.py"));
    let server = home.start(python);
    let address = server.address().unwrap_or_else(|| panic!("{}", home.read("stderr")));

    lab.write("body", "ping");
    // The server would count the calls of a warm-up too.
    lab.run(&format!(
        "run admission --target {address} --method /lab.Moody/Call --request-body body \
         --metadata tenant=lab --rejected-status RESOURCE_EXHAUSTED,ABORTED --request-timeout 30s \
         --client-backend {backend} --duration 1s --warmup 0 --out run {load}"
    ))
    .exits(0);
    signal(server.pid(), Signal::TERM);
    let printed = server.finish().exits(0).stdout;
    let theirs: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    let metrics = lab.records().remove(0)["metrics"].take();
    println!("{backend} {load}: {theirs}\n{metrics}");

    let ours = |name: &str| metrics[name].as_u64().unwrap();
    let [ok, exhausted, aborted, internal] = ["OK", "RESOURCE_EXHAUSTED", "ABORTED", "INTERNAL"]
        .map(|status| {
            let count = theirs[status].as_u64().unwrap();
            assert_eq!(ours(&format!("status_{}", status.to_lowercase())), count, "{status}");
            count
        });
    assert_eq!(ours("unprocessed"), 0, "it opened more streams than the server allows");
    assert_eq!(
        ["offered", "ok", "rejected", "failed", "timed_out"].map(ours),
        [ok + exhausted + aborted + internal, ok, exhausted + aborted, internal, 0]
    );
    metrics
}

#[test]
fn a_closed_loop_counts_what_the_server_does_and_waits_for_streams() {
    for backend in BACKENDS {
        let metrics = load_grpcio(backend, "--connections 2 --pipeline 16");
        assert!(metrics["stream_waits"].as_u64() > Some(0));
    }
}

#[test]
fn an_open_loop_counts_what_the_server_does() {
    for backend in BACKENDS {
        assert_eq!(load_grpcio(backend, "--connections 3 --rate 200")["offered"], 200);
    }
}
