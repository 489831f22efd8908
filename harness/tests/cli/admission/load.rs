//! Load on ringlab's own server. Its rates and times are checked in the simulator.

use ringlab_engine::histogram;

use super::{ADMISSION, books, counts, last_record, trial, warns};
use crate::echo::{BACKENDS, PATIENT, assert_all_ok, assert_within, figure, has_requests};
use crate::support::{Lab, await_in_window, run_in_window};

/// It can serve 100 calls a second.
const NARROW: &str =
    "--max-ongoing-requests 2 --max-queued-requests 2 --service-time 20ms --connections 4";

#[test]
fn a_closed_loop_gets_only_good_replies_on_every_backend() {
    for backend in BACKENDS {
        let args = format!(
            "--backend {backend} --client-backend {backend} --connections 4 --pipeline 8 --warmup 0 {PATIENT}"
        );
        let record = await_in_window("a call", |duration| {
            let record = trial(&format!("{args} --duration {duration}"));
            record.as_ref().is_none_or(has_requests).then_some(record)
        });
        record.inspect(assert_all_ok);
    }
}

#[test]
fn the_excess_is_refused_and_is_no_failure_on_every_backend() {
    for backend in BACKENDS {
        let args = format!(
            "--backend {backend} --cores 2 --client-cores 2 {NARROW} --rate 400 --warmup 0 --duration 500ms {PATIENT}"
        );
        let Some(record) = trial(&args) else { continue };
        let [ok, rejected] = counts(&record, ["status_ok", "status_resource_exhausted"]);
        assert_eq!((books(&record), ok + rejected), ([ok, rejected, 0, 0], 200));
        assert!(ok > 0 && rejected > 0 && !warns(&record, "error"), "{record}");
        assert_within(&record, "failure_share", 0.0, 0.0);
        assert_within(&record, "latency_p50_ns", 20e6, f64::MAX);
    }
}

#[test]
fn a_share_is_of_a_closed_loop_that_is_never_refused() {
    let load = format!("--pipeline 4 --rate 300% --warmup 0 {PATIENT}");
    let (lab, _) = run_in_window(&format!("{ADMISSION} --backend epoll {NARROW} {load}"));
    let mut capacities: Vec<f64> = Vec::new();
    for calibration in &lab.records()[..3] {
        assert_within(calibration, "rejected", 0.0, 0.0);
        capacities.push(figure(calibration, "ok_per_s"));
    }
    capacities.sort_by(f64::total_cmp);
    let rate = last_record(&lab)["effective"]["rate"].as_f64().unwrap();
    assert!((rate - 3.0 * capacities[1]).abs() <= 0.5, "{rate} of {capacities:?}");
}

#[test]
fn the_percentiles_of_refusals_are_of_all_rounds_together() {
    let lab = Lab::new();
    let args = format!(
        "{ADMISSION} --backend epoll {NARROW} --rate 400 --warmup 0 --duration 300ms --repeat 3 {PATIENT}"
    );
    let csv = lab.run(&format!("{args} --format csv")).exits(0).stdout;
    lab.run("report run").exits(0).prints("Refused calls");
    let mut all = histogram::empty(3);
    for record in lab.records() {
        let own =
            histogram::decode(record["histograms"]["rejected_latency"].as_str().unwrap()).unwrap();
        assert_eq!(own.len(), books(&record)[1]);
        all.add(own).unwrap();
    }
    let mut rows = csv::Reader::from_reader(csv.as_bytes());
    let column =
        rows.headers().unwrap().iter().position(|name| name == "rejected_latency_p99_ns").unwrap();
    assert_eq!(
        rows.records().next().unwrap().unwrap()[column],
        all.value_at_quantile(0.99).to_string()
    );
}
