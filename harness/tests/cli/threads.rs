//! The names by which `perf` and `top` tell a trial's threads apart.

use std::fs;

use rustix::process::Pid;

use crate::support::{Lab, await_some};

/// The sorted names of a process's core threads, once it has `count` of them.
fn core_names(pid: Pid, count: usize) -> Vec<String> {
    await_some("the cores' threads", || {
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let names = tasks.filter_map(|task| fs::read_to_string(task.path().join("comm")).ok());
        let mut names: Vec<_> = names.map(|name| name.trim_end().to_owned()).collect();
        names.retain(|name| name.starts_with("ringlab-"));
        names.sort();
        (names.len() == count).then_some(names)
    })
}

#[test]
fn each_role_names_its_threads_apart() {
    let lab = Lab::new();
    let endless = "--backend epoll --cores 2 --oversubscribe --duration 2m";
    let echo = lab.start(lab.command(&format!("run echo --rate 10 {endless} --out pair")));
    let [_, server, generator] = echo.family_of_pair();
    assert_eq!(core_names(server, 2), ["ringlab-srv0", "ringlab-srv1"]);
    assert_eq!(core_names(generator, 1), ["ringlab-gen0"]);

    let exchange = lab.start(lab.command(&format!("run exchange {endless} --out alone")));
    assert_eq!(core_names(exchange.family()[1], 2), ["ringlab-0", "ringlab-1"]);
}
