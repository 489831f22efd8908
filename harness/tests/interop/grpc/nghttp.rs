//! `nghttp` and `h2load` as plain HTTP/2 clients of `serve grpc`.

use super::serve;
use crate::BACKENDS;
use crate::support::{Lab, finish};

#[test]
fn the_longest_prefix_takes_a_request() {
    let lab = Lab::new();
    lab.run("endpoints set short --route /a --state state").exits(0);
    lab.run("endpoints set long --route /a/b --state state").exits(0);
    let (_server, address) = serve(&lab, "--backend epoll --state state");
    let get = |flags: &str, path: &str| {
        let args = format!("--timeout 30 {flags} http://{address}{path}");
        finish(&mut lab.program("nghttp", &args)).exits(0)
    };
    for (path, endpoint) in [("/a", "short"), ("/a/bc", "short"), ("/a/b/c?d", "long")] {
        get("", path).prints(endpoint);
    }
    get("-v -H x-request-id:mine", "/ab")
        .prints(":status: 404")
        .prints(") x-request-id: mine")
        .prints("Path '/ab' not found. Ping http://.../-/routes for available routes.");
    get("-v", "/-/healthz").prints(":status: 200").prints("success");
    assert_eq!(get("", "/-/routes").json(), serde_json::json!({"/a": "short", "/a/b": "long"}));
}

#[test]
fn every_request_of_a_load_is_answered() {
    for backend in BACKENDS {
        let lab = Lab::new();
        let (_server, address) = serve(&lab, &format!("--backend {backend}"));
        let args = format!("-n 2000 -c 4 -m 50 -N 30 http://{address}/any/path");
        finish(&mut lab.program("h2load", &args)).exits(0).prints("status codes: 2000 2xx,");
    }
}
