//! What ringlab says of the machine.

use std::fs;

use crate::confinement::run_without_io_uring;
use crate::support::{BRIEF, Lab, list};

#[test]
fn the_doctor_tries_each_backend_and_only_advises() {
    let lab = Lab::new();
    let diagnosis = run_without_io_uring(&lab, libc::ENOMEM, "doctor").exits(0);
    assert!(diagnosis.stdout.lines().skip(1).all(|line| line.len() <= 100), "{}", diagnosis.stdout);
    let diagnosis = diagnosis.prints("works epoll").prints("works tokio");
    let diagnosis = diagnosis.prints("works threads").prints("missing compio");
    diagnosis.prints("missing io_uring io_uring is refused").prints("missing tokio-uring");
    let diagnosis = lab.run_after("ulimit -n 256", "doctor").exits(0);
    diagnosis.prints("advice open files hard limit 256").prints("ulimit -Hn");
    assert!(lab.is_empty());
}

#[test]
fn a_run_describes_its_machine() {
    let lab = Lab::new();
    lab.run_after("ulimit -n 999", &format!("{BRIEF} --backend epoll")).exits(0);
    let machine = &lab.manifest()["machine"];
    assert_eq!(machine["kernel"], fs::read_to_string("/proc/sys/kernel/osrelease").unwrap().trim());
    assert_eq!(machine["limits"]["open_files"]["hard"], 999);
    assert!(machine["memory_bytes"].as_u64().unwrap() > 1 << 20);
    let usable = rustix::thread::sched_getaffinity(None).unwrap().count();
    assert_eq!(list(&machine["topology"]).len(), usable as usize);
    let loopback = list(&machine["interfaces"]).iter().find(|interface| interface["name"] == "lo");
    assert!(loopback.unwrap()["mtu"].is_u64());
    for name in ["net.ipv4.ip_local_port_range", "net.ipv4.tcp_autocorking", "net.core.somaxconn"] {
        assert!(machine["sysctls"][name].is_string(), "{name}");
    }
    assert!(!machine["sysctls"].to_string().contains("_key"));
}

#[test]
fn the_doctor_visits_each_host_and_tries_the_paths_between_them() {
    let lab = Lab::new();
    let doctor = |hosts: &str| lab.run(&format!("doctor --launcher env --hosts {hosts}"));
    let diagnosis = doctor("a=127.0.0.1,b=127.0.0.2,c=127.0.0.3").exits(0).prints("works epoll");
    let diagnosis =
        diagnosis.prints("fine a 127.0.0.1 on lo, virtual, MTU").prints("fine b 127.0.0.2");
    let diagnosis =
        diagnosis.prints("works UDP both ways in 3 pairs works TCP both ways in 3 pairs");
    let diagnosis = diagnosis.prints("advice CPUs hosts a, b, c share a machine and its CPUs");
    diagnosis.prints("advice loopback hosts a, b, c share a machine and its network stack");
    assert!(!doctor("a").exits(0).prints("On host a Linux").stdout.contains("Data addresses"));
    assert!(lab.is_empty());
}

#[test]
fn the_doctor_fails_on_a_host_that_could_not_take_part() {
    let lab = Lab::new();
    let missing = "doctor --hosts a --launcher env --remote-binary /no/ringlab";
    lab.run(missing).exits(1).says("host a").says("--remote-binary");
    lab.run("doctor --launcher env").exits(2).says("--hosts");
    lab.run("doctor --hosts a=127.0.0.2,a=127.0.0.3").exits(2).says("twice");
}
