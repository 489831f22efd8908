//! What the processes of one role know of each other, when they are on several hosts.

use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};

use crossbeam_utils::CachePadded;

/// A few counts that only grow. What each means is up to the workload.
pub type PeerCounters = [u64; 8];

/// Hosts share no memory and no clock. They learn each other's addresses before the start, and
/// from then on the sums of their tallies, a little late, through whoever runs the trial.
#[derive(Debug, Default)]
pub struct PeerGroup {
    addresses: OnceLock<Vec<Vec<SocketAddr>>>,
    /// This process's tallies, and whether they have changed since they were last taken.
    own: Mutex<(PeerCounters, bool)>,
    changed: Condvar,
    sums: CachePadded<[AtomicU64; 8]>,
}

/// For a workload.
impl PeerGroup {
    /// The [addresses](crate::Workload::addresses) of each process, by its place. They are there
    /// from the first phase on.
    pub fn addresses(&self) -> &[Vec<SocketAddr>] {
        self.addresses.get().map_or(&[], Vec::as_slice)
    }

    /// Adds to this process's tallies, all in one step. It wakes a thread and sends a message to
    /// every host, so it is not for every turn.
    pub fn add(&self, more: PeerCounters) {
        let (own, has_changed) = &mut *self.own.lock().unwrap_or_else(PoisonError::into_inner);
        own.iter_mut().zip(more).for_each(|(own, more)| *own += more);
        *has_changed = true;
        self.changed.notify_one();
    }

    /// One tally, summed over all processes as last heard. Sums are written from the last to the
    /// first, so one that is read after a lower-numbered one is no older than that.
    #[inline]
    pub fn sum(&self, tally: usize) -> u64 {
        self.sums[tally].load(Acquire)
    }
}

/// For whoever runs the trial.
impl PeerGroup {
    /// Tells it of all processes, before the start.
    pub fn set_peers(&self, addresses: Vec<Vec<SocketAddr>>) {
        self.addresses.get_or_init(|| addresses);
    }

    /// Waits until this process's tallies have changed, and gives them.
    pub fn wait_for_change(&self) -> PeerCounters {
        let own = self.own.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.changed.wait_while(own, |(_, has_changed)| !*has_changed);
        let mut own = waited.unwrap_or_else(PoisonError::into_inner);
        own.1 = false;
        own.0
    }

    /// This process's tallies as they are.
    #[cfg(feature = "sim")]
    pub(crate) fn tallies(&self) -> PeerCounters {
        self.own.lock().unwrap_or_else(PoisonError::into_inner).0
    }

    /// Tells it the sums. That wakes no core.
    pub fn set_sums(&self, sums: PeerCounters) {
        for (known, sum) in self.sums.iter().zip(sums).rev() {
            known.fetch_max(sum, AcqRel);
        }
    }
}
