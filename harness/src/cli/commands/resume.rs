//! `ringlab run --resume`: runs the trials that a stored run lacks.

use std::collections::BTreeSet;
use std::path::Path;

use ringlab_engine::{Entry, Error, Result};
use serde_json::Value;

use super::run::measure;
use crate::cli::Options;
use crate::exec::{Fleet, machine_change};
use crate::model::{Build, Host, Launch, Manifest, Plan, Run, Slot, TimeEstimate};
use crate::plan::{self, calibration, find_workload, schedule};
use crate::run::Sitting;
use crate::store::{self, Journal};
use crate::{BUILT_IN, COMMIT, Exit, VERSION, console};

pub(crate) fn resume(workloads: &[Entry], path: &Path, options: &Options) -> Result<Exit> {
    let folder = store::folder_of(path);
    // A folder that holds no run is better named as that than as a file that can't be locked.
    let mut viewed = Manifest::read(folder)?;
    // The view is for the report alone: calibrations keep to the baselines that the run began with.
    options.view.apply(&mut viewed.plan.experiments)?;
    let journal =
        (!options.dry_run).then(|| Journal::reopen(folder, console::warning)).transpose()?;
    let run = Run::load(folder, console::warning)?;
    let (manifest, mut slots, calibrations) =
        (&run.manifest, schedule::missing(&run), run.calibrations()?);
    let (fleet, mut caveats) = if slots.is_empty() {
        // A finished run is only printed, wherever its hosts are.
        (Fleet::launch(workloads, Vec::new(), &Launch::default(), |_| Ok(0))?, Vec::new())
    } else {
        require_same_build(manifest)?;
        let mut fleet = relaunch(workloads, manifest, &options.launch)?;
        let doubts = require_same_machines(manifest, &fleet)?;
        require_sound(workloads, &manifest.plan, &slots, &mut fleet)?;
        (fleet, doubts)
    };
    calibration::forecast(workloads, &manifest.plan, &mut slots, |slot, wanted| {
        calibrations.find(&manifest.plan, slot, wanted).is_some()
    })?;
    let Some(mut journal) = journal else {
        console::print(
            &options.format.plan(&viewed.plan, &TimeEstimate::of(&manifest.plan, &slots)),
        )?;
        return Ok(Exit::Done);
    };
    journal.continue_at(run.intact_length)?;

    caveats.extend(fleet.loopback());
    let sitting = Sitting { workloads, manifest, slots, caveats, quiet: options.quiet };
    measure(&sitting, fleet, calibrations, folder, journal, options)
}

/// Launches nodes on the hosts that the run began on, at the same addresses.
fn relaunch(workloads: &[Entry], manifest: &Manifest, launch: &Launch) -> Result<Fleet> {
    // A run may come from anyone, so no command in it is run unseen.
    let stored = &manifest.launch;
    if stored.launcher.is_some() && launch.launcher.is_none()
        || stored.remote_binary.is_some() && launch.remote_binary.is_none()
    {
        return Err(Error::Usage(format!(
            "ringlab runs no command that a stored run names; if this is how the hosts are still \
             reached, add:{}",
            stored.flags()
        )));
    }
    let unmet = |host: &Host| Host { machine: Value::Null, ..host.clone() };
    let cpus = |host| plan::cpus_needed(workloads, &manifest.plan, &manifest.hosts, host);
    Fleet::launch(workloads, manifest.hosts.iter().map(unmet).collect(), launch, cpus)
}

/// A file or an address that has changed since would fill the slots that are left with failures,
/// or with figures for something else.
fn require_sound(
    workloads: &[Entry],
    plan: &Plan,
    slots: &[Slot],
    fleet: &mut Fleet,
) -> Result<()> {
    for (place, experiment) in plan.experiments.iter().enumerate() {
        let own = slots.iter().filter(|slot| slot.experiment == place);
        let left: BTreeSet<usize> = own.map(|slot| slot.point).collect();
        let points = left.iter().map(|&point| &experiment.points[point]);
        let points: Vec<_> = points.filter(|point| point.skipped.is_none()).cloned().collect();
        let problems = fleet.check(find_workload(workloads, &experiment.workload)?, &points)?;
        // What a machine can't do is skipped, as in any run.
        let is_fault = |problem: &Error| !matches!(problem, Error::Unavailable(_));
        problems.into_iter().flatten().find(is_fault).map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// Trials of two builds must not end up in one median.
fn require_same_build(manifest: &Manifest) -> Result<()> {
    let [then, now] = [manifest.commit.as_deref(), COMMIT].map(|own| own.unwrap_or("unknown"));
    let mut facts =
        vec![("ringlab version", &*manifest.version, VERSION), ("ringlab commit", then, now)];
    // Older runs have neither a profile nor a build ID.
    let (stored, own) = (&manifest.build, Build::own());
    if let (Some(then), Some(now)) = (&stored.profile, &own.profile) {
        facts.push(("build profile", then, now));
    }
    if let (Some(then), Some(now)) = (&stored.build_id, &own.build_id)
        && !commit_names_the_sources(manifest)
    {
        facts.push(("build ID", then, now));
    }
    let change = facts.into_iter().find(|(_, then, now)| then != now);
    change.map_or(Ok(()), |change| Err(unmixable("the run", change)))
}

/// It doesn't if they were edited, were outside git, or hold a lab's own workload.
fn commit_names_the_sources(manifest: &Manifest) -> bool {
    let mut experiments = manifest.plan.experiments.iter();
    manifest.commit.as_ref().is_some_and(|commit| !commit.ends_with("-dirty"))
        && experiments.all(|own| find_workload(BUILT_IN, &own.workload).is_ok())
}

/// Nor must those of two kernels or processors. Gives the doubts that are left.
fn require_same_machines(manifest: &Manifest, fleet: &Fleet) -> Result<Vec<String>> {
    let mut doubts = Vec::new();
    for (place, host) in fleet.hosts().iter().enumerate() {
        let (who, then) = match manifest.hosts.get(place) {
            Some(stored) => (format!("host {}", host.name), &stored.machine),
            None => ("the run".to_owned(), &manifest.machine),
        };
        if let Some(change) = machine_change(then, &host.machine) {
            return Err(unmixable(&who, change));
        }
        // A container gets a new name each time it starts, so this is a doubt and no refusal.
        let [first, now] = [then, &host.machine].map(|own| own["hostname"].as_str().unwrap_or(""));
        if first != now {
            doubts.push(format!("{who} began on the host {first}, and this trial ran on {now}"));
        }
    }
    Ok(doubts)
}

fn unmixable(who: &str, (what, then, now): (&str, &str, &str)) -> Error {
    Error::Usage(format!(
        "{who} began with the {what} {then}, and this is {now}, so their trials can't be mixed; \
         resume it as it began, or start a new run"
    ))
}
