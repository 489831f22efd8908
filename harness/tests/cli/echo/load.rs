//! The shapes of load, against ringlab's own server.

use rustix::process::{Resource, getrlimit};
use serde_json::Value;

use super::{
    BRIEFLY, ECHO, PATIENT, PROTOCOLS, WITH_THREADS, assert_all_ok, assert_within, figure,
    has_requests, trial, trial_until,
};
use crate::support::{Lab, list, skip};

#[test]
fn every_backend_serves_and_generates_on_both_protocols() {
    for (backend, protocol) in WITH_THREADS.iter().flat_map(|b| PROTOCOLS.map(|p| (b, p))) {
        let sides = format!("--backend {backend} --client-backend {backend}");
        let load =
            format!("--protocol {protocol} --connections 8 --pipeline 2 --warmup 100ms {PATIENT}");
        let Some(record) = trial_until(&format!("{sides} {load}"), has_requests) else { continue };
        assert_all_ok(&record);
        assert_within(&record, "latency_p50_ns", 1.0, figure(&record, "latency_max_ns"));
    }
}

#[test]
fn costs_are_the_servers_and_each_process_has_its_own() {
    let record = trial(&format!("--backend epoll {BRIEFLY}")).unwrap();
    assert_within(&record, "elapsed_ns", 5e8, 5e8);
    let [server, client] = list(&record["processes"]) else { panic!("{record}") };
    assert_eq!([&server["role"], &client["role"]], ["server", "client"]);
    assert_eq!(record["metrics"]["cpu_ns"], server["metrics"]["cpu_ns"]);
    assert_ne!(client["metrics"]["cpu_ns"], server["metrics"]["cpu_ns"]);
    assert_eq!(record["metrics"]["ok"], client["metrics"]["ok"]);
    assert_eq!(server["metrics"]["elapsed_ns"], client["metrics"]["elapsed_ns"]);
}

#[test]
fn payloads_run_from_a_byte_to_a_mebibyte() {
    for backend in WITH_THREADS {
        for size in ["1", "1MiB"] {
            let load =
                format!("--payload-size {size} --connections 2 --rate 20 {BRIEFLY} {PATIENT}");
            trial(&format!("--backend {backend} {load}")).inspect(assert_all_ok);
        }
    }
    for wrong in ["--payload-size 0", "--payload-size 1025k", "--protocol udp --payload-size 7"] {
        Lab::new().run(&format!("{ECHO} {wrong}")).exits(2).says("--payload-size");
    }
}

#[test]
fn churn_opens_a_connection_for_every_few_requests() {
    for (backend, close) in WITH_THREADS.iter().flat_map(|b| ["reset", "fin"].map(|c| (b, c))) {
        let churn = format!("--requests-per-connection 4 --close {close} --connections 2");
        let load = format!("--rate 400 --duration 500ms --warmup 0 {PATIENT}");
        let Some(record) = trial(&format!("--backend {backend} {churn} {load}")) else { continue };
        assert_all_ok(&record);
        // 200 requests fill 50, and each of the last two may be left with fewer.
        assert_within(&record, "connections_opened", 50.0, 52.0);
    }
}

#[test]
fn an_open_loop_offers_its_rate_in_total() {
    let open = "--backend epoll --rate 1000 --duration 1s --warmup 100ms";
    for shape in ["--connections 7", "--connections 1 --client-cores 2", "--protocol udp"] {
        let record = trial(&format!("{open} {shape}")).unwrap();
        assert_within(&record, "offered", 1000.0, 1000.0);
        assert_eq!(record["effective"]["rate"].as_f64(), Some(1000.0));
    }
    let random = trial(&format!("{open} --arrivals poisson --seed 1")).unwrap();
    assert_within(&random, "offered", 850.0, 1150.0);
}

#[test]
fn connections_are_spread_evenly_and_the_table_shows_it() {
    let lab = Lab::new();
    let args = format!("{ECHO} --backend epoll --cores 2 --connections 10 {BRIEFLY}");
    lab.run(&args).exits(0).prints("connections by core").prints("5 5");
    let records = lab.records();
    let counts = list(&records[0]["processes"][0]["cores"]).iter().map(|core| &core["connections"]);
    assert_eq!(counts.collect::<Vec<&Value>>(), [5, 5]);
}

#[test]
fn a_lone_message_does_not_wait_for_its_batch() {
    for protocol in PROTOCOLS {
        let batches = "--backend epoll --epoll-batch 64 --client-epoll-batch 64";
        // Only its reply brings the next request, so no batch ever fills.
        let args = format!("{batches} --protocol {protocol} --connections 1 --warmup 0 {PATIENT}");
        assert_all_ok(&trial_until(&args, |record| figure(record, "offered") >= 100.0).unwrap());
    }
}

#[test]
fn a_burst_into_few_buffers_all_arrives_and_is_counted() {
    let burst = "--connections 100 --pipeline 10 --payload-size 4k";
    let args = format!("--backend io_uring --uring-buffers 8 {burst} --warmup 0 {PATIENT}");
    let has_burst = |record: &Value| {
        figure(record, "offered") >= 1000.0 && figure(record, "buffer_exhaustions") > 0.0
    };
    trial_until(&args, has_burst).inspect(assert_all_ok);
}

#[test]
fn ten_thousand_connections_fit_in_256_mib_a_process() {
    if getrlimit(Resource::Nofile).maximum.is_some_and(|files| files < 11_000) {
        return skip("a process may not open 11,000 files");
    }
    for backend in ["epoll", "io_uring"] {
        let sides = format!("--backend {backend} --client-backend {backend}");
        let load = "--connections 10000 --duration 2s --warmup 0 --request-timeout 30s";
        let Some(record) = trial(&format!("{sides} {load}")) else { continue };
        assert_all_ok(&record);
        for process in list(&record["processes"]) {
            assert_within(process, "max_rss_bytes", 1.0, 256.0 * 1024.0 * 1024.0);
        }
    }
}
