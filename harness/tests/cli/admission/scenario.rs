//! Ray's backpressure test.

use super::{ADMISSION, books, last_record, trial};
use crate::echo::BACKENDS;
use crate::support::Lab;

#[test]
fn nine_of_eleven_calls_are_refused_on_every_backend() {
    for (backend, cores) in BACKENDS.into_iter().flat_map(|backend| [(backend, 1), (backend, 2)]) {
        let args = format!(
            "--scenario backpressure --backend {backend} --cores {cores} --client-backend {backend}"
        );
        let Some(record) = trial(&args) else { continue };
        assert_eq!((books(&record), &record["metrics"]["steps_passed"]), ([2, 9, 0, 0], &5.into()));
    }
}

#[test]
fn the_counts_follow_from_the_burst_and_the_limits() {
    for (args, ok, rejected) in [
        ("--burst 200 --max-ongoing-requests 3 --max-queued-requests 7", 10, 193),
        ("--burst 2 --max-queued-requests 5 --queue-policy lifo", 3, 0),
        ("--max-queued-requests -1", 11, 0),
    ] {
        let record = trial(&format!("--scenario backpressure --backend epoll {args}")).unwrap();
        assert_eq!(books(&record), [ok, rejected, 0, 0]);
    }
}

#[test]
fn the_tables_have_counts_and_no_rate_or_verdict() {
    let lab = Lab::new();
    let args = format!("{ADMISSION} --scenario backpressure --backend epoll,tokio --repeat 2");
    let printed = lab.run(&args).exits(0).prints("tokio 11 2 9").stdout;
    assert!(
        ["ok/s", "ratio", "verdict", "p99"].iter().all(|word| !printed.contains(word)),
        "{printed}"
    );
    lab.run("report run --html page.html").exits(0);
    let page = lab.read("page.html");
    assert!(page.contains("4 of 4 trials passed.") && !page.contains("<svg"));
}

#[test]
fn a_failed_step_says_what_was_expected_and_what_was_seen() {
    let lab = Lab::new();
    let args = "--scenario backpressure --backend epoll --service-time 1h --request-timeout 2s";
    (lab.run(&format!("{ADMISSION} {args}")).exits(1))
        .prints("step 4 of the backpressure scenario failed: expected 1 of the first calls and 1 of the burst to end OK")
        .prints("burst: 1 pending, 9 refused; endpoint: 1 ongoing, 1 queued, not held");
    assert_eq!(books(&last_record(&lab)), [0, 9, 2, 0]);
}
