//! The command line, read into an [`Invocation`].

pub(crate) mod commands;
mod compare;
mod completions;
pub(crate) mod declarations;
mod examples;
mod exports;
mod hosts;
mod man;
mod params;
mod serve;
mod verbs;

use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, io};

use clap::builder::{EnumValueParser, NonEmptyStringValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};
use ringlab_engine::{Entry, Subcommand};

pub(crate) use compare::Compare;
pub(crate) use exports::Exports;

use crate::model::Launch;
use crate::plan::{Request, Setting, View};
use crate::report::Format;
use crate::store::s3::Address;
use crate::{COMMIT, VERSION, console, exec};

const SWEEPS: &str = "\
Any option of a workload or backend takes a list (epoll,io_uring) or a range (1-4), and then sweeps.";
const STATUS: &str = "\
Exit status: 0 done, 1 failed, 2 wrong usage, 3 a regression, 130 interrupted.";

const RUN_EXAMPLES: [&str; 2] = [
    "ringlab run results/experiments/backends.toml --dry-run",
    "ringlab run --resume results/interrupted",
];
const REPORT_EXAMPLES: [&str; 3] = [
    "ringlab report results/before --html run.html",
    "ringlab report results/before --metrics all",
    "ringlab report s3://lab/main --format csv",
];
const DOCTOR_EXAMPLES: [&str; 2] = ["ringlab doctor", "ringlab doctor --hosts lab-1,lab-2"];

/// What the user asked for.
pub(crate) enum Invocation {
    Run(Box<Request>, Options),
    Resume(PathBuf, Options),
    Report(PathBuf, Options),
    Serve(Box<Entry>, Vec<Setting>),
    Verb(&'static Subcommand, Vec<Setting>),
    Compare(Compare),
    Doctor(Option<Setting>, Launch),
    Print(String),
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

/// Reads the arguments. Wrong usage ends the process here.
pub(crate) fn parse(workloads: &[Entry]) -> Invocation {
    // Two workloads may give one name different defaults, so help is for the one that was named.
    let target = env::args_os().nth(2);
    let named =
        workloads.iter().find(|entry| target.as_deref() == Some(entry.info().name.as_ref()));
    let offered = named.map_or(workloads, std::slice::from_ref);
    let words = params::close_switches(env::args_os().collect(), workloads);
    let run = run_command(workloads, named).arg(subject(workloads));
    let command = command(workloads, run).subcommands(internal_commands());
    let matches = match command.try_get_matches_from(words) {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() => with_dashes(error).exit(),
        // clap would print the help or the version, and hide a failure to write it.
        Err(answer) if console::has_colour(&io::stdout()) => {
            return Invocation::Print(answer.render().ansi().to_string());
        }
        Err(answer) => return Invocation::Print(answer.render().to_string()),
    };
    match matches.subcommand().expect("clap requires a subcommand") {
        ("run", run) => match run.get_one::<PathBuf>("resume") {
            Some(folder) => Invocation::Resume(folder.clone(), run_options(run)),
            None => Invocation::Run(Box::new(request(run, offered)), run_options(run)),
        },
        ("report", report) => Invocation::Report(required(report, "run"), report_options(report)),
        ("serve", server) => serve::invocation(server, workloads),
        ("compare", matches) => Invocation::Compare(compare::read(matches)),
        ("doctor", matches) => Invocation::Doctor(hosts::names(matches), hosts::launch(matches)),
        ("completions", shell) => {
            Invocation::Print(completions::script(shell, described(workloads)))
        }
        ("man", _) => Invocation::Print(man::page(described(workloads))),
        (exec::LAUNCH_COMMAND, launch) => {
            Invocation::Launch(launch.get_many("words").into_iter().flatten().cloned().collect())
        }
        (exec::NODE_COMMAND, _) => Invocation::Node,
        (exec::TRIAL_COMMAND, _) => Invocation::Trial,
        (name, matches) => verbs::invocation(name, matches, workloads),
    }
}

/// What this program is called, as a lab's own has another name.
fn program() -> String {
    let path = PathBuf::from(env::args_os().next().unwrap_or_default());
    let is_word =
        |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    path.file_name().and_then(|name| name.to_str()).filter(is_word).unwrap_or("ringlab").to_owned()
}

fn more_help() -> String {
    format!(
        "{SWEEPS}\n`{} run WORKLOAD --help` has one workload's options and examples.",
        program()
    )
}

/// A flag is also taken with underscores, as files spell it, and clap may suggest that.
fn with_dashes(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::String(flag)) = error.get(ContextKind::SuggestedArg) {
        error.insert(ContextKind::SuggestedArg, ContextValue::String(flag.replace('_', "-")));
    }
    error
}

/// The command line as completions and the manual page show it: each workload is a subcommand of
/// `run`, with its own flags.
pub(crate) fn described(workloads: &[Entry]) -> Command {
    let own = |entry| run_command(workloads, Some(entry)).name(entry.info().name);
    let run = run_command(workloads, None).disable_help_subcommand(true);
    command(workloads, run.subcommands(workloads.iter().map(own)))
}

fn command(workloads: &[Entry], run: Command) -> Command {
    let report = Command::new("report")
        .about("Print a stored run, with every figure computed afresh")
        .after_help(examples::after("", REPORT_EXAMPLES))
        .arg(path("run", "RUN", "The run's folder, or s3://BUCKET/PREFIX").required(true))
        .args(output_args())
        .args(exports::of_report());
    Command::new("ringlab")
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .version(COMMIT.map_or(VERSION.to_owned(), |commit| format!("{VERSION} ({commit})")))
        .after_help(examples::after(
            &format!("{}\n\n{STATUS}", more_help()),
            examples::overview(workloads, &[REPORT_EXAMPLES[0], DOCTOR_EXAMPLES[0]]),
        ))
        .max_term_width(100)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(run)
        .subcommand(report)
        .subcommand(serve::command(workloads))
        .subcommands(verbs::commands(workloads))
        .subcommand(compare::command())
        .subcommand(
            Command::new("doctor")
                .about("Say what works here, and what will distort results")
                .after_help(examples::after("", DOCTOR_EXAMPLES))
                .args(hosts::args())
                .mut_arg("hosts", |hosts| {
                    hosts.help(
                        "Check these hosts, and that each reaches the others at their ADDRESS",
                    )
                }),
        )
        .subcommand(completions::command())
        .subcommand(man::command())
}

/// What ringlab starts its own processes with.
fn internal_commands() -> [Command; 3] {
    let words =
        Arg::new("words").required(true).num_args(1..).value_parser(value_parser!(OsString));
    [
        Command::new(exec::LAUNCH_COMMAND).arg(words),
        Command::new(exec::NODE_COMMAND),
        Command::new(exec::TRIAL_COMMAND),
    ]
    .map(|command| command.hide(true))
}

fn subject(workloads: &[Entry]) -> Arg {
    let names: Vec<&str> = workloads.iter().map(|entry| entry.info().name).collect();
    let help = format!("A workload ({}), or a TOML file of experiments", names.join(", "));
    path("subject", "WORKLOAD|FILE", &help)
        .required_unless_present("resume")
        .conflicts_with("resume")
}

fn run_command(workloads: &[Entry], named: Option<&Entry>) -> Command {
    let offered = named.map_or(workloads, std::slice::from_ref);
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
        word("experiment", "NAMES", "Run only these experiments of the file").hide(named.is_some()),
        word("variant", "NAMES", "Run only these variants of the file").hide(named.is_some()),
    ];
    let resume =
        path("resume", "RUN", "Finish an interrupted run").long("resume").hide(named.is_some());
    let fixed_by_the_run = |arg: Arg| arg.conflicts_with("resume");
    let (run, called) = (Command::new("run"), format!("{} run", program()));
    let run = match named {
        Some(workload) => run
            .about(workload.info().about)
            .override_usage(format!("{called} {} [OPTIONS]", workload.info().name))
            .after_help(examples::after(SWEEPS, examples::of_workload(workload))),
        None => run
            .about("Measure a workload, or the experiments of a file")
            .override_usage(format!(
                "{called} WORKLOAD [OPTIONS]\n       {called} FILE.toml [OPTIONS]\n       \
                 {called} --resume RUN"
            ))
            .after_help(examples::after(
                &more_help(),
                examples::overview(workloads, &RUN_EXAMPLES),
            )),
    };
    run.arg_required_else_help(true)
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
    let arg =
        Arg::new(name).long(name).value_name(value_name).help(help).value_hint(ValueHint::Other);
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
