//! `ringlab run`, for a workload or a file.

use std::path::Path;

use ringlab_engine::{Entry, Error, Result};

use super::dump::Dump;
use super::{report, upload};
use crate::cli::Options;
use crate::exec::Fleet;
use crate::model::{DEBUG_CAVEAT, Manifest, TimeEstimate};
use crate::plan::{self, Request, calibration, schedule};
use crate::run::{self, Ending, Sitting};
use crate::store::s3::Source;
use crate::store::{self, Calibrations, Journal};
use crate::{Exit, console};

pub(crate) fn run(workloads: &[Entry], request: &Request, options: &Options) -> Result<Exit> {
    let (mut plan, hosts) = plan::build(workloads, request)?;
    options.view.apply(&mut plan.experiments)?;
    // Before a launcher waits in a queue, or asks for a password.
    options.out.as_deref().map(store::require_free).transpose()?;
    let cpus = |host| plan::cpus_needed(workloads, &plan, &hosts, host);
    let mut fleet = Fleet::launch(workloads, hosts.clone(), &options.launch, cpus)?;
    plan::check(workloads, &mut plan, |workload, points| fleet.check(workload, points))?;
    let mut slots = schedule::slots(&plan);
    calibration::forecast(workloads, &plan, &mut slots, |_, _| false)?;
    if options.dry_run {
        upload::announce_obstacle(options);
        console::print(&options.format.plan(&plan, &TimeEstimate::of(&plan, &slots)))?;
    }
    plan::require_runnable(&plan)?;
    if options.dry_run {
        if options.strict && plan.points().any(|point| point.skipped.is_some()) {
            return Err(Error::Unavailable("--strict: the plan skips a point".to_owned()));
        }
        return Ok(Exit::Done);
    }
    let dump = options
        .dump
        .as_deref()
        .map(|path| Dump::of(workloads, &plan, path, options.out.as_deref()))
        .transpose()?;
    let hosts = if fleet.is_remote() { fleet.hosts().to_vec() } else { Vec::new() };
    let manifest =
        Manifest::new(plan, fleet.hosts()[0].machine.clone(), hosts, options.launch.clone());
    let (folder, journal) = store::create(options.out.as_deref(), &manifest, console::warning)?;
    dump.map(Dump::write).transpose()?;
    let caveats = fleet.loopback().into_iter().collect();
    let sitting = Sitting { workloads, manifest: &manifest, slots, caveats, quiet: options.quiet };
    measure(&sitting, fleet, Calibrations::default(), &folder, journal, options)
}

/// Runs the trials, and prints what there is, however they end.
pub(super) fn measure(
    sitting: &Sitting<'_>,
    fleet: Fleet,
    calibrations: Calibrations,
    folder: &Path,
    mut journal: Journal,
    options: &Options,
) -> Result<Exit> {
    upload::announce_obstacle(options);
    // It is no trial's warning, as those fail a strict run.
    if cfg!(debug_assertions) && !sitting.slots.is_empty() {
        console::warning(&format!("this is {DEBUG_CAVEAT}; build it with --release"));
    }
    let ending = run::execute(sitting, fleet, calibrations, &mut journal);
    drop(journal);
    if let Err(error) = &ending {
        console::error(&error.to_string());
    }
    let printed = report::print(&Source::Local(folder.to_owned()), options);
    if !options.quiet {
        console::note(&format!("Saved in {}", folder.display()));
    }
    let run = printed?;
    let exit = match ending {
        Ok(Ending::Finished) => report::judge(&run, options.strict),
        Ok(Ending::Interrupted) => Exit::Interrupted,
        Err(_) => Exit::Failed,
    };
    Ok(upload::after_run(folder, options, exit))
}
