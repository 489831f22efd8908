//! Python's `hdrhistogram` package as the reader of `report --hlog`.

use ringlab_engine::histogram;
use serde_json::json;

use crate::support::{Lab, finish, list};

const READER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/read_hlog.py");

#[test]
fn it_finds_every_interval_and_the_empty_one_too() {
    let lab = Lab::new();
    lab.run("run exchange --backend epoll --duration 1s --warmup 0 --out run").exits(0);
    lab.edit_records(|record| {
        record["intervals"][3] =
            json!({"start_ns": 300_000_000, "elapsed_ns": 100_000_000, "count": 0});
    });
    lab.run("report run --hlog logs").exits(0);
    let read =
        finish(lab.program("python3", "").args([READER, "logs/exchange.round-0.hlog"])).json();
    let record = lab.records().remove(0);
    let started: jiff::Timestamp = record["started_at"].as_str().unwrap().parse().unwrap();
    assert_eq!(list(&read).len(), 10);
    for (found, stored) in list(&read).iter().zip(list(&record["intervals"])) {
        let max =
            stored["latency"].as_str().map_or(0, |text| histogram::decode(text).unwrap().max());
        assert_eq!((&found["count"], &found["max"]), (&stored["count"], &json!(max)));
        let start = started.as_millisecond() as f64 + stored["start_ns"].as_f64().unwrap() / 1e6;
        assert!((found["start_ms"].as_f64().unwrap() - start).abs() < 1.0, "{found}");
    }
}
