//! The exchange across hosts under faults, in virtual time.

use std::net::IpAddr;

use ringlab_engine::sim::{self, Cluster, ClusterRun, Cut, Faults, Host, Standstill};
use ringlab_engine::{Entry, Error, Nanos, Report, histogram};
use ringlab_workloads::Exchange;

const MS: Nanos = 1_000_000;

/// Hosts with these cores, whose clocks lie up to years apart, and starts and tallies milliseconds.
fn cluster(cores: &[usize], seed: u64, faults: Faults) -> Cluster {
    let mut rng = fastrand::Rng::with_seed(seed);
    let host = |&cores| Host {
        cores,
        clock: rng.u64(..1 << 58) >> rng.u32(..40),
        lag: rng.u64(..4 * MS),
        tally_delay: rng.u64(MS..5 * MS),
    };
    Cluster { hosts: cores.iter().map(host).collect(), faults, ..Cluster::default() }
}

fn run_on(cluster: &Cluster, params: &[(&str, &str)], seed: u64) -> ClusterRun {
    println!("seed {seed}, {params:?}, {:?}, {:?}", cluster.hosts, cluster.faults);
    let params = [&[("payload_size", "48")], params].concat();
    let point = Entry::of::<Exchange>().parse_point(&params).unwrap();
    sim::run_hosts::<Exchange>(&point, seed, cluster).unwrap()
}

fn run(cores: &[usize], params: &[(&str, &str)], seed: u64, faults: Faults) -> ClusterRun {
    run_on(&cluster(cores, seed, faults), params, seed)
}

/// A wire that is slow enough for the load to wait on it, and for a test to be short.
fn wire() -> Faults {
    Faults { delay: MS, ..Faults::default() }
}

fn count(report: &Report, name: &str) -> u64 {
    report.metrics[name].as_u64().unwrap_or_else(|| panic!("{name}: {:?}", report.metrics))
}

fn figure(report: &Report, name: &str) -> f64 {
    report.metrics[name].as_f64().unwrap_or_else(|| panic!("{name}: {:?}", report.metrics))
}

fn warns(report: &Report, words: &str) -> bool {
    report.warnings.iter().any(|warning| warning.message.contains(words))
}

fn assert_true_books(ClusterRun { report, traffic, .. }: &ClusterRun) {
    let books = ["sent", "received", "dropped", "lost"].map(|name| count(report, name));
    assert_eq!(books, [traffic.sent, traffic.delivered, traffic.dropped, traffic.lost]);
}

fn assert_near(figure: f64, truth: f64, margin: f64) {
    assert!((figure / truth - 1.0).abs() < margin, "{figure} is not {truth}");
}

#[test]
fn any_shape_reaches_its_count_and_balances() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let cores: Vec<_> = (0..rng.usize(2..=5)).map(|_| rng.usize(1..=3)).collect();
        let receives = rng.u64(1..3000);
        let numbers = [rng.u64(9..30), receives, rng.u64(1..4)].map(|number| number.to_string());
        let names = ["participants", "receives", "in_flight"];
        let mut params: Vec<_> =
            names.into_iter().zip(numbers.iter().map(String::as_str)).collect();
        params.push(("warmup", ["0", "2ms"][rng.usize(..2)]));
        let [loss, drop] = [[0.0, 0.0], [0.0, 0.02], [0.05, 0.02]][seed as usize % 3];
        let faults =
            Faults { loss, drop, reordering: 0.05, blocked_sends: 0.1, stall: 0.002, ..wire() };
        let run = run(&cores, &params, seed, faults);

        let report = &run.report;
        assert_eq!(report.failure, None);
        assert_true_books(&run);
        assert_eq!(count(report, "receives"), receives + count(report, "receives_overshoot"));
        let in_intervals: u64 = report.intervals.iter().map(|part| part.count).sum();
        assert_eq!(in_intervals, count(report, "receives"));
        let rate = figure(report, "receives") * 1e9 / figure(report, "elapsed_ns");
        assert_near(figure(report, "receives_per_s"), rate, 1e-9);
        assert_eq!(count(report, "lost") > 0, loss > 0.0);
        assert_eq!(run.lasted > 1000 * MS, loss > 0.0, "only losses are waited for");
        assert_eq!(warns(report, "sockets dropped"), run.traffic.dropped > 0);
    }
}

#[test]
fn teams_split_over_an_odd_number_of_unequal_hosts() {
    let sockets = |load| {
        let run = run(&[1, 3, 2, 1, 2], &[load, ("receives", "1000")], 1, wire());
        assert_eq!(run.report.failure, None);
        let [teams, sockets, sizes] = ["team", "sockets", "participants"].map(|name| {
            run.parts.iter().map(|part| part.effective[name].to_string()).collect::<Vec<_>>()
        });
        assert_eq!(teams.concat().replace('"', ""), "AABBB");
        [sockets.join(" "), sizes.join(" ")]
    };
    assert_eq!(sockets(("participants", "11")), ["6 5 4 4 3", "11 11 11 11 11"]);
    assert_eq!(sockets(("participants_per_core", "2")), ["2 6 4 2 4", "8 8 10 10 10"]);
}

#[test]
fn a_round_trip_is_two_hops_whatever_the_clocks_and_however_many_the_hosts() {
    for cores in [&[2, 2][..], &[1, 2, 1], &[1; 16]] {
        let run = run(cores, &[("duration", "100ms"), ("warmup", "20ms")], 2, wire());
        let report = &run.report;
        let hop = run.traffic.under_way as f64 / run.traffic.delivered as f64;
        let round_trips = histogram::decode(&report.histograms["round_trip"]).unwrap();
        assert_near(round_trips.mean(), 2.0 * hop, 0.03);
        assert!(count(report, "round_trip_max_ns") < 3 * MS);
        assert_near(figure(report, "mean_in_flight"), 128.0, 0.02);
        assert!(report.metrics["latency_p50_ns"].is_null());
        assert_eq!(report.histograms.len(), 1);
        assert!(report.metrics["receives_overshoot"].is_null());
        assert!((1.0 / 128.0..0.012).contains(&figure(report, "busiest_socket_share")));
        assert_eq!(count(report, "elapsed_ns"), 100 * MS);
        assert!(!warns(report, "losses") && count(report, "lost") == 0);
    }
}

#[test]
fn a_count_gives_the_rate_of_a_duration_and_takes_few_messages() {
    let timed = run(&[2, 1, 2], &[("duration", "100ms"), ("warmup", "20ms")], 3, wire()).report;
    let counted = run(&[2, 1, 2], &[("receives", "80k"), ("warmup", "20ms")], 3, wire());
    let rate = figure(&timed, "receives_per_s");
    assert_near(figure(&counted.report, "receives_per_s"), rate, 0.015);
    assert!(figure(&counted.report, "receives_overshoot") < rate * 0.008);
    assert!(counted.tallies < 200, "{}", counted.tallies);
}

#[test]
fn losses_are_replaced_so_that_the_load_neither_decays_nor_grows() {
    let params = [("duration", "600ms"), ("warmup", "100ms")];
    let lossless = figure(&run(&[2, 2, 2], &params, 4, wire()).report, "receives_per_s");
    for (loss, drop, least) in [(0.01, 0.0, 0.96), (0.0, 0.01, 0.96), (0.2, 0.0, 0.6)] {
        let run = run(&[2, 2, 2], &params, 4, Faults { loss, drop, reordering: 0.05, ..wire() });
        let report = &run.report;
        assert_eq!(report.failure, None);
        assert_true_books(&run);
        let counts: Vec<u64> = report.intervals.iter().map(|part| part.count).collect();
        assert_near(counts[5] as f64, counts[1] as f64, 0.06);
        let share = figure(report, "mean_in_flight") / 128.0;
        assert!((least..1.0).contains(&share), "{share}");
        assert_near(figure(report, "receives_per_s"), share * lossless, 0.04);
        assert_eq!(warns(report, "losses cut the load"), share < 0.9);
        // Each is replaced once, but for the last, which nobody waits for.
        let missing = run.traffic.lost + run.traffic.dropped;
        let needed = count(report, "replaced") - count(report, "late");
        assert!((missing - 128..=missing).contains(&needed), "{needed} of {missing}");
    }
}

/// With no delay the cores are the limit, as they are in a lab.
#[test]
fn one_per_cent_of_loss_costs_busy_cores_little() {
    let params = [("duration", "50ms"), ("warmup", "100ms")];
    let report = run(&[2, 2], &params, 5, Faults { loss: 0.01, ..Faults::default() }).report;
    assert!(figure(&report, "mean_in_flight") > 0.95 * 128.0, "{:?}", report.metrics);
}

#[test]
fn many_cores_send_few_probes_though_their_flows_are_mostly_idle() {
    let params = [("participants_per_core", "16"), ("duration", "15ms"), ("warmup", "10ms")];
    let run = run(&[32, 32], &params, 6, wire());
    assert_true_books(&run);
    assert!(figure(&run.report, "probes") < 0.1 * figure(&run.report, "sent"));
}

#[test]
fn reordering_and_duplicates_are_no_losses_and_add_no_load() {
    for seed in 0..3 {
        let faults = Faults { duplication: 0.1, reordering: 0.5, stall: 0.001, ..wire() };
        let params = [("duration", "300ms"), ("warmup", "50ms")];
        let ClusterRun { report, traffic, .. } = run(&[2, 3], &params, seed, faults);
        assert_eq!((&report.failure, count(&report, "lost")), (&None, 0));
        assert_eq!([count(&report, "sent"), count(&report, "received")], [traffic.sent; 2]);
        assert_near(figure(&report, "duplicates"), 0.1 * traffic.sent as f64, 0.1);
        assert_eq!(count(&report, "replaced"), count(&report, "late"));
        assert_near(figure(&report, "mean_in_flight"), 128.0, 0.06);
    }
}

#[test]
fn a_load_that_overflows_its_sockets_causes_no_storm() {
    let load = [("participants", "2"), ("in_flight", "100"), ("socket_buffer", "4k")];
    let params = [&load[..], &[("duration", "200ms"), ("warmup", "0")]].concat();
    let run = run(&[1, 1], &params, 13, Faults::default());
    assert_eq!(run.report.failure, None);
    assert_true_books(&run);
    assert!((1000..run.traffic.delivered).contains(&run.traffic.dropped), "{:?}", run.traffic);
}

#[test]
fn the_warning_of_drops_says_how_many_were_replaced() {
    let load = [("participants", "2"), ("in_flight", "100"), ("socket_buffer", "4k")];
    for (receives, loss) in [("1", 0.0), ("5000", 0.0), ("5000", 0.1)] {
        let params = [&load[..], &[("receives", receives)]].concat();
        let ClusterRun { report, traffic, .. } =
            run(&[1, 1], &params, 13, Faults { loss, ..Faults::default() });
        let replaced = count(&report, "replaced") - count(&report, "late");
        let losses = if loss > 0.0 {
            format!(" and {} more were lost", traffic.lost)
        } else {
            String::new()
        };
        let words =
            format!("dropped {} datagrams{losses}, of which {replaced} were", traffic.dropped);
        assert!(
            replaced < traffic.dropped + traffic.lost && warns(&report, &words),
            "{:?}",
            report.warnings
        );
        assert!(receives == "1" || figure(&report, "mean_in_flight") < 400.0);
    }
}

#[test]
fn the_last_datagram_in_flight_is_replaced_too() {
    let params = [("participants", "1"), ("duration", "2s"), ("warmup", "0")];
    let run = run(&[1, 1], &params, 7, Faults { loss: 0.3, ..wire() });
    assert_eq!(run.report.failure, None);
    assert_true_books(&run);
    assert!(run.report.intervals.iter().all(|part| part.count > 0) && run.traffic.lost > 200);
}

fn cut(host: usize) -> Cut {
    Cut { host, at: 30 * MS, lasts: Nanos::MAX, spares_output: false, spares_below: 0 }
}

#[test]
fn the_whole_load_comes_back_after_an_outage() {
    let faults = Faults { cut: Some(Cut { lasts: 200 * MS, ..cut(1) }), ..wire() };
    let run = run(&[2, 1, 2, 1], &[("duration", "600ms"), ("warmup", "0")], 8, faults);
    assert_eq!(run.report.failure, None);
    assert_true_books(&run);
    assert!(run.traffic.lost >= 128 && warns(&run.report, "losses cut the load"));
    assert_eq!(run.report.intervals[1].count, 0);
    assert_near(run.report.intervals[5].count as f64, 128.0 * 100.0, 0.04);
}

#[test]
fn a_partition_fails_the_trial_in_time_and_names_who_is_silent() {
    let both_ways = "nothing from 10.0.0.2 reached 10.0.0.1, and nothing from 10.0.0.1 reached";
    let deaf = "10.0.0.1 is cut off, as nothing from 10.0.0.3 or 10.0.0.4 reached 10.0.0.1;";
    for (hosts, cut, cause) in [
        (2, cut(1), both_ways),
        (2, Cut { at: 0, ..cut(1) }, both_ways),
        (5, cut(3), "10.0.0.4 is cut off"),
        (4, Cut { spares_output: true, ..cut(0) }, deaf),
        (4, Cut { spares_below: 32, ..cut(2) }, "MTU"),
    ] {
        for length in [("duration", "100ms"), ("receives", "1M")] {
            let params = [length, ("warmup", "0"), ("participants", "6")];
            let run = run(&vec![1; hosts], &params, 9, Faults { cut: Some(cut), ..wire() });
            let failure = run.report.failure.clone().unwrap_or_default();
            assert!(failure.contains("progress for 5s") && failure.contains(cause), "{failure}");
            assert!((5000 * MS..6200 * MS).contains(&run.lasted), "{}", run.lasted);
            assert_true_books(&run);
        }
    }
}

#[test]
fn a_host_that_stands_still_around_the_end_loses_nothing() {
    for at in (45..75).step_by(3) {
        let standstill = Some(Standstill { core: at as usize % 4, at: at * MS, lasts: 1500 * MS });
        let params = [("duration", "50ms"), ("warmup", "0"), ("participants", "4")];
        let run = run(&[2, 2], &params, at, Faults { standstill, ..wire() });
        assert_eq!((&run.report.failure, count(&run.report, "lost")), (&None, 0));
        assert_true_books(&run);
    }
}

#[test]
fn strangers_are_counted_and_ignored_even_those_of_a_run_with_the_same_seed() {
    let params = [("duration", "50ms"), ("warmup", "0")];
    let mut cluster = cluster(&[2, 1], 10, wire());
    let earlier = run_on(&cluster, &params, 10);
    let odd = [0, 1, 3, 24, 47, 48, 49, 9000].map(|len| vec![0; len]);
    let strangers: Vec<_> = earlier.samples.iter().cloned().chain(odd).collect();
    cluster.strangers = (0..).step_by(300_000).zip(strangers.clone()).collect();
    let run = run_on(&cluster, &params, 10);
    assert_eq!(run.report.failure, None);
    assert_true_books(&run);
    assert_eq!(count(&earlier.report, "strangers"), 0);
    assert_eq!(count(&run.report, "strangers"), strangers.len() as u64);
    assert_near(figure(&run.report, "receives"), figure(&earlier.report, "receives"), 0.03);
}

#[test]
fn strangers_that_a_socket_drops_do_not_unbalance_the_books() {
    let mut cluster = cluster(&[1, 1], 11, Faults { drop: 0.05, ..wire() });
    cluster.strangers = (0..1000).map(|at| (at * 20_000, vec![1; 10])).collect();
    let run = run_on(&cluster, &[("duration", "50ms"), ("warmup", "0")], 11);
    assert_eq!(run.report.failure, None);
    assert_true_books(&run);
    assert!(warns(&run.report, "strangers' datagrams"));
}

#[test]
fn damage_to_a_stamped_datagram_ends_the_trial_on_all_hosts() {
    for (faults, cause) in [
        (Faults { corruption: 0.002, ..wire() }, "corrupt"),
        (Faults { truncation: 0.002, ..wire() }, "wrong size"),
        (Faults { send_error: 0.002, ..wire() }, "refused to send"),
    ] {
        let run = run(&[2, 1, 1], &[("duration", "60s"), ("warmup", "0")], 12, faults);
        let failure = run.report.failure.clone().unwrap_or_default();
        assert!(failure.contains(cause) && failure.contains("(on 10.0.0."), "{failure}");
        assert_eq!(count(&run.report, "corrupt") > 0, cause == "corrupt");
        assert_eq!(count(&run.report, "sent"), run.traffic.sent);
        assert!(run.lasted < 1200 * MS);
    }
}

#[test]
fn what_cannot_work_across_hosts_is_refused_with_a_remedy() {
    let entry = Entry::of::<Exchange>();
    let [v4, v6] = ["10.0.0.1", "fd00::1"].map(|ip| ip.parse::<IpAddr>().unwrap());
    for (param, hosts, remedy) in [
        (("scramble", "original"), [v4; 3], "use uniform"),
        (("payload_size", "24"), [v4; 3], "at least 32"),
        (("counter", "each"), [v4; 3], "leave it out"),
        (("participants", "1"), [v4; 3], "raise --participants to 2"),
        (("ip_version", "6"), [v4; 3], "use --ip-version 4"),
        (("ip_version", "4"), [v4, v4, v6], "use --ip-version 6"),
    ] {
        let point = entry.parse_point(&[param]).unwrap();
        let error = entry.check(&point, &entry.sites(&point, &hosts).unwrap()).unwrap_err();
        assert!(matches!(&error, Error::Usage(why) if why.contains(remedy)), "{error}");
    }
}
