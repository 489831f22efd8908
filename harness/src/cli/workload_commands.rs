//! The commands that workloads declare, such as `ringlab endpoints`.

use clap::{ArgMatches, Command};
use indexmap::IndexMap;
use ringlab_engine::param::Params;
use ringlab_engine::{Console, Entry, Error, Result, Subcommand};
use serde_json::Value;

use super::{Exit, args, help, params};
use crate::{console, report, text};

pub(super) fn commands(workloads: &[Entry]) -> impl Iterator<Item = Command> + use<> {
    declared(workloads).into_values().map(|own| {
        let firsts = own.subcommands.iter().filter_map(|sub| sub.examples.first());
        Command::new(own.name)
            .about(own.about)
            .after_help(help::footer("", firsts))
            .disable_help_subcommand(true)
            .subcommand_required(true)
            .arg_required_else_help(true)
            .subcommands(own.subcommands.iter().map(subcommand))
    })
}

/// By name, as several workloads may share a command.
fn declared(workloads: &[Entry]) -> IndexMap<&'static str, &'static ringlab_engine::Command> {
    workloads.iter().flat_map(Entry::commands).map(|command| (command.name, command)).collect()
}

fn subcommand(sub: &'static Subcommand) -> Command {
    Command::new(sub.name)
        .about(sub.about)
        .after_help(help::footer("", sub.examples))
        .args(sub.operand.iter().map(|operand| params::arg(operand).long(None).required(true)))
        .args(sub.required.iter().map(|param| params::arg(param).required(true)))
        .args(sub.optional.iter().map(params::arg))
}

pub(super) fn run(workloads: &[Entry], name: &str, args: &ArgMatches) -> Result<Exit> {
    let all = declared(workloads)[name].subcommands;
    let (name, args) = args.subcommand().expect("clap requires a subcommand");
    let sub = all.iter().find(|sub| sub.name == name).expect("clap knows only these");
    let mut values = Params::default();
    for param in sub.params() {
        let given = args.get_one::<String>(param.name).map(String::as_str);
        let Some(text) = given.or(param.default) else { continue };
        let is_flag = sub.operand.is_none_or(|operand| operand.name != param.name);
        let value = param.parse(text).map_err(|problem| match args::setting(args, param.name) {
            Some(flag) if is_flag => flag.error(problem),
            _ => Error::Usage(problem),
        })?;
        values.set(param.name, value);
    }
    (sub.run)(&values, &mut Stdout).map(|()| Exit::Done)
}

struct Stdout;

impl Console for Stdout {
    fn line(&mut self, text: &str) -> Result<()> {
        console::print(&format!("{}\n", text::printable(text)))
    }

    fn table(&mut self, headings: &[&str], rows: &[Vec<String>]) -> Result<()> {
        console::print(&report::plain_table(headings, rows, console::screen()))
    }

    fn json(&mut self, value: &Value) -> Result<bool> {
        console::offer(&format!("{}\n", text::printable_json(&value.to_string())))
    }
}
