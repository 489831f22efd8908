//! etcd, whose gRPC is Go's and has no reflection, as the server of `run grpc`.

use super::FOLDER;
use crate::daemons::{count, free_ports, start, trial};
use crate::support::{Lab, await_some, finish};

#[test]
fn its_counters_equal_ours() {
    let (home, [port, peer]) = (Lab::new(), free_ports());
    let [url, peers] = [port, peer].map(|own| format!("http://127.0.0.1:{own}"));
    let args = format!(
        "--data-dir data --listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peers} \
         --initial-advertise-peer-urls {peers} --initial-cluster default={peers}"
    );
    let _etcd = start(&home, "etcd", &args, port);
    let get = |path| {
        finish(&mut Lab::new().program("curl", &format!("-s --noproxy * {url}/{path}"))).stdout
    };
    await_some("etcd's health", || get("health").contains("true").then_some(()));

    let target = format!("grpc --target {url} --connections 2 --method etcdserverpb");
    let proto = format!("{FOLDER}/etcd.proto");
    let call = |method: &str, json| {
        trial(&format!("{target}.{method}"), &["--proto", &proto, "--request-json", json])
    };
    let puts = call("KV/Put --pipeline 4", r#"{"key": "YQ==", "value": "Yg=="}"#);
    let ok = count(&puts, "ok");
    assert!(ok > 0 && ok == count(&puts, "offered"));
    let line = format!(
        "grpc_code=\"OK\",grpc_method=\"Put\",grpc_service=\"etcdserverpb.KV\",grpc_type=\"unary\"}} {ok}\n"
    );
    assert!(get("metrics").contains(&line));

    // The first message says that the watch exists, and the second has the past.
    let watch = r#"{"create_request": {"key": "YQ==", "startRevision": 1}}"#;
    let watches = call("Watch/Watch --rate 50 --stop-after 2", watch);
    assert_eq!([count(&watches, "ok"), count(&watches, "messages")], [15, 30]);

    let unknown = Lab::new().run(&format!("run {target}.KV/Put --request-json {{}}"));
    unknown.exits(1).says("give --proto");
}
