//! The gRPC generator and its server under faults, in virtual time.

use ringlab_engine::sim::{self, Faults, Standstill};
use ringlab_engine::{
    Calibration, Decision, Entry, Nanos, Report, WarningKind, histogram, param::Params,
};
use ringlab_workloads::{ALL, Admission, GrpcServer};

const MS: Nanos = 1_000_000;

/// It can serve 1,000 calls a second.
const NARROW: &str = "max_ongoing_requests 5 service_time 5ms connections 4";

fn entry() -> &'static Entry {
    ALL.iter().find(|entry| entry.info().name == "admission").unwrap()
}

/// `given` is as on a command line, without the dashes.
fn point(given: &str) -> Params {
    let words: Vec<_> = given.split_whitespace().collect();
    entry()
        .parse_point(&words.chunks(2).map(|pair| (pair[0], pair[1])).collect::<Vec<_>>())
        .unwrap()
}

/// Gives the trial's report and the server's. Each call must be in one book, and have one status.
fn run_point(point: &Params, seed: u64, faults: Faults) -> [Report; 2] {
    println!("seed {seed}: {point:?}");
    let reports = sim::run_pair::<GrpcServer, Admission>(point, seed, faults).unwrap();
    let report = entry().combine(
        point,
        &entry().sites(point, &[]).unwrap().into_iter().zip(reports.clone()).collect::<Vec<_>>(),
    );
    let offered = count(&report, "offered");
    assert_eq!(books(&report).iter().sum::<u64>(), offered);
    let statuses =
        report.metrics.keys().filter(|name| name.starts_with("status_") && !name.ends_with("_ns"));
    assert_eq!(statuses.map(|name| count(&report, name)).sum::<u64>(), offered);
    assert_eq!(count(&report, "status_ok"), count(&report, "ok"));
    let [server, _] = reports;
    [report, server]
}

fn run(given: &str, faults: Faults) -> Report {
    let [report, _] = run_point(&point(given), 1, faults);
    assert_eq!(report.failure, None);
    report
}

#[track_caller]
fn count(report: &Report, name: &str) -> u64 {
    report.metrics[name].as_f64().unwrap().round() as u64
}

fn books(report: &Report) -> [u64; 4] {
    ["ok", "rejected", "failed", "timed_out"].map(|name| count(report, name))
}

fn jitter() -> Faults {
    Faults { blocked_sends: 0.1, short_io: 0.3, stall: 0.001, ..Faults::default() }
}

fn any_shape(seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let load =
        pick(&["", "pipeline 5", "rate 2k", "rate 3k pipeline 2", "rate 4k arrivals poisson"]);
    let endpoint = pick(&[
        "",
        "service_time 3ms max_queued_requests 2",
        "service_time 3ms max_queued_requests 9 queue_policy lifo",
        "service_time 3ms service_distribution exponential",
    ]);
    let shape = ["cores", "client_cores", "connections"]
        .map(|name| format!("{name} {}", pick(&["1", "2", "5"])));
    format!("{load} {endpoint} {} warmup 0 duration 30ms", shape.join(" "))
}

#[test]
fn the_generators_counts_are_the_servers_in_any_shape() {
    for seed in 0..40 {
        let [report, server] = run_point(&point(&any_shape(seed)), seed, jitter());
        assert_eq!(report.failure, None);
        let [ok, rejected] = ["calls_ok", "calls_rejected"].map(|name| count(&server, name));
        assert_eq!(books(&report), [ok, rejected, 0, 0]);
        let refusals = report.histograms.get("rejected_latency");
        assert_eq!(refusals.map_or(0, |text| histogram::decode(text).unwrap().len()), rejected);
    }
}

#[test]
fn the_books_balance_through_resets_timeouts_and_corruption() {
    let mut totals = [0; 4];
    for seed in 0..90 {
        let corruption = if seed % 3 == 0 { 0.02 } else { 0.0 };
        let faults = Faults { reset: 0.02, corruption, ..jitter() };
        let given = format!("{} request_timeout 8ms", any_shape(seed));
        let [report, server] = run_point(&point(&given), seed, faults);
        let cause = report.failure.as_deref().unwrap_or_default();
        assert!(cause.is_empty() || (corruption > 0.0 && !cause.contains("balance")), "{cause}");
        assert!(count(&report, "ok") <= count(&server, "calls_ok"));
        totals.iter_mut().zip(books(&report)).for_each(|(total, own)| *total += own);
    }
    assert!(totals.iter().all(|&total| total > 50), "{totals:?}");
}

#[test]
fn a_bounded_queue_keeps_its_good_replies_and_its_latency_at_three_times_capacity() {
    for (policy, cores) in [("fifo", 1), ("fifo", 3), ("lifo", 2), ("codel", 2)] {
        let load = "rate 3k arrivals poisson warmup 200ms duration 500ms";
        let given =
            format!("{NARROW} max_queued_requests 10 queue_policy {policy} cores {cores} {load}");
        let report = run(&given, Faults::default());
        assert!((950..=1000).contains(&count(&report, "ok_per_s")), "{:?}", report.metrics);
        assert!(
            count(&report, "latency_p50_ns") < 20 * MS
                && count(&report, "rejected_latency_p50_ns") < MS
        );
        assert_eq!(report.metrics["failure_share"], 0.0);
        // The oldest calls of a full stack wait for as long as the overload lasts.
        let starves = report.warnings.iter().all(|warning| warning.message.contains("starves"));
        assert!(starves && report.warnings.len() == usize::from(policy == "lifo"));
    }
}

#[test]
fn a_queue_that_is_drained_after_the_window_adds_nothing_to_the_rate() {
    let report = run(&format!("{NARROW} rate 3k warmup 0 duration 500ms"), Faults::default());
    assert_eq!(books(&report), [1500, 0, 0, 0]);
    assert!((950..=1000).contains(&count(&report, "ok_per_s")), "{:?}", report.metrics);
    assert!(report.warnings[0].message.starts_with("overloaded"));
    assert_eq!(report.warnings[0].kind, WarningKind::ServerOverloaded);
}

#[test]
fn a_server_that_stands_still_shows_as_latency_and_then_as_timeouts() {
    let standstill = Some(Standstill { core: 0, at: 100 * MS, lasts: 300 * MS });
    let given = "connections 2 rate 1k warmup 0 duration 600ms request_timeout 200ms";
    let report = run(given, Faults { standstill, ..Faults::default() });
    let [_, rejected, failed, timed_out] = books(&report);
    assert!((98..=103).contains(&timed_out) && rejected + failed == 0, "{:?}", books(&report));
    assert!((190 * MS..201 * MS).contains(&count(&report, "latency_p99_ns")));
}

fn settled_rate(given: &str) -> u64 {
    let point = point(&format!("{given} warmup 50ms duration 200ms"));
    let mut run = |wanted: &Calibration| {
        let [report, _] = run_point(&wanted.point, 1, Faults::default());
        Ok(report.metrics)
    };
    let (Decision::Run(settled) | Decision::Adopt(Calibration { point: settled, .. }, _)) =
        entry().calibrate(&point, &point, &mut run).unwrap();
    settled.get("rate").unwrap().to_string().parse().unwrap()
}

#[test]
fn capacity_is_what_the_places_can_serve_however_few_the_connections() {
    let rate = settled_rate(&format!("{NARROW} max_queued_requests 1 rate 300%"));
    assert!((2900..=3000).contains(&rate), "{rate}");
}

#[test]
fn refusing_the_excess_does_not_meet_an_objective() {
    let rate = settled_rate(&format!("{NARROW} max_queued_requests 1 slo p99=50ms"));
    assert!((900..=1050).contains(&rate), "{rate}");
}

#[test]
fn the_backpressure_scenario_holds_under_any_timing_and_names_the_step_that_a_reset_breaks() {
    let mut broken = 0;
    for seed in 0..30 {
        let point = point(&format!("scenario backpressure cores {}", 1 + seed % 4));
        let [report, _] = run_point(&point, seed, Faults { stall: 0.05, ..jitter() });
        assert_eq!((books(&report), report.failure), ([2, 9, 0, 0], None));

        let [report, _] = run_point(&point, seed, Faults { reset: 0.02, ..Faults::default() });
        if let Some(cause) = &report.failure {
            let step = count(&report, "steps_passed") + 1;
            assert!(
                cause.starts_with(&format!("step {step} of the backpressure scenario")),
                "{cause}"
            );
            broken += 1;
        }
    }
    assert!(broken > 10, "{broken}");
}
