//! Replies by their status.

use std::collections::BTreeMap;

use ringlab_engine::metric::Metric;
use ringlab_engine::{Nanos, Report, WarningKind};

use crate::connection::RequestResult;
use crate::protocol::breakdown::{Breakdown, kinds};

/// The two refusals are among their classes too.
pub(super) const METRICS: [[Metric; 3]; 6] = kinds!["Replies by status":
    "status_2xx" "2xx",
    "status_3xx" "3xx",
    "status_4xx" "4xx",
    "status_5xx" "5xx",
    "status_429" "429",
    "status_503" "503",
];

#[inline]
pub(super) fn judge(status: u16) -> RequestResult {
    match status {
        200..400 => RequestResult::Good,
        429 | 503 => RequestResult::Rejected,
        _ => RequestResult::Failed,
    }
}

/// One core's replies to the requests of the window.
pub(super) struct Statuses {
    times: Breakdown<6>,
    /// How many had each status from 300 on.
    others: BTreeMap<u16, u64>,
}

impl Statuses {
    pub fn new() -> Self {
        Self { times: Breakdown::new(), others: BTreeMap::new() }
    }

    /// The status is from 200 to 599.
    #[inline]
    pub fn record(&mut self, status: u16, latency: Nanos) {
        self.times.record(usize::from(status / 100 - 2), latency);
        if status >= 300 {
            *self.others.entry(status).or_default() += 1;
            if let Some(nth) = [429, 503].iter().position(|&own| own == status) {
                self.times.record(4 + nth, latency);
            }
        }
    }

    pub fn report(cores: &[&Self], report: &mut Report) {
        Breakdown::report(cores.iter().map(|core| &core.times), &METRICS, report);
        let mut others = BTreeMap::<u16, u64>::new();
        for (&status, count) in cores.iter().flat_map(|core| &core.others) {
            *others.entry(status).or_default() += count;
        }
        let list = |is_wanted: fn(u16) -> bool| {
            let wanted = others.iter().filter(|own| is_wanted(*own.0));
            wanted
                .map(|(status, count)| format!("{count} with {status}"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let failures = list(|status| judge(status) == RequestResult::Failed);
        if !failures.is_empty() {
            let message = format!(
                "replies failed by their status: {failures}; check the path, the headers and the server's log"
            );
            report.warn_as(WarningKind::RequestErrors, message);
        }
        let redirects = list(|status| status < 400 && status != 304);
        if !redirects.is_empty() && report.count(&METRICS[0][0]) == Some(0) {
            report.warn_as(WarningKind::Configuration, format!(
                "the good replies were all redirects ({redirects}), which are not followed; give the \
                 URL that they lead to, unless you mean to measure them"
            ));
        }
    }
}
