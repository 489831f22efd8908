//! Single threads under `/proc`: how long they ran, and how long they waited for their CPU.

use std::collections::HashMap;
use std::fs::{self, DirEntry, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs::process::{Process, Task};

use crate::sys::process;
use crate::{Error, Nanos, Result};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct TaskTime {
    pub running: Nanos,
    /// Ready to run, while something else had the CPU.
    pub waiting: Nanos,
}

impl TaskTime {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            running: self.running.saturating_sub(earlier.running),
            waiting: self.waiting.saturating_sub(earlier.waiting),
        }
    }
}

/// A thread's `schedstat`, which not every kernel is built with.
pub(crate) struct TaskClock {
    schedstat: Option<File>,
    /// Another thread of this process. Its clock is exact, where the file is as of its last tick.
    sibling: Option<i32>,
}

impl TaskClock {
    pub fn of(task: &Path) -> Self {
        Self { schedstat: File::open(task.join("schedstat")).ok(), sibling: None }
    }

    /// Allocates nothing.
    pub fn read(&self) -> Option<TaskTime> {
        let mut bytes = [0; 80];
        let len = self.schedstat.as_ref()?.read_at(&mut bytes, 0).ok()?;
        let mut numbers = str::from_utf8(&bytes[..len]).ok()?.split(' ').map(|n| n.parse().ok());
        let (at_tick, waiting) = (numbers.next()??, numbers.next()??);
        Some(TaskTime {
            running: self.sibling.and_then(process::cpu_time_of).unwrap_or(at_tick),
            waiting,
        })
    }
}

/// Finds a SQPOLL thread of this process that may run on `cpu` alone.
pub(crate) fn find_poller(cpu: usize) -> Result<TaskClock> {
    let is_poller = |task: &Task| {
        task.status().is_ok_and(|status| {
            let pinned = Some(vec![(cpu as u32, cpu as u32)]);
            status.name.starts_with("iou-sqp") && status.cpus_allowed_list == pinned
        })
    };
    // The thread names and pins itself when it first runs.
    for _ in 0..2000 {
        let tasks = Process::myself().and_then(|process| process.tasks());
        if let Some(Task { tid, .. }) = tasks.into_iter().flatten().flatten().find(is_poller) {
            let clock = TaskClock::of(Path::new(&format!("/proc/self/task/{tid}")));
            return Ok(TaskClock { sibling: Some(tid), ..clock });
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(Error::Failed(format!(
        "no SQPOLL thread is pinned to CPU {cpu}; check that /proc is mounted, and that nothing \
         changes affinities during a run"
    )))
}

/// The kernel threads that do overflowing network work on these CPUs. A container sees none.
pub(super) fn find_ksoftirqd(cpus: &[usize]) -> HashMap<usize, TaskClock> {
    if !fs::read_to_string("/proc/2/comm").is_ok_and(|name| name == "kthreadd\n") {
        return HashMap::new();
    }
    let on_our_cpus = |task: PathBuf| {
        let name = fs::read_to_string(task.join("comm")).ok()?;
        let cpu = name.trim_end().strip_prefix("ksoftirqd/")?.parse().ok()?;
        cpus.contains(&cpu).then(|| (cpu, TaskClock::of(&task)))
    };
    // They start at boot and so come early in the list, which may be long.
    let is_process = |entry: &DirEntry| entry.file_name().as_bytes()[0].is_ascii_digit();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let tasks = entries.filter(is_process).map(|entry| entry.path());
    tasks.filter_map(on_our_cpus).take(cpus.len()).collect()
}
