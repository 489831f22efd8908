//! Pilots pick the length of trials, and long trials check them.

use std::cell::OnceCell;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process_group};
use serde_json::Value;

use super::{extras, trials};
use crate::echo::mocks;
use crate::support::{Lab, await_some, list};

/// An echo server whose every reply waits for as long as `delay` makes of its connection's age.
fn server(delay: fn(Duration) -> Duration) -> SocketAddr {
    thread_local!(static OPENED: OnceCell<Instant> = const { OnceCell::new() });
    mocks::tcp("127.0.0.1:0", move |request| {
        thread::sleep(delay(OPENED.with(|opened| opened.get_or_init(Instant::now).elapsed())));
        request.to_vec()
    })
}

fn millis(time: &Value) -> u64 {
    let time = time.as_str().unwrap();
    let whole = time.strip_suffix("ms").map_or_else(|| time.replace('s', "000"), str::to_owned);
    whole.parse().unwrap()
}

/// Runs until `is_enough`, whatever the machine's speed.
fn run_until(lab: &Lab, args: &str, is_enough: impl Fn(&str) -> bool) {
    let running = lab.start(lab.command(&format!("{args} --budget 1h --out run")));
    let journal = || std::fs::read_to_string(lab.path("run/trials.jsonl")).unwrap_or_default();
    await_some("enough trials", || is_enough(&journal()).then_some(()));
    kill_process_group(running.pid(), Signal::INT).unwrap();
    running.finish().exits(130);
}

fn short_trials(journal: &str) -> usize {
    journal.lines().filter(|line| !line.contains("\"calibration\":")).count()
}

#[test]
fn the_points_of_a_group_get_the_window_that_the_slowest_needs() {
    let lab = Lab::new();
    let [fast, slow] = [server(|_| Duration::ZERO), server(|_| Duration::from_millis(10))];
    let variants = format!(
        "[[variant]]\nname = 'fast'\ntarget = '{fast}'\n[[variant]]\nname = 'slow'\ntarget = '{slow}'"
    );
    lab.write("two.toml", format!("workload = 'echo'\nconnections = 16\n{variants}"));
    run_until(&lab, "run two.toml --precision 5%", |journal| short_trials(journal) >= 2);
    let trials = trials(&lab);
    for name in ["duration", "warmup"] {
        assert_eq!(trials[0]["params"][name], "auto");
        assert_eq!(trials[0]["effective"][name], trials[1]["effective"][name]);
    }
    let window = millis(&trials[0]["effective"]["duration"]);
    assert!(window >= 300 && millis(&trials[0]["effective"]["warmup"]) >= 100, "{}", trials[0]);
    assert_eq!(trials[0]["metrics"]["elapsed_ns"], window * 1_000_000);

    // A resumed run keeps the timing.
    let pilots = extras(&lab, "pilot").len();
    lab.run("run --resume run --budget 6s").exits(0).prints("A pilot picked duration");
    assert_eq!(extras(&lab, "pilot").len(), pilots);
}

#[test]
fn a_judged_percentile_gets_its_samples_and_a_share_of_capacity_one_rate() {
    let lab = Lab::new();
    let args = "run echo --backend epoll --rate 2000 --metrics latency_p99_ns --precision 1%";
    run_until(&lab, args, |journal| short_trials(journal) >= 1);
    assert!(trials(&lab)[0]["metrics"]["offered"].as_u64().unwrap() >= 900);

    let lab = Lab::new();
    let args = "run echo --backend epoll --connections 4 --rate 10% --duration 20ms --warmup auto --precision 0.001%";
    run_until(&lab, args, |journal| journal.contains("\"kind\":\"long\""));
    let rate = &trials(&lab)[0]["effective"]["rate"];
    assert!(rate.is_number());
    assert_eq!(&extras(&lab, "long")[0]["effective"]["rate"], rate);
}

#[test]
fn a_server_that_slows_down_after_a_second_is_found_out() {
    let lab = Lab::new();
    let target = server(|age| Duration::from_millis(if age.as_secs() < 1 { 0 } else { 100 }));
    let args = format!(
        "run echo --target {target} --connections 2 --duration 50ms --warmup 0 --precision 0.001%"
    );
    run_until(&lab, &args, |journal| {
        journal.contains("\"kind\":\"long\"") && short_trials(journal) >= 40
    });
    lab.run("report run").exits(0).prints("long trials contradict the short ones");
    let results = lab.run("report run --format json").json();
    assert_eq!(results["points"][0]["trials"]["ok"], trials(&lab).len());
    assert!(
        list(&results["points"][0]["notes"])
            .iter()
            .any(|note| note["text"].as_str().unwrap().starts_with("long"))
    );
    lab.run("report run --strict").exits(1);
}

#[test]
fn client_cores_auto_gives_a_generator_no_more_than_it_needs_or_may_have() {
    let lab = Lab::new();
    let target = server(|_| Duration::from_millis(5));
    let args = "--connections 4 --client-cores auto --duration 100ms --warmup 0";
    lab.run(&format!("run echo --target {target} {args} --out run"))
        .exits(0)
        .prints("client_cores 1");
    let trial = &trials(&lab)[0];
    assert_eq!(
        (&trial["params"]["client_cores"], &trial["effective"]["client_cores"]),
        (&"auto".into(), &1.into())
    );

    // No generator keeps up with this rate.
    let lab = Lab::new();
    let target = mocks::udp("127.0.0.1:0", |request| Some(request.to_vec()));
    let load = "--protocol udp --rate 5M --request-timeout 20ms --connections 2 --duration 20ms --warmup 0";
    lab.run(&format!("run echo --target {target} {load} --client-cores auto --out run"));
    let most = thread::available_parallelism().unwrap().get().min(2);
    assert_eq!(
        lab.manifest()["experiments"][0]["points"][0]["piloted"]["values"]["client_cores"],
        most
    );
}

#[test]
fn a_window_that_a_stall_empties_is_run_again_for_longer() {
    static REQUESTS: AtomicU32 = AtomicU32::new(0);
    let lab = Lab::new();
    let target = mocks::tcp("127.0.0.1:0", |request| {
        if REQUESTS.fetch_add(1, Ordering::Relaxed) == 0 {
            thread::sleep(Duration::from_secs(1));
        }
        request.to_vec()
    });
    let args = "--connections 1 --duration 20ms --warmup 100ms --precision 0.001%";
    run_until(&lab, &format!("run echo --target {target} {args}"), |all| short_trials(all) >= 1);
    assert_eq!(extras(&lab, "empty")[0]["round"], 0);
    let first = &trials(&lab)[0];
    assert_eq!(
        (&first["status"], &first["effective"]["duration"]),
        (&"ok".into(), &"200ms".into())
    );
    assert!(list(&first["warning_kinds"]).contains(&"standstill".into()));
}

#[test]
fn a_total_that_grows_with_the_window_is_no_contradiction() {
    let lab = Lab::new();
    let args = "run echo --backend epoll --rate 2000 --metrics offered --duration 50ms --warmup 0";
    let is_enough = |all: &str| all.contains("\"kind\":\"long\"") && short_trials(all) >= 10;
    run_until(&lab, &format!("{args} --precision 0.001% --repeat 500"), is_enough);
    assert!(!lab.run("report run --format json").exits(0).stdout.contains("their offered"));
}
