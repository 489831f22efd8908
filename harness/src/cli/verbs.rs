//! The arguments of the subcommands that workloads declare.

use clap::{ArgMatches, Command};
use indexmap::IndexMap;
use ringlab_engine::param::Param;
use ringlab_engine::{Entry, Subcommand};

use super::{Invocation, examples, params};
use crate::plan::Setting;

pub(super) fn commands(workloads: &[Entry]) -> impl Iterator<Item = Command> + use<> {
    declared(workloads).into_values().map(|own| {
        let firsts = own.subcommands.iter().filter_map(|verb| verb.examples.first());
        Command::new(own.name)
            .about(own.about)
            .after_help(examples::after("", firsts))
            .disable_help_subcommand(true)
            .subcommand_required(true)
            .arg_required_else_help(true)
            .subcommands(own.subcommands.iter().map(command))
    })
}

pub(super) fn invocation(name: &str, matches: &ArgMatches, workloads: &[Entry]) -> Invocation {
    let verbs = declared(workloads)[name].subcommands;
    let (name, matches) = matches.subcommand().expect("clap requires a verb");
    let verb = verbs.iter().find(|verb| verb.name == name).expect("clap knows only these");
    let given =
        |param: &Param| Some(Setting::flag(param.name, matches.get_one::<String>(param.name)?));
    Invocation::Verb(verb, verb.params().filter_map(given).collect())
}

/// By name, as several workloads may share a command.
fn declared(workloads: &[Entry]) -> IndexMap<&'static str, &'static ringlab_engine::Command> {
    workloads.iter().flat_map(Entry::commands).map(|command| (command.name, command)).collect()
}

fn command(verb: &'static Subcommand) -> Command {
    Command::new(verb.name)
        .about(verb.about)
        .after_help(examples::after("", verb.examples))
        .args(verb.operand.iter().map(|operand| params::arg(operand).long(None).required(true)))
        .args(verb.required.iter().map(|param| params::arg(param).required(true)))
        .args(verb.optional.iter().map(params::arg))
}
