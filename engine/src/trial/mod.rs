//! One role of a trial in this process: from a point to a report.

mod core_thread;
mod disturbance;
mod figures;
mod idle;
mod lifeline;
mod merge;
mod meter;
mod pair;
mod peers;
mod plan;
mod processes;
mod ready;
mod seating;
mod site;
mod supervisor;

use std::net::SocketAddr;
use std::sync::Arc;

#[cfg(feature = "sim")]
pub(crate) use figures::report_operations;
use lifeline::Lifeline;
pub(crate) use lifeline::partition;
pub(crate) use merge::{label, merge};
pub(crate) use pair::combine;
pub use peers::{PeerCounters, PeerGroup};
use plan::Plan;
pub use ready::{Ready, Role};
pub use site::Site;

use crate::backend::Backend;
use crate::param::Params;
use crate::reactor::Shared;
use crate::{Mailer, Report, Result, Workload};

/// What a process is asked to play.
pub(crate) struct Part<'a> {
    pub point: &'a Params,
    pub site: Site,
    pub seed: u64,
    pub peers: &'a [SocketAddr],
}

pub(crate) fn check<W: Workload>(part: &Part<'_>) -> Result<()> {
    Plan::<W>::new(part, &mut Report::default()).map(drop)
}

pub(crate) fn run<W: Workload>(
    part: &Part<'_>,
    on_ready: Box<dyn FnOnce(Ready) + '_>,
) -> Result<Report> {
    let mut report = Report::default();
    let (part, server) = &lifeline::split(part);
    let mut plan = Plan::<W>::new(part, &mut report)?;
    let shared = Arc::new(Shared::new(plan.seats.len(), plan.limits.streams)?);
    plan.workload.start(Mailer(Arc::clone(&shared)))?;
    let plan = Arc::new(plan);
    let lifeline = Lifeline::new(part.site, *server, &plan.limits, &plan.peer_group, &shared)?;
    let mut on_ready = Some(on_ready);
    let announce = |mut ready: Ready| {
        ready.addresses.extend(lifeline.address);
        on_ready.take().expect("a process gets ready once")(ready);
    };
    let ended = supervisor::supervise(&plan, shared, announce, &mut report);
    if let Some(unmeasured) = lifeline.end(on_ready, &mut report) {
        return Ok(unmeasured);
    }
    let ended = ended?;
    let outcome =
        figures::report_operations(ended.recorders.into_iter(), ended.elapsed, &mut report);
    plan.workload.report(&ended.workers, &outcome, &mut report);
    report.kernel = part.site.address.and_then(|_| crate::host::boot_id());
    let own = report.warnings.len();
    figures::report_costs(
        &ended.window,
        &outcome,
        plan.backend.as_ref().is_some_and(Backend::counts_syscalls),
        &mut report,
    );
    disturbance::report(&ended.window, plan.oversubscribed, &mut report);
    if let Some(backend) = &plan.backend {
        backend.report(&mut report);
    }
    for warning in &mut report.warnings[own..] {
        warning.message = seating::reword(&warning.message, part.site.role);
    }
    // In the order of their declarations, so that the headline comes first.
    let declared = W::INFO.metrics.iter().copied().chain(crate::metric::common());
    let mut figures = std::mem::take(&mut report.metrics);
    for metric in declared {
        let figure = figures.swap_remove(metric.name).unwrap_or_default();
        report.metrics.insert(metric.name.to_owned(), figure);
    }
    report.metrics.extend(figures);
    Ok(report)
}
