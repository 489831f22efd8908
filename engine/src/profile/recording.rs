//! What the buffers held, from addresses to named stacks.
//!
//! The buffers of different CPUs are read in no order of time, so a child's samples may come before
//! the record of its fork. Samples are therefore given to their sides only at the end.

use std::collections::{HashMap, HashSet};
use std::iter;
use std::ops::Range;
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

use super::address_space::AddressSpaces;
use super::kernel_symbols::KernelSymbols;
use super::records::{Addresses, Record};
use super::symbols::follows_system_call;
use super::{Access, CountedStack, HIDDEN_KERNEL, SYSTEM_CALL_RETURN, Samples, Symbols};
use crate::host::{self, ProcessTree};
use crate::{Nanos, Result};

const UNKNOWN: &str = "[unknown]";
/// Process ids are used again, so a chain of forks may be a circle.
const MOST_GENERATIONS: usize = 64;

/// The samples of one window, as addresses.
pub struct Recording {
    access: Access,
    period: u64,
    /// The processes that each side had at the start.
    sides: Vec<HashSet<i32>>,
    /// Of those that were forked since.
    parents: HashMap<i32, i32>,
    /// How many threads each process has gained since.
    new_threads: HashMap<i32, u64>,
    /// By side, what each of its threads' own events has counted, if they had any.
    pub(super) event_counts: Vec<Vec<u64>>,
    spaces: AddressSpaces,
    /// Those of the latest reading: the process, the addresses, the offset and the path.
    new_mappings: Vec<(i32, Range<u64>, u64, PathBuf)>,
    counts: HashMap<(i32, Addresses), u64>,
    lost: u64,
    throttled: u64,
}

/// Names frames, and numbers the names of one side.
struct Namer<'a> {
    recording: &'a Recording,
    symbols: &'a mut Symbols,
    kernel: Option<&'a KernelSymbols>,
    names: IndexSet<String>,
    /// By process and address.
    known: HashMap<(i32, u64), Option<usize>>,
}

impl Recording {
    pub(super) fn new(access: Access, period: u64, sides: &[ProcessTree]) -> Self {
        let sides: Vec<HashSet<i32>> =
            sides.iter().map(|side| side.pids().into_iter().collect()).collect();
        let mut spaces = AddressSpaces::default();
        sides.iter().flatten().for_each(|&pid| spaces.read(pid));
        Self {
            access,
            period,
            event_counts: vec![Vec::new(); sides.len()],
            sides,
            parents: HashMap::new(),
            new_threads: HashMap::new(),
            spaces,
            new_mappings: Vec::new(),
            counts: HashMap::new(),
            lost: 0,
            throttled: 0,
        }
    }

    pub(super) fn add(&mut self, record: Record<'_>, window: &Range<Nanos>) {
        match record {
            Record::Sample { pid, time, stack } if window.contains(&time) => {
                *self.counts.entry((pid, stack)).or_default() += 1;
            }
            Record::Sample { .. } => {}
            Record::Map { pid, start, len, offset, path } => {
                self.new_mappings.push((pid, start..start + len, offset, path.to_owned()));
            }
            Record::Fork { child, parent } => {
                *self.new_threads.entry(child).or_default() += 1;
                self.parents.extend((child != parent).then_some((child, parent)));
            }
            Record::Lost(count) => self.lost += count,
            Record::Throttle => self.throttled += 1,
        }
    }

    /// Call it after all buffers have been read once.
    pub(super) fn open_new_files(&mut self) {
        for (pid, addresses, offset, path) in std::mem::take(&mut self.new_mappings) {
            if self.sides.iter().any(|side| self.lineage(pid).any(|own| side.contains(&own))) {
                self.spaces.add(pid, addresses, offset, &path, 0);
            }
        }
    }

    /// A process, its parent, and so on, as far as they were forked during the recording.
    fn lineage(&self, pid: i32) -> impl Iterator<Item = i32> {
        iter::successors(Some(pid), |pid| self.parents.get(pid).copied()).take(MOST_GENERATIONS)
    }

    /// A thread's own event first fires after a whole period of its time. The counts of new threads
    /// are added to their parents', so each of those is taken to have lost one.
    fn brief_share(&self, side: &HashSet<i32>, event_counts: &[u64]) -> f64 {
        let is_own = |(pid, _): &(&i32, &u64)| self.lineage(**pid).any(|own| side.contains(&own));
        let new: u64 = self.new_threads.iter().filter(is_own).map(|(_, count)| count).sum();
        let brief: u64 = event_counts.iter().filter(|&&count| count < 2 * self.period).sum();
        let all: u64 = event_counts.iter().sum();
        if all == 0 { 0.0 } else { ((brief + new * self.period) as f64 / all as f64).min(1.0) }
    }

    /// Those of each side. It reads symbol tables, so call it once the trial is over.
    pub fn name(&self, symbols: &mut Symbols) -> Result<Vec<Samples>> {
        let kernel =
            self.access.kernel_hidden.is_none().then(|| symbols.of_kernel()).transpose()?;
        let of_side = |(side, event_counts): (&HashSet<i32>, &Vec<u64>)| {
            let (names, known, kernel) = (IndexSet::new(), HashMap::new(), kernel.as_deref());
            let mut frames = Namer { recording: self, symbols, kernel, names, known };
            let mut stacks: IndexMap<[Vec<usize>; 2], u64> = IndexMap::new();
            for ((pid, addresses), count) in &self.counts {
                let lineage: Vec<i32> = self.lineage(*pid).collect();
                if lineage.iter().any(|pid| side.contains(pid)) {
                    *stacks.entry(frames.stack(&lineage, addresses)).or_default() += count;
                }
            }
            // Neighbours that begin alike compress well.
            stacks.sort_unstable_keys();
            let counted = |([user, kernel], count): ([_; 2], _)| CountedStack(count, user, kernel);
            Samples {
                period_ns: (!self.access.counts_cycles).then_some(self.period),
                lost: self.lost,
                throttled: self.throttled,
                kernel_hidden: self.access.kernel_hidden.clone(),
                is_user_only: !self.access.samples_kernel,
                brief_share: self.brief_share(side, event_counts),
                irq_time_accounting: host::irq_time_accounting() == Some(true),
                frames: Vec::from_iter(frames.names),
                stacks: stacks.into_iter().map(counted).collect(),
            }
        };
        Ok(self.sides.iter().zip(&self.event_counts).map(of_side).collect())
    }
}

/// The instruction that each frame is at. A caller's address is that of the one after its call.
fn instructions(addresses: &[u64]) -> impl Iterator<Item = u64> {
    (0..).zip(addresses).map(|(depth, address)| address.saturating_sub(depth.min(1)))
}

impl Namer<'_> {
    /// Its frames in user space and in the kernel, the outermost first.
    fn stack(&mut self, lineage: &[i32], addresses: &Addresses) -> [Vec<usize>; 2] {
        // Code without frame pointers leaves addresses that lie in no code.
        let user = instructions(&addresses.user).map_while(|at| self.user_frame(lineage, at));
        let mut user: Vec<usize> = user.collect();
        let kernel = match (self.kernel, addresses.kernel.is_empty()) {
            (Some(_), true) if self.has_returned(lineage, addresses) => vec![SYSTEM_CALL_RETURN],
            (None, true) if self.has_returned(lineage, addresses) => vec![HIDDEN_KERNEL],
            (_, true) => Vec::new(),
            (None, false) => vec![HIDDEN_KERNEL],
            (Some(symbols), false) => {
                let names = instructions(&addresses.kernel).map(|at| symbols.name(at));
                names.map(|name| name.unwrap_or(UNKNOWN)).collect()
            }
        };
        if user.is_empty() && kernel.is_empty() {
            user.push(self.number(UNKNOWN));
        }
        user.reverse();
        [user, kernel.into_iter().rev().map(|name| self.number(name)).collect()]
    }

    fn number(&mut self, name: &str) -> usize {
        self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.to_owned()).0)
    }

    fn user_frame(&mut self, lineage: &[i32], address: u64) -> Option<usize> {
        if let Some(&known) = self.known.get(&(lineage[0], address)) {
            return known;
        }
        let frame = self.recording.spaces.find(lineage, address).map(|mapping| {
            let table = mapping.file.as_ref().and_then(|file| self.symbols.of_file(file));
            let name = table.and_then(|table| table.name(mapping.offset_of(address)));
            self.number(name.as_ref().unwrap_or(&mapping.label))
        });
        *self.known.entry((lineage[0], address)).or_insert(frame)
    }

    /// Whether a timer fired just as a system call returned. Cycles interrupt the kernel anywhere.
    fn has_returned(&self, lineage: &[i32], addresses: &Addresses) -> bool {
        let check = |&address: &u64| {
            let mapping = self.recording.spaces.find(lineage, address)?;
            Some(follows_system_call(mapping.file.as_ref()?, mapping.offset_of(address)))
        };
        !self.recording.access.counts_cycles && addresses.user.first().and_then(check) == Some(true)
    }
}
