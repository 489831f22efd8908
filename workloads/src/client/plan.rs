//! A trial's load, before it is shared out among the generators and their cores, and after.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use ringlab_engine::metric::{Better, Merge, Metric, Unit};
use ringlab_engine::param::{Param, Params, Value};
use ringlab_engine::{Error, Outcome, Report, Result, Trial};
use serde_json::json;

use super::pacer::Share;
use super::settings::{CONNECTIONS, Settings};
use super::stats::RequestStats;
use super::{Load, bottleneck};

pub(crate) const OPENED: Metric =
    Metric::new("connections_opened", "connections", Unit::Count, Better::Neither)
        .merged(Merge::Afterwards);
pub(crate) const SPREAD: Metric =
    Metric::new("connection_spread", "spread", Unit::Count, Better::Neither)
        .merged(Merge::Afterwards);

pub(crate) struct Plan {
    /// Its connections are this generator's own. Its rate and count are those of all generators.
    pub settings: Settings,
    /// Which of the requests this generator sends.
    share: Share,
    /// How many connections the generators before it have.
    pub first_connection: usize,
    pub cores: usize,
    pub seed: u64,
    /// The cores that have yet to see their part of a count end.
    pub(super) unfinished: Arc<AtomicUsize>,
}

impl Plan {
    pub fn new(settings: Settings, &Trial { cores, seed, site, .. }: &Trial<'_>) -> Self {
        Self::of_generator(settings, cores, seed, site.rank, site.group_size)
    }

    fn of_generator(settings: Settings, cores: usize, seed: u64, rank: usize, of: usize) -> Self {
        let all = settings.connections;
        let before = |rank: usize| rank * (all / of) + rank.min(all % of);
        let connections = before(rank + 1) - before(rank);
        let mut seeds = fastrand::Rng::with_seed(!seed);
        Self {
            settings: Settings { connections, generators: of, ..settings },
            // A calibration may want so few connections that the last generators have none.
            share: Share { rank: rank as u64, of: of.min(all) as u64 },
            first_connection: before(rank),
            cores,
            seed: (0..rank).fold(seed, |_, _| seeds.u64(..)),
            unfinished: Arc::new(cores.into()),
        }
    }

    /// Request *k* goes to generator *k* mod *G*, and round-robin over that one's cores.
    pub(super) fn share_of(&self, core: usize) -> Share {
        let Share { rank, of } = self.share;
        let busy = self.cores.min(self.settings.connections);
        Share { rank: rank + of * core as u64, of: of * busy as u64 }
    }

    /// The numbers of a core's connections. With more cores than connections, the last have none.
    pub fn connections_of(&self, core: usize) -> impl ExactSizeIterator<Item = usize> + use<> {
        (core..self.settings.connections).step_by(self.cores)
    }

    /// One core's part, with its connections all open. Its sockets can hold `burst` replies.
    pub fn load(&self, core: usize, burst: usize) -> Result<Load> {
        if self.settings.is_open_loop && self.settings.rate.is_none() {
            return Err(Error::Usage("this point's rate has yet to be calibrated".to_owned()));
        }
        Ok(Load::new(self, core, burst))
    }

    pub fn report<'a>(
        &self,
        loads: impl Iterator<Item = &'a Load>,
        outcome: &Outcome,
        report: &mut Report,
    ) {
        report.set_effective("rate", json!(self.settings.rate.map(Value::from_rate)));
        loads.map(|load| &load.stats).fold(RequestStats::default(), RequestStats::add).report(
            &self.settings,
            outcome,
            report,
        );
    }
}

/// Refuses totals that would leave a generator with nothing to do.
pub(crate) fn check_split(point: &Params, count: Option<&Param>, generators: usize) -> Result<()> {
    for param in [&CONNECTIONS].into_iter().chain(count) {
        if let Some(total) = point.number(param).filter(|&total| total < generators as u64) {
            return Err(Error::Usage(format!(
                "--{} {total} is a total, and too few for {generators} load generators; raise it, or \
                 give fewer --hosts",
                param.flag()
            )));
        }
    }
    Ok(())
}

/// Adds what takes both sides to see.
pub(crate) fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {
    if let Some(rate) = report.effective.shift_remove("client_rate") {
        report.set_effective("rate", rate);
    }
    let by_core =
        |side: &Report| -> Vec<u64> { side.cores.iter().map(|core| core.connections).collect() };
    let opened = Some(by_core(client).iter().sum::<u64>()).filter(|&opened| opened > 0);
    let accepted = server.filter(|_| opened.is_some()).map(by_core).unwrap_or_default();
    let extremes = accepted.iter().max().zip(accepted.iter().min());
    report.set(&OPENED, opened);
    report.set(&SPREAD, extremes.map(|(most, least)| most - least));
    if report.failure.is_none() {
        bottleneck::warn(report, client, server);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use ringlab_engine::Entry;

    use super::super::pacer::Pacer;
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn any_generators_with_any_cores_together_make_the_load_of_one() {
        let point = Entry::of_pair::<crate::Echo>().parse_point(&[]).unwrap();
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let (of, connections) = (rng.usize(1..9), rng.usize(1..40));
            let (rate, count) = (rng.u64(1..500), rng.u64(1..1000));
            let settings = Settings { connections, ..Settings::read(&point, Some(count)).unwrap() };
            let (mut numbers, mut times, mut quotas) = (Vec::new(), Vec::new(), 0);
            let mut seeds = HashSet::new();
            for rank in 0..of {
                let plan = Plan::of_generator(settings, rng.usize(1..6), 7, rank, of);
                assert!(seeds.insert(plan.seed));
                for core in 0..plan.cores {
                    quotas += plan.load(core, 1).unwrap().quota;
                    numbers
                        .extend(plan.connections_of(core).map(|own| plan.first_connection + own));
                    let mut pacer = Pacer::constant(rate as f64, plan.share_of(core), SECOND, 0);
                    while plan.connections_of(core).len() > 0 && pacer.due() < 2 * SECOND {
                        times.push(pacer.due());
                        pacer.advance();
                    }
                }
            }
            numbers.sort_unstable();
            times.sort_unstable();
            assert!(numbers.into_iter().eq(0..connections));
            assert!(times.into_iter().eq((0..rate).map(|nth| SECOND + nth * SECOND / rate)));
            assert_eq!(quotas, count);
        }
    }
}
