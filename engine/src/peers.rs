//! What the processes of a trial tell each other.
//!
//! Hosts share no memory and no clock. Before the start each process gets the announcements of its
//! role, and from then on the sums of a few counters, a little late, through the harness.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use crossbeam_utils::CachePadded;
use serde::{Deserialize, Serialize};

/// What a process tells the others once it is ready.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Announcement {
    /// Its workload's [addresses](crate::Workload::addresses).
    pub addresses: Vec<SocketAddr>,
    /// Its workload's [Unix socket](crate::Workload::unix_address).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unix_address: Option<Box<str>>,
    /// How many workers it has.
    pub cores: usize,
    /// Random and not seeded, so that stale traffic of an earlier run can be rejected.
    pub nonce: u64,
    /// Where it answers reachability probes, if it does.
    pub(crate) probe_address: Option<SocketAddr>,
}

impl Announcement {
    /// Draws a new nonce.
    pub fn new(addresses: Vec<SocketAddr>, cores: usize) -> Self {
        let nonce = RandomState::new().hash_one(());
        Self { addresses, unix_address: None, cores, nonce, probe_address: None }
    }
}

/// A few counters that only grow. What each means is up to the workload.
pub type PeerCounters = [u64; 8];

/// One process's view of all the processes of its role.
#[derive(Debug, Default)]
pub struct PeerGroup {
    peers: OnceLock<Vec<Announcement>>,
    /// This process's counters, and whether they have changed since they were last taken.
    own: Mutex<(PeerCounters, bool)>,
    changed: Condvar,
    sums: CachePadded<[AtomicU64; 8]>,
}

/// For a workload.
impl PeerGroup {
    /// The announcement of each process, by rank. They are known from the first phase on.
    pub fn peers(&self) -> &[Announcement] {
        self.peers.get().map_or(&[], Vec::as_slice)
    }

    /// Adds to this process's counters, all in one step. It wakes a thread and sends a message to
    /// every host, so it is not for every turn.
    pub fn add(&self, more: PeerCounters) {
        let (own, has_changed) = &mut *self.own();
        own.iter_mut().zip(more).for_each(|(own, more)| *own += more);
        *has_changed = true;
        self.changed.notify_one();
    }

    /// One counter, summed over all processes as last heard. Sums are written from the last to the
    /// first, so one that is read after a lower-numbered one is no older than that.
    #[inline]
    pub fn sum(&self, counter: usize) -> u64 {
        self.sums[counter].load(Acquire)
    }
}

/// For the harness.
impl PeerGroup {
    /// Sets the announcements, before the start.
    pub fn set_peers(&self, peers: Vec<Announcement>) {
        self.peers.get_or_init(|| peers);
    }

    /// Waits until this process's counters have changed, and returns them.
    pub fn wait_for_change(&self) -> PeerCounters {
        let waited = self.changed.wait_while(self.own(), |(_, has_changed)| !*has_changed);
        let mut own = waited.unwrap_or_else(PoisonError::into_inner);
        own.1 = false;
        own.0
    }

    /// Sets the sums. That wakes no core.
    pub fn set_sums(&self, sums: PeerCounters) {
        for (known, sum) in self.sums.iter().zip(sums).rev() {
            known.fetch_max(sum, AcqRel);
        }
    }

    pub(crate) fn own(&self) -> MutexGuard<'_, (PeerCounters, bool)> {
        self.own.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
