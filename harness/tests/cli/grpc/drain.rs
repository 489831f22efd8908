//! What SIGTERM does to calls that are under way.

use std::io::Write;

use rustix::process::Signal;

use super::channel::framed;
use super::frames::{self, DATA, GOAWAY, Raw};
use super::{Server, TWO_CORES, on_each_backend};
use crate::support::{await_end, await_some, signal};

const DRAINED: &str = "This node is being drained.";

/// By then a server of one core has closed every connection that it takes to be done.
fn stop_and_await_the_close_of_idle_clients(server: &Server<'_>) {
    let mut idle = Raw::new(server.address, 0);
    signal(server.pid, Signal::TERM);
    while idle.read().is_some() {}
    // The server goes on reading for a while. After its close, its kernel answers with a reset.
    await_some("the close of an idle client", || idle.0.write_all(&[0]).err());
}

#[test]
fn calls_that_run_or_wait_are_served_after_the_goaway() {
    let name = "n".repeat(1 << 20);
    on_each_backend(&format!("--state state {TWO_CORES} --drain-timeout 1h"), |server| {
        server.hold_app("--max-ongoing-requests 1 --service-time 10ms");
        let mut channels = [server.connect(), server.connect()];
        let calls = [0, 1, 0].map(|channel| channels[channel].greet(&name, &[]));
        let mut watch = channels[0].start("/grpc.health.v1.Health/Watch", &[], &[]);
        assert_eq!(watch.chunk().unwrap(), framed(&[8, 1]));
        // These two never answer, and must not keep the server from ending.
        let (mut idle, _silent) = (Raw::new(server.address, 0), frames::socket(server.address));
        server.await_calls(1, 2);

        signal(server.pid, Signal::TERM);
        assert_eq!(idle.await_frame(GOAWAY).payload[4..], [0; 4]);
        assert_eq!(watch.chunk().unwrap(), framed(&[8, 2]));
        watch.reply().fails(14, DRAINED);
        server.endpoints("release app");
        for call in calls {
            call.reply().greets(&name);
        }
        channels.iter_mut().for_each(super::Channel::await_close);
        await_end(&[server.pid]);
    });
}

#[test]
fn a_slow_reader_gets_its_last_replies() {
    let name = "n".repeat(16_000);
    on_each_backend("--state state --drain-timeout 1h", |server| {
        server.hold_app("");
        let mut raw = Raw::new(server.address, 1 << 20);
        (0..1000).for_each(|call| raw.send(&frames::call(2 * call + 1, &name)));
        server.await_calls(5, 995);
        server.endpoints("release app");
        server.await_calls(0, 0);
        stop_and_await_the_close_of_idle_clients(server);
        let data = std::iter::from_fn(|| raw.read()).filter(|frame| frame.kind == DATA);
        assert_eq!(data.map(|frame| frame.payload.len()).sum::<usize>(), 1000 * 16_008);
    });
}

/// They all fit the server's socket, so only its kernel knows that they have yet to leave.
#[test]
fn a_client_that_pauses_and_then_speaks_gets_its_last_replies() {
    let name = "n".repeat(16_000);
    on_each_backend("--state state --drain-timeout 1h", |server| {
        server.hold_app("");
        let mut raw = Raw::new(server.address, 1 << 20);
        (0..40).for_each(|call| raw.send(&frames::call(2 * call + 1, &name)));
        server.await_calls(5, 35);
        server.endpoints("release app");
        server.await_calls(0, 0);
        stop_and_await_the_close_of_idle_clients(server);
        raw.send(&frames::frame(frames::WINDOW_UPDATE, 0, 0, &1_u32.to_be_bytes()));
        let data = std::iter::from_fn(|| raw.read()).filter(|frame| frame.kind == DATA);
        assert_eq!(data.map(|frame| frame.payload.len()).sum::<usize>(), 40 * 16_008);
    });
}

#[test]
fn the_drain_has_an_end() {
    let stopped = on_each_backend("--state state --drain-timeout 100ms", |server| {
        server.hold_app("--max-ongoing-requests 1");
        // Its reply can never leave.
        let mut stuck = Raw::new(server.address, 0);
        server.endpoints("release app");
        stuck.send(&frames::call(1, "x"));
        stuck.await_frame(frames::HEADERS);
        server.endpoints("hold app");
        let channel = server.connect();
        let calls = [(); 2].map(|()| channel.greet("x", &[]));
        server.await_calls(1, 1);

        signal(server.pid, Signal::INT);
        for call in calls {
            call.reply().fails(14, DRAINED);
        }
        await_end(&[server.pid]);
    });
    for server in stopped {
        server.says("2 calls were still under way").says("connections were reset");
    }
}
