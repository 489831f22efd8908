//! Which core gets an accepted connection.
//!
//! The kernel shares connections out by a hash, which is uneven. So a core keeps one only while it
//! has less than its share, and otherwise hands it to the next core that has.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crossbeam_utils::CachePadded;

pub(crate) struct Balancer {
    most: usize,
    /// Never less than the sum of the cores' counts.
    total: CachePadded<AtomicUsize>,
    by_core: Box<[CachePadded<AtomicUsize>]>,
}

/// Adds one to a count that is below `limit`, and gives the new count.
fn take(count: &AtomicUsize, limit: usize) -> Option<usize> {
    let before = count.fetch_update(SeqCst, SeqCst, |count| (count < limit).then_some(count + 1));
    before.ok().map(|count| count + 1)
}

impl Balancer {
    pub fn new(cores: usize, most: usize) -> Self {
        let by_core = (0..cores).map(|_| CachePadded::default()).collect();
        Self { most, total: CachePadded::default(), by_core }
    }

    /// `None` if there are too many connections already.
    pub fn assign(&self, acceptor: usize) -> Option<usize> {
        let (cores, mut total) = (self.by_core.len(), take(&self.total, self.most)?);
        loop {
            let mut others_next = (acceptor..cores).chain(0..acceptor);
            let share = total.div_ceil(cores);
            if let Some(core) = others_next.find(|&core| take(&self.by_core[core], share).is_some())
            {
                return Some(core);
            }
            // Later connections have filled the cores, and so have raised the share.
            total = self.total.load(SeqCst);
        }
    }

    pub fn closed(&self, core: usize) {
        self.by_core[core].fetch_sub(1, SeqCst);
        self.total.fetch_sub(1, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_never_differ_by_more_than_one_whoever_accepts() {
        let mut rng = fastrand::Rng::with_seed(2);
        let balancer = Balancer::new(128, 1000);
        let mut counts = [0; 128];
        for _ in 0..1000 {
            counts[balancer.assign(rng.usize(..5)).unwrap()] += 1;
            assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1);
        }
        assert_eq!(balancer.assign(0), None);
        let lightest = counts.iter().position(|&count| count == 7).unwrap();
        balancer.closed(lightest);
        assert_eq!(balancer.assign(lightest), Some(lightest));
    }

    #[test]
    fn cores_that_accept_at_once_end_up_even() {
        let balancer = Balancer::new(4, 40_000);
        std::thread::scope(|scope| {
            for acceptor in [0, 0, 1, 3] {
                let balancer = &balancer;
                scope.spawn(move || {
                    assert!((0..10_000).all(|_| balancer.assign(acceptor).is_some()));
                });
            }
        });
        assert!(balancer.by_core.iter().all(|count| count.load(SeqCst) == 10_000));
    }
}
