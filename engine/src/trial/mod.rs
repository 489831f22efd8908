//! One trial in this process: from a point to a report.

mod core_thread;
mod disturbance;
mod figures;
mod meter;
pub mod options;
mod plan;
mod supervisor;

use std::sync::Arc;

#[cfg(feature = "sim")]
pub(crate) use figures::report_operations;
use plan::Plan;

use crate::param::Params;
use crate::{Report, Result, Workload};

pub(crate) fn check<W: Workload>(point: &Params) -> Result<()> {
    Plan::<W>::new(point, 0, &mut Report::default()).map(drop)
}

pub(crate) fn run<W: Workload>(point: &Params, seed: u64) -> Result<Report> {
    let mut report = Report::default();
    let plan = Arc::new(Plan::<W>::new(point, seed, &mut report)?);
    let ended = supervisor::supervise(&plan, &mut report)?;
    let outcome =
        figures::report_operations(ended.recorders.into_iter(), ended.elapsed, &mut report);
    plan.workload.report(&ended.workers, &outcome, &mut report);
    let syscalls = plan.backend.counts_syscalls();
    figures::report_costs(&ended.window, &outcome, syscalls, &mut report);
    disturbance::report(&ended.window, plan.oversubscribed, &mut report);
    // In the order of their declarations, so that the headline comes first.
    let declared = W::INFO.metrics.iter().copied().chain(crate::metric::common());
    let mut figures = std::mem::take(&mut report.metrics);
    for metric in declared {
        report.set(&metric, figures.swap_remove(metric.name));
    }
    report.metrics.extend(figures);
    Ok(report)
}
