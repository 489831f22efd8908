//! Commands in front of a trial's processes.

use rustix::process::{Pid, Signal};

use super::{BRIEF, ENDLESS, await_pid, cause_of, command, run, script};
use crate::support::{
    Lab, await_end, await_some, children_of, finish, is_alive, signal, status_field,
};

/// It forks, and leaves a helper that holds the pipes and is deaf to SIGTERM.
const FORKING: &str = r#"setsid sh -c 'trap "" TERM; echo $$ > helper; exec sleep 600' &
until [ -s helper ]; do sleep 0.01; done
echo $$ > wrapper
"$@"
echo "$1" > ran"#;

/// The wrapper, its helper, and its trial process once that has started its threads.
fn family(lab: &Lab) -> [Pid; 3] {
    let [wrapper, helper] = ["wrapper", "helper"].map(|file| await_pid(lab, file));
    let has_threads = |&pid: &Pid| status_field(pid, "Threads").is_some_and(|count| count != "1");
    [wrapper, helper, await_some("a trial", || children_of(wrapper).into_iter().find(has_threads))]
}

#[test]
fn each_side_has_its_own_and_it_may_fork() {
    let lab = Lab::new();
    script(&lab, "fork", FORKING);
    script(&lab, "talk", r#"echo "noise on stdout"; echo "said the client" >&2; exec "$@""#);
    let echo = "run echo --backend epoll --oversubscribe --duration 250ms --warmup 0 --out run";
    let finished = run(&lab, &format!("{echo} --wrapper ./fork --client-wrapper ./talk"));
    assert!(finished.status == Some(0) || finished.needs_longer_window(), "{finished:?}");
    finished.says("said the client");
    assert!(lab.read("ran").ends_with("/ringlab\n"));
    assert!(!is_alive(await_pid(&lab, "helper")));
    assert!(lab.records()[0]["metrics"]["max_rss_bytes"].as_u64().unwrap() > 1 << 20);
}

#[test]
fn one_that_does_not_do_its_job_fails_its_trial() {
    let lab = Lab::new();
    script(&lab, "late", r#""$@"; echo 2 leaks >&2; exit 9"#);
    let wrappers = "--wrapper good=env --wrapper idle=true --wrapper 'bad=env -Z' \
                    --wrapper late=./late --wrapper 'preload=env LD_PRELOAD=libnone.so'";
    run(&lab, &format!("{BRIEF} {wrappers} --repeat 1")).exits(1).says("4 trials failed");
    for (variant, cause) in [
        ("idle", "it must run the words that are put after it"),
        ("bad", "exited with status 125 before the trial process began: env"),
        ("late", "`./late` exited with status 9 after the trial: 2 leaks"),
        ("preload", "had no effect"),
    ] {
        assert!(cause_of(&lab, variant).contains(cause), "{}", cause_of(&lab, variant));
    }
}

#[test]
fn nothing_outlives_a_killed_controller_node_or_trial() {
    for victim in 0..3 {
        let lab = Lab::new();
        script(&lab, "fork", FORKING);
        let running = lab.start(command(&lab, &format!("{ENDLESS} --wrapper ./fork")));
        let (family, node) = (family(&lab), children_of(running.pid())[0]);
        let guards = children_of(node);
        signal([running.pid(), node, family[2]][victim], Signal::KILL);
        await_end(&[&family[..], &guards, &[node]].concat());
        assert_ne!(running.finish().status, Some(0));
    }
}

#[test]
fn a_stopped_trial_process_fails_its_trial() {
    let lab = Lab::new();
    script(&lab, "fork", FORKING);
    let running = lab.start(command(&lab, &format!("{ENDLESS} --wrapper ./fork")));
    let family = family(&lab);
    signal(family[2], Signal::STOP);
    running.finish().exits(1).says("was stopped");
    await_end(&family);
}

#[test]
fn a_wrapped_trial_keeps_its_code_when_the_file_is_replaced() {
    let lab = Lab::new();
    let mut copy = lab.program(lab.copy_binary(), BRIEF);
    finish(copy.args(["--wrapper", "env", "--setup", "ln -sf /bin/false ringlab"])).exits(0);
}
