//! Variants by command: `--wrapper`, `--setup`, `--teardown` and `--binary`.

mod binaries;
mod hooks;
mod planning;
mod wrappers;

use std::fs;
use std::process::Command;

use rustix::process::Pid;

use crate::support::{Finished, Lab, await_some, finish};

const BRIEF: &str = "run exchange --backend epoll --participants 2 --receives 500 --out run";
const ENDLESS: &str = "run exchange --backend epoll --participants 1 --duration 1h --out run";

/// `line` is split as a shell would.
fn command(lab: &Lab, line: &str) -> Command {
    let mut command = lab.command("");
    command.args(shlex::split(line).unwrap());
    command
}

fn run(lab: &Lab, line: &str) -> Finished {
    finish(&mut command(lab, line))
}

/// Another process writes it: a thread that forks while this one has it open would make it busy.
fn script(lab: &Lab, name: &str, body: &str) {
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#;
    finish(lab.program("sh", "-c").args([write, name, body])).exits(0);
}

fn await_pid(lab: &Lab, file: &str) -> Pid {
    await_some(file, || {
        Pid::from_raw(fs::read_to_string(lab.path(file)).ok()?.trim().parse().ok()?)
    })
}

fn await_file(lab: &Lab, name: &str) {
    await_some(name, || lab.path(name).exists().then_some(()));
}

/// The cause of the first trial of a variant.
fn cause_of(lab: &Lab, variant: &str) -> String {
    let record = lab.records().into_iter().find(|record| record["variant"] == variant).unwrap();
    record["cause"].as_str().unwrap_or_default().to_owned()
}
