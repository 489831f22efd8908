//! Flags made from the declarations of parameters.

use std::collections::HashSet;

use clap::{Arg, ArgMatches};
use ringlab_engine::options::COMMON;
use ringlab_engine::param::{Kind, Param};
use ringlab_engine::{BACKENDS, Entry};

use crate::plan::Setting;

/// One flag for each parameter, under the heading of its owner.
pub(super) fn args(workloads: &[Entry]) -> impl Iterator<Item = Arg> {
    declared(workloads).map(|(heading, param)| arg(param).help_heading(heading))
}

/// The parameters that were given, in the order of the command line.
pub(super) fn settings(matches: &ArgMatches, workloads: &[Entry]) -> Vec<Setting> {
    let mut given: Vec<Setting> = declared(workloads)
        .filter_map(|(_, param)| {
            Some(Setting::flag(param.name, matches.get_one::<String>(param.name)?))
        })
        .collect();
    given.sort_by_key(|setting| matches.index_of(&setting.name));
    given
}

fn declared(workloads: &[Entry]) -> impl Iterator<Item = (String, &'static Param)> {
    let own = workloads.iter().map(Entry::info);
    let groups = own
        .map(|info| (format!("Workload {} ({})", info.name, info.about), info.params))
        .chain([("Every workload".to_owned(), COMMON)])
        .chain(BACKENDS.iter().map(|info| (format!("Backend {}", info.name), info.params)));
    let mut seen = HashSet::new();
    groups
        .flat_map(|(heading, params)| params.iter().map(move |param| (heading.clone(), param)))
        .filter(move |(_, param)| seen.insert(param.name))
}

/// The value stays text here. The plan reads it, as it does the values of a file.
fn arg(param: &'static Param) -> Arg {
    let mut arg = Arg::new(param.name).long(param.flag()).allow_negative_numbers(true);
    if param.name.contains('_') {
        arg = arg.alias(param.name);
    }
    let mut help = vec![param.help.to_owned()];
    arg = match param.kind {
        Kind::Count(..) => arg.value_name("N"),
        Kind::Size(..) => arg.value_name("SIZE"),
        Kind::Duration(..) => arg.value_name("TIME"),
        Kind::Switch => arg.value_name("on|off").num_args(0..=1).default_missing_value("on"),
        Kind::Choice(choices) => {
            help.push(format!("[values: {}]", choices.join(", ")));
            arg.value_name("NAME")
        }
        Kind::Cpus => arg.value_name("LIST"),
        _ => arg.value_name("VALUE"),
    };
    help.extend(param.default.map(|default| format!("[default: {default}]")));
    arg.help(help.join(" "))
}
