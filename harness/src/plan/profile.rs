//! Which points get profiled trials, and whom those sample.

use std::time::Duration;

use ringlab_engine::param::{Kind, Param, Params, Value};
use ringlab_engine::{Entry, Result, ServerKind};

use super::draft::{Setting, find};
use crate::model::bounds::LONGEST_PROFILE;
use crate::model::{Experiment, Plan, Subject};

pub(super) const PROFILE: &str = "profile";
pub(super) const CLIENT_PROFILE: &str = "client_profile";
pub(crate) const PROFILE_TIME: &str = "profile_time";

pub(crate) static SWITCHES: [(Param, Subject); 2] = [
    (
        Param::switch(PROFILE, "Add profiled trials, which say where the CPU time goes"),
        Subject::UnderTest,
    ),
    (Param::switch(CLIENT_PROFILE, "The same for the load generator"), Subject::Generator),
];

const DEFAULT_TIME: Duration = Duration::from_secs(8);
const TIMES: Kind = Kind::Duration(Duration::from_millis(1), LONGEST_PROFILE);

/// Applies those of an experiment's options of method that are about profiles.
pub(super) fn apply(workload: &Entry, own: &mut Experiment, options: &[Setting]) -> Result<()> {
    for &(switch, subject) in &SWITCHES {
        let Some(given) = find(options, switch.name) else { continue };
        let is_on = is_on(given)? && !own.is_check;
        for point in &mut own.points {
            point.profiled.retain(|&other| other != subject);
            point
                .profiled
                .extend((is_on && has(workload, &point.params, subject)).then_some(subject));
            point.profiled.sort_unstable();
        }
    }
    let read = |given: &Setting| TIMES.parse(&given.text).map_err(|problem| given.error(problem));
    let given = find(options, PROFILE_TIME).map(read).transpose()?;
    let time = given.and_then(|time| time.duration()).or(own.profile_ns.map(Duration::from_nanos));
    let is_profiled = own.points.iter().any(|point| !point.profiled.is_empty());
    own.profile_ns = is_profiled.then_some(time.unwrap_or(DEFAULT_TIME).as_nanos() as u64);
    Ok(())
}

fn is_on(switch: &Setting) -> Result<bool> {
    let value = Kind::Switch.parse(&switch.text).map_err(|problem| switch.error(problem))?;
    Ok(value == Value::Switch(true))
}

fn has(workload: &Entry, point: &Params, subject: Subject) -> bool {
    match subject {
        Subject::UnderTest => workload.server_kind(point) != Some(ServerKind::Target),
        Subject::Generator => workload.server_kind(point).is_some(),
    }
}

/// Refuses an option that has come to nothing at every point.
pub(super) fn refuse_unused(plan: &Plan, options: &[Setting]) -> Result<()> {
    for &(switch, subject) in &SWITCHES {
        let Some(given) = find(options, switch.name) else { continue };
        if is_on(given)? && !plan.points().any(|point| point.profiled.contains(&subject)) {
            return Err(given.error(match subject {
                _ if plan.experiments.iter().all(|own| own.is_check) => {
                    "these points only pass or fail, and have no cost to explain; leave it out"
                }
                Subject::UnderTest => {
                    "with --target, the server is not ringlab's to sample; add --target-pid if it \
                     runs on this host, or use --client-profile"
                }
                Subject::Generator => "no point has a load generator; use --profile",
            }));
        }
    }
    // A flag that turns a file's profiles off leaves its time unused, by no fault of the file's.
    let has_switch = SWITCHES.iter().any(|(own, _)| find(options, own.name).is_some());
    match find(options, PROFILE_TIME) {
        Some(time) if !(plan.has_profiles() || has_switch && time.place.is_some()) => {
            Err(time.error("no point is profiled; add --profile, or leave it out"))
        }
        _ => Ok(()),
    }
}
