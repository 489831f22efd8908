//! Python's `grpcio` as a client of `serve grpc`. The checks are in `grpcio_client.py`.

use rustix::process::Signal;

use super::{FOLDER, serve};
use crate::BACKENDS;
use crate::support::{BINARY, Lab, Running, finish, signal};

/// Returns the server that the check has run against.
fn run_check<'a>(lab: &'a Lab, name: &str, flags: &str) -> Running<'a> {
    println!("{name} with {flags}");
    let (server, address) = serve(lab, &format!("--state state {flags}"));
    let mut python = lab.program("python3", "");
    python.args([&format!("{FOLDER}/grpcio_client.py"), name, BINARY]);
    finish(python.args([address.to_string(), server.pid().to_string()])).exits(0);
    server
}

fn check_with(name: &str, flags: &str) {
    let lab = Lab::new();
    let server = run_check(&lab, name, flags);
    signal(server.pid(), Signal::TERM);
    server.finish().exits(0);
}

fn check(name: &str) {
    check_with(name, "--backend epoll");
}

fn check_on_every_backend(name: &str, cores: usize) {
    for backend in BACKENDS {
        check_with(name, &format!("--backend {backend} --cores {cores}"));
    }
}

#[test]
fn rays_backpressure_scenario_passes_on_one_core() {
    check_on_every_backend("backpressure", 1);
}

#[test]
fn rays_backpressure_scenario_passes_on_two_cores() {
    check_on_every_backend("backpressure", 2);
}

#[test]
fn a_deadline_frees_its_place() {
    check("deadlines");
}

#[test]
fn a_cancelled_call_or_a_closed_channel_frees_its_place() {
    check_on_every_backend("cancellation", 2);
}

#[test]
fn metadata_picks_the_application() {
    check("applications");
}

#[test]
fn the_request_id_comes_back_as_a_trailer() {
    check("request_ids");
}

#[test]
fn messages_of_up_to_4_mib_pass_and_bad_ones_are_refused() {
    check_on_every_backend("messages", 1);
}

#[test]
fn a_channel_to_a_list_of_addresses_works_as_the_manual_says() {
    check("address_lists");
}

#[test]
fn both_health_checks_answer() {
    check("health");
}

#[test]
fn reflection_describes_the_standard_messages_as_their_authors_do() {
    check("reflection");
}

#[test]
fn sigterm_sends_goaway_and_lets_a_running_call_end() {
    for backend in BACKENDS {
        run_check(&Lab::new(), "drain", &format!("--backend {backend}")).finish().exits(0);
    }
}
