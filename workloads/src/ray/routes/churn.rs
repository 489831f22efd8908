//! The first table, and the endless updates that keep it at its size.

use crate::ray::endpoints::admin::protocol::Request;
use crate::ray::endpoints::deployment::{Distribution, QueuePolicy, Work};
use crate::ray::endpoints::{Change, DeploymentConfig, Endpoint};

const MOST_UNTOUCHED: usize = 4;

/// They refuse nothing, so that a call that fails is a fault.
const OPEN_TERMS: DeploymentConfig = DeploymentConfig {
    max_ongoing_requests: 1_000_000,
    max_queued_requests: -1,
    queue_policy: QueuePolicy::Fifo,
    service_time_ns: 0,
    service_distribution: Distribution::Fixed,
    service_work: Work::Wait,
};

/// The names of the endpoints that get the calls, and no updates.
pub(super) fn untouched(endpoints: usize) -> impl ExactSizeIterator<Item = String> {
    (0..MOST_UNTOUCHED.min(endpoints / 2)).map(|number| format!("steady-{number}"))
}

pub(super) struct Churn {
    /// The endpoints that updates pick from.
    changing: Vec<Endpoint>,
    random: fastrand::Rng,
    steps: u64,
    names_used: u64,
}

impl Churn {
    /// It comes with the table to start from.
    pub fn new(endpoints: usize, seed: u64) -> (Self, Vec<Endpoint>) {
        let random = fastrand::Rng::with_seed(seed);
        let mut churn = Self { changing: Vec::new(), random, steps: 0, names_used: 0 };
        churn.changing = (untouched(endpoints).len()..endpoints).map(|_| churn.fresh()).collect();
        let table = untouched(endpoints).map(named).chain(churn.changing.clone()).collect();
        (churn, table)
    }

    /// The next update, and the change that it must make. The four kinds take turns.
    pub fn step(&mut self) -> (Request, Change) {
        self.steps += 1;
        let any = self.random.usize(..self.changing.len());
        let (removed, new) = match self.steps % 4 {
            // New values.
            1 => {
                let mut new = self.changing.swap_remove(any);
                new.deployment.max_ongoing_requests =
                    new.deployment.max_ongoing_requests % 1000 + 1;
                (None, new)
            }
            // A takeover.
            2 => {
                let old = self.changing.swap_remove(any);
                (Some(old.name), Endpoint { route: old.route, ..self.fresh() })
            }
            // A delete, and then an add to make up for it.
            3 => {
                let name = self.changing.swap_remove(any).name;
                return (Request::Delete(name.clone()), Change { removed: Some(name), set: None });
            }
            _ => (None, self.fresh()),
        };
        self.changing.push(new.clone());
        (Request::Set(new.clone()), Change { removed, set: Some(new) })
    }

    fn fresh(&mut self) -> Endpoint {
        self.names_used += 1;
        named(format!("app-{:08}", self.names_used))
    }
}

fn named(name: String) -> Endpoint {
    Endpoint { route: format!("/{name}"), name, deployment: OPEN_TERMS }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ray::endpoints::Table;

    #[test]
    fn every_update_is_a_real_change_and_the_table_keeps_its_size() {
        for size in [4, 10, 100] {
            let (mut churn, first) = Churn::new(size, 3);
            let mut table = Table::in_order(first).unwrap();
            for step in 1..=400 {
                let (request, change) = churn.step();
                let planned = match request {
                    Request::Set(endpoint) => table.plan_set(endpoint).unwrap(),
                    Request::Delete(name) => table.plan_delete(&name),
                    other => panic!("{other:?}"),
                };
                assert_eq!(planned.as_ref(), Some(&change));
                table.apply(&change);
                assert_eq!(table.endpoints().count(), size - usize::from(step % 4 == 3));
            }
            assert!(untouched(size).all(|name| table.get(&name) == Some(&named(name.clone()))));
        }
    }
}
