//! Outside servers.

mod costs;
mod failures;
mod lifetime;
mod plans;
mod program;

use std::fs;
use std::process::Command;

use rustix::process::Pid;
use serde_json::Value;

use self::program::{PROGRAM, server};
use crate::support::{Finished, Lab, finish, is_alive};

/// An open loop, whose requests are answered even where a busy machine passes over the window.
fn light(flags: &str) -> String {
    let unless_given =
        |flag, value| if flags.contains(flag) { String::new() } else { format!("{flag} {value}") };
    let (warmup, duration) = (unless_given("--warmup", "0"), unless_given("--duration", "50ms"));
    format!("run echo --rate 200 --connections 2 --out run {warmup} {duration} {flags}")
}

/// Each of `servers` is a variant, named by its position.
fn command(lab: &Lab, args: &str, servers: &[String]) -> Command {
    let mut command = lab.command(args);
    for (index, server) in servers.iter().enumerate() {
        command.arg(format!("--server=s{index}={server}"));
    }
    command
}

/// No process of any server outlives it.
#[track_caller]
fn run(lab: &Lab, args: &str, servers: &[String]) -> Finished {
    let finished = finish(&mut command(lab, args, servers));
    assert_eq!(pids(lab).into_iter().find(|&pid| is_alive(pid)), None, "{finished:?}");
    finished
}

/// Those that the servers have noted, in that order.
fn pids(lab: &Lab) -> Vec<Pid> {
    let noted = fs::read_to_string(lab.path("pids")).unwrap_or_default();
    noted.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)).collect()
}

#[track_caller]
fn figure(record: &Value, metric: &str) -> f64 {
    record["metrics"][metric].as_f64().unwrap_or_else(|| panic!("no {metric} in {record}"))
}

fn has_warning(record: &Value, words: &str) -> bool {
    record["warnings"].to_string().contains(words)
}
