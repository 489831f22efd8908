//! Each host's part in a point.

use std::collections::HashMap;

use crate::model::{HostFigures, OwnFigures, Trial};
use crate::stats;

/// Each host's medians. A run keeps its hosts, and a point their roles.
pub(super) fn medians(trials: &[&Trial]) -> Vec<HostFigures> {
    let mut by_host: HashMap<&str, Vec<&HostFigures>> = HashMap::new();
    for own in trials.iter().flat_map(|trial| &trial.hosts) {
        by_host.entry(&own.host).or_default().push(own);
    }
    let medians = |first: &HostFigures| {
        let all = &by_host[first.host.as_str()];
        let median = |figure: fn(&HostFigures) -> Option<f64>| {
            stats::median(all.iter().filter_map(|own| figure(own)))
        };
        HostFigures {
            operations: median(|host| host.operations),
            work_share: median(|host| host.work_share),
            own: OwnFigures {
                elapsed_ns: median(|host| host.own.elapsed_ns),
                latency_p99_ns: median(|host| host.own.latency_p99_ns),
                cpu_per_op_ns: median(|host| host.own.cpu_per_op_ns),
                idle_share: median(|host| host.own.idle_share),
            },
            ..first.clone()
        }
    };
    trials.first().map_or(Vec::new(), |trial| trial.hosts.iter().map(medians).collect())
}
