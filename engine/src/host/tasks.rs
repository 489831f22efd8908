//! Single threads under `/proc`: how long they ran, and how long they waited for their CPU.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::sys::process::{self, status_field};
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

    fn of_sibling(task: &Path) -> Self {
        Self {
            sibling: task.file_name().and_then(|id| id.to_str()?.parse().ok()),
            ..Self::of(task)
        }
    }

    pub fn of_this_thread() -> Self {
        Self::of(Path::new("/proc/thread-self"))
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

fn tasks_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Finds a SQPOLL thread of this process that may run on `cpu` alone.
pub(crate) fn find_poller(cpu: usize) -> Result<TaskClock> {
    let is_poller = |task: &PathBuf| {
        let status = fs::read_to_string(task.join("status")).unwrap_or_default();
        status_field(&status, "Name").is_some_and(|name| name.starts_with("iou-sqp"))
            && status_field(&status, "Cpus_allowed_list") == Some(&cpu.to_string())
    };
    // The thread names and pins itself when it first runs.
    for _ in 0..2000 {
        if let Some(task) = tasks_in("/proc/self/task").find(is_poller) {
            return Ok(TaskClock::of_sibling(&task));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(Error::Failed(format!(
        "no SQPOLL thread is pinned to CPU {cpu}; check that /proc is mounted, and that nothing \
         changes affinities during a run"
    )))
}

/// The kernel threads that do overflowing network work on these CPUs. A container sees none.
pub(super) fn find_ksoftirqd(cpus: &[usize]) -> Vec<(usize, TaskClock)> {
    let is_kernel_visible =
        fs::read_to_string("/proc/2/comm").is_ok_and(|name| name == "kthreadd\n");
    if !is_kernel_visible {
        return Vec::new();
    }
    let on_our_cpus = |task: PathBuf| {
        let name = fs::read_to_string(task.join("comm")).ok()?;
        let cpu = name.trim_end().strip_prefix("ksoftirqd/")?.parse().ok()?;
        cpus.contains(&cpu).then(|| (cpu, TaskClock::of(&task)))
    };
    // They start at boot and so come early in the list, which may be long.
    tasks_in("/proc").filter_map(on_our_cpus).take(cpus.len()).collect()
}
