//! Others' servers under `--server`.

use std::env;

use serde_json::Value;

use crate::support::{Lab, finish, list};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");

/// Each point's metrics, of a run in which every trial went well and has the server's costs.
fn measure(load: &str, servers: &[String]) -> Vec<Value> {
    let lab = Lab::new();
    lab.write("body", "ping");
    let mut command = lab.command(&format!(
        "run {load} --duration 500ms --warmup 100ms --repeat 3 --format json --out run"
    ));
    let report = finish(command.args(servers.iter().map(|own| format!("--server={own}")))).json();
    for record in lab.records() {
        for metric in ["ok", "cpu_per_op_ns", "context_switches", "max_rss_bytes"] {
            assert!(record["metrics"][metric].as_f64() > Some(0.0), "no {metric} in {record}");
        }
    }
    list(&report["points"]).iter().map(|point| point["metrics"].clone()).collect()
}

#[test]
fn socat_forks_for_each_connection_and_for_each_datagram() {
    let tcp = "socat=socat TCP4-LISTEN:{port},bind={ip},fork,backlog=128,nodelay PIPE";
    measure("echo --backend epoll --connections 16", &[tcp.to_owned()]);
    let udp = "socat=socat UDP4-RECVFROM:{port},bind={ip},fork PIPE";
    measure("echo --protocol udp --connections 1 --pipeline 1 --rate 20", &[udp.to_owned()]);
}

#[test]
fn asyncio_is_found_to_cost_what_it_burns() {
    let server =
        |burn| format!("burn{burn}=python3 '{FOLDER}/asyncio_server.py' {{ip}} {{port}} {burn}");
    let points =
        measure("echo --connections 2 --pipeline 32 --payload-size 64", &[0, 20].map(server));
    let cost = |point: usize| points[point]["cpu_per_op_ns"].as_f64().unwrap();
    assert!((17_000.0..23_000.0).contains(&(cost(1) - cost(0))), "{points:?}");
}

#[test]
fn grpcio_is_kept_for_its_trials() {
    let load = "admission --method /lab.Moody/Call --request-body body --metadata tenant=lab \
                --request-timeout 30s --connections 2 --rate 200 --keep-server all";
    measure(load, &[format!("grpcio=python3 '{FOLDER}/grpc/grpcio_server.py' {{ip}}:{{port}}")]);
}

#[test]
fn tonic_stands_beside_ringlabs_own_server() {
    let tonic = env::var("TONIC_SERVER").expect("`make interop` builds it, and sets this");
    let server = format!("tonic='{tonic}' {{ip}}:{{port}} 5 1000 default");
    let points = measure("admission --backend epoll --connections 4 --rate 1k", &[server]);
    assert!(
        points.len() == 2 && points.iter().all(|own| own["ok"] == own["offered"]),
        "{points:?}"
    );
}
