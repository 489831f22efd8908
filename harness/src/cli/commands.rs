//! Leave to run a variant's commands, and the checks that they get before any trial.

use clap::{Arg, ArgMatches};
use indexmap::IndexSet;
use ringlab_engine::{Entry, Error, Result};

use super::args::switch;
use crate::console;
use crate::exec::Controller;
use crate::model::{Binary, DEBUG_CAVEAT, Manifest, Plan, Point, command, find_workload};

pub(super) const HEADING: &str = "Variants (each NAME is one, and the first is the baseline)";
const ALLOW: &str = "allow-commands";

/// There is none if a workload has a parameter of its name.
pub(super) fn allow(offered: &[Entry]) -> Option<Arg> {
    let is_free = offered.iter().flat_map(Entry::params).all(|param| param.flag() != ALLOW);
    let help = "Let an experiment file, or a resumed run, name commands";
    is_free.then(|| switch(ALLOW, help).help_heading(HEADING))
}

/// Refuses `commands` unless they are allowed. `source` is what names them. A dry run runs none.
pub(super) fn require_leave(source: &str, commands: &[String], args: &ArgMatches) -> Result<()> {
    if commands.is_empty() || args.ids().any(|id| id == ALLOW) && args.get_flag(ALLOW) {
        return Ok(());
    }
    if args.get_flag("dry-run") {
        console::note(&format!("{source} names commands, so a real run needs --{ALLOW}."));
        return Ok(());
    }
    console::note("This would have run:");
    for command in commands {
        console::note(&format!("  {command}"));
    }
    Err(Error::Usage(format!(
        "{source} names commands, and may come from anyone; if you trust those above, add --{ALLOW}"
    )))
}

/// Each command of a plan once, after its variant and its name.
pub(super) fn of_plan(workloads: &[Entry], plan: &Plan) -> Result<Vec<String>> {
    let mut all = IndexSet::new();
    for experiment in &plan.experiments {
        let workload = find_workload(workloads, &experiment.workload)?;
        let has_any = |point: &&Point| !command::of_point(workload, &point.params).is_empty();
        for point in experiment.points.iter().filter(has_any) {
            let variant = point.variant.as_ref().map_or(String::new(), |name| format!("{name}: "));
            let params = point.resolved();
            let own = command::of_point(workload, &params).into_iter();
            all.extend(own.map(|(param, text)| format!("{variant}{}: {text}", param.name)));
        }
    }
    Ok(all.into_iter().collect())
}

/// Checks a plan's programs on their hosts, and gives the builds of its binaries. A dry run starts
/// no binary, and only warns of a program that may yet be built.
pub(super) fn check(
    workloads: &[Entry],
    plan: &Plan,
    controller: &mut Controller,
    args: &ArgMatches,
) -> Result<Vec<Binary>> {
    let found = controller.find_programs(workloads, plan);
    if args.get_flag("dry-run") {
        match found {
            Err(Error::Usage(cause)) if !args.get_flag("strict") => {
                console::warning(&format!("a real run would be refused: {cause}"));
            }
            found => found?,
        }
        return Ok(Vec::new());
    }
    found?;
    let binaries = controller.inspect_binaries(workloads, plan)?;
    for binary in binaries.iter().filter(|binary| binary.identity.build.is_debug()) {
        console::warning(&format!("{} is {DEBUG_CAVEAT}; build it with --release", binary.name()));
    }
    Ok(binaries)
}

/// The same for a stored run, whose binaries must still be the builds that it began with.
pub(super) fn check_stored(
    workloads: &[Entry],
    manifest: &Manifest,
    controller: &mut Controller,
    args: &ArgMatches,
) -> Result<()> {
    for now in check(workloads, &manifest.plan, controller, args)? {
        let mut stored = manifest.binaries.iter();
        let then = stored.find(|then| (&then.path, &then.host) == (&now.path, &now.host));
        if let Some(change) = then.and_then(|then| then.change(&now.identity)) {
            return Err(Error::Usage(change));
        }
    }
    controller.allow_commands(workloads, manifest, console::warning)
}
