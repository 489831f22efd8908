//! Which core gets an accepted connection.
//!
//! The kernel shares connections out by a hash, which is uneven. So a core keeps one only while it
//! has no more than its share, and otherwise hands it to the core that has fewest.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) struct Balancer {
    most: usize,
    open: Mutex<Open>,
}

struct Open {
    by_core: Box<[usize]>,
    total: usize,
}

impl Balancer {
    pub fn new(cores: usize, most: usize) -> Self {
        Self { most, open: Mutex::new(Open { by_core: vec![0; cores].into(), total: 0 }) }
    }

    /// `None` if there are too many connections already.
    pub fn assign(&self, acceptor: usize) -> Option<usize> {
        let Open { by_core, total } = &mut *self.lock();
        if *total == self.most {
            return None;
        }
        *total += 1;
        let keeps = by_core[acceptor] < total.div_ceil(by_core.len());
        let core = if keeps { acceptor } else { (0..by_core.len()).min_by_key(|&c| by_core[c])? };
        by_core[core] += 1;
        Some(core)
    }

    pub fn closed(&self, core: usize) {
        let mut open = self.lock();
        open.by_core[core] -= 1;
        open.total -= 1;
    }

    fn lock(&self) -> MutexGuard<'_, Open> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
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
        assert_eq!(balancer.assign(0), Some(lightest));
    }
}
