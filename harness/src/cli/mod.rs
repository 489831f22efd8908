//! The command line, read into an [`Invocation`].

mod compare;
mod exports;
mod hosts;
mod params;
mod serve;
mod verbs;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{EnumValueParser, NonEmptyStringValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use ringlab_engine::{Entry, Verb};

pub(crate) use compare::Compare;
pub(crate) use exports::Exports;

use crate::node::Launch;
use crate::output::Format;
use crate::plan::{Request, Setting, View};
use crate::remote::Address;
use crate::{COMMIT, VERSION, node};

const EXAMPLES: &str = "\
Any option of a workload or backend takes a list (epoll,io_uring) or a range (1-4), and then sweeps.

Examples:
  ringlab run exchange --backend epoll,io_uring --cores 1,2
  ringlab run echo --backend epoll,io_uring --rate 50%
  ringlab run echo --hosts server,client1,client2
  ringlab run results/experiments/backends.toml --dry-run
  ringlab report results/20260102-030405-exchange --format csv";

/// What the user asked for.
pub(crate) enum Invocation {
    Run(Box<Request>, Options),
    Resume(PathBuf, Options),
    Report(PathBuf, Options),
    Serve(Box<Entry>, Vec<Setting>),
    Verb(&'static Verb, Vec<Setting>),
    Compare(Compare),
    Doctor(Option<Setting>, Launch),
    Launch(Vec<OsString>),
    Node,
    Trial,
}

/// The choices that change no measurement.
pub(crate) struct Options {
    pub(crate) view: View,
    pub(crate) format: Format,
    pub(crate) strict: bool,
    pub(crate) quiet: bool,
    pub(crate) dry_run: bool,
    pub(crate) out: Option<PathBuf>,
    pub(crate) upload: Option<Address>,
    pub(crate) exports: Exports,
    pub(crate) dump: Option<PathBuf>,
    pub(crate) launch: Launch,
}

/// Reads the arguments. Help and wrong usage end the process here.
pub(crate) fn parse(workloads: &[Entry]) -> Invocation {
    // Two workloads may give one name different defaults, so help is for the one that was named.
    let target = env::args_os().nth(2);
    let named =
        workloads.iter().find(|entry| target.as_deref() == Some(entry.info().name.as_ref()));
    let offered = named.map_or(workloads, std::slice::from_ref);
    let matches = command(workloads, offered).get_matches();
    match matches.subcommand().expect("clap requires a subcommand") {
        ("run", run) => match run.get_one::<PathBuf>("resume") {
            Some(folder) => Invocation::Resume(folder.clone(), run_options(run)),
            None => Invocation::Run(Box::new(request(run, offered)), run_options(run)),
        },
        ("report", report) => Invocation::Report(required(report, "run"), report_options(report)),
        ("serve", server) => serve::invocation(server, workloads),
        ("compare", matches) => Invocation::Compare(compare::read(matches)),
        ("doctor", matches) => Invocation::Doctor(hosts::names(matches), hosts::launch(matches)),
        (node::LAUNCH_COMMAND, launch) => {
            Invocation::Launch(launch.get_many("words").into_iter().flatten().cloned().collect())
        }
        (node::NODE_COMMAND, _) => Invocation::Node,
        (node::TRIAL_COMMAND, _) => Invocation::Trial,
        (name, matches) => verbs::invocation(name, matches, workloads),
    }
}

fn command(workloads: &[Entry], offered: &[Entry]) -> Command {
    let report = Command::new("report")
        .about("Print a stored run, with every figure computed afresh")
        .arg(path("run", "RUN", "The run's folder, or s3://BUCKET/PREFIX").required(true))
        .args(output_args())
        .args(exports::of_report());
    Command::new("ringlab")
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .version(COMMIT.map_or(VERSION.to_owned(), |commit| format!("{VERSION} ({commit})")))
        .after_help(EXAMPLES)
        .max_term_width(100)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(run_command(workloads, offered))
        .subcommand(report)
        .subcommand(serve::command(workloads))
        .subcommands(verbs::commands(workloads))
        .subcommand(compare::command())
        .subcommand(
            Command::new("doctor")
                .about("Say what works here, and what will distort results")
                .args(hosts::args())
                .mut_arg("hosts", |hosts| {
                    hosts.help(
                        "Check these hosts, and that each reaches the others at their ADDRESS",
                    )
                }),
        )
        .subcommand(Command::new(node::LAUNCH_COMMAND).hide(true).arg(
            Arg::new("words").required(true).num_args(1..).value_parser(value_parser!(OsString)),
        ))
        .subcommand(Command::new(node::NODE_COMMAND).hide(true))
        .subcommand(Command::new(node::TRIAL_COMMAND).hide(true))
}

fn run_command(workloads: &[Entry], offered: &[Entry]) -> Command {
    let names: Vec<&str> = workloads.iter().map(|entry| entry.info().name).collect();
    let target = format!("A workload ({}), or a TOML file of experiments", names.join(", "));
    let target = path("subject", "WORKLOAD|FILE", &target).required_unless_present("resume");
    let plan_args = [
        word("repeat", "ROUNDS", "How often to run each point [default: 1, or 6 in a sweep]"),
        word("seed", "N", "Makes payloads and trial order repeatable [default: random]"),
        word("name", "NAME", "What the run is called [default: the workload's or file's name]"),
        path("out", "DIR", "The run's folder, new or empty [default: results/<time>-<name>]")
            .long("out"),
        path("dump", "FILE", "Write one encoded batch to this file")
            .long("dump")
            .conflicts_with("dry-run")
            .hide(offered.iter().all(|entry| entry.dump().is_none())),
        word("experiment", "NAMES", "Run only these experiments of the file"),
        word("variant", "NAMES", "Run only these variants of the file"),
    ];
    let resume = path("resume", "RUN", "Finish an interrupted run").long("resume");
    let fixed_by_the_run = |arg: Arg| arg.conflicts_with("resume");
    Command::new("run")
        .about("Measure a workload, or the experiments of a file")
        .override_usage(
            "ringlab run WORKLOAD [OPTIONS]\n       ringlab run FILE.toml [OPTIONS]\n       \
             ringlab run --resume RUN",
        )
        .after_help(EXAMPLES)
        .arg_required_else_help(true)
        .arg(fixed_by_the_run(target))
        .args(plan_args.map(fixed_by_the_run))
        .arg(resume)
        .arg(
            word("upload", "s3://BUCKET/PREFIX", "Store the run there too, once it is saved")
                .value_parser(value_parser!(Address)),
        )
        .arg(switch("dry-run", "List the points and the expected time, and measure nothing"))
        .arg(switch("quiet", "Show no progress").short('q'))
        .args(output_args())
        .args(hosts::args())
        .mut_arg("hosts", fixed_by_the_run)
        .args(params::args(params::of_run(offered)).map(fixed_by_the_run))
}

fn format_arg() -> Arg {
    word("format", "FORMAT", "How to print the results")
        .value_parser(EnumValueParser::<Format>::new())
        .ignore_case(true)
        .default_value("table")
}

fn output_args() -> [Arg; 4] {
    [
        format_arg(),
        word("metrics", "NAMES", "Which metrics to show, or 'all'; the first gets the verdict"),
        word(
            "compare-by",
            "PARAM",
            "Whose first value is the baseline [default: the backend, else the first swept]",
        ),
        switch("strict", "Fail if a point is skipped or a trial has a warning"),
    ]
    .map(|arg| arg.help_heading("Output"))
}

fn word(name: &'static str, value_name: &'static str, help: &'static str) -> Arg {
    let arg = Arg::new(name).long(name).value_name(value_name).help(help);
    arg.value_parser(NonEmptyStringValueParser::new()).allow_negative_numbers(true)
}

fn path(name: &'static str, value_name: &'static str, help: &str) -> Arg {
    Arg::new(name).value_name(value_name).help(help.to_owned()).value_parser(value_parser!(PathBuf))
}

fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help).action(ArgAction::SetTrue)
}

fn required<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> T {
    matches.get_one::<T>(name).expect("clap requires it or has a default").clone()
}

fn request(matches: &ArgMatches, offered: &[Entry]) -> Request {
    let given = |name: &str| matches.get_one::<String>(name).cloned();
    Request {
        target: required(matches, "subject"),
        settings: params::settings(matches, params::of_run(offered)),
        repeat: given("repeat"),
        seed: given("seed"),
        name: given("name"),
        experiments: given("experiment"),
        variants: given("variant"),
        hosts: hosts::names(matches),
    }
}

fn report_options(matches: &ArgMatches) -> Options {
    let given = |name: &str| matches.get_one::<String>(name).cloned();
    Options {
        view: View { metrics: given("metrics"), compare_by: given("compare-by") },
        format: required(matches, "format"),
        strict: matches.get_flag("strict"),
        quiet: false,
        dry_run: false,
        out: None,
        upload: None,
        exports: exports::read(matches),
        dump: None,
        launch: Launch::default(),
    }
}

fn run_options(matches: &ArgMatches) -> Options {
    Options {
        quiet: matches.get_flag("quiet"),
        dry_run: matches.get_flag("dry-run"),
        out: matches.get_one("out").cloned(),
        upload: matches.get_one("upload").cloned(),
        dump: matches.get_one("dump").cloned(),
        launch: hosts::launch(matches),
        ..report_options(matches)
    }
}
