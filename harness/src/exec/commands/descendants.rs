//! All processes below this one, whatever group or session they move to.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use ringlab_engine::{Error, Result};
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, set_child_subreaper, wait,
};

/// How long they get between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);
/// When to give up on one that may not be signalled, as under `sudo`.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(2);

/// Makes this process the parent of each descendant whose own parent ends.
pub(super) fn adopt_orphans() -> Result<()> {
    set_child_subreaper(Some(getpid())).map_err(Error::os("adopt a command's processes"))
}

/// Reaps each child that has ended, and gives the status of `child` if that has ended or stopped.
pub(super) fn reap(child: Option<Pid>) -> Option<WaitStatus> {
    let mut found = None;
    while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
        if Some(pid) == child {
            found = Some(status);
        }
    }
    found
}

/// Signals only children, whose ids no other process can take before they are reaped. Their own
/// children then take their place.
pub(super) fn end_all() {
    let (start, mut asked) = (Instant::now(), HashSet::new());
    // It fails once there is no child.
    while let Ok(ended) = wait(WaitOptions::NOHANG)
        && start.elapsed() < PATIENCE
    {
        if ended.is_some() {
            continue;
        }
        for child in children() {
            if start.elapsed() > GRACE {
                let _ = kill_process(child, Signal::KILL);
            } else if asked.insert(child) {
                let _ = kill_process(child, Signal::TERM).and(kill_process(child, Signal::CONT));
            }
        }
        thread::sleep(PAUSE);
    }
}

fn children() -> Vec<Pid> {
    let all = procfs::process::all_processes().into_iter().flatten().flatten();
    let own = all.filter(|process| {
        process.stat().is_ok_and(|stat| Pid::from_raw(stat.ppid) == Some(getpid()))
    });
    own.filter_map(|process| Pid::from_raw(process.pid)).collect()
}
