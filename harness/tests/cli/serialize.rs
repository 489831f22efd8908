//! The serialize workload: its modes, its figures, and the files that it writes.

use std::fs;

use ringlab_workloads::codec::{Codec, Record, SERIALIZERS};
use serde_json::Value;

use crate::exchange::{good_records, number};
use crate::support::{Lab, assert_close, list};

const ROUND_TRIP: &str = "run serialize --out run --mode round-trip --oversubscribe --repeat 1";

#[test]
fn the_default_is_rays_benchmark_and_has_no_backend() {
    let lab = Lab::new();
    let run = lab
        .run("run serialize --out run")
        .exits(0)
        .prints("of CPU for each operation")
        .prints("mean std min");
    assert!(!run.stdout.contains("backend") && !run.stdout.contains("failures"), "{}", run.stdout);
    let record = &lab.records()[0];
    for (name, value) in [("serializer", "ray"), ("payload_type", "pydantic"), ("mode", "encode")] {
        assert_eq!(record["params"][name], value);
    }
    assert!(
        record["params"].get("backend").is_none() && record["params"].get("connections").is_none()
    );
    let metrics = &record["metrics"];
    assert_eq!((&metrics["batches"], &metrics["encoded_bytes"]), (&1000.into(), &11_847.into()));
    let times = ["clock_cost_ns", "latency_min_ns", "latency_mean_ns", "latency_max_ns"];
    assert!(times.map(|name| number(record, name)).is_sorted(), "{metrics}");
    assert!(1000.0 * number(record, "latency_mean_ns") < 1.001 * number(record, "elapsed_ns"));
}

#[test]
fn every_format_counts_exactly_and_encodes_without_allocating() {
    let sweep = format!("--serializer {} --mode encode,decode --cores 1,3", SERIALIZERS.join(","));
    let args = format!(
        "run serialize --out run --trials 31 --batch-size 2 --oversubscribe --repeat 1 {sweep}"
    );
    let records = good_records(&Lab::new(), &args);
    assert_eq!(records.len(), 4 * SERIALIZERS.len());
    for record in records {
        assert_eq!(record["metrics"]["batches"], 31);
        let allocates = number(&record, "allocations_per_batch") > 0.0;
        assert!(!allocates || record["params"]["mode"] == "decode", "{}", record["params"]);
    }
}

#[test]
fn a_round_trip_on_any_backend_divides_its_cpu_time() {
    let sweep =
        "--backend epoll,io_uring,tokio,tokio-uring --cores 2 --client-cores 2 --connections 3";
    for record in good_records(&Lab::new(), &format!("{ROUND_TRIP} {sweep} --batches 101")) {
        let metrics = &record["metrics"];
        assert!(["batches", "offered", "ok"].iter().all(|name| metrics[name] == 101), "{metrics}");
        let calls = ["encode_ns", "decode_ns", "server_encode_ns", "server_decode_ns"];
        assert_close(&metrics["codec_ns"], calls.iter().map(|name| number(&record, name)).sum());
        assert!(number(&record, "codec_ns") < 1.001 * number(&record, "latency_mean_ns"));
        // A call that lost its CPU can take longer than all the CPU time there was.
        if let Some(network) = metrics["network_ns"].as_f64() {
            assert_close(&metrics["total_cpu_per_op_ns"], network + number(&record, "codec_ns"));
        }
    }
}

#[test]
fn a_window_of_a_few_round_trips_is_warned_of() {
    let run = Lab::new().run(&format!(
        "{ROUND_TRIP} --backend epoll --batch-size 300 --batches 64 --request-timeout 1m"
    ));
    assert!(run.exits(0).stderr.contains(" network; "));
}

#[test]
fn a_round_trip_takes_the_load_options() {
    for (load, offered) in [
        ("--rate 100 --duration 200ms --warmup 0 --request-timeout 1m", 20),
        ("--rate 500 --arrivals poisson --batches 30", 30),
        ("--connections 2 --requests-per-connection 2 --batches 12", 12),
        // More than a stream's buffer holds, so that frames are cut on both sides.
        ("--connections 1 --pipeline 6 --batch-size 1000 --batches 12 --request-timeout 1m", 12),
    ] {
        let record = &good_records(&Lab::new(), &format!("{ROUND_TRIP} --backend epoll {load}"))[0];
        assert_eq!(
            (&record["metrics"]["offered"], &record["metrics"]["ok"]),
            (&offered.into(), &offered.into())
        );
    }
}

#[test]
fn options_of_the_round_trip_multiply_only_its_points() {
    let lab = Lab::new();
    let sweep = "--backend epoll,tokio --connections 1,2 --mode encode,round-trip --oversubscribe";
    let plan = lab.run(&format!("run serialize {sweep} --dry-run --format json")).json();
    assert_eq!(list(&plan["experiments"][0]["points"]).len(), 1 + 4);
    for option in ["--backend epoll", "--rate 10", "--client-cores 1", "--uring-spin"] {
        lab.run(&format!("run serialize {option}")).exits(2).says("--mode round-trip");
    }
    lab.run("run serialize --serializer msgpack --payload-type dict").exits(2).says("pydantic");
    lab.run("run serialize --mode round-trip --connections 205 --batch-size 10k")
        .exits(2)
        .says("could take 9 GiB, and 8 are allowed");
    lab.run("run serialize --mode round-trip --slo p99=1ms").exits(2).says("--duration");
    lab.run("run serialize --target 127.0.0.1:1").exits(2).says("--mode round-trip");
    assert!(lab.is_empty());
}

#[test]
fn a_file_may_use_rays_name_for_the_count() {
    let lab = Lab::new();
    lab.write("ray.toml", "workload = 'serialize'\ntrials = 7");
    lab.run("run ray.toml --out run").exits(0);
    assert_eq!(lab.records()[0]["params"]["batches"], 7);
}

#[test]
fn a_dump_is_the_batch_that_was_timed() {
    let lab = Lab::new();
    lab.run("run serialize --batches 1 --dump batch --serializer ray,json")
        .exits(2)
        .says("one at a time");
    lab.run("run serialize --dump nowhere/batch").exits(2).says("choose another");
    lab.run("run exchange --backend epoll --dump batch").exits(2).says("nothing to write");
    assert!(lab.is_empty());
    lab.run("run serialize --serializer json --batch-size 3 --batches 1 --dump batch --out run")
        .exits(0);
    let (bytes, mut batch) = (fs::read(lab.path("batch")).unwrap(), Vec::new());
    Codec::new("json", "pydantic").unwrap().decode(&bytes, &mut batch).unwrap();
    assert_eq!(batch, vec![Record::sample(batch[0].ts.unwrap()); 3]);
    assert_eq!(lab.records()[0]["metrics"]["encoded_bytes"], bytes.len());
}

#[test]
fn a_trace_has_each_call_up_to_its_bound() {
    let calls = |args: &str| {
        let lab = Lab::new();
        lab.run(&format!("{args} --profile-events --batch-size 1")).exits(0);
        let name = format!("run/{}", lab.records()[0]["trace"].as_str().unwrap());
        let trace: Value = serde_json::from_str(&lab.read(&name)).unwrap();
        let calls = list(&trace["traceEvents"]).iter().filter(|event| event["ph"] == "X");
        calls
            .map(|call| format!("{} {}", call["pid"], call["name"].as_str().unwrap()))
            .collect::<Vec<_>>()
    };
    assert_eq!(calls("run serialize --out run --batches 25k").len(), 20_000);
    let round_trip = calls(&format!("{ROUND_TRIP} --backend epoll --connections 1 --batches 2"));
    assert_eq!(
        round_trip,
        [["1 decode", "1 encode"].repeat(2), ["2 encode", "2 decode"].repeat(2)].concat()
    );
}
