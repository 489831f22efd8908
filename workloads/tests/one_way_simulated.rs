//! `flood` and `stream` under faults, in virtual time.

use ringlab_engine::sim::{self, Faults, Standstill, Traffic};
use ringlab_engine::{Client, Entry, Report, WarningKind};
use ringlab_workloads::{Flood, Stream};

const MS: u64 = 1_000_000;

/// `given` is as on a command line, without the dashes.
fn run<C: Client>(given: &str, seed: u64, faults: Faults) -> (Report, Traffic) {
    println!("seed {seed}: {given}");
    let words: Vec<_> = given.split_whitespace().collect();
    let given: Vec<_> = words.chunks(2).map(|pair| (pair[0], pair[1])).collect();
    let entry = Entry::of_pair::<C>();
    let point = entry.parse_point(&given).unwrap();
    let (reports, traffic) =
        sim::run_pair_with_traffic::<C::Server, C>(&point, seed, faults).unwrap();
    let reports: Vec<_> = entry.sites(&point, &[]).unwrap().into_iter().zip(reports).collect();
    (entry.combine(&point, &reports), traffic)
}

#[track_caller]
fn count(report: &Report, name: &str) -> u64 {
    report.metrics[name].as_u64().unwrap_or_else(|| panic!("{name}: {:?}", report.failure))
}

#[track_caller]
fn assert_near(report: &Report, name: &str, expected: f64, tolerance: f64) {
    let found = report.metrics[name].as_f64().unwrap();
    assert!((found / expected - 1.0).abs() <= tolerance, "{name} is {found}, not {expected}");
}

fn uneven() -> Faults {
    Faults { blocked_sends: 0.1, short_io: 0.3, stall: 0.0005, ..Faults::default() }
}

#[test]
fn a_flood_places_each_loss_where_the_network_made_it() {
    for seed in 0..12 {
        let faults =
            Faults { loss: 0.01, drop: 0.02, send_error: 0.03, reordering: 0.05, ..uneven() };
        let load = ["rate 100k", "rate 50k arrivals poisson", "connections 1"][seed as usize % 3];
        let cores = format!("cores {} client_cores {}", 1 + seed % 2, 1 + seed % 4);
        let window = if load.contains("rate") { "60ms" } else { "3ms" };
        let (report, traffic) =
            run::<Flood>(&format!("{load} {cores} warmup 5ms duration {window}"), seed, faults);
        assert_eq!(report.failure, None);
        let [sent, received, lost, at_sender, on_path, in_socket] =
            ["sent", "received", "lost", "lost_at_sender", "lost_on_path", "lost_in_socket"]
                .map(|name| count(&report, name));
        assert_eq!([sent - at_sender, received], [traffic.sent, traffic.delivered]);
        assert_eq!([on_path, in_socket], [traffic.lost, traffic.dropped]);
        assert_eq!([sent, lost], [received + lost, at_sender + on_path + in_socket]);
        assert!(at_sender > 0 && on_path > 0 && in_socket > 0, "{:?}", report.metrics);
        assert_eq!(count(&report, "duplicates"), 0);
    }
}

#[test]
fn duplicates_are_not_received_twice_and_only_overtaken_datagrams_are_reordered() {
    let load = "rate 100k connections 2 warmup 0 duration 101ms";
    let (report, traffic) = run::<Flood>(load, 1, Faults { duplication: 0.1, ..Faults::default() });
    let counts = ["received", "duplicates", "lost", "reordered"].map(|name| count(&report, name));
    assert_eq!(counts, [10_100, traffic.delivered - 10_100, 0, 0]);
    assert_near(&report, "datagrams_per_s", 100_000.0, 0.001);

    let (report, _) = run::<Flood>(load, 1, Faults { reordering: 0.1, ..Faults::default() });
    // Of a delay of up to 500 µs, all but the first 20 let the flow's next datagram overtake.
    assert_near(&report, "reordered", 0.096 * 10_100.0, 0.15);
    assert_eq!([count(&report, "lost"), count(&report, "duplicates")], [0, 0]);
    assert!(report.metrics["jitter_ns"].as_f64() > Some(20_000.0));
}

#[test]
fn the_headline_is_what_arrived_and_a_steady_delay_is_neither_loss_nor_jitter() {
    let faults = Faults { loss: 0.5, delay: 30 * MS, ..Faults::default() };
    let (report, _) = run::<Flood>("rate 20k connections 1 warmup 50ms duration 500ms", 2, faults);
    assert_near(&report, "sent_per_s", 20_000.0, 0.001);
    assert_near(&report, "datagrams_per_s", 10_000.0, 0.05);
    assert_near(&report, "loss_share", 0.5, 0.05);
    assert!(report.metrics["jitter_ns"].as_f64() < Some(2_000.0));
    assert_eq!(
        report.intervals.iter().map(|own| own.count).sum::<u64>() * 2,
        count_of_rate(&report)
    );
}

#[test]
fn the_wait_for_a_distant_server_is_no_loss() {
    let faults = Faults { delay: 75 * MS, ..Faults::default() };
    let (report, _) = run::<Flood>("rate 2k warmup 500ms duration 1s", 2, faults);
    assert_eq!([count(&report, "unsent"), count(&report, "lost")], [0, 0]);
    assert_near(&report, "sent_per_s", 2000.0, 0.001);
    assert_eq!(report.warnings, []);
}

#[test]
fn fairness_is_unknown_where_a_rate_leaves_each_connection_few_writes() {
    let load = "connections 50 write_size 4k rate 1MiB warmup 10ms duration 200ms";
    let (report, _) = run::<Stream>(load, 1, Faults::default());
    assert!(count(&report, "bytes") > 0 && report.metrics["fairness"].is_null());
}

fn count_of_rate(report: &Report) -> u64 {
    report.metrics["datagrams_per_s"].as_f64().unwrap() as u64
}

/// The generator stands still for all but the first 2 ms of a minute at 100 million a second.
#[test]
fn the_books_hold_past_two_to_the_thirty_second() {
    let standstill = Some(Standstill { core: 1, at: 2 * MS, lasts: 61_000 * MS });
    let faults = Faults { standstill, loss: 0.01, ..Faults::default() };
    let (report, traffic) = run::<Flood>("rate 100M warmup 0 duration 1m", 3, faults);
    let [sent, unsent, received, lost] =
        ["sent", "unsent", "received", "lost"].map(|own| count(&report, own));
    assert_eq!([sent + unsent, sent], [6_000_000_000, received + lost]);
    assert!(unsent > 1 << 32 && received == traffic.delivered && received > 1000);
    assert_eq!(count(&report, "reordered"), 0);
    assert!(report.warnings.iter().any(|own| own.kind == WarningKind::GeneratorOverloaded));
}

#[test]
fn a_flood_of_which_nothing_arrives_fails() {
    let faults = Faults { loss: 1.0, ..Faults::default() };
    let (report, _) = run::<Flood>("rate 1k warmup 0 duration 20ms", 4, faults);
    assert!(report.failure.unwrap().starts_with("none of 20 datagrams arrived"));
}

#[test]
fn a_stream_keeps_its_rate_each_way_however_its_bytes_are_cut() {
    for (seed, (direction, to_server)) in
        (0..).zip([("to-server", 1.0), ("from-server", 0.0), ("both", 0.5)].repeat(2))
    {
        let load = format!("direction {direction} connections 5 write_size 1001 rate 80Mbit");
        let cores = format!("cores {} client_cores {}", 1 + seed % 2, 1 + seed % 4);
        let faults = Faults { stall: 0.0, ..uneven() };
        let (report, _) =
            run::<Stream>(&format!("{load} {cores} warmup 10ms duration 200ms"), seed, faults);
        assert_eq!((&report.failure, &report.warnings[..]), (&None, &[][..]));
        assert_near(&report, "bytes", 2e6, 0.005);
        assert_near(&report, "bits_per_s", 80e6, 0.005);
        assert_near(&report, "fairness", 1.0, 0.001);
        let share = report.metrics["to_server_bytes_per_s"].as_f64().unwrap() / 1e7;
        assert!((share - to_server).abs() < 0.005, "{share}");
        let series = report.intervals.iter().map(|own| own.count).sum::<u64>();
        assert!(series.abs_diff(count(&report, "bytes") / 1024) <= 8);
    }
}

#[test]
fn one_changed_bit_or_a_reset_fails_a_stream() {
    for direction in ["to-server", "from-server"] {
        let load =
            format!("direction {direction} write_size 4k rate 100MiB warmup 0 duration 50ms");
        let corruption = Faults { corruption: 0.005, ..Faults::default() };
        let (report, _) = run::<Stream>(&load, 5, corruption);
        assert!(report.failure.unwrap().starts_with("other bytes arrived"));
        assert_eq!(run::<Stream>(&format!("{load} check off"), 5, corruption).0.failure, None);
        let (report, _) = run::<Stream>(&load, 5, Faults { reset: 0.005, ..Faults::default() });
        assert!(report.failure.unwrap().starts_with("a connection ended early"));
    }
}
