//! Each way in which a server fails its trial.

use std::net::TcpListener;

use super::{PROGRAM, light, run, server};
use crate::support::Lab;

#[track_caller]
fn assert_fails(flags: &str, server: &str, causes: &[&str]) {
    let lab = Lab::new();
    run(&lab, &light(flags), &[server.to_owned()]).exits(1);
    let record = lab.records().remove(0);
    for cause in causes {
        assert!(record["cause"].as_str().unwrap().contains(cause), "no '{cause}' in {record}");
    }
}

#[test]
fn one_that_exits_is_quoted() {
    let script = "sh -c 'seq 100000 >&2; echo bad option >&2; exit 7'";
    assert_fails("", script, &["exited with status 7", "100000 | bad option"]);
    assert_fails("--duration 30s", &server("threads die=5"), &["status 3", "out of luck"]);
}

#[test]
fn one_that_daemonises_is_ended() {
    let script = "sh -c 'setsid sleep 100 & echo $! > pids'";
    assert_fails("", script, &["it daemonised", "foreground"]);
}

#[test]
fn one_that_never_listens_or_answers_is_given_up() {
    let flags = "--server-timeout 300ms";
    assert_fails(flags, "sleep 100", &["did not listen on TCP 127.0.0.1:", "put {port} in"]);
    let flags = "--server-timeout 1s";
    assert_fails(flags, &server("late=100000"), &["answered no request in 1s"]);
}

#[test]
fn one_that_listens_elsewhere_is_told_where() {
    let (flags, other_ip) = ("--server-timeout 1s", format!("'{}' 127.0.0.2 {{port}}", *PROGRAM));
    assert_fails(flags, &other_ip, &["listens elsewhere: on TCP 127.0.0.2:"]);
    assert_fails(flags, &server("udp"), &["on UDP 127.0.0.1:", "not on TCP 127.0.0.1:"]);
}

#[test]
fn another_process_at_its_address_does_not_pass_for_it() {
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let target = format!("--target {}", other.local_addr().unwrap());
    assert_fails(&target, &server(""), &["another process already listens"]);
}

#[test]
fn one_that_leaves_its_cpus_is_named() {
    assert_fails("--warmup 100ms", &server("roam"), &["left its CPUs", "its thread echo-server"]);
}
