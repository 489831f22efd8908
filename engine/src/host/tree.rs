//! A process and all below it, as `/proc` shows them to any user.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use procfs::FromRead;
use procfs::process::{Process, Stat, Status};

use super::{TaskClock, TaskTime, tick};
use crate::sys::children::CpuClocks;
use crate::sys::process;
use crate::{Error, Nanos, Result};

/// The processes of a server that is not ringlab's own.
#[derive(Debug, Clone, Copy)]
pub struct ProcessTree {
    root: i32,
    /// Whether the root only supervises the server, and is no part of it.
    excludes_root: bool,
}

/// All of a tree at about one time.
#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub began: Nanos,
    pub ended: Nanos,
    pub processes: BTreeMap<i32, Member>,
    /// The last id that was given to any thread or process of the machine.
    pub last_pid: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Member {
    pub parent: i32,
    pub clocks: CpuClocks,
    /// Its CPU time once more, after its threads were read.
    pub total_afterwards: Nanos,
    pub threads: BTreeMap<i32, Thread>,
    pub page_faults: u64,
    /// Then the kernel adds the time of its children to nobody's when they end.
    pub ignores_sigchld: bool,
    pub reaped: Reaped,
}

/// The sums over the children that a process has waited for. The times are whole ticks.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Reaped {
    pub user: Nanos,
    pub total: Nanos,
    /// Every child has some, so this tells exactly whether one was reaped.
    pub page_faults: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Thread {
    pub name: String,
    pub time: Option<TaskTime>,
    pub sleeps: u64,
    pub preemptions: u64,
    pub allowed_cpus: Vec<usize>,
}

impl ProcessTree {
    /// All descendants of this process.
    pub fn below_self() -> Result<Self> {
        let root = std::process::id() as i32;
        if !Process::myself().is_ok_and(|own| own.pid == root) {
            return Err(Error::Unavailable(
                "another process can be metered only with the /proc of this PID namespace; mount it"
                    .to_owned(),
            ));
        }
        if !Path::new("/proc/thread-self/children").exists() {
            return Err(Error::Unavailable(
                "a server's children can't be found, as the kernel lacks CONFIG_PROC_CHILDREN"
                    .to_owned(),
            ));
        }
        Ok(Self { root, excludes_root: true })
    }

    /// The descendants of a process.
    pub fn below(pid: u32) -> Result<Self> {
        Ok(Self { root: pid as i32, ..Self::below_self()? })
    }

    /// A running process and its descendants.
    pub fn of(pid: u32) -> Result<Self> {
        let (own, root) = (Self::below_self()?.root, pid as i32);
        let refuse = |problem| Err(Error::Usage(format!("--target-pid: {problem}")));
        let tree = Self { root, excludes_root: false };
        let parent = |&pid: &i32| Some(Stat::from_file(format!("/proc/{pid}/stat")).ok()?.ppid);
        match status_of(root) {
            Some(Status { tgid, .. }) if tgid != root => {
                refuse(format!("{pid} is a thread; give its process, {tgid}"))
            }
            _ if !tree.is_alive() => refuse(format!(
                "no process {pid} is running; give the server's number on the first host"
            )),
            _ if std::iter::successors(Some(own), parent).any(|ancestor| ancestor == root) => {
                refuse(format!(
                    "ringlab itself runs below process {pid}, and would be metered with it; give \
                     the server's own number"
                ))
            }
            _ => Ok(tree),
        }
    }

    /// Whether any thread of its root still runs.
    pub fn is_alive(self) -> bool {
        let stat = Stat::from_file(format!("/proc/{}/stat", self.root));
        stat.is_ok_and(|stat| stat.state != 'Z' || stat.num_threads > 1)
    }

    /// Each of the server's processes, parents first.
    pub fn pids(self) -> Vec<i32> {
        let all = self.walk([]).into_iter().map(|(pid, _)| pid);
        all.filter(|&pid| self.is_server(pid)).collect()
    }

    /// What its live processes have used so far.
    pub fn cpu_time(self) -> Nanos {
        self.pids().into_iter().filter_map(CpuClocks::of).map(|clocks| clocks.total).sum()
    }

    pub(crate) fn thread_ids(self) -> HashSet<i32> {
        let own = self.walk([]).into_iter().filter(|&(pid, _)| self.is_server(pid));
        own.flat_map(|(_, threads)| threads).collect()
    }

    pub(crate) fn is_server(self, pid: i32) -> bool {
        pid != self.root || !self.excludes_root
    }

    /// Each process with its threads. The kernel's list may skip a child while another exits, so
    /// those that are `known` are visited in any case.
    fn walk(self, known: impl IntoIterator<Item = i32>) -> Vec<(i32, Vec<i32>)> {
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        let mut pending: Vec<i32> = known.into_iter().chain([self.root]).collect();
        while let Some(pid) = pending.pop() {
            if !seen.insert(pid) {
                continue;
            }
            let Ok(folder) = fs::read_dir(format!("/proc/{pid}/task")) else { continue };
            let id = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
            let threads: Vec<i32> = folder.flatten().filter_map(id).collect();
            for thread in &threads {
                let listed = fs::read_to_string(format!("/proc/{pid}/task/{thread}/children"));
                let listed = listed.unwrap_or_default();
                pending.extend(listed.split(' ').filter_map(|child| child.parse::<i32>().ok()));
            }
            all.push((pid, threads));
        }
        all
    }

    /// It reads a few files for each thread. What ends meanwhile is left out.
    pub(crate) fn snapshot(self, earlier: &Snapshot) -> Snapshot {
        let began = process::now();
        let load = fs::read_to_string("/proc/loadavg").ok();
        let last_pid = load.and_then(|load| load.split(' ').next_back().map(str::to_owned));
        let all = self.walk(earlier.processes.keys().copied()).into_iter();
        let processes = all.filter_map(|(pid, threads)| Some((pid, self.member(pid, &threads)?)));
        Snapshot { began, processes: processes.collect(), last_pid, ended: process::now() }
    }

    fn member(self, pid: i32, threads: &[i32]) -> Option<Member> {
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
        let [user, system] = [stat.cutime, stat.cstime].map(|ticks| ticks as Nanos * tick());
        let reaped = Reaped { user, total: user + system, page_faults: stat.cminflt };
        if !self.is_server(pid) {
            // It reaps the server's orphans.
            return Some(Member { reaped, ..Member::default() });
        }
        let clocks = CpuClocks::of(pid)?;
        let threads = threads.iter().filter_map(|&id| Some((id, thread(pid, id)?))).collect();
        Some(Member {
            parent: stat.ppid,
            clocks,
            total_afterwards: CpuClocks::of(pid)?.total,
            threads,
            page_faults: stat.minflt,
            ignores_sigchld: stat.sigignore >> (libc::SIGCHLD - 1) & 1 == 1,
            reaped,
        })
    }

    /// The sum of the processes' peaks, in which a page that they share counts once.
    pub(crate) fn peak_memory(self) -> Option<u64> {
        let sizes = |pid| {
            let status = status_of(pid)?;
            Some((pid, status.vmhwm? << 10, status.vmrss? << 10))
        };
        let all: Vec<_> = self.pids().into_iter().filter_map(sizes).collect();
        let largest = all.iter().map(|&(_, peak, _)| peak).max()?;
        if all.len() == 1 {
            return Some(largest);
        }
        // Only its own user may see what a process shares.
        let own_part = |&(pid, peak, now): &(i32, u64, u64)| {
            peak.saturating_sub(now) + proportional_size(pid).unwrap_or(now)
        };
        Some(all.iter().map(own_part).sum::<u64>().max(largest))
    }
}

fn status_of(pid: i32) -> Option<Status> {
    Status::from_file(format!("/proc/{pid}/status")).ok()
}

fn proportional_size(pid: i32) -> Option<u64> {
    let rollup = Process::new(pid).ok()?.smaps_rollup().ok()?;
    rollup.memory_map_rollup.iter().next()?.extension.map.get("Pss").copied()
}

fn thread(pid: i32, id: i32) -> Option<Thread> {
    let folder = format!("/proc/{pid}/task/{id}");
    let time = TaskClock::of(Path::new(&folder)).read();
    // A name is cut at 15 bytes, which may be inside a character.
    let text = String::from_utf8_lossy(&fs::read(format!("{folder}/status")).ok()?).into_owned();
    let status = Status::from_read(text.as_bytes()).ok()?;
    let ranges = status.cpus_allowed_list?.into_iter();
    Some(Thread {
        name: status.name,
        time,
        sleeps: status.voluntary_ctxt_switches?,
        preemptions: status.nonvoluntary_ctxt_switches?,
        allowed_cpus: ranges.flat_map(|(first, last)| first as usize..=last as usize).collect(),
    })
}

impl Snapshot {
    pub fn threads(&self) -> impl Iterator<Item = (i32, &Thread)> {
        let all = self.processes.values().flat_map(|process| &process.threads);
        all.map(|(&id, thread)| (id, thread))
    }
}
