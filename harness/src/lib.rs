//! ringlab's command line: sweeps, trial processes, statistics and tables.
//!
//! Data flows one way, through one module at each step:
//!
//! ```text
//! cli → plan → runner → node → store → analysis (with stats) → output
//! ```
//!
//! `comparison` is the analysis of several runs, `charts` draws for `output`, and `remote` copies a
//! run to and from S3.
//!
//! The harness knows no workload, so a crate with its own gets all of it by calling [`main`].

#![forbid(unsafe_code)]

mod analysis;
mod charts;
mod cli;
mod commands;
mod comparison;
mod console;
mod doctor;
mod machine;
mod node;
mod output;
mod plan;
mod remote;
mod runner;
mod stats;
mod store;
mod text;

use std::process::ExitCode;

use ringlab_engine::{Entry, Error, Result};

use cli::Invocation;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMMIT: Option<&str> = option_env!("RINGLAB_COMMIT");

/// How the process ends. Scripts rely on the numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Regression = 3,
    Interrupted = 130,
}

/// Runs the command line of this process, with `workloads` to choose from.
///
/// Call it first in `main`: every trial runs in a new copy of the program, which must get here too.
pub fn main(workloads: &[Entry]) -> ExitCode {
    let exit = dispatch(workloads).unwrap_or_else(|error| {
        console::error(&error.to_string());
        if matches!(error, Error::Usage(_)) { Exit::Usage } else { Exit::Failed }
    });
    ExitCode::from(exit as u8)
}

fn dispatch(workloads: &[Entry]) -> Result<Exit> {
    match cli::parse(workloads) {
        Invocation::Run(request, options) => commands::run(workloads, &request, &options),
        Invocation::Resume(folder, options) => commands::resume(workloads, &folder, &options),
        Invocation::Report(folder, options) => commands::report(&folder, &options),
        Invocation::Serve(workload, settings) => commands::serve(&workload, &settings),
        Invocation::Verb(verb, settings) => commands::verb(verb, &settings),
        Invocation::Compare(request) => commands::compare(workloads, &request),
        Invocation::Doctor(hosts, launch) => doctor::run(workloads, hosts.as_ref(), &launch),
        Invocation::Node => node::serve(workloads).map(|()| Exit::Done),
        Invocation::Launch(words) => Err(node::become_launcher(&words)),
        Invocation::Trial => node::run_trial(workloads).map(|()| Exit::Done),
    }
}
