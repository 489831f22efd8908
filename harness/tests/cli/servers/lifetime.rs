//! When a server starts and ends, and what it leaves behind.

use std::collections::HashSet;
use std::fs;

use rustix::process::{Pid, Signal};

use super::{command, figure, has_warning, light, pids, run, server};
use crate::support::{Lab, await_end, await_some, children_of, signal, status_field};

#[test]
fn the_load_waits_for_its_first_answer_on_tcp_and_udp() {
    for protocol in ["tcp", "udp"] {
        let (lab, flags) = (Lab::new(), light(&format!("--protocol {protocol}")));
        let started = std::time::Instant::now();
        run(&lab, &flags, &[server(&format!("{protocol} late=1500"))]).exits(0);
        let record = lab.records().remove(0);
        assert_eq!(record["metrics"]["ok"], 10, "{record}");
        // No request waited for the start.
        let slowest = figure(&record, "latency_max_ns");
        assert!(slowest + 1.4e9 < started.elapsed().as_nanos() as f64, "{record}");
    }
}

#[test]
fn it_is_asked_to_end_and_then_made_to() {
    let lab = Lab::new();
    let polite = format!("sh -c \"trap 'echo goodbye; exit' TERM; {} & wait\"", server("escape"));
    run(&lab, &light("--repeat 1"), &[polite, server("escape stubborn")]).exits(0);
    assert!(lab.read("run/servers/s0.log").contains("goodbye"));
    let stubborn = lab.records().into_iter().find(|record| record["variant"] == "s1").unwrap();
    assert!(has_warning(&stubborn, "had to be killed"), "{stubborn}");
}

#[test]
fn a_kept_server_serves_its_variants_trials_between_those_of_others() {
    for (keep, starts) in [("all", 2), ("2", 4)] {
        let lab = Lab::new();
        let flags = light(&format!("--backend epoll --repeat 3 --keep-server {keep}"));
        run(&lab, &flags, &["", "threads"].map(server)).exits(0);
        assert_eq!((lab.statuses(), pids(&lab).len()), (vec!["ok".to_owned(); 9], starts));
    }
}

#[test]
fn with_a_target_each_server_in_turn_has_that_address() {
    let lab = Lab::new();
    // No other test uses this address, so its port stays free.
    let flags = light("--target 127.16.0.1:7007 --repeat 2 --keep-server all");
    run(&lab, &flags, &["", "threads"].map(server)).exits(0);
    assert!(lab.records().iter().all(|record| figure(record, "max_rss_bytes") > 0.0));
    assert!(lab.read("run/servers/s1.log").contains("listening on 127.16.0.1:7007"));
}

#[test]
fn output_never_blocks_it_and_is_bounded() {
    let lab = Lab::new();
    let script = format!("sh -c \"seq 500000; seq 500000 >&2; exec {}\"", server("chatty"));
    run(&lab, &light("--duration 10ms --repeat 36"), &[script]).exits(0);
    assert_eq!(lab.names_in("run/servers"), ["s0.log", "s0.log.1"]);
    for name in ["s0.log", "s0.log.1"] {
        let log = lab.read(&format!("run/servers/{name}"));
        assert!(log.len() <= 512 << 10 && log.starts_with("==> stdout of s0"));
        assert!(log.contains("\n1\n2\n") && log.contains("\n500000\n") && log.contains("left out"));
    }
}

#[test]
fn nothing_is_left_after_any_of_ringlabs_processes_is_killed() {
    let parent = |pid| Pid::from_raw(status_field(pid, "PPid")?.parse().ok()?);
    let is_supervisor = |pid: &Pid| {
        fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.ends_with(b"supervise\0"))
    };
    for victim in ["controller", "node", "supervisor", "all"] {
        let lab = Lab::new();
        let flags = light("--duration 50s");
        let running = lab.start(command(&lab, &flags, &[server("escape")]));
        // Its first process, the grandchild, the child of the first request, and two more.
        let noted = await_some("its children", || Some(pids(&lab)).filter(|all| all.len() == 5));
        let ancestors = std::iter::successors(parent(noted[0]), |&pid| parent(pid));
        let mut own: Vec<Pid> = ancestors.take_while(|&pid| pid != running.pid()).collect();
        assert!(is_supervisor(&own[0]) && own.len() == 3);
        let node = *own.last().unwrap();
        own.extend(children_of(node).into_iter().chain([running.pid()]));
        let own: HashSet<Pid> = own.into_iter().collect();
        let group = rustix::process::getpgid(Some(noted[0])).ok();
        let is_in_group = |&pid: &Pid| rustix::process::getpgid(Some(pid)).ok() == group;
        let (in_group, escaped): (Vec<Pid>, Vec<Pid>) =
            noted.iter().copied().partition(is_in_group);
        match victim {
            "controller" => signal(running.pid(), Signal::KILL),
            "node" => signal(node, Signal::KILL),
            "supervisor" => signal(parent(noted[0]).unwrap(), Signal::KILL),
            _ => {
                // None gets to tidy up, so only the kernel can end the server's group.
                for kind in [Signal::STOP, Signal::KILL] {
                    // The end of one may have ended another.
                    for &pid in &own {
                        let _ = rustix::process::kill_process(pid, kind);
                    }
                }
                await_end(&in_group);
                for pid in escaped.iter().copied().filter(|&pid| crate::support::is_alive(pid)) {
                    signal(pid, Signal::KILL);
                }
            }
        }
        await_end(&[noted, own.into_iter().collect()].concat());
    }
}
