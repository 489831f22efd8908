//! Each option takes effect, says so, and is refused where it can't.

use serde_json::json;

use super::echo;
use crate::echo::{WITH_THREADS, assert_warns, count, figure, record_of, with_server};
use crate::support::Lab;

#[test]
fn a_ping_pong_takes_one_enter() {
    for (option, enters) in [("", 1.0), ("--uring-skip-success off", 2.0)] {
        let args = format!("echo --connections 1 --rate 200 --request-timeout 30s {option}");
        let Some(record) = record_of(&args, "ok") else { return };
        // The edges of the window take a few turns, and a busy machine may join two requests.
        let (found, most) = (figure(&record, "syscalls"), enters * figure(&record, "ok") + 6.0);
        assert!(found <= most, "{option}: {}", record["metrics"]);
        assert_eq!(record["effective"]["uring_skip_success"], option.is_empty());
    }
}

#[test]
fn under_churn_the_ring_registers_and_closes_with_no_system_call() {
    let churn = "--requests-per-connection 1 --connections 2";
    for option in ["", "--uring-direct-accept", "--uring-direct-close off"] {
        let Some(record) = echo(&format!("{churn} {option}")) else { return };
        // A turn has one enter, and the first closes have a reading of TCP_INFO.
        let others = count(&record, "syscalls").saturating_sub(count(&record, "turns"));
        if option.contains("off") {
            assert!(others + 6 >= 3 * count(&record, "ok"), "{}", record["metrics"]);
        } else {
            assert!(others < 90, "{option}: {}", record["metrics"]);
        }
    }
}

#[test]
fn direct_accepts_are_shared_out_and_get_their_socket_options() {
    let args = "--uring-direct-accept --cores 2 --connections 40 --sockopt SO_PRIORITY=3";
    let Some(record) = echo(args) else { return };
    assert_eq!(count(&record, "connection_spread"), 0);
    assert_eq!(record["effective"]["sockopt"], json!({"SO_PRIORITY": 3}));
    for load in ["--protocol unix --close fin", "--cores 2 --close reset"] {
        echo(&format!("--uring-direct-accept --requests-per-connection 2 --connections 4 {load}"));
    }
}

#[test]
fn zero_copy_says_that_loopback_copies() {
    let modes = ["epoll --epoll-zero-copy", "io_uring --uring-zero-copy --uring-fixed-buffers"];
    for (mode, load) in modes.iter().flat_map(|mode| ["tcp", "udp"].map(|load| (mode, load))) {
        let args = format!("--backend {mode} --protocol {load} --payload-size 8k --connections 4");
        let Some(record) = echo(&args) else { continue };
        assert_warns(&record, "zero copy fell back to copying for 100% of the sends");
        assert_eq!(record["effective"]["zero_copy_copied"], true);
    }
    assert!(echo("--backend epoll").unwrap()["effective"]["zero_copy_copied"].is_null());
}

#[test]
fn large_requests_cross_every_way_of_sending_whole() {
    for generator in [
        "epoll --client-epoll-zero-copy",
        "io_uring --client-uring-zero-copy --client-uring-fixed-buffers",
        "io_uring --client-uring-bundles --client-uring-incremental-buffers --client-read-size 5000",
        "compio --client-write-buffer 4k",
        "threads --tls",
    ] {
        echo(&format!(
            "--backend epoll --payload-size 1MiB --connections 1 --pipeline 3 --client-backend {generator}"
        ));
    }
}

#[test]
fn a_minimum_wait_holds_a_lone_request_back() {
    let Some(record) = echo("--connections 1 --uring-min-wait 10ms --uring-wait-batch 8") else {
        return;
    };
    assert!(figure(&record, "latency_p50_ns") > 5e6, "{}", record["metrics"]);
    assert_eq!(record["effective"]["uring_min_wait_ns"], 10_000_000);
}

#[test]
fn the_sizes_of_reads_and_send_buffers_hold_on_every_backend() {
    for backend in WITH_THREADS {
        let sizes = "--read-size 100 --write-buffer 4k --client-read-size 1m";
        let Some(record) =
            echo(&format!("--backend {backend} {sizes} --payload-size 20k --connections 1"))
        else {
            continue;
        };
        let names = ["stream_read_bytes", "stream_buffer_bytes", "client_stream_read_bytes"];
        assert_eq!(names.map(|name| record["effective"][name].clone()), [100, 4096, 1 << 20]);
        if ["epoll", "threads"].contains(&backend) {
            assert!(figure(&record, "syscalls_per_op") > 100.0, "{}", record["metrics"]);
        }
    }
}

#[test]
fn a_generators_send_buffer_bounds_the_sends_of_a_large_request_too() {
    with_server("echo --backend epoll", |target| {
        let load = "--payload-size 1MiB --response-size 1 --connections 1";
        let record =
            echo(&format!("--target {target} {load} --client-write-buffer 32KiB")).unwrap();
        let sends = 32 * (count(&record, "ok") - 1);
        assert!(count(&record, "syscalls") >= sends, "{}", record["metrics"]);
    });
}

#[test]
fn an_option_that_cannot_work_is_refused_and_one_without_effect_is_named() {
    for (args, words) in [
        ("echo --uring-fixed-buffers", "only a zero-copy send uses them"),
        ("echo --uring-coop-taskrun on --uring-defer-taskrun on", "can't be combined"),
        ("echo --uring-direct-accept --uring-registered-files off", "goes into that table"),
        ("echo --uring-min-wait 50us --uring-spin", "never waits"),
        ("echo --uring-min-wait 50us --uring-sqpoll", "don't wake the core"),
        ("echo --uring-min-wait 50us --protocol udp --uring-scan", "never waits"),
        ("echo --backend epoll --protocol udp --epoll-napi 50us --epoll-scan", "can't be combined"),
        ("exchange --read-size 4k", "--read-size is for TCP and Unix sockets"),
        ("echo --protocol udp --client-write-buffer 4k", "--client-write-buffer is for TCP"),
        ("echo --write-buffer 17m", "is not a size from 4096 to 16777216 bytes"),
    ] {
        Lab::new().run(&format!("run {args} --oversubscribe")).exits(2).says(words);
    }
    for (args, words) in [
        ("--protocol udp --uring-bundles", "--uring-bundles has no effect here"),
        ("--client-backend io_uring --client-uring-direct-accept", "accepts no connections"),
        ("--uring-wait-batch 4", "there is no --uring-min-wait"),
        ("--backend tokio --tokio-batch 4", "only UDP uses it"),
        ("--backend epoll --epoll-napi 50us", "--epoll-napi had nothing to poll"),
    ] {
        echo(args).inspect(|record| assert_warns(record, words));
    }
}

#[test]
fn a_short_latency_says_that_it_includes_the_generators_waking() {
    let lab = Lab::new();
    lab.run(
        "run echo --backend epoll --rate 100 --duration 100ms --warmup 0 --oversubscribe --out run",
    )
    .exits(0);
    let mut record = lab.records().remove(0);
    record["histograms"] = json!({});
    let says_so = |median: u64, idle: f64| {
        let mut record = record.clone();
        record["metrics"]["latency_p50_ns"] = median.into();
        record["metrics"]["client_idle_share"] = idle.into();
        lab.write("run/trials.jsonl", format!("{record}\n"));
        lab.run("report run").exits(0).stdout.contains("generator's own waking")
    };
    assert_eq!(
        [says_so(30_000, 0.6), says_so(5_000_000, 0.6), says_so(30_000, 0.01)],
        [true, false, false]
    );
}
