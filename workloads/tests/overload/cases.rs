//! One trouble at a time, with the figure or the warning that it must give.

use ringlab_engine::sim::{Faults, Standstill};
use ringlab_engine::{Calibration, Decision};

use crate::model::{GoAway, Model, Order, Protocol};
use crate::{MS, PROTOCOLS, entry, point, run, run_point};

const ORDERS: [Order; 4] = [Order::Oldest, Order::Newest, Order::Random, Order::Priority];

/// It has no queue.
fn unlimited(protocol: Protocol, service_ms: u64) -> Model {
    Model { protocol, workers: usize::MAX, service: service_ms * MS, ..Model::default() }
}

/// It serves 250 requests a second.
fn narrow(protocol: Protocol, order: Order) -> Model {
    Model { order, workers: 5, ..unlimited(protocol, 20) }
}

#[test]
fn starved_connections_break_littles_law() {
    for protocol in PROTOCOLS {
        let model = Model { starves: Some((4, 3000 * MS)), ..unlimited(protocol, 10) };
        let trial = run(model, "connections 32");
        assert!(trial.warns("Little's law demands 80") && trial.warns("waiting up to 2.51 s"));
        assert_eq!(trial.count("carried_over_max_ns") / (10 * MS), 251);
    }
}

#[test]
fn one_starved_connection_among_many_shows() {
    for protocol in PROTOCOLS {
        let model = Model { starves: Some((31, 3000 * MS)), ..unlimited(protocol, 40) };
        assert!(run(model, "connections 32").warns("waiting up to 2.54 s"));
    }
}

#[test]
fn overload_is_seen_in_any_order_with_the_sustained_rate() {
    for (protocol, order) in PROTOCOLS.into_iter().flat_map(|own| ORDERS.map(|order| (own, order)))
    {
        let trial = run(narrow(protocol, order), "connections 8 rate 500 request_timeout 30s");
        assert!(trial.warns("overloaded: the backlog grew") && trial.warns("only 250 of 500"));
        assert!(trial.figure("backlog_growth_share") > 0.48);
    }
}

#[test]
fn a_search_stops_at_the_capacity_in_any_order() {
    let shapes = [Protocol::Grpc, Protocol::Udp, Protocol::Grpc, Protocol::Tcp]
        .into_iter()
        .zip(ORDERS.into_iter().rev());
    for (protocol, order) in shapes.chain([(Protocol::Grpc, Order::Newest)]) {
        let rate = search(narrow(protocol, order), "connections 8 slo p50=1s duration 1s", 1);
        assert!((238.0..=258.0).contains(&rate), "{protocol:?} {order:?}: {rate}");
    }
}

fn search(model: Model, given: &str, seed: u64) -> f64 {
    let point = point(model.protocol, given);
    let mut run = |wanted: &Calibration| {
        Ok(run_point(model, &wanted.point, seed, Faults::default()).report.metrics)
    };
    let decision = entry(model.protocol).calibrate(&point, &point, &mut run).unwrap();
    let Decision::Adopt(found, _) = decision else { panic!("{decision:?}") };
    found.point.get("rate").unwrap().as_f64().unwrap()
}

#[test]
fn a_search_is_not_fooled_by_few_requests_or_by_chance() {
    for order in [Order::Oldest, Order::Newest] {
        let slow = Model { service: 200 * MS, ..narrow(Protocol::Udp, order) };
        let rate = search(slow, "connections 5 slo p50=1s duration 1s", 1);
        assert!((19.0..=27.0).contains(&rate), "{order:?}: {rate}");
        for seed in 0..6 {
            let given = "connections 8 slo p50=1s duration 1s arrivals poisson";
            let rate = search(narrow(Protocol::Udp, order), given, seed);
            assert!((180.0..=265.0).contains(&rate), "{order:?}, seed {seed}: {rate}");
        }
    }
}

#[test]
fn a_server_of_five_requests_a_second_is_overloaded_by_ten() {
    let slow = Model { service: 1000 * MS, ..narrow(Protocol::Grpc, Order::Oldest) };
    assert!(run(slow, "connections 5 rate 10").warns("overloaded:"));
}

#[test]
fn poisson_arrivals_at_a_slow_server_that_keeps_up_are_no_trouble() {
    let point = point(Protocol::Udp, "connections 8 rate 50 arrivals poisson warmup 1s");
    for seed in 0..20 {
        let trial = run_point(unlimited(Protocol::Udp, 300), &point, seed, Faults::default());
        assert_eq!(trial.report.warnings, [], "seed {seed}");
    }
}

#[test]
fn a_queue_that_outgrows_the_timeout_is_overload() {
    for protocol in PROTOCOLS {
        let given = "connections 8 rate 500 warmup 0 request_timeout 500ms";
        assert!(run(narrow(protocol, Order::Oldest), given).warns("overloaded: a queue outgrew"));
    }
}

#[test]
fn replies_that_take_longer_than_the_warm_up_ask_for_a_longer_one() {
    for protocol in PROTOCOLS {
        let early = run(unlimited(protocol, 3000), "connections 8 rate 100");
        assert!(early.warns("the warm-up was too short") && !early.warns("overloaded"));
        let settled = run(unlimited(protocol, 3000), "connections 8 rate 100 warmup 3100ms");
        assert_eq!((settled.count("ok_per_s"), settled.report.warnings), (100, vec![]));
    }
}

#[test]
fn a_server_that_never_answers_is_warned_of() {
    for (protocol, load) in PROTOCOLS.into_iter().flat_map(|own| [(own, "rate 50"), (own, "")]) {
        let model = Model { workers: 0, ..unlimited(protocol, 0) };
        let trial = run(model, &format!("connections 2 {load} request_timeout 200ms"));
        assert!(trial.warns("nothing was answered"));
    }
}

#[test]
fn too_few_requests_are_warned_of() {
    for protocol in PROTOCOLS {
        assert!(run(unlimited(protocol, 1), "rate 1 duration 100ms").warns("too few requests"));
    }
}

#[test]
fn a_rate_need_not_be_whole() {
    for protocol in PROTOCOLS {
        for (rate, offered) in [(0.5, 20), (2.5, 100)] {
            let trial =
                run(unlimited(protocol, 1), &format!("connections 2 rate {rate} duration 40s"));
            assert_eq!((trial.count("ok"), &trial.report.warnings[..]), (offered, &[][..]));
            assert_eq!(trial.report.metrics["ok_per_s"], rate);
            assert_eq!(trial.report.effective["rate"], rate);
        }
    }
}

#[test]
fn calls_above_a_goaway_are_sent_again_and_timed_from_when_they_were_due() {
    for after in [1, 10] {
        let goaway = Some(GoAway { after, error: None });
        let model = Model { goaway, ..unlimited(Protocol::Grpc, 1) };
        // The pause makes a burst of 100 calls, which one connection gets all at once.
        let standstill = Some(Standstill { core: 1, at: 100 * MS, lasts: 100 * MS });
        let point = point(Protocol::Grpc, "connections 1 rate 1000 warmup 0 duration 200ms");
        let trial = run_point(model, &point, 1, Faults { standstill, ..Faults::default() });
        assert_eq!(
            [trial.count("ok"), trial.count("rejected"), trial.log.len() as u64],
            [200, 0, 200]
        );
        assert!(trial.count("resent") > 80 && trial.count("latency_max_ns") > 100 * MS);
    }
}

#[test]
fn a_server_whose_goaway_takes_no_call_refuses_them() {
    let model =
        Model { goaway: Some(GoAway { after: 0, error: None }), ..unlimited(Protocol::Grpc, 1) };
    let trial = run(model, "connections 1 rate 100 warmup 0 duration 300ms");
    assert_eq!(["offered", "rejected", "unprocessed"].map(|name| trial.count(name)), [30; 3]);
    assert!(trial.warns("every call was refused") && trial.warns("GOAWAY NO_ERROR"));
}

#[test]
fn a_goaway_with_an_error_is_quoted_though_no_call_fails() {
    let goaway = Some(GoAway { after: 0, error: Some((11, "too_many_pings")) });
    let trial = run(
        Model { goaway, ..unlimited(Protocol::Grpc, 1) },
        "connections 1 rate 100 warmup 0 duration 300ms",
    );
    assert!(trial.warns("met an error, such as: the server sent GOAWAY ENHANCE_YOUR_CALM"));
    assert_eq!(trial.count("failed"), 0);
}

#[test]
fn a_connection_that_ends_with_a_goaway_has_its_code_and_text() {
    let goaway = Some(GoAway { after: 1, error: Some((11, "header too long")) });
    let model = Model { goaway, ..unlimited(Protocol::Grpc, 1) };
    let trial = run(model, "connections 1 rate 100 warmup 0 duration 300ms");
    assert!(trial.warns("GOAWAY ENHANCE_YOUR_CALM \"header too long\""));
    assert_eq!(trial.count("failed"), 30);
}

#[test]
fn a_generator_that_is_behind_sends_nothing_expired_and_says_so() {
    for protocol in PROTOCOLS {
        let standstill = Some(Standstill { core: 1, at: 200 * MS, lasts: 500 * MS });
        let point =
            point(protocol, "connections 2 rate 1000 warmup 0 duration 1s request_timeout 100ms");
        let trial = run_point(
            unlimited(protocol, 0),
            &point,
            1,
            Faults { standstill, ..Faults::default() },
        );
        assert_eq!([trial.count("unsent"), trial.log.len() as u64], [401, 599]);
        assert!(trial.warns("401 requests expired unsent"));
    }
}

#[test]
fn the_highest_rate_takes_no_work_for_each_request_that_expires() {
    for arrivals in ["constant", "poisson"] {
        let given = format!("connections 1 rate 100M arrivals {arrivals} warmup 0 duration 100s");
        let standstill = Some(Standstill { core: 1, at: 0, lasts: 110_000 * MS });
        let faults = Faults { standstill, ..Faults::default() };
        let trial =
            run_point(unlimited(Protocol::Udp, 0), &point(Protocol::Udp, &given), 1, faults);
        assert!((trial.figure("unsent") / 1e10 - 1.0).abs() < 1e-4 && trial.log.is_empty());
    }
}
