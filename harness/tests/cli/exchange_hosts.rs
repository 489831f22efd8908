//! The exchange across hosts, which here are addresses of loopback.

use std::net::UdpSocket;

use serde_json::Value;

use crate::exchange::{a_socket_of, await_receives, good_records, warned_drops};
use crate::support::{Lab, await_in_window, await_some, children_of, is_alive, list};

const RUN: &str = "run exchange --out run --repeat 1 --launcher env";
const TWO: &str = "--hosts a=127.0.0.2,b=127.0.0.3";
const THREE: &str = "--hosts a=127.0.0.2,b=127.0.0.3,c=127.0.0.4";

fn count(record: &Value, name: &str) -> u64 {
    record["metrics"][name].as_u64().unwrap_or_else(|| panic!("no {name} in {record}"))
}

#[test]
fn every_backend_reaches_the_count_and_loses_nothing() {
    let backends = "--backend epoll,io_uring,tokio,tokio-uring";
    let args = format!("{RUN} {THREE} {backends} --cores 2 --oversubscribe --receives 3001");
    for record in good_records(&Lab::new(), &args) {
        let metrics = &record["metrics"];
        assert_eq!(count(&record, "receives"), 3001 + count(&record, "receives_overshoot"));
        assert_eq!(metrics["sent"], metrics["received"]);
        let none = ["dropped", "lost", "corrupt", "duplicates", "strangers"];
        assert!(none.iter().all(|name| metrics[name] == 0), "{metrics}");
        let shares = list(&record["processes"]).iter().map(|own| count(own, "receives"));
        assert_eq!(shares.sum::<u64>(), count(&record, "receives"));
        assert_eq!(record["effective"]["sockets_by_host"], serde_json::json!([64, 32, 32]));
        assert!(metrics["latency_p50_ns"].is_null());
        let trips = ["p50", "p90", "p99", "p999", "max"];
        assert!(trips.map(|at| count(&record, &format!("round_trip_{at}_ns"))).is_sorted());
    }
}

#[test]
fn one_host_has_hops_and_no_round_trips() {
    let args = format!("{RUN} --hosts a=127.0.0.2 --backend epoll --receives 2000");
    let record = &good_records(&Lab::new(), &args)[0];
    assert!(count(record, "latency_p50_ns") > 0 && count(record, "receives") == 2000);
    let none = ["round_trip_p50_ns", "receives_overshoot", "mean_in_flight", "strangers"];
    assert!(none.iter().all(|name| record["metrics"][name].is_null()), "{record}");
}

#[test]
fn the_smallest_and_the_largest_payloads_go_round() {
    let sweep = "--backend epoll,io_uring --payload-size 32,65504 --participants 1 --receives 100";
    for record in good_records(&Lab::new(), &format!("{RUN} {TWO} {sweep}")) {
        assert!(count(&record, "receives") >= 100 && count(&record, "lost") == 0, "{record}");
    }
}

#[test]
fn drops_are_replaced_and_are_not_losses() {
    let load = "--backend epoll,io_uring --participants 2 --in-flight 100 --socket-buffer 4k";
    await_receives(&format!("{RUN} {TWO} {load}"), |record| {
        let [sent, received, dropped, replaced] =
            ["sent", "received", "dropped", "replaced"].map(|name| count(record, name));
        assert_eq!((sent, count(record, "lost")), (received + dropped, 0));
        // None is replaced twice, and all are but those of the last moment.
        let needed = replaced - count(record, "late");
        assert!((needed..=needed + 400).contains(&dropped), "{record}");
        assert_eq!(warned_drops(record), [dropped, needed]);
        needed > 0
    });
}

#[test]
fn strangers_of_any_size_are_counted_and_ignored() {
    const SIZES: [usize; 5] = [0, 1, 24, 256, 9000];
    let with_strangers = |backend, duration: &str| {
        let args = format!("{RUN} {TWO} --backend {backend} --warmup 500ms --duration {duration}");
        let lab = Lab::new();
        let running = lab.start(lab.command(&args));
        let address = await_some("a socket", || {
            let nodes = children_of(running.pid()).into_iter();
            let address = nodes.flat_map(children_of).find_map(a_socket_of);
            (address.is_some() || !is_alive(running.pid())).then_some(address)
        });
        let stranger = UdpSocket::bind("127.0.0.1:0").unwrap();
        for size in SIZES {
            stranger.send_to(&vec![0; size], address?).unwrap();
        }
        let finished = Some(running.finish()).filter(|run| !run.needs_longer_window())?.exits(0);
        let record = &lab.records()[0];
        assert_eq!(
            (count(record, "sent"), count(record, "corrupt")),
            (count(record, "received"), 0)
        );
        (count(record, "strangers") == SIZES.len() as u64).then(|| finished.prints("strangers"))
    };
    for backend in ["epoll", "io_uring"] {
        await_in_window("the strangers", |duration| with_strangers(backend, duration));
    }
}

#[test]
fn what_cannot_work_is_refused_before_any_trial() {
    for (args, cause) in [
        ("--scramble original", "use uniform"),
        ("--participants 1", "host c: team B has too few participants"),
        ("--ip-version 6", "use --ip-version 4"),
    ] {
        let lab = Lab::new();
        lab.run(&format!("{RUN} {THREE} {args}")).exits(2).says(cause);
        assert!(lab.is_empty());
    }
}
