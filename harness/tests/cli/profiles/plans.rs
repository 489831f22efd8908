//! What can't be profiled is refused before any trial.

use crate::confinement::run_refusing;
use crate::support::{BRIEF, Lab};

#[test]
fn an_option_that_would_do_nothing_is_refused() {
    for (args, remedy) in [
        ("exchange --client-profile", "no point has a load generator"),
        ("echo --target 127.0.0.1:9 --profile", "add --target-pid"),
        ("exchange --profile-time 3s", "add --profile"),
        ("exchange --profile off --profile-time 3s", "add --profile"),
        ("exchange --profile --profile-time 11m", "10m"),
        ("exchange --profile on,off", "on or off"),
    ] {
        let lab = Lab::new();
        lab.run(&format!("run {args}")).exits(2).says(remedy);
        assert!(lab.is_empty());
    }
}

#[test]
fn where_perf_is_refused_doctor_and_the_run_both_say_why() {
    let lab = Lab::new();
    let run = |args| run_refusing(&lab, (libc::SYS_perf_event_open, Vec::new()), libc::EPERM, args);
    run("doctor").exits(0).prints("missing --profile perf_event_open is refused");
    let args = format!("{BRIEF} --backend epoll --profile");
    run(&args).exits(1).says("nothing can be profiled").says("a seccomp filter");
    assert!(lab.is_empty());
}
