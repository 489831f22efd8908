//! `ringlab doctor`: what works on this machine, and what will distort results. It changes nothing.

mod hosts;
mod nic;
mod probe;

use std::time::Duration;

pub(crate) use hosts::{Listener, NetworkCheck, diagnoses, network};
pub(crate) use probe::Reachability;
use ringlab_engine::cpu::spell_list;
use ringlab_engine::profile::Access;
use ringlab_engine::{BACKENDS, Result, host};
use serde::{Deserialize, Serialize};

use crate::machine::Machine;
use crate::text::{PIPED_WIDTH, counted, printable, wrap};

/// A CPU that is busier than this, while nothing of ours runs, is used by another program.
const BUSY: f64 = 0.1;

/// What the shipped experiments ask for, with room to spare.
const ENOUGH_SOCKET_BUFFER: u64 = 4 << 20;
const ENOUGH_FILES: u64 = 16_384;

/// What rings take at the defaults. The first part is for a server's 65,536 connections, however
/// many cores share them.
const RING_MEMORY: u64 = 4 << 20;
const RING_MEMORY_PER_CPU: u64 = 256 << 10;

/// One line of the diagnosis.
#[derive(Debug, Serialize, Deserialize)]
struct Finding {
    verdict: Verdict,
    name: String,
    detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Verdict {
    Works,
    Missing,
    Fails,
    Fine,
    Advice,
}

impl Finding {
    fn new(verdict: Verdict, name: &str, detail: &str) -> Self {
        Self { verdict, name: name.to_owned(), detail: detail.to_owned() }
    }

    fn feature(name: &str, missing: Option<&str>) -> Self {
        Self::new(
            if missing.is_some() { Verdict::Missing } else { Verdict::Works },
            name,
            missing.unwrap_or(""),
        )
    }

    /// A state of the machine, and what to do about it if it is a problem.
    fn check(name: &str, state: &str, is_problem: bool, advice: &str) -> Self {
        if is_problem {
            Self::new(Verdict::Advice, name, &format!("{state}: {advice}"))
        } else {
            Self::new(Verdict::Fine, name, state)
        }
    }
}

pub(crate) fn diagnose() -> String {
    let machine = Machine::detect();
    let load = host::cpu_load(Duration::from_millis(500));
    let processor = &machine.processor;
    let head = format!(
        "Linux {} on {}\n{} to use: {}, {}, {}\n",
        printable(&machine.kernel),
        printable(&processor.cpu_model),
        counted(processor.topology.len(), "CPU"),
        counted(processor.count(|cpu| cpu.core), "core"),
        counted(processor.count(|cpu| cpu.package), "socket"),
        counted(processor.count(|cpu| cpu.node), "NUMA node"),
    );
    let features = features();
    let mut distortions = cpu_checks(&machine, &load);
    distortions.extend(limit_checks(&machine, &features));
    head + &section("Backends and features, found by trying them", &features)
        + &section("What can distort results", &distortions)
}

fn features() -> Vec<Finding> {
    let mut findings = Vec::new();
    for backend in BACKENDS {
        let probed = (backend.probe)();
        let refusal = probed.as_ref().err().map(ToString::to_string);
        findings.push(Finding::feature(backend.name, refusal.as_deref()));
        for feature in probed.unwrap_or_default() {
            let name = format!("  {}", feature.name);
            findings.push(Finding::feature(&name, feature.missing.as_deref()));
        }
    }
    findings.push(Finding::feature("hardware counters", host::missing_hardware_counters()));
    findings.push(profiles(Access::probe()));
    findings
}

fn profiles(access: Result<Access>) -> Finding {
    let (verdict, detail) = match access {
        Err(refusal) => (Verdict::Missing, refusal.to_string()),
        Ok(Access { kernel_hidden: Some(cause), .. }) => {
            (Verdict::Advice, format!("user space, and the kernel as one row: {cause}"))
        }
        Ok(Access { counts_cycles, is_by_cpu, .. }) => {
            let event = if counts_cycles { "cycles" } else { "cpu-clock" };
            let cost = "; it adds to each context switch unless kernel.perf_event_paranoid is 0";
            (
                Verdict::Works,
                format!("kernel and user stacks, by {event}{}", if is_by_cpu { "" } else { cost }),
            )
        }
    };
    Finding::new(verdict, "--profile", &detail)
}

fn cpu_checks(machine: &Machine, load: &[(usize, f64)]) -> Vec<Finding> {
    let processor = &machine.processor;
    let cpus = processor.topology.len();
    let governors: Vec<&str> = processor.governors.iter().map(String::as_str).collect();
    let is_usable = |id| processor.topology.iter().any(|cpu| cpu.id == id);
    let busy = load.iter().filter(|&&(id, share)| share > BUSY && is_usable(id));
    let busy: Vec<usize> = busy.map(|&(id, _)| id).collect();
    let switch = |on: Option<bool>| on.map_or("unknown", |on| if on { "on" } else { "off" });
    let clock = machine.clocksource.as_deref().unwrap_or("unknown");
    let hypervisor = machine.virtualisation.hypervisor.as_deref();
    vec![
        Finding::check(
            "governor",
            &if governors.is_empty() { "none".to_owned() } else { governors.join(", ") },
            governors.iter().any(|&governor| governor != "performance"),
            "the clock follows the load, which favours backends that never sleep; run cpupower \
             frequency-set -g performance",
        ),
        Finding::check(
            "boost",
            switch(processor.boost),
            processor.boost == Some(true),
            "few busy cores run faster than many, which bends a core sweep; turn it off in the \
             firmware or under /sys/devices/system/cpu",
        ),
        Finding::check(
            "SMT",
            switch(processor.smt),
            processor.smt == Some(true),
            &format!(
                "beyond {} cores, threads share physical cores and scale less; stay within that, \
                 or write off to /sys/devices/system/cpu/smt/control",
                processor.count(|cpu| cpu.core)
            ),
        ),
        Finding::check(
            "CPU quota",
            &machine.cpu_quota.map_or("none".to_owned(), |quota| format!("{quota:.2} CPUs")),
            machine.cpu_quota.is_some_and(|quota| quota < cpus as f64),
            "more cores than that are throttled, which looks like latency; raise the cgroup's \
             cpu.max, or a container's --cpus",
        ),
        Finding::check(
            "load",
            &match (load.is_empty(), busy.is_empty()) {
                (true, _) => "unknown".to_owned(),
                (_, true) => "quiet".to_owned(),
                _ => format!("CPU {} is busy", spell_list(&busy)),
            },
            !busy.is_empty(),
            "stop the other work, or keep away from it with --cpus",
        ),
        Finding::check(
            "hypervisor",
            hypervisor.unwrap_or("none seen"),
            hypervisor.is_some(),
            "wake-ups cost more, and other guests add noise; use more --repeat, and bare metal for \
             figures that are about hardware",
        ),
        Finding::check(
            "clock source",
            clock,
            ["hpet", "acpi_pm", "jiffies"].contains(&clock),
            "each operation reads the clock, and this one is slow; see dmesg for why tsc is not used",
        ),
    ]
}

fn limit_checks(machine: &Machine, features: &[Finding]) -> Vec<Finding> {
    let limit = |name| machine.limits.get(name).copied().unwrap_or_default();
    let spell =
        |limit: Option<u64>| limit.map_or("unlimited".to_owned(), |limit| limit.to_string());
    let buffer = machine.sysctl("net.core.rmem_max");
    let (files, locked) = (limit("open_files").hard, limit("locked_memory_bytes").soft);
    let ring_memory = RING_MEMORY + RING_MEMORY_PER_CPU * machine.processor.topology.len() as u64;
    let rings_are_free = features
        .iter()
        .any(|own| own.name.trim() == "uring_no_memlock" && own.verdict == Verdict::Works);
    vec![
        Finding::check(
            "socket buffer cap",
            &buffer.map_or("unknown".to_owned(), |bytes| format!("{bytes} bytes")),
            buffer.is_some_and(|bytes| bytes < ENOUGH_SOCKET_BUFFER),
            &format!(
                "--socket-buffer stops there, so deep queues drop datagrams; run sysctl -w \
                 net.core.rmem_max={ENOUGH_SOCKET_BUFFER}"
            ),
        ),
        Finding::check(
            "open files",
            &format!("hard limit {}", spell(files)),
            files.is_some_and(|files| files < ENOUGH_FILES),
            "each socket needs one; raise ulimit -Hn, or nofile in limits.conf",
        ),
        Finding::check(
            "locked memory",
            &format!("ulimit -l is {}", spell(locked.map(|bytes| bytes / 1024))),
            !rings_are_free && locked.is_some_and(|bytes| bytes < ring_memory),
            &format!(
                "io_uring's rings can need more; raise it to {} for each ringlab that runs at a time",
                ring_memory / 1024
            ),
        ),
    ]
}

/// Findings in columns, with long details wrapped.
fn section<'a>(title: &str, findings: impl IntoIterator<Item = &'a Finding>) -> String {
    let mut text = format!("\n{title}\n");
    for Finding { verdict, name, detail } in findings {
        let head = format!("  {:8} {name:26} ", format!("{verdict:?}").to_lowercase());
        text += &wrap(&format!("{head}{detail}"), &" ".repeat(head.len()), PIPED_WIDTH);
    }
    text
}

#[cfg(test)]
mod tests {
    use ringlab_engine::cpu::Cpu;

    use super::*;
    use crate::machine::Limit;

    fn advice(machine: &Machine, load: &[(usize, f64)]) -> Vec<String> {
        let findings = cpu_checks(machine, load).into_iter().chain(limit_checks(machine, &[]));
        let advice = findings.filter(|finding| finding.verdict == Verdict::Advice);
        advice.map(|finding| format!("{}: {}", finding.name, finding.detail)).collect()
    }

    fn tuned() -> Machine {
        let mut machine = Machine::default();
        let cpu = |id| Cpu { id, core: id % 2, node: 0, package: 0 };
        machine.processor.topology = (0..4).map(cpu).collect();
        machine.processor.governors.insert("performance".to_owned());
        machine.sysctls.insert("net.core.rmem_max".to_owned(), Some("8388608".to_owned()));
        machine
    }

    #[test]
    fn a_tuned_and_quiet_machine_gets_no_advice() {
        assert_eq!(advice(&tuned(), &[(0, 0.02), (9, 1.0)]), [""; 0]);
    }

    #[test]
    fn locked_memory_must_hold_a_server_where_rings_are_charged() {
        let finding = |kib: u64, charged: Option<&str>| {
            let (mut machine, bytes) = (tuned(), Some(kib << 10));
            machine.limits.insert("locked_memory_bytes", Limit { soft: bytes, hard: bytes });
            limit_checks(&machine, &[Finding::feature("  uring_no_memlock", charged)])
                .pop()
                .unwrap()
        };
        for kib in [64, 128, 1024] {
            assert!(finding(kib, Some("charged")).detail.contains("raise it to 5120"));
            assert_eq!(finding(kib, None).verdict, Verdict::Fine);
        }
        assert_eq!(finding(5120, Some("charged")).verdict, Verdict::Fine);
    }

    #[test]
    fn each_distortion_comes_with_its_remedy() {
        let mut machine = tuned();
        machine.processor.governors.insert("powersave".to_owned());
        machine.processor.smt = Some(true);
        machine.cpu_quota = Some(1.5);
        machine.sysctls.insert("net.core.rmem_max".to_owned(), Some("212992".to_owned()));
        machine.limits.insert("open_files", Limit { soft: Some(1024), hard: Some(4096) });
        let advice = advice(&machine, &[(0, 0.02), (2, 0.9), (3, 0.5)]);
        let expected = [
            ["powersave", "cpupower"],
            ["beyond 2 cores", "smt/control"],
            ["1.50 CPUs", "cpu.max"],
            ["CPU 2-3 is busy", "--cpus"],
            ["212992 bytes", "net.core.rmem_max="],
            ["hard limit 4096", "ulimit -Hn"],
        ];
        assert_eq!(advice.len(), expected.len(), "{advice:#?}");
        for (said, words) in advice.iter().zip(expected) {
            assert!(words.iter().all(|word| said.contains(word)), "{said}");
        }
    }
}
