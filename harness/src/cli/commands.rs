//! Leave to run a variant's commands, and the checks that they get before any trial.

use clap::{Arg, ArgMatches};
use indexmap::IndexSet;
use ringlab_engine::{Entry, Error, Result};

use super::args::switch;
use crate::console;
use crate::model::{Plan, command, find_workload};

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
        for point in &experiment.points {
            let variant = point.variant.as_ref().map_or(String::new(), |name| format!("{name}: "));
            let own = command::of_point(workload, &point.params).into_iter();
            all.extend(own.map(|(param, text)| format!("{variant}{}: {text}", param.name)));
        }
    }
    Ok(all.into_iter().collect())
}
