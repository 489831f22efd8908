//! How a trial ended, from how its processes did.

use std::time::Duration;

use ringlab_engine::metric::{ELAPSED, WINDOW_SKEW};
use ringlab_engine::param::Params;
use ringlab_engine::{Entry, Report, Role, Site, Warning, WarningKind};

use super::Fleet;
use crate::exec::node::child;
use crate::exec::protocol::Fate;
use crate::model::{Measurement, Outcome};

/// Windows that may lie further apart than this share of their length get a warning.
const NOTABLE_SKEW: f64 = 0.01;

/// All that the conductor saw.
pub(super) struct Ending {
    /// A process that was ended or never begun, because of another, has no fate.
    pub(super) fates: Vec<(Site, Option<Fate>)>,
    pub(super) has_started: bool,
    /// How far apart the starts that the hosts were given can lie.
    pub(super) skew: Option<Duration>,
    /// How a node was lost, if one was.
    pub(super) loss: Option<String>,
}

impl Ending {
    pub(super) fn outcome(mut self, fleet: &Fleet, workload: &Entry, point: &Params) -> Outcome {
        if let Some(cause) = self.loss {
            return Outcome::Failed(cause);
        }
        let count = self.fates.len();
        // A server that was sent home unstarted says so, which is no fault of its own.
        if let [(Site { role: Role::Server, .. }, server @ Some(Fate::Failed(_))), clients @ ..] =
            &mut self.fates[..]
            && !self.has_started
            && clients.iter().any(|(_, fate)| fate.is_some())
        {
            *server = None;
        }
        let place = |site: Site| fleet.is_remote().then(|| fleet.spell([site.host]));
        let by_site = |site: Site, cause: &str| {
            let role = (count > 1 && site.role != Role::Main).then(|| child::name(site.role));
            match (role, place(site)) {
                (Some(role), Some(host)) => format!("{role} on {host}: {cause}"),
                (Some(role), None) => format!("{role}: {cause}"),
                (None, Some(host)) => format!("{host}: {cause}"),
                (None, None) => cause.to_owned(),
            }
        };
        let (mut processes, mut causes, mut skip) = (Vec::new(), Vec::new(), None);
        for (site, fate) in self.fates {
            match fate {
                // Whatever its partners saw follows from this.
                Some(Fate::Lost(cause)) => {
                    let host = place(site).map(|host| host + ": ");
                    return Outcome::Failed(host.unwrap_or_default() + &cause);
                }
                Some(Fate::Skipped(cause)) => skip = skip.or(Some(by_site(site, &cause))),
                Some(Fate::Failed(cause)) => causes.push((site, cause)),
                Some(Fate::Measured(mut report)) => {
                    report.host = fleet.is_remote().then(|| fleet.hosts()[site.host].name.clone());
                    causes.extend(report.failure.clone().map(|cause| (site, cause)));
                    processes.push((site, *report));
                }
                None => {}
            }
        }
        if let Some(cause) = skip {
            return Outcome::Skipped(cause);
        }
        if processes.len() < count {
            causes.dedup_by(|(one, cause), (other, same)| one.role == other.role && cause == same);
            let causes: Vec<_> = causes.iter().map(|(site, cause)| by_site(*site, cause)).collect();
            return Outcome::Failed(causes.join("; "));
        }
        let mut report = workload.combine(point, &processes);
        // A trace stays with its process.
        report.trace.clear();
        let shared_cpus = fleet.shared_cpus(&processes);
        report
            .warnings
            .extend(shared_cpus.map(|text| Warning::new(WarningKind::Oversubscribed, text)));
        let unused_address = fleet.unused_address(point);
        report
            .warnings
            .extend(unused_address.map(|text| Warning::new(WarningKind::Loopback, text)));
        if let Some(skew) = self.skew {
            let late = processes.iter().map(|(_, own)| own.late_ns).max().unwrap_or(0);
            report_skew(&mut report, skew + Duration::from_nanos(late));
        }
        Outcome::Measured(Box::new(Measurement { report, processes }))
    }
}

fn report_skew(report: &mut Report, skew: Duration) {
    report.set(&WINDOW_SKEW, skew.as_nanos() as u64);
    let window = report.get(&ELAPSED);
    let share = window.filter(|&window| window > 0.0).map(|window| skew.as_nanos() as f64 / window);
    if let Some(share) = share.filter(|&share| share > NOTABLE_SKEW) {
        report.warn_as(
            WarningKind::WindowSkew,
            format!(
                "the hosts' windows may lie up to {:.1} ms apart, which is {:.0}% of their length; \
             measure for longer, or start the run from a machine nearer to the hosts",
                skew.as_secs_f64() * 1e3,
                share * 100.0
            ),
        );
    }
}
