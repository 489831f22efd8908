//! The CPU time of all of this process's threads, up to the moment.
//!
//! The kernel adds up a running thread's time at its ticks: every 1 to 10 ms, or once a second under
//! `nohz_full`. `getrusage` reports those sums. Reading a thread's clock brings its sum up to date.

use std::fs::File;
use std::io::Seek;
use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError};

use rustix::fs::RawDir;

use crate::sys::process;

/// `/proc/self/task`, which also lists io_uring's threads and those that a workload starts.
pub(crate) struct Threads(Mutex<Option<File>>);

impl Threads {
    pub fn open() -> Self {
        Self(Mutex::new(File::open("/proc/self/task").ok()))
    }

    /// Reads every thread's clock, and says whether it could. It allocates nothing.
    pub fn update_cpu_times(&self) -> bool {
        let mut folder = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(folder) = folder.as_mut() else { return false };
        let (is_rewound, mut buffer) = (folder.rewind().is_ok(), [MaybeUninit::uninit(); 4096]);
        let mut entries = RawDir::new(&*folder, &mut buffer);
        // The `/proc` of another PID namespace has other ids, and so lacks the caller's.
        let (caller, mut has_caller) = (rustix::thread::gettid().as_raw_nonzero().get(), false);
        while let Some(entry) = entries.next() {
            let Ok(entry) = entry else { return false };
            if let Some(thread) = entry.file_name().to_str().ok().and_then(|id| id.parse().ok()) {
                has_caller |= process::cpu_time_of(thread).is_some() && thread == caller;
            }
        }
        is_rewound && has_caller
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::sync::{Barrier, mpsc};
    use std::thread;
    use std::time::Duration;

    use super::super::TaskClock;
    use super::*;

    /// `schedstat` shows the sum that `getrusage` adds up, and reading it changes nothing.
    #[test]
    fn no_time_of_a_running_thread_is_left_for_its_next_tick() {
        // More than one read of the folder holds.
        const SLEEPERS: usize = 200;
        let (threads, (sender, id)) = (Threads::open(), mpsc::channel());
        let (is_over, end) = (AtomicBool::new(false), Barrier::new(SLEEPERS + 1));
        let readings: Vec<_> = thread::scope(|scope| {
            for _ in 0..SLEEPERS {
                scope.spawn(|| end.wait());
            }
            scope.spawn(|| {
                sender.send(rustix::thread::gettid().as_raw_nonzero().get()).unwrap();
                while !is_over.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
            let spinner = id.recv().unwrap();
            let sum = TaskClock::of(Path::new(&format!("/proc/self/task/{spinner}")));
            let read = |_| {
                // Meanwhile the thread runs on, and its sum falls behind.
                thread::sleep(Duration::from_millis(3));
                let start = process::now();
                threads.update_cpu_times().then_some(())?;
                let behind = sum.read()?.running.abs_diff(process::cpu_time_of(spinner)?);
                Some((behind, process::now() - start))
            };
            let readings = (0..50).map(read).collect();
            is_over.store(true, Relaxed);
            end.wait();
            readings
        });
        for (behind, passed) in readings.into_iter().map(Option::unwrap) {
            assert!(behind <= passed, "{behind} ns are missing, of which {passed} may be new");
        }
    }

    #[test]
    fn a_list_that_is_not_of_this_process_is_noticed() {
        assert!(Threads::open().update_cpu_times());
        assert!(!Threads(Mutex::new(None)).update_cpu_times());
        assert!(!Threads(Mutex::new(File::open("/proc/sys").ok())).update_cpu_times());
    }
}
