//! Checks every point before any trial, and skips or refuses those that can't run.

use std::collections::HashSet;

use ringlab_engine::options::BACKEND;
use ringlab_engine::{Entry, Error, Result};

use super::locate;
use crate::model::{Experiment, Plan, Point, find_workload};

/// `problems` says why each point can't run, as the hosts that would run it see it.
pub(crate) fn check(
    workloads: &[Entry],
    plan: &mut Plan,
    mut problems: impl FnMut(&Entry, &[Point]) -> Result<Vec<Option<Error>>>,
) -> Result<()> {
    let count = plan.experiments.len();
    for experiment in &mut plan.experiments {
        let points: Vec<Point> = experiment.points.iter().map(Point::for_check).collect();
        let problems = problems(find_workload(workloads, &experiment.workload)?, &points)?;
        mark_skipped(experiment, problems)
            .map_err(|error| locate(error, &experiment.name, count))?;
    }
    Ok(())
}

/// Marks the points that can't run as skipped, or refuses the experiment.
///
/// Crossing two lists may pair values that exclude each other, and such a point is skipped. A value
/// that works in no point at all is a mistake, as is a backend that is left without points.
fn mark_skipped(experiment: &mut Experiment, problems: Vec<Option<Error>>) -> Result<()> {
    let names = || experiment.swept.iter().map(String::as_str).chain([BACKEND.name]);
    let checked = || experiment.points.iter().zip(&problems);
    let workable: HashSet<_> = checked()
        .filter(|(_, problem)| !matches!(problem, Some(Error::Usage(_))))
        .flat_map(|(point, _)| names().map(|name| (name, point.value(name))))
        .collect();
    for (point, problem) in checked() {
        let is_bad_pairing = || names().all(|name| workable.contains(&(name, point.value(name))));
        let located = |cause: &str| match experiment.points.len() {
            1 => cause.to_owned(),
            _ => format!("{}: {cause}", experiment.label(point)),
        };
        match problem {
            Some(Error::Usage(cause)) if !is_bad_pairing() => {
                return Err(Error::Usage(located(cause)));
            }
            Some(Error::Failed(cause)) => return Err(Error::Failed(located(cause))),
            _ => {}
        }
    }
    for (point, problem) in experiment.points.iter_mut().zip(problems) {
        point.skipped = problem.map(|problem| problem.to_string());
    }
    Ok(())
}

/// Refuses a plan whose points are all skipped.
pub(crate) fn require_runnable(plan: &Plan) -> Result<()> {
    let causes: Option<Vec<&str>> = plan.points().map(|point| point.skipped.as_deref()).collect();
    match causes.as_deref() {
        None | Some([]) => Ok(()),
        Some([cause]) => Err(Error::Unavailable((*cause).to_owned())),
        Some(causes @ [first, ..]) => Err(Error::Unavailable(format!(
            "none of the {} points can run here (--dry-run gives each cause); the first: {first}",
            causes.len()
        ))),
    }
}
