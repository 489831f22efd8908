//! Who runs, who waits and who is refused.

use std::time::{Duration, Instant};

use super::channel::{Call, Channel};
use super::frames::{self, RESET, Raw};
use super::{BACKPRESSURE, Server, TWO_CORES, on_each_backend, on_epoll};

const ONE_AND_ONE: &str = "--max-ongoing-requests 1 --max-queued-requests 1";

fn with_state(test: impl Fn(&Server<'_>)) -> Vec<crate::support::Finished> {
    on_each_backend(&format!("--state state {TWO_CORES}"), test)
}

/// A call on a connection of its own, which the server has seen. Cores take connections in turn.
fn caller(server: &Server<'_>, name: &str) -> (Channel, Call) {
    let channel = server.connect();
    let call = channel.greet(name, &[]);
    channel.assert_healthy();
    (channel, call)
}

#[test]
fn the_limits_are_exact_across_cores() {
    let stopped = with_state(|server| {
        server.hold_app("--max-ongoing-requests 3 --max-queued-requests 2");
        let channels: Vec<_> = (0..20).map(|_| server.connect()).collect();
        let burst: Vec<_> = channels.iter().map(|channel| channel.greet("hi", &[])).collect();
        channels.iter().for_each(Channel::assert_healthy);
        server.await_calls(3, 2);
        let text = format!("{BACKPRESSURE} (num_queued_requests=2, max_queued_requests=2).");
        let refused = channels[0].greet("late", &[]).reply();
        assert_eq!((refused.code(), refused.header("grpc-message")), (8, Some(&*text)));
        assert_eq!(channels[1].get("/").text(), (503, &*text));

        server.endpoints("release app");
        let mut codes: Vec<u8> = burst.into_iter().map(|call| call.reply().code()).collect();
        codes.sort_unstable();
        assert_eq!(codes, [&[0; 5][..], &[8; 15]].concat());
        server.await_calls(0, 0);
    });
    for server in stopped {
        server.says("rejected 17").says("most ongoing 3, most queued 2");
    }
}

#[test]
fn a_cancellation_a_deadline_and_a_lost_connection_each_free_a_place() {
    let stopped = with_state(|server| {
        server.hold_app("--max-ongoing-requests 1 --service-time 1h");
        let mut callers: Vec<_> = (0..4).map(|_| caller(server, "x")).collect();
        server.await_calls(1, 3);
        let (channel, queued) = callers.pop().unwrap();
        queued.cancel();
        server.await_calls(1, 2);
        let late = channel.greet("x", &[("grpc-timeout", "50m")]).reply();
        late.fails(4, "Request timed out after 0.05s.");
        server.await_calls(1, 2);

        let (_open, running) = callers.remove(0);
        running.cancel();
        server.await_calls(1, 1);
        let (connection, _running) = callers.remove(0);
        drop(connection);
        server.await_calls(1, 0);
        drop(callers);
        server.await_calls(0, 0);
        channel.greet("x", &[("grpc-timeout", "50m")]).reply().fails(4, "timed out");
        server.await_calls(0, 0);
    });
    for server in stopped {
        server.says("timed out 2, cancelled 4, failed 0");
    }
}

#[test]
fn a_place_is_free_for_the_call_right_behind_the_cancellation() {
    let stopped = on_epoll(&format!("{ONE_AND_ONE} --service-time 1h"), |server| {
        let mut raw = Raw::new(server.address, 1 << 20);
        raw.send(&[frames::call(1, "runs"), frames::call(3, "waits")].concat());
        // Most of these are cancelled before the server has looked at them.
        for first in (5..10_005).step_by(1000) {
            raw.sync();
            let replace =
                |id| [frames::frame(RESET, 0, id - 2, &[0, 0, 0, 8]), frames::call(id, "x")];
            raw.send(
                &(first..first + 1000).step_by(2).flat_map(replace).collect::<Vec<_>>().concat(),
            );
        }
        raw.sync();
    });
    stopped.says("rejected 0").says("cancelled 5,002");
}

#[test]
fn calls_that_race_with_their_deadlines_leave_nothing_behind() {
    with_state(|server| {
        server.endpoints(
            "set app --route / --max-ongoing-requests 2 --service-time 300us \
             --service-distribution exponential",
        );
        let channels = [server.connect(), server.connect()];
        let start = |n: usize| {
            channels[n % 2].greet("x", &[("grpc-timeout", &format!("{}u", 1 + n * 37 % 5000))])
        };
        for call in (0..600).map(start).collect::<Vec<_>>() {
            assert!(matches!(call.reply().code(), 0 | 4));
        }
        server.await_calls(0, 0);
    });
}

#[test]
fn a_freed_place_goes_to_the_oldest_or_the_newest() {
    for (policy, next) in [("fifo", 0), ("lifo", 2)] {
        on_epoll(&format!("--state state {TWO_CORES}"), |server| {
            let terms = format!("--max-ongoing-requests 1 --queue-policy {policy}");
            server.hold_app(&terms);
            let (_channel, first) = caller(server, "first");
            let waiting: Vec<_> = (0..3).map(|_| caller(server, "x")).collect();
            first.cancel();
            server.await_calls(1, 2);
            // This lets the running call end, and sends the queue away.
            server.endpoints("delete app");
            for (place, (_channel, call)) in waiting.into_iter().enumerate() {
                if place == next {
                    call.reply().greets("x");
                } else {
                    call.reply().fails(5, "Application 'app' not found.");
                }
            }
        });
    }
}

#[test]
fn codel_drops_what_waits_too_long_though_nothing_else_happens() {
    on_each_backend("--max-ongoing-requests 1 --queue-policy codel --service-time 1h", |server| {
        let (channel, _running) = caller(server, "x");
        let text = format!("{BACKPRESSURE} (queue_policy=codel, queued_ms=100).");
        channel.greet("x", &[]).reply().fails(8, &text);
    });
}

#[test]
fn new_limits_apply_to_calls_that_are_there() {
    with_state(|server| {
        server.hold_app("--max-ongoing-requests 1");
        let callers: Vec<_> = (0..5).map(|_| caller(server, "x")).collect();
        server.endpoints("set app --route /moved --max-ongoing-requests 3");
        server.await_calls(3, 2);
        server.endpoints(&format!("set app --route / {ONE_AND_ONE}"));
        server.await_calls(3, 2);
        let refused = server.connect().greet("x", &[]).reply();
        refused.fails(8, "(num_queued_requests=2, max_queued_requests=1)");
        server.endpoints("release app");
        for (_channel, call) in callers {
            call.reply().greets("x");
        }
    });
}

/// No machine can be quicker than this. The exact times are checked in the simulator.
#[test]
fn calls_take_their_service_time_one_after_the_other() {
    for work in ["wait", "burn"] {
        let terms =
            format!("--max-ongoing-requests 1 --max-queued-requests -1 --service-work {work}");
        let stopped =
            on_each_backend(&format!("{TWO_CORES} {terms} --service-time 40ms"), |server| {
                let (start, channels) = (Instant::now(), [server.connect(), server.connect()]);
                let calls = [0, 1, 0, 1].map(|channel| channels[channel].greet("x", &[]));
                for call in calls {
                    call.reply().greets("x");
                }
                assert!(start.elapsed() >= 4 * Duration::from_millis(40), "{:?}", start.elapsed());
            });
        for server in stopped {
            server.says("calls 4, ok 4").says("most ongoing 1,");
        }
    }
}

#[test]
fn a_burning_core_still_refuses_the_excess_and_stops_when_cancelled() {
    on_each_backend(&format!("{ONE_AND_ONE} --service-time 1h --service-work burn"), |server| {
        let (channel, running) = caller(server, "x");
        let queued = channel.greet("x", &[]);
        channel.greet("x", &[]).reply().fails(8, BACKPRESSURE);
        server.await_work();
        queued.cancel();
        running.cancel();
        channel.assert_healthy();
        server.await_idle();
    });
}
