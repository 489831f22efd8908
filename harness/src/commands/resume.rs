//! `ringlab run --resume`: runs the trials that a stored run lacks.

use std::path::Path;

use ringlab_engine::{Entry, Error, Result};
use serde_json::Value;

use super::run::measure;
use crate::cli::Options;
use crate::plan::calibration;
use crate::plan::schedule::Outlook;
use crate::runner::Sitting;
use crate::store::{self, Journal, Manifest, Run};
use crate::{COMMIT, Exit, VERSION, console, machine};

pub(crate) fn resume(workloads: &[Entry], path: &Path, options: &Options) -> Result<Exit> {
    let folder = store::folder_of(path);
    // A folder that holds no run is better named as that than as a file that can't be locked.
    let mut viewed = Manifest::read(folder)?;
    // The view is for the report alone: calibrations keep to the baselines that the run began with.
    options.view.apply(&mut viewed.plan.experiments)?;
    let journal = (!options.dry_run).then(|| Journal::reopen(folder)).transpose()?;
    let run = Run::load(folder)?;
    let (manifest, mut slots, calibrations) = (&run.manifest, run.missing(), run.calibrations()?);
    let machine = machine::describe();
    if !slots.is_empty() {
        require_same_conditions(manifest, &machine)?;
    }
    calibration::forecast(workloads, &manifest.plan, &mut slots, |slot, wanted| {
        calibrations.find(&manifest.plan, slot, wanted).is_some()
    })?;
    let Some(mut journal) = journal else {
        console::print(&options.format.plan(&viewed.plan, &Outlook::of(&manifest.plan, &slots)))?;
        return Ok(Exit::Done);
    };
    journal.continue_at(run.intact_length)?;

    // A container gets a new name each time it starts, so this is a doubt and no refusal.
    let [host, first_host] = [&machine, &manifest.machine]
        .map(|machine| machine["hostname"].as_str().unwrap_or_default());
    let caveat = (host != first_host)
        .then(|| format!("the run began on the host {first_host}, and this trial ran on {host}"));
    let sitting = Sitting { workloads, manifest, slots, host, caveat, quiet: options.quiet };
    measure(&sitting, calibrations, folder, journal, options)
}

/// Trials of two builds, kernels or processors must not end up in one median.
fn require_same_conditions(manifest: &Manifest, machine: &Value) -> Result<()> {
    let fact = |key| (manifest.machine[key].as_str(), machine[key].as_str());
    let conditions = [
        ("ringlab version", (Some(manifest.version.as_str()), Some(VERSION))),
        ("ringlab commit", (manifest.commit.as_deref(), COMMIT)),
        ("kernel", fact("kernel")),
        ("CPU", fact("cpu_model")),
    ];
    match conditions.into_iter().find(|(_, (then, now))| then != now) {
        None => Ok(()),
        Some((what, (then, now))) => Err(Error::Usage(format!(
            "the run began with the {what} {}, and this is {}, so their trials can't be mixed; \
             resume it as it began, or start a new run",
            then.unwrap_or("unknown"),
            now.unwrap_or("unknown")
        ))),
    }
}
