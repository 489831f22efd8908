//! A blocking thread for each connection.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::{Pid, Signal};

use super::echo;
use crate::echo::{count, figure, record_of};
use crate::support::{Lab, await_some, signal, status_field};

const BOTH: &str = "--backend threads --client-backend threads";

#[test]
fn each_connection_has_a_thread_on_the_servers_cpu_which_the_next_one_gets() {
    let lab = Lab::new();
    let server = lab.start(lab.command("serve echo --backend threads"));
    let address = server.address().unwrap();
    let cpus_of_threads = || -> Vec<String> {
        let tasks = fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap().flatten();
        let tasks =
            tasks.filter_map(|task| Pid::from_raw(task.file_name().to_str()?.parse().ok()?));
        let own = tasks.filter(|&task| status_field(task, "Name").unwrap() == "ringlab-srv0");
        own.map(|task| status_field(task, "Cpus_allowed_list").unwrap()).collect()
    };
    let connect = |_| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(b"?").and_then(|()| stream.read_exact(&mut [0])).unwrap();
        stream
    };
    let streams: Vec<_> = (0..20).map(connect).collect();
    let cpus = cpus_of_threads();
    // One accepts, and the first may not have been waiting yet.
    assert!((21..=22).contains(&cpus.len()), "{cpus:?}");
    assert!(cpus.iter().all(|cpu| *cpu == cpus[0] && cpu.parse::<u32>().is_ok()), "{cpus:?}");
    drop(streams);
    await_some("a connection that starts no thread", || {
        let before = cpus_of_threads().len();
        connect(0);
        (cpus_of_threads().len() == before).then_some(())
    });
    signal(server.pid(), Signal::TERM);
    server.finish().exits(0);
}

#[test]
fn the_cpu_time_and_the_calls_of_all_threads_count() {
    let record = echo(&format!("{BOTH} --connections 4 --service-time 1ms")).unwrap();
    let (metrics, requests) = (&record["metrics"], count(&record, "ok"));
    // Each thread may have a request on either side of an edge of the window.
    assert!(figure(&record, "cpu_ns") >= requests.saturating_sub(8) as f64 * 1e6, "{metrics}");
    assert!(count(&record, "syscalls").abs_diff(2 * requests) <= 24, "{metrics}");
}

#[test]
fn a_generators_threads_share_the_rate_and_a_count() {
    let lab = Lab::new();
    let open = "--rate 1000 --duration 500ms --warmup 50ms --request-timeout 30s";
    lab.run(&format!("run echo {BOTH} --connections 7 {open} --oversubscribe --out run")).exits(0);
    assert_eq!(["offered", "ok"].map(|name| count(&lab.records()[0], name)), [500; 2]);
    for workload in ["serialize --mode round-trip", "http --tls", "grpc --backend epoll"] {
        let sides = if workload.contains("epoll") { "--client-backend threads" } else { BOTH };
        let args = format!("{workload} {sides} --connections 3 --request-timeout 30s");
        let record = record_of(&args, "ok").unwrap();
        assert_eq!(count(&record, "ok"), count(&record, "offered"), "{workload}");
    }
}

#[test]
fn a_thread_whose_server_is_silent_times_its_request_out() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (lab, target) = (Lab::new(), silent.local_addr().unwrap());
    let load = "--connections 2 --request-timeout 200ms --duration 300ms --warmup 0";
    lab.run(&format!("run echo --client-backend threads --target {target} {load} --out run"));
    assert!(count(&lab.records()[0], "timed_out") >= 2 && count(&lab.records()[0], "ok") == 0);
}

#[test]
fn what_it_cannot_run_is_refused_with_the_reason() {
    for (args, words) in [
        ("exchange --backend threads", "can't run exchange, as this workload counts over all"),
        ("flood --client-backend threads", "--client-backend threads can't run flood"),
        ("grpc --backend threads", "gates that all connections share"),
        ("echo --client-backend threads --idle-connections 5", "no idle ones"),
        ("echo --client-backend threads --connections 1025", "at most 1024 connections"),
    ] {
        Lab::new().run(&format!("run {args} --oversubscribe")).exits(2).says(words);
    }
}
