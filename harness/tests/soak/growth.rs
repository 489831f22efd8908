//! What a process holds, as /proc tells it, and whether that keeps growing.

use std::fs;

use rustix::process::Pid;

use crate::channel::Channel;
use crate::process::Process;

/// The fewest samples that show a trend.
pub const SAMPLES: usize = 8;

#[derive(Debug, Clone, Copy)]
pub struct Usage {
    pub memory_kib: usize,
    pub files: usize,
}

impl Usage {
    /// `None` once the process has ended.
    pub fn of(pid: Pid) -> Option<Self> {
        let files = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count();
        let (mut memory_kib, mut of_mapping) = (0, 0);
        for line in fs::read_to_string(format!("/proc/{pid}/smaps")).ok()?.lines() {
            if let Some(size) = line.strip_prefix("Anonymous:") {
                of_mapping = size.trim_end_matches("kB").trim().parse().unwrap();
            } else if line.starts_with("VmFlags:") && !line.contains(" nh") {
                // The engine's pools refuse huge pages. They are left out, as their size is fixed
                // but they become resident bit by bit.
                memory_kib += of_mapping;
            }
        }
        (memory_kib > 0).then_some(Self { memory_kib, files })
    }
}

/// The first quarter is the warm-up. A leak raises the least of each other quarter above that of
/// the one before, which neither a burst nor a table that doubles once does. The slack in memory is
/// for each core, as each has a heap that grows to its own busiest moment.
pub fn check(samples: &[Usage], slack: Usage, cores: usize) -> Result<String, String> {
    assert!(samples.len() >= SAMPLES, "{} samples show no trend", samples.len());
    let floors = |figure: fn(&Usage) -> usize| {
        let quarter = |nth| &samples[nth * samples.len() / 4..(nth + 1) * samples.len() / 4];
        [1, 2, 3].map(|nth| quarter(nth).iter().map(figure).min().unwrap())
    };
    let grows = |[first, second, third]: [usize; 3], slack: usize| {
        second > first + slack && third > second + slack
    };
    match (floors(|usage| usage.memory_kib), floors(|usage| usage.files)) {
        (memory, _) if grows(memory, slack.memory_kib * cores) => {
            Err(format!("memory keeps growing: {memory:?} KiB"))
        }
        (_, files) if grows(files, slack.files) => Err(format!("files keep growing: {files:?}")),
        (memory, files) => Ok(format!("{memory:?} KiB, {files:?} files")),
    }
}

/// Of a server that is made to hold more in each round.
fn verdict_on<T>(mut burden: impl FnMut(&Process, &Channel) -> T) -> Result<String, String> {
    let server = Process::start("serve grpc --backend epoll --service-time 1h");
    let channel = Channel::new(server.address());
    let round = |_| {
        let held = burden(&server, &channel);
        channel.assert_healthy();
        (held, Usage::of(server.pid()).unwrap())
    };
    let (_held, samples): (Vec<_>, Vec<_>) = (0..2 * SAMPLES).map(round).unzip();
    check(&samples, crate::server::SLACK, 1)
}

#[test]
fn a_server_that_keeps_memory_or_files_is_noticed() {
    verdict_on(|_, _| ()).unwrap();
    let name = "n".repeat(300_000);
    let calls = verdict_on(|_, channel| channel.greet(&name, &[]));
    assert!(calls.unwrap_err().starts_with("memory"));
    let connections = verdict_on(|server, _| crate::frames::Raw::new(server.address(), 0));
    assert!(connections.unwrap_err().starts_with("files"));
}
