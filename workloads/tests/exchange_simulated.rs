//! The exchange's rules under faults, in virtual time.

use ringlab_engine::sim::{self, Faults, Traffic};
use ringlab_engine::{Entry, Error, Report, histogram};
use ringlab_workloads::Exchange;

/// What a healthy machine may do.
fn jitter() -> Faults {
    Faults { reordering: 0.05, blocked_sends: 0.1, stall: 0.002, ..Faults::default() }
}

fn run(params: &[(&str, &str)], seed: u64, faults: Faults) -> (Report, Traffic) {
    println!("seed {seed}, {params:?}");
    let point = Entry::of::<Exchange>().parse_point(params).unwrap();
    sim::run::<Exchange>(&point, seed, faults).unwrap()
}

fn count(report: &Report, name: &str) -> u64 {
    report.metrics[name].as_u64().unwrap_or_else(|| panic!("{name}: {:?}", report.metrics))
}

fn figure(report: &Report, name: &str) -> f64 {
    report.metrics[name].as_f64().unwrap()
}

fn warns(report: &Report, words: &str) -> bool {
    report.warnings.iter().any(|warning| warning.message.contains(words))
}

fn assert_true_books(report: &Report, traffic: Traffic) {
    let books = ["sent", "received", "dropped", "lost"].map(|name| count(report, name));
    assert_eq!(books, [traffic.sent, traffic.delivered, traffic.dropped, traffic.lost]);
}

#[test]
fn any_shape_counts_exactly_and_balances() {
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let cores = rng.usize(1..=6);
        let receives = rng.u64(1..3000);
        let numbers = [cores as u64, rng.u64(6..40), receives, rng.u64(1..5), 8 * rng.u64(3..20)];
        let numbers = numbers.map(|number| number.to_string());
        let names = ["cores", "participants", "receives", "in_flight", "payload_size"];
        let mut params: Vec<_> =
            names.into_iter().zip(numbers.iter().map(String::as_str)).collect();
        params.push(("counter", ["batched", "each"][rng.usize(..2)]));
        params.push(("warmup", ["0", "2ms"][rng.usize(..2)]));
        let (report, traffic) = run(&params, seed, Faults { drop: 0.01, ..jitter() });

        assert_eq!(report.failure, None);
        assert_true_books(&report, traffic);
        assert_eq!(count(&report, "receives"), receives);
        assert_eq!(histogram::decode(&report.histograms["latency"]).unwrap().len(), receives);
        assert_eq!(report.intervals.iter().map(|part| part.count).sum::<u64>(), receives);
        let rate = receives as f64 * 1e9 / figure(&report, "elapsed_ns");
        assert!((figure(&report, "receives_per_s") / rate - 1.0).abs() < 1e-12);
        assert_eq!(warns(&report, "dropped"), traffic.dropped > 0);
    }
}

/// Little's law ties the rate, the latency and the load together, so that none can be wrong alone.
#[test]
fn the_mean_latency_is_the_load_over_the_rate() {
    let params = [("cores", "3"), ("in_flight", "2"), ("duration", "100ms"), ("warmup", "50ms")];
    let (report, _) = run(&params, 1, Faults::default());
    let mean = histogram::decode(&report.histograms["latency"]).unwrap().mean();
    let in_flight = mean * figure(&report, "receives_per_s") / 1e9;
    assert!((in_flight / 256.0 - 1.0).abs() < 0.02, "{in_flight}");
    assert_eq!(count(&report, "elapsed_ns"), 100_000_000);
    // The warm-up is in the books and not in the window.
    let in_window = figure(&report, "receives") / figure(&report, "received");
    assert!((0.6..0.7).contains(&in_window), "{in_window}");
}

#[test]
fn drops_are_replaced_so_that_the_load_does_not_decay() {
    let params = [("participants", "2"), ("in_flight", "20"), ("socket_buffer", "16k")];
    let params = [&params[..], &[("duration", "500ms"), ("warmup", "0")]].concat();
    let (report, traffic) = run(&params, 2, Faults::default());
    assert_eq!(report.failure, None);
    assert_true_books(&report, traffic);
    assert!(traffic.dropped > 5 * 80, "every datagram is dropped many times over: {traffic:?}");
    assert!(warns(&report, "--socket-buffer"));
    let counts: Vec<u64> = report.intervals.iter().map(|part| part.count).collect();
    assert!(counts[4] > counts[0] * 8 / 10, "{counts:?}");
}

#[test]
fn a_trial_that_ends_before_its_drops_are_noticed_says_that_none_was_replaced() {
    let load = [("participants", "2"), ("in_flight", "100"), ("socket_buffer", "4k")];
    let (report, traffic) = run(&[&load[..], &[("receives", "20")]].concat(), 2, Faults::default());
    let words = format!("dropped {} datagrams, of which 0 were replaced", traffic.dropped);
    assert!(warns(&report, &words), "{:?}", report.warnings);
}

#[test]
fn each_fault_fails_the_trial_with_its_cause() {
    let none = jitter();
    for (faults, cause) in [
        (Faults { loss: 0.002, ..none }, "were lost"),
        (Faults { loss: 0.5, ..none }, "stopped making progress"),
        (Faults { duplication: 0.002, ..none }, "duplicates"),
        (Faults { corruption: 0.002, ..none }, "corrupt"),
        (Faults { truncation: 0.002, ..none }, "wrong size: 255 bytes"),
        (Faults { send_error: 0.002, ..none }, "refused to send"),
    ] {
        for seed in 0..3 {
            let (report, traffic) = run(&[("cores", "2"), ("receives", "5000")], seed, faults);
            let failure = report.failure.clone().unwrap_or_default();
            assert!(failure.contains(cause), "{faults:?}: {failure}");
            assert_eq!(count(&report, "corrupt") > 0, cause == "corrupt");
            if cause == "duplicates" {
                assert!(report.metrics["lost"].is_null());
            } else {
                assert_true_books(&report, traffic);
            }
        }
    }
}

#[test]
fn the_original_scramble_ends_up_on_two_sockets_and_measures_no_latency() {
    let shape = [("cores", "4"), ("receives", "40k")];
    let (uniform, _) = run(&shape, 3, jitter());
    let (original, _) = run(&[&shape[..], &[("scramble", "original")]].concat(), 3, jitter());
    assert!((1.0 / 128.0..0.011).contains(&figure(&uniform, "busiest_socket_share")));
    assert!((0.45..0.51).contains(&figure(&original, "busiest_socket_share")));
    assert!(warns(&original, "at most two cores") && uniform.warnings.is_empty());
    assert!(original.metrics["latency_p50_ns"].is_null() && original.metrics["corrupt"].is_null());
    assert!(original.histograms.is_empty() && original.failure.is_none());
}

#[test]
fn a_payload_with_no_room_for_a_stamp_has_no_latency() {
    for (size, stamped) in [("8", false), ("16", false), ("24", true)] {
        let (report, _) = run(&[("payload_size", size), ("receives", "500")], 4, jitter());
        assert_eq!(report.failure, None);
        assert_eq!(report.metrics["latency_max_ns"].is_u64(), stamped);
        assert_eq!(report.metrics["corrupt"].is_u64(), stamped);
    }
}

#[test]
fn a_hundred_and_twenty_eight_cores_need_a_load_that_grows_with_them() {
    let run_with = |each| {
        let params = [("cores", "128"), ("participants_per_core", each), ("receives", "5000")];
        run(&params, 5, Faults::default()).0
    };
    let (thin, enough) = (run_with("7"), run_with("8"));
    assert!(warns(&thin, "under 16 for each core") && !warns(&enough, "under 16"));
    assert_eq!(
        (count(&enough, "receives"), &enough.effective["participants"]),
        (5000, &1024.into())
    );
}

#[test]
fn a_seed_replays_a_trial() {
    let latencies =
        |seed| run(&[("cores", "2"), ("receives", "2000")], seed, jitter()).0.histograms;
    assert_eq!(latencies(6), latencies(6));
    assert_ne!(latencies(6), latencies(7));
}

#[test]
fn impossible_shapes_are_refused_with_a_remedy() {
    let entry = Entry::of::<Exchange>();
    for (params, remedy) in [
        ([("cores", "9"), ("participants", "8")], "--participants-per-core"),
        ([("cores", "1"), ("payload_size", "100")], "96 or 104"),
        ([("cores", "100"), ("participants_per_core", "1000")], "lower"),
        ([("receives", "10"), ("duration", "1s")], "only one"),
        ([("participants", "10"), ("participants_per_core", "1")], "only one"),
    ] {
        let error = entry
            .parse_point(&params)
            .and_then(|point| entry.check(&point, &entry.sites(&point, &[])?))
            .unwrap_err();
        assert!(matches!(&error, Error::Usage(why) if why.contains(remedy)), "{error}");
    }
}

#[test]
fn a_load_that_is_still_starting_in_the_window_is_warned_of() {
    let run_after = |warmup| {
        let params = [("in_flight", "40"), ("duration", "20ms"), ("warmup", warmup)];
        run(&params, 8, Faults::default()).0
    };
    assert!(warns(&run_after("0"), "still starting") && run_after("20ms").warnings.is_empty());
}
