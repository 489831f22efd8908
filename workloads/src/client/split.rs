//! How connections and a rate are shared out among a trial's generators, and their cores.

use ringlab_engine::param::{Param, Params};
use ringlab_engine::{Error, Result, Trial};

use super::pacer::Share;

/// One generator's part.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Split {
    /// Its own, and how many the generators before it have.
    pub connections: usize,
    pub first_connection: usize,
    pub cores: usize,
    seed: u64,
    /// Its number, and how many generators there are.
    rank: usize,
    pub generators: usize,
    /// A calibration may want so few connections that the last generators have none.
    busy_generators: usize,
}

impl Split {
    pub fn new(connections: usize, &Trial { cores, seed, site, .. }: &Trial<'_>) -> Self {
        Self::of_generator(connections, cores, seed, site.rank, site.group_size)
    }

    pub(super) fn of_generator(
        all: usize,
        cores: usize,
        seed: u64,
        rank: usize,
        of: usize,
    ) -> Self {
        let mut seeds = fastrand::Rng::with_seed(!seed);
        Self {
            connections: part(all, rank, of),
            first_connection: (0..rank).map(|earlier| part(all, earlier, of)).sum(),
            cores,
            seed: (0..rank).fold(seed, |_, _| seeds.u64(..)),
            rank,
            generators: of,
            busy_generators: of.min(all),
        }
    }

    /// Request *k* goes to generator *k* mod *G*, and round-robin over that one's cores.
    pub fn share_of(&self, core: usize) -> Share {
        let (of, busy) = (self.busy_generators, self.cores.min(self.connections));
        Share { rank: (self.rank + of * core) as u64, of: (of * busy) as u64 }
    }

    /// The numbers of a core's connections. With more cores than connections, the last have none.
    pub fn connections_of(&self, core: usize) -> impl ExactSizeIterator<Item = usize> + use<> {
        (core..self.connections).step_by(self.cores)
    }

    /// A core's part of any other total. The first core's is the largest.
    pub fn part_of(&self, total: usize, core: usize) -> usize {
        part(part(total, self.rank, self.generators), core, self.cores)
    }

    /// A core's own random numbers.
    pub fn rng(&self, core: usize) -> fastrand::Rng {
        let mut seeds = fastrand::Rng::with_seed(self.seed);
        std::iter::repeat_with(|| seeds.fork()).nth(core).expect("it never ends")
    }
}

fn part(total: usize, nth: usize, of: usize) -> usize {
    total / of + usize::from(nth < total % of)
}

/// Refuses a total that would leave a generator with nothing to do.
pub(crate) fn check(point: &Params, total: &Param, generators: usize) -> Result<()> {
    match point.number(total) {
        Some(few) if few < generators as u64 => Err(Error::Usage(format!(
            "--{} {few} is a total, and too few for {generators} load generators; raise it, or give \
             fewer --hosts",
            total.flag()
        ))),
        _ => Ok(()),
    }
}
