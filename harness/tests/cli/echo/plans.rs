//! The options of the two sides, and how they sweep.

use std::net::Ipv4Addr;

use serde_json::json;

use super::ECHO;
use super::mocks::ClosedPort;
use crate::support::{Lab, list};

#[test]
fn each_sides_backend_options_multiply_only_its_own_points() {
    let sides = "--backend epoll,tokio --client-backend epoll,tokio";
    let args = format!("{ECHO} {sides} --epoll-batch 1,8 --client-epoll-batch 1,2,4");
    let plan = Lab::new().run(&format!("{args} --dry-run --format json")).json();
    let points = list(&plan["experiments"][0]["points"]);
    assert_eq!(points.len(), (2 + 1) * (3 + 1));
    for params in points.iter().map(|point| &point["params"]) {
        assert_eq!(params["epoll_batch"].is_null(), params["backend"] == "tokio");
        assert_eq!(params["client_epoll_batch"].is_null(), params["client_backend"] == "tokio");
    }
    assert_eq!(plan["experiments"][0]["compare_by"], "backend");
    let unused = format!("{ECHO} --client-uring-sqpoll");
    Lab::new().run(&unused).exits(2).says("add io_uring to --client-backend");
}

#[test]
fn with_a_target_a_servers_option_names_its_twin() {
    let closed = ClosedPort::new();
    for option in ["backend epoll", "cores 1", "cpus 0", "epoll-batch 8", "uring-sqpoll on"] {
        let (lab, (flag, _)) = (Lab::new(), option.split_once(' ').unwrap());
        let args = format!("{ECHO} --target {} --{option}", closed.address);
        lab.run(&args).exits(2).says(&format!("use --client-{flag}"));
        assert!(lab.is_empty());
    }
}

#[test]
fn a_file_sets_the_generator_and_a_target_does_not_sweep() {
    let (lab, closed) = (Lab::new(), ClosedPort::new());
    let (echo, target) = ("workload = 'echo'\nclient-backend = ['epoll', 'tokio']", closed.address);
    lab.write("one.toml", format!("{echo}\ntarget = '{target}'\nrate = ['50%', 1000]"));
    let plan = lab.run("run one.toml --dry-run --format json").json();
    assert_eq!(list(&plan["experiments"][0]["points"]).len(), 4);
    assert_eq!(plan["experiments"][0]["compare_by"], "client_backend");
    lab.write("two.toml", format!("{echo}\ntarget = ['{target}', '{target}']"));
    lab.run("run two.toml --dry-run").exits(2).says("two.toml").says("don't sweep");
}

#[test]
fn a_scheme_chooses_the_protocol_and_never_contradicts_it() {
    let plan = |args: &str| Lab::new().run(&format!("{ECHO} {args} --dry-run --format json"));
    for (args, protocol) in [
        ("--target udp://127.0.0.1:7", "udp"),
        ("--target UDP://:7 --protocol udp", "udp"),
        ("--target tcp://127.0.0.1:7/", "tcp"),
    ] {
        let params = &plan(args).json()["experiments"][0]["points"][0]["params"];
        assert_eq!(json!([params["target"], params["protocol"]]), json!(["127.0.0.1:7", protocol]));
    }
    for (args, cause) in [
        ("--target udp://127.0.0.1:7 --protocol tcp", "udp:// contradicts --protocol tcp"),
        ("--target tcp://127.0.0.1:7 --protocol tcp,udp", "tcp:// contradicts --protocol udp"),
        ("--target http://127.0.0.1:7", "write 127.0.0.1:7, or use one of tcp://, udp://"),
        ("--target https://127.0.0.1:7", "doesn't speak https://"),
    ] {
        plan(args).exits(2).says(cause);
    }
    Lab::new().run("serve echo --listen tcp://127.0.0.1:0 --protocol udp").exits(2).says("contra");
}

#[test]
fn a_port_alone_serves_every_address_and_reaches_loopback() {
    for (workload, server, scheme) in
        [("echo", "echo", "tcp"), ("echo", "echo", "udp"), ("admission", "grpc", "grpc")]
    {
        let lab = Lab::new();
        let serve = format!("serve {server} --backend epoll --listen {scheme}://*:0");
        let serving = lab.start(lab.command(&serve));
        let address = serving.address().unwrap();
        assert_eq!(address.ip(), Ipv4Addr::UNSPECIFIED);
        for host in ["", "0.0.0.0", "127.0.0.1/8"] {
            let (lab, port) = (Lab::new(), address.port());
            let target = match (host, scheme) {
                ("127.0.0.1/8", "udp") => format!("{host}:{port} --protocol udp"),
                ("127.0.0.1/8", _) => format!("{host}:{port}"),
                _ => format!("{scheme}://{host}:{port}"),
            };
            let load = "--rate 100 --connections 2 --warmup 0 --duration 200ms --out run";
            lab.run(&format!("run {workload} {load} --target {target}")).exits(0);
            let record = &lab.records()[0];
            super::assert_all_ok(record);
            assert!(!record["warnings"].to_string().contains("loopback"), "{record}");
        }
    }
}
