//! Socket options, offload and the IP version, on the workloads that don't know of them.

use serde_json::{Value, json};

use crate::echo::{
    PATIENT, WITH_THREADS, assert_all_ok, assert_warns, count, figure, record_of, with_server,
};
use crate::support::{Lab, list};

fn echo(args: &str) -> Option<Value> {
    record_of(&format!("echo {PATIENT} --connections 2 {args}"), "ok").inspect(assert_all_ok)
}

#[test]
fn each_side_reads_back_its_own_options_from_a_real_connection() {
    for backend in WITH_THREADS {
        let both =
            format!("--backend {backend} --client-backend {backend} --requests-per-connection 50");
        let server = "--nodelay off --congestion reno --socket-buffer 64k --sockopt SO_PRIORITY=3,TCP_QUICKACK=0";
        let client = "--client-send-buffer 32k --client-sockopt TCP_MAXSEG=1000 --client-sockopt IP_TOS=0x10";
        let Some(record) = echo(&format!("{both} {server} {client}")) else { continue };
        let of = |names: &[&str]| {
            names.iter().map(|name| record["effective"][name].clone()).collect::<Value>()
        };
        let of_server =
            of(&["nodelay", "congestion", "socket_buffer_bytes", "send_buffer_bytes", "sockopt"]);
        assert_eq!(
            of_server,
            json!([false, "reno", 128 << 10, null, {"SO_PRIORITY": 3, "TCP_QUICKACK": 0}])
        );
        assert_eq!(of(&["client_nodelay", "client_send_buffer_bytes"]), json!([true, 64 << 10]));
        let by_name = &record["effective"]["client_sockopt"];
        assert_eq!(by_name["IP_TOS"], 16);
        assert!((960..=1000).contains(&by_name["TCP_MAXSEG"].as_u64().unwrap()));
        assert!(figure(&record, "tcp_rtt_ns") >= 0.0 && figure(&record, "tcp_window_bytes") > 0.0);
    }
}

#[test]
fn a_unix_or_udp_socket_gets_the_options_that_it_has() {
    let record = echo("--backend epoll --protocol unix --send-buffer 20k").unwrap();
    assert_eq!(record["effective"]["send_buffer_bytes"], 40 << 10);
    let options = "--socket-buffer 20k --client-sockopt IP_TTL=9 --ip-version 6";
    let effective =
        &echo(&format!("--backend epoll --protocol udp {options}")).unwrap()["effective"];
    assert_eq!(
        [&effective["socket_buffer_bytes"], &effective["client_sockopt"]["IP_TTL"]],
        [40 << 10, 9]
    );
}

#[test]
fn options_sweep_and_a_point_without_them_is_as_it_was() {
    let lab = Lab::new();
    let file = "workload = 'echo'\nnodelay = [true, false]\nsockopt = ['IP_TOS=auto', 'IP_TOS=8', 'IP_TTL=5']";
    lab.write("own.toml", file);
    lab.run("run own.toml --backend epoll --oversubscribe --duration 10ms --warmup 0 --repeat 1 --out run").exits(0);
    let points = &lab.manifest()["experiments"][0]["points"];
    let values: Vec<_> = list(points).iter().map(|own| own["params"]["sockopt"].clone()).collect();
    assert_eq!(values, ["IP_TTL=5", "IP_TOS=8 IP_TTL=5"].repeat(2));
    let record = echo("--backend epoll").unwrap();
    assert!(
        ["nodelay", "sockopt", "udp_gso", "response_size"]
            .iter()
            .all(|own| record["params"].get(own).is_none())
    );
    assert_eq!(
        figure(&record, "tcp_retransmit_share") > 0.0,
        figure(&record, "tcp_retransmitted") > 0.0
    );
}

#[test]
fn a_value_that_the_kernel_changes_is_a_warning() {
    let record =
        echo("--backend epoll --client-send-buffer 1000m --socket-buffer 1 --sockopt IP_TOS=3")
            .unwrap();
    assert_warns(&record, "--client-send-buffer 1048576000 was capped at");
    assert_warns(&record, "server: --socket-buffer 1 was raised to");
    assert_warns(&record, "server: the kernel made 0 of --sockopt IP_TOS=3");
}

#[test]
fn what_the_kernel_or_the_point_has_no_use_for_is_an_error() {
    for (args, status, cause) in [
        ("echo --congestion nonesuch", 1, "is unknown to this kernel, which has reno"),
        ("echo --client-sockopt TCP_FAST=1", 2, "choose from IP_TOS"),
        ("echo --client-sockopt TCP_MAXSEG=5", 2, "--client-sockopt TCP_MAXSEG=5 is refused"),
        ("echo --protocol udp --nodelay off", 2, "--nodelay is for TCP"),
        ("echo --protocol unix --ip-version 6", 2, "--ip-version is for TCP and UDP"),
        ("echo --udp-gro", 2, "--udp-gro is for UDP"),
        ("flood --client-congestion reno", 2, "--client-congestion is for TCP"),
        ("exchange --client-send-buffer 1m", 2, "--client-send-buffer"),
        ("echo --target 127.0.0.1:7 --send-buffer 1m", 2, "with --client- in front"),
        ("echo --server a=true --send-buffer 1m", 2, "with --client- in front"),
        ("stream --target 127.0.0.1:7 --ip-version 6", 2, "has no IPv6 address"),
    ] {
        let lab = Lab::new();
        lab.run(&format!("run {args} --oversubscribe")).exits(status).says(cause);
        assert!(lab.is_empty(), "{args}");
    }
}

#[test]
fn every_workload_runs_over_ipv6() {
    for (workload, headline) in [
        ("stream", "bytes"),
        ("serialize --mode round-trip", "latency_p50_ns"),
        ("admission", "ok"),
        ("routes --endpoints 10 --watchers 1", "ok"),
    ] {
        // The engine refuses any socket of the other version.
        record_of(&format!("{workload} --backend epoll --ip-version 6"), headline);
    }
    for listen in ["", "--listen 0"] {
        with_server(&format!("grpc --backend epoll --ip-version 6 {listen}"), |address| {
            assert!(address.starts_with(if listen.is_empty() { "[::1]:" } else { "[::]:" }));
        });
    }
}

#[test]
fn echo_and_the_exchange_keep_their_books_with_offload() {
    let modes =
        ["epoll --epoll-batch 1", "io_uring --uring-multishot off", "io_uring --uring-zero-copy"];
    for backend in ["epoll", "io_uring", "tokio"].into_iter().chain(modes) {
        let offload = format!("--backend {backend} --udp-gso --udp-gro");
        let Some(record) =
            echo(&format!("{offload} --protocol udp --pipeline 100 --response-size 200"))
        else {
            continue;
        };
        assert!(
            figure(&record, "datagrams_per_send") > 1.0
                && figure(&record, "datagrams_per_receive") > 1.0
        );
        let load = "exchange --participants 2 --in-flight 30 --cores 2 --socket-buffer 2m";
        let record = record_of(&format!("{load} {offload}"), "receives").unwrap();
        assert_eq!(count(&record, "sent"), count(&record, "received"));
        assert!(figure(&record, "datagrams_per_receive") > 1.0);
    }
}

#[test]
fn with_offload_an_answer_still_leaves_from_the_address_that_was_asked() {
    for backend in ["epoll", "io_uring", "tokio"] {
        let args =
            format!("echo --backend {backend} --protocol udp --udp-gso --udp-gro --listen 0");
        let stopped = with_server(&args, |address| {
            let target = address.replace("0.0.0.0", "127.0.0.5");
            let record =
                echo(&format!("--target udp://{target} --pipeline 20 --udp-gso --udp-gro"));
            assert!(figure(&record.unwrap(), "datagrams_per_receive") > 1.0);
        });
        assert!(stopped.is_none_or(|own| !own.stderr.contains("refuse")));
    }
}
