//! TLS around each protocol, between ringlab's own processes. `interop` has other people's.

use serde_json::json;

use crate::echo::{BACKENDS, PATIENT, assert_all_ok, count, mocks, record_of, with_server};
use crate::support::Lab;

#[test]
fn every_protocol_runs_inside_it_and_shakes_hands_before_the_window() {
    let loads = [
        ("echo --payload-size 200k --pipeline 3", json!(null)),
        ("echo --protocol unix --response-size 2m", json!(null)),
        ("http --response-size 1m --pipeline 2", json!("http/1.1")),
        ("grpc --pipeline 4", json!("h2")),
        ("admission --rate 200", json!("h2")),
    ];
    for ((load, alpn), backend) in loads.iter().zip(BACKENDS.iter().cycle()) {
        let lab = Lab::new();
        let run = lab.run(&format!(
            "run {load} --tls --backend {backend} --client-backend {backend} --connections 5 --client-cores 2 \
             --warmup 0 --duration 300ms --oversubscribe {PATIENT} --out run"
        ));
        let Some(run) = crate::echo::unless_refused(run) else { continue };
        run.exits(0);
        let record = &lab.records()[0];
        assert_all_ok(record);
        assert_eq!(count(record, "tls_handshakes"), 0);
        let effective = &record["effective"];
        assert_eq!(
            [&effective["client_tls_version"], &effective["client_tls_alpn"]],
            [&json!("TLSv1.3"), alpn]
        );
        assert_eq!(effective["client_tls_key_exchange"], "X25519");
        assert!(effective["client_tls_cipher"].as_str().unwrap().starts_with("TLS_"));
    }
}

#[test]
fn under_churn_handshakes_are_measured_and_resume_only_if_asked() {
    let churn = format!(
        "http --tls --backend epoll --connections 20 --requests-per-connection 1 {PATIENT}"
    );
    let full = record_of(&churn, "tls_handshakes").unwrap();
    assert_all_ok(&full);
    assert_eq!(count(&full, "tls_resumed"), 0);
    let resumed = record_of(&format!("{churn} --tls-resumption"), "tls_handshakes").unwrap();
    assert_eq!(count(&resumed, "tls_resumed"), count(&resumed, "tls_handshakes"));
}

#[test]
fn a_certificate_is_verified_and_plain_text_is_named_on_both_sides() {
    let run = |args: String| {
        Lab::new().run(&format!("run {args} --connections 2 --duration 100ms --warmup 0 {PATIENT}"))
    };
    let served = with_server("http --tls --backend epoll", |address| {
        run(format!("http --target https://{address}")).exits(1).says("--tls-ca");
        run(format!("http --target https://{address} --tls-insecure")).exits(0);
        for workload in ["http", "echo", "resp", "grpc --method a.B/C"] {
            run(format!("{workload} --target {address}")).exits(1).says("add --tls");
        }
        run(format!("admission --target grpcs://{address} --tls-insecure")).exits(1).says("ALPN");
    });
    served.unwrap().says("bad request");
    with_server("http --backend epoll", |address| {
        run(format!("http --target {address} --tls")).exits(1).says("in plain text");
    })
    .unwrap()
    .says("speaks TLS");
    run(format!("echo --target {} --tls", mocks::closing("", 0)))
        .exits(1)
        .says("ended in its TLS handshake");
}

#[test]
fn options_that_have_no_use_are_refused_but_may_stand_in_a_sweep() {
    let lab = Lab::new();
    lab.write("empty.pem", "nothing");
    for (args, cause) in [
        ("run http --tls-insecure", "add --tls"),
        ("run echo --authority lab", "add --tls"),
        ("run echo --tls --protocol udp", "needs a stream"),
        ("run echo --tls --idle-connections 1", "no TLS handshake"),
        ("run http --target https://127.0.0.1:1 --tls off", "contradicts --tls off"),
        ("run http --target https://127.0.0.1:1 --tls-ca empty.pem", "no certificate"),
        ("run stream --target tls://127.0.0.1:1", "asks for TLS"),
        ("serve http --tls --tls-key empty.pem", "has no certificate"),
    ] {
        lab.run(args).exits(2).says(cause);
    }
    lab.run("run http --target 127.0.0.1:1 --tls off,on --tls-insecure --dry-run").exits(0);
}
