//! Readings of an outside server around the window, and at its two edges.
//!
//! At an edge only clocks and counters are read, which takes a microsecond for each process. What
//! needs `/proc` comes from a snapshot before the window and another after it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{io, thread};

use crate::host::{self, ProcessTree, Snapshot};
use crate::sys::children::{self, CpuClocks};
use crate::sys::perf::{Counter, Event, Reading};
use crate::sys::{files, process};
use crate::{Error, Nanos, Result, cpu};

/// How long before an edge the clocks of running threads are brought up to date.
const UPDATE_LEAD: Nanos = 100_000;

pub(super) struct Meter {
    tree: ProcessTree,
    pub host: host::Sampler,
    /// From when the server had no load.
    unloaded: Snapshot,
    latest: Option<Snapshot>,
    /// Each event that may be counted, for each thread. New threads and children inherit these.
    counters: Vec<(Event, Vec<Counter>)>,
    /// One thread on each of the server's CPUs.
    wakers: Vec<Sender<Range<Nanos>>>,
}

pub(super) struct Edge {
    pub time: Nanos,
    pub clocks: BTreeMap<i32, CpuClocks>,
    counts: Vec<Option<Vec<Reading>>>,
}

/// All that was read for one window.
pub(super) struct Window {
    pub span: Range<Nanos>,
    pub before: Snapshot,
    pub edges: [Edge; 2],
    pub after: Snapshot,
    pub events: Vec<Event>,
    pub host: host::Sample,
    pub peak_memory: Option<u64>,
}

impl Meter {
    /// Without `cpus`, the server's are those that its threads may use.
    pub fn new(tree: ProcessTree, cpus: &[usize], hardware_counters: Option<bool>) -> Result<Self> {
        let unloaded = tree.snapshot(&Snapshot::default());
        let allowed = unloaded.threads().flat_map(|(_, thread)| &thread.allowed_cpus);
        let all: BTreeSet<usize> = allowed.chain(cpus).copied().collect();
        // Without it an edge may be read late, which is then reported.
        let _ = children::shorten_time_slice();
        let wakers = all.into_iter().map(spawn_waker).collect::<io::Result<_>>();
        let wakers = wakers.map_err(Error::os("start a thread"))?;

        let mut events = vec![Event::TaskClock, Event::ContextSwitches];
        if hardware_counters != Some(false) {
            events.extend([Event::Cycles, Event::Instructions]);
        }
        files::allow_open_files(0)?;
        let mut counters = Vec::new();
        for event in events {
            match attach(tree, event) {
                Ok(own) => counters.push((event, own)),
                Err(error) if event.is_hardware() && hardware_counters == Some(true) => {
                    return Err(Error::Unavailable(format!(
                        "--hardware-counters can't be had for the server's processes: {error}"
                    )));
                }
                // What only this could have counted is null, with a warning.
                Err(_) => {}
            }
        }
        Ok(Self { tree, host: host::Sampler::new(cpus), unloaded, latest: None, counters, wakers })
    }

    pub fn latest(&self) -> &Snapshot {
        self.latest.as_ref().unwrap_or(&self.unloaded)
    }

    pub fn take_snapshot(&mut self) {
        self.latest = Some(self.tree.snapshot(self.latest()));
    }

    pub fn set_window(&self, window: Range<Nanos>) {
        // One that could not get to its CPU has ended.
        self.wakers.iter().for_each(|waker| drop(waker.send(window.clone())));
    }

    /// Software counters add to each context switch, and are needed only for what ends inside the
    /// window. So a server that has started no thread or child for its load goes without.
    pub fn drop_needless_counters(&mut self) {
        if !super::usage::starts_tasks(&self.unloaded, self.latest()) {
            self.counters.retain(|(event, _)| event.is_hardware());
        }
    }

    pub fn read_edge(&self) -> Edge {
        let time = process::now();
        let own = self.latest().processes.keys().filter(|&&pid| self.tree.is_server(pid));
        let clocks = own.filter_map(|&pid| Some((pid, CpuClocks::of(pid)?))).collect();
        let read = |(_, all): &(_, Vec<Counter>)| all.iter().map(Counter::read).collect();
        Edge { time, clocks, counts: self.counters.iter().map(read).collect() }
    }

    /// Takes the snapshot after the window.
    pub fn close(self, span: Range<Nanos>, edges: [Edge; 2], host: host::Sample) -> Window {
        let after = self.tree.snapshot(self.latest());
        let events = self.counters.iter().map(|&(event, _)| event).collect();
        let (before, peak_memory) = (self.latest.unwrap_or(self.unloaded), self.tree.peak_memory());
        Window { span, before, edges, after, events, host, peak_memory }
    }
}

impl Window {
    /// How often an event happened between the edges, if it was counted.
    pub fn count(&self, event: Event) -> Option<u64> {
        let index = self.events.iter().position(|&own| own == event)?;
        let [first, last] = self.edges.each_ref().map(|edge| edge.counts[index].as_ref());
        last?.iter().zip(first?).map(|(last, &first)| last.of_thread_since(first)).sum()
    }
}

/// A thread that starts meanwhile may or may not have inherited a counter, so then it begins again.
fn attach(tree: ProcessTree, event: Event) -> io::Result<Vec<Counter>> {
    for _ in 0..10 {
        let (threads, mut counters) = (tree.thread_ids(), Vec::new());
        for &thread in &threads {
            match Counter::of_thread(thread, event) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                counter => counters.push(counter?),
            }
        }
        if tree.thread_ids().is_subset(&threads) {
            return Ok(counters);
        }
    }
    Err(io::Error::other("it keeps starting threads"))
}

/// The kernel adds a running thread's time to its clock only at a tick, which may be 10 ms away, or
/// when another thread wakes on its CPU. So this one does, just before each edge.
fn spawn_waker(cpu: usize) -> io::Result<Sender<Range<Nanos>>> {
    let (sender, windows) = mpsc::channel::<Range<Nanos>>();
    thread::Builder::new().name("ringlab-edge".to_owned()).spawn(move || {
        let Some(window) = cpu::pin(cpu).ok().and_then(|()| windows.recv().ok()) else { return };
        for edge in [window.start, window.end] {
            let left = Duration::from_nanos(edge.saturating_sub(process::now() + UPDATE_LEAD));
            if windows.recv_timeout(left) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
        // To exit would take longer than to sleep.
        drop(windows.recv());
    })?;
    Ok(sender)
}
