//! The arguments of `ringlab serve`, which has a subcommand for each server.

use clap::{ArgMatches, Command};
use indexmap::IndexMap;
use ringlab_engine::{Entry, Info};

use super::{Invocation, examples, params};

pub(super) fn command(workloads: &[Entry]) -> Command {
    let server = |(info, workload): (&Info, &Entry)| {
        Command::new(info.name)
            .about(info.about)
            .after_help(examples::after("", examples::of_server(info.name, workload)))
            .args(params::args(params::of_serve(workload)))
    };
    let first = |(name, (_, workload))| examples::of_server(name, workload).remove(0);
    Command::new("serve")
        .after_help(examples::after("", servers(workloads).into_iter().map(first)))
        .about("Run a workload's server for any client, until SIGINT or SIGTERM")
        .subcommand_value_name("SERVER")
        .subcommand_help_heading("Servers")
        .disable_help_subcommand(true)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .hide(servers(workloads).is_empty())
        .subcommands(servers(workloads).into_values().map(server))
}

pub(super) fn invocation(matches: &ArgMatches, workloads: &[Entry]) -> Invocation {
    let (name, matches) = matches.subcommand().expect("clap requires a server");
    let (_, workload) = servers(workloads)[name];
    Invocation::Serve(Box::new(*workload), params::settings(matches, params::of_serve(workload)))
}

/// By name, as several workloads may load one server.
fn servers(workloads: &[Entry]) -> IndexMap<&str, (&Info, &Entry)> {
    let served = workloads.iter().filter_map(|entry| Some((entry.server_info()?, entry)));
    served.map(|server| (server.0.name, server)).collect()
}
