//! Echo and its load generator under faults, in virtual time.

use std::convert::Infallible;
use std::net::SocketAddr;

use ringlab_engine::sim::{self, Faults, Standstill};
use ringlab_engine::{
    Context, Datagram, Entry, Error, Info, Limits, Nanos, Outcome, Report, Result, Setup, StreamId,
    Trial, Worker, Workload, histogram,
};
use ringlab_workloads::{Echo, EchoServer};

const MS: Nanos = 1_000_000;

fn jitter() -> Faults {
    Faults {
        reordering: 0.05,
        blocked_sends: 0.1,
        short_io: 0.3,
        stall: 0.001,
        ..Faults::default()
    }
}

fn standstill(core: usize, at_ms: u64, lasts_ms: u64) -> Faults {
    Faults {
        standstill: Some(Standstill { core, at: at_ms * MS, lasts: lasts_ms * MS }),
        ..Faults::default()
    }
}

/// `given` is as on a command line, without the dashes. There is no warm-up unless it has one.
fn run_against<S: Workload>(given: &str, seed: u64, faults: Faults) -> Report {
    println!("seed {seed}: {given}");
    let words: Vec<_> = ["warmup", "0"].into_iter().chain(given.split_whitespace()).collect();
    let given: Vec<_> = words.chunks(2).map(|pair| (pair[0], pair[1])).collect();
    let entry = Entry::of_pair::<Echo>();
    let point = entry.parse_point(&given).unwrap();
    let reports = sim::run_pair::<S, Echo>(&point, seed, faults).unwrap();
    let report = entry.combine(
        &point,
        &entry.sites(&point, &[]).unwrap().into_iter().zip(reports.clone()).collect::<Vec<_>>(),
    );
    let [offered, ends @ ..] = counts(&report);
    assert_eq!(offered, ends.iter().sum::<u64>());
    let samples =
        report.histograms.get("latency").map_or(0, |text| histogram::decode(text).unwrap().len());
    assert_eq!((samples, report.intervals.iter().map(|part| part.count).sum()), (ends[0], ends[0]));
    report
}

fn run(given: &str, faults: Faults) -> Report {
    let report = run_against::<EchoServer>(given, 1, faults);
    assert_eq!(report.failure, None);
    report
}

fn counts(report: &Report) -> [u64; 5] {
    ["offered", "ok", "rejected", "failed", "timed_out"]
        .map(|name| report.metrics[name].as_u64().unwrap())
}

fn figure(report: &Report, name: &str) -> u64 {
    report.metrics[name].as_f64().unwrap().round() as u64
}

fn warns(report: &Report, words: &str) -> bool {
    report.warnings.iter().any(|warning| warning.message.contains(words))
}

#[test]
fn every_reply_is_good_in_any_shape() {
    for seed in 0..80 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
        let transport = pick(&[
            "payload_size 1",
            "payload_size 9",
            "payload_size 300k",
            "requests_per_connection 3",
            "requests_per_connection 1 close fin",
            "protocol udp payload_size 8",
            "protocol udp payload_size 2k",
        ]);
        let load =
            pick(&["", "pipeline 5", "rate 2k", "rate 3k pipeline 2", "rate 2k arrivals poisson"]);
        let shape = ["cores", "client_cores", "connections"]
            .map(|name| format!("{name} {}", pick(&["1", "2", "3", "5"])));
        let given = format!("{transport} {load} {} warmup 3ms duration 10ms", shape.join(" "));
        let report = run_against::<EchoServer>(&given, seed, Faults { stall: 0.0, ..jitter() });
        let [offered, ok, ..] = counts(&report);
        assert_eq!((report.failure.as_deref(), ok), (None, offered));
        assert!(ok > 0 || transport.ends_with("300k"));
        match load {
            "rate 2k" => assert_eq!(offered, 20),
            "rate 3k pipeline 2" => assert_eq!(offered, 30),
            _ => {}
        }
    }
}

#[test]
fn a_server_that_pauses_for_a_second_shows_in_a_quarter_of_all_latencies() {
    for shape in ["connections 1", "connections 1 pipeline 1", "connections 8 protocol udp"] {
        let report = run(&format!("{shape} rate 1000 duration 4s"), standstill(0, 1500, 1000));
        assert_eq!(counts(&report), [4000, 4000, 0, 0, 0]);
        let silent = report.intervals.iter().filter(|part| part.completed == Some(0));
        assert_eq!(silent.count(), 10);
        assert!(
            (955 * MS..965 * MS).contains(&figure(&report, "latency_p99_ns")),
            "{:?}",
            report.metrics
        );
        assert!(
            figure(&report, "latency_p50_ns") < MS && report.warnings.is_empty(),
            "{:?}",
            report.warnings
        );
    }
}

#[test]
fn a_timeout_costs_only_its_own_request() {
    for shape in [
        "connections 1",
        "connections 1 pipeline 1",
        "connections 4 protocol udp",
        "payload_size 20k connections 1",
    ] {
        let report = run(
            &format!("{shape} rate 1000 duration 2s request_timeout 300ms"),
            standstill(0, 500, 1000),
        );
        let [offered, _, _, failed, timed_out] = counts(&report);
        assert!(
            offered == 2000 && failed == 0 && (699..720).contains(&timed_out),
            "{:?}",
            counts(&report)
        );
        assert!(
            figure(&report, "latency_max_ns") < 301 * MS && figure(&report, "late_replies") > 0
        );
    }
}

#[test]
fn lost_replies_neither_stall_a_connection_nor_become_latency() {
    // A tenth get through both ways.
    let faults = Faults { loss: 1.0 - 0.1_f64.sqrt(), ..Faults::default() };
    let report = run("protocol udp connections 1 rate 1000 duration 1s", faults);
    let [offered, ok, _, _, timed_out] = counts(&report);
    assert!(offered == 1000 && (70..130).contains(&ok) && timed_out == 1000 - ok, "{ok}");
    assert_eq!(figure(&report, "ok_per_s"), ok);
    assert!(figure(&report, "latency_max_ns") < MS);

    let closed = run("protocol udp connections 1 duration 1s request_timeout 1ms", faults);
    assert!(counts(&closed)[1] > 70 && figure(&closed, "latency_max_ns") < MS);
}

#[test]
fn a_server_that_never_answers_is_a_result() {
    let report = run("connections 3 duration 1s request_timeout 100ms", standstill(0, 0, 5000));
    assert_eq!((counts(&report), figure(&report, "failure_share")), ([30, 0, 0, 0, 30], 1));
    assert!(report.metrics["latency_p50_ns"].is_null());

    let frozen = run("connections 1 duration 30ms", standstill(0, 10, 9000));
    assert!(warns(&frozen, "67% of the closed loop's load was missing"), "{:?}", frozen.warnings);
}

#[test]
fn a_closed_loop_says_how_much_load_its_lost_datagrams_cost() {
    let given = "protocol udp connections 16 duration 20ms";
    assert!(!warns(&run(given, Faults::default()), "load was missing"));
    let lossy = run(given, Faults { loss: 0.001, ..Faults::default() });
    // By Little's law, good requests filled this share of the places.
    let latency = histogram::decode(&lossy.histograms["latency"]).unwrap().mean() as Nanos;
    let missing = 100 - 100 * figure(&lossy, "ok") * latency / (16 * 20 * MS);
    let says = |share| warns(&lossy, &format!("{share}% of the closed loop's load was missing"));
    assert!(missing > 5 && (missing - 1..=missing + 1).any(says), "{:?}", lossy.warnings);
}

#[test]
fn a_deep_pipeline_stays_full() {
    let given = "connections 1 pipeline 3000 payload_size 4 warmup 5ms duration 3ms";
    let report = run(given, Faults::default());
    assert_eq!(figure(&report, "carried_over"), 3000);
}

#[test]
fn a_duplicate_counts_once() {
    let report = run("protocol udp rate 1000 duration 1s", Faults { duplication: 0.5, ..jitter() });
    assert_eq!(counts(&report), [1000, 1000, 0, 0, 0]);
    assert!(figure(&report, "late_replies") > 500);
}

#[test]
fn a_core_that_starts_late_leaves_the_window_as_it_is() {
    let shape = "client_cores 2 connections 2 duration 1s";
    let open = run(&format!("{shape} rate 1000"), standstill(2, 0, 500));
    assert_eq!((figure(&open, "ok_per_s"), figure(&open, "elapsed_ns")), (1000, 1000 * MS));
    assert!(figure(&open, "latency_max_ns") > 490 * MS && warns(&open, "ms late"));

    // Half of the window at half the load, and not the sum of each core's own rate.
    let shape = format!("{shape} cores 2");
    let [late, prompt] = [500, 0].map(|ms| figure(&run(&shape, standstill(3, 0, ms)), "ok_per_s"));
    assert!((late as f64 / prompt as f64 - 0.75).abs() < 0.01, "{late} of {prompt}");
}

#[test]
fn a_rate_that_is_not_kept_is_warned_of_though_the_drain_catches_up() {
    let report = run("connections 1 pipeline 1 rate 200k duration 50ms", Faults::default());
    assert_eq!(counts(&report), [10_000, 10_000, 0, 0, 0]);
    assert!(figure(&report, "replies_per_s") < 110_000 && warns(&report, "overloaded"));
    assert!(!warns(&report, "ms late"), "waiting for room is not the generator's fault");
}

#[test]
fn a_generator_that_is_behind_goes_on_reading() {
    // A core can read 500,000 replies a second at most, and the server is never the limit.
    let given = "protocol udp cores 4 connections 4 rate 2M duration 20ms request_timeout 1s";
    let report = run(given, Faults::default());
    assert!(counts(&report)[1] > 38_000, "{:?}", counts(&report));
    assert!(warns(&report, "the generator could not keep the rate"), "{:?}", report.warnings);
    assert!(report.warnings[0].kind.is_generator_bottleneck());
}

#[test]
fn a_closed_loop_of_few_round_trips_is_warned_of() {
    let slow = || Faults { delay: 150 * MS, ..Faults::default() };
    assert!(warns(&run("protocol udp duration 1s", slow()), "round trips long"));
    assert!(run("protocol udp duration 10s", slow()).warnings.is_empty());
}

#[test]
fn a_slow_path_that_keeps_up_is_not_overloaded() {
    let slow = Faults { delay: 150 * MS, ..Faults::default() };
    let early = run("protocol udp rate 1000 duration 1s", slow);
    assert!(figure(&early, "replies_per_s") < 710 && warns(&early, "warm-up was too short"));
    assert_eq!(early.warnings.len(), 1);
    let settled = run("protocol udp rate 1000 duration 1s warmup 400ms", slow);
    assert_eq!((figure(&settled, "replies_per_s"), settled.warnings), (1000, vec![]));
}

#[test]
fn broken_connections_fail_their_requests_and_are_replaced() {
    let report =
        run("connections 4 pipeline 3 duration 100ms", Faults { reset: 0.002, ..jitter() });
    let [_, ok, _, failed, timed_out] = counts(&report);
    assert!(failed > 12 && ok > 20 * failed && timed_out == 0, "{:?}", counts(&report));
    assert!(figure(&report, "connections_opened") > 8 && warns(&report, "reset"));
}

#[test]
fn churn_gives_each_connection_its_number_of_requests_and_spreads_them_evenly() {
    let report = run("connections 1 requests_per_connection 4 rate 1000 duration 100ms", jitter());
    assert_eq!((counts(&report)[1], figure(&report, "connections_opened")), (100, 25));
    assert_eq!(
        figure(&run("connections 30 cores 6 duration 1ms", jitter()), "connection_spread"),
        0
    );
}

#[test]
fn a_flipped_bit_is_a_mismatch() {
    for protocol in ["tcp", "udp", "udp payload_size 8"] {
        let given = format!("protocol {protocol} rate 2000 duration 1s");
        let report = run_against::<EchoServer>(&given, 2, Faults { corruption: 0.01, ..jitter() });
        assert!(report.failure.as_ref().unwrap().contains("mismatch"));
        assert!(figure(&report, "mismatched") > 20);
        // Where the id is all of it, a wrong reply names no request that could fail.
        assert!(counts(&report)[3] > 0 || protocol.ends_with('8'));
    }
}

/// Answers with sixteen copies of what it gets.
struct Verbose(EchoServer);

struct Repeater;

impl Workload for Verbose {
    type Worker = Repeater;
    const INFO: Info = EchoServer::INFO;

    fn new(trial: &Trial<'_>) -> Result<Self> {
        EchoServer::new(trial).map(Self)
    }

    fn limits(&self) -> Limits {
        let mut limits = self.0.limits();
        limits.datagram_size = 1024;
        limits
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Repeater> {
        self.0.worker(setup).map(|_| Repeater)
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        self.0.addresses()
    }

    fn report(&self, _: &[Repeater], _: &Outcome, _: &mut Report) {}
}

impl Worker for Repeater {
    type Mail = Infallible;

    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Context<Infallible>) {
        let reply = cx.send(datagram.socket, datagram.source.unwrap(), 1024).unwrap();
        reply.copy_from_slice(&datagram.bytes.repeat(16));
    }

    fn on_stream_data(
        &mut self,
        stream: StreamId,
        bytes: &[u8],
        cx: &mut Context<Infallible>,
    ) -> usize {
        cx.write(stream, &bytes.repeat(16)) / 16
    }

    fn end_turn(&mut self, _: &mut Context<Infallible>) -> Option<Nanos> {
        None
    }

    fn is_drained(&self) -> bool {
        true
    }
}

#[test]
fn a_reply_that_is_too_long_is_a_mismatch_and_never_many_replies() {
    for shape in ["protocol tcp", "protocol tcp pipeline 16", "protocol udp"] {
        let report = run_against::<Verbose>(
            &format!("{shape} connections 2 duration 30ms"),
            3,
            Faults::default(),
        );
        let [offered, ok, _, failed, _] = counts(&report);
        assert!(ok == 0 && failed == offered && offered > 0, "{:?}", counts(&report));
        assert!(report.failure.unwrap().contains("mismatch"));
    }
}

#[test]
fn impossible_shapes_are_refused_with_a_remedy() {
    let entry = Entry::of_pair::<Echo>();
    for (given, remedy) in [
        ([("protocol", "udp"), ("payload_size", "7")], "--protocol tcp"),
        ([("protocol", "udp"), ("payload_size", "64k")], "--protocol tcp"),
        ([("protocol", "udp"), ("requests_per_connection", "1")], "--protocol tcp"),
        ([("arrivals", "poisson"), ("connections", "1")], "--rate"),
        ([("close", "fin"), ("connections", "1")], "--requests-per-connection"),
        ([("rate", "1"), ("slo", "p99=1s")], "only one"),
        ([("pipeline", "65536"), ("connections", "100")], "lower"),
        ([("target", "127.0.0.1:1"), ("uring_spin", "on")], "--client-uring-spin"),
    ] {
        let error = entry
            .parse_point(&given)
            .and_then(|point| entry.check(&point, &entry.sites(&point, &[])?))
            .unwrap_err();
        assert!(matches!(&error, Error::Usage(why) if why.contains(remedy)), "{error}");
    }
}

#[test]
fn connections_that_stall_in_the_warm_up_are_not_forgotten() {
    // One of two server cores answers nothing for the whole trial.
    let report = run("cores 2 connections 4 warmup 5ms duration 20ms", standstill(1, 1, 9000));
    let [offered, ok, ..] = counts(&report);
    assert!(offered > 0 && ok == offered && figure(&report, "stalled") == 2);
    assert!(report.metrics["failure_share"].as_f64() > Some(0.0) && warns(&report, "stalled"));
}

#[test]
fn replies_of_their_own_size_are_whole_however_they_are_cut() {
    let shapes = [(1, 1000), (5, 3), (20_000, 1), (64, 5 << 20), (1000, 40)];
    for (seed, (request, reply)) in (0..).zip(shapes) {
        let shape = format!("payload_size {request} response_size {reply} idle_connections 3");
        let load = "connections 2 pipeline 3 rate 200 duration 50ms";
        let report = run_against::<EchoServer>(&format!("{shape} {load}"), seed, jitter());
        assert_eq!((&report.failure, &counts(&report)[..2]), (&None, &[10, 10][..]));
        assert_eq!(report.metrics["bytes_per_s"], 200.0 * f64::from(request + reply));
        let corruption = Faults { corruption: 1.0, ..Faults::default() };
        let report = run_against::<EchoServer>(&format!("{shape} {load}"), seed, corruption);
        assert!(report.failure.is_some());
    }
}

#[test]
fn a_service_time_bounds_the_rate_of_each_core() {
    for protocol in ["tcp", "udp"] {
        let load =
            format!("protocol {protocol} service_time 1ms cores 2 connections 4 duration 1s");
        let report = run_against::<EchoServer>(&load, 1, Faults::default());
        assert!((1950..=2004).contains(&counts(&report)[1]), "{:?}", report.metrics);
    }
}
