//! One side of a trial dies, and the other must not be left waiting.

use rustix::process::Signal;

use super::ECHO;
use crate::confinement::run_refusing;
use crate::support::{Lab, await_end, signal};

const SERVER: usize = 1;
const CLIENT: usize = 2;

/// Only ringlab can end such a trial within a test's patience.
fn endless() -> String {
    format!("{ECHO} --backend epoll --rate 100 --duration 2m")
}

#[test]
fn the_loss_of_either_process_ends_both_and_is_the_cause() {
    for (victim, how, cause) in [
        (SERVER, Signal::KILL, "the server process was killed by SIGKILL"),
        (CLIENT, Signal::KILL, "the client process was killed by SIGKILL"),
        (SERVER, Signal::STOP, "the server process was stopped"),
        (CLIENT, Signal::STOP, "the client process was stopped"),
    ] {
        let lab = Lab::new();
        let running = lab.start(lab.command(&endless()));
        let family = running.family_of_pair();
        signal(family[victim], how);
        running.finish().exits(1).says(cause);
        assert_eq!(lab.statuses(), ["failed"]);
        await_end(&family);
    }
}

#[test]
fn a_failed_set_up_is_told_under_its_own_role_alone() {
    for (call, role, other) in
        [(libc::SYS_listen, "server: ", "client: "), (libc::SYS_connect, "client: ", "server: ")]
    {
        let lab = Lab::new();
        run_refusing(&lab, (call, Vec::new()), libc::EACCES, &endless()).exits(1);
        let records = lab.records();
        let cause = records[0]["cause"].as_str().unwrap();
        assert!(cause.starts_with(role) && cause.contains("Permission denied"), "{cause}");
        assert!(!cause.contains(other), "{cause}");
    }
}

#[test]
fn neither_process_outlives_the_run_or_its_node() {
    for kills_node in [false, true] {
        let lab = Lab::new();
        let running = lab.start(lab.command(&endless()));
        let family = running.family_of_pair();
        signal(if kills_node { family[0] } else { running.pid() }, Signal::KILL);
        await_end(&family);
    }
}
