//! The arguments of `ringlab compare`.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::exports::{self, Exports};
use super::{examples, format_arg, path, required, switch, word};
use crate::analysis::comparison::{Gate, Rule};
use crate::plan::View;
use crate::report::Format;

const GATE: &str = "fail-on-regression";

const EXAMPLES: [&str; 4] = [
    "ringlab compare results/before results/after --html change.html",
    "ringlab compare results/epoll results/io_uring --ignore backend",
    "ringlab compare --base results/old-1 results/old-2 --experimental results/new-1 results/new-2",
    "ringlab compare s3://lab/main results/branch --fail-on-regression 5% --format markdown",
];

pub(crate) struct Compare {
    /// The base's runs, and the experimental ones.
    pub(crate) sides: [Vec<PathBuf>; 2],
    pub(crate) ignored: Vec<String>,
    pub(crate) gate: Gate,
    pub(crate) view: View,
    pub(crate) format: Format,
    pub(crate) out: Option<PathBuf>,
    pub(crate) exports: Exports,
    /// The runs that were named without a flag.
    pub(crate) bare: Vec<PathBuf>,
}

pub(super) fn command() -> Command {
    let repeated = |arg: Arg| arg.action(ArgAction::Append);
    let side = |name, help| repeated(path(name, "RUN", help).long(name).num_args(1..));
    let gate = Arg::new(GATE)
        .long(GATE)
        .value_name("[METRIC=]N%")
        .help("Exit with 3 if the headline, or METRIC, is worse by more than this; may be repeated")
        .allow_hyphen_values(true)
        .value_parser(value_parser!(Rule));
    let output = [
        format_arg(),
        word("metrics", "NAMES", "Which metrics the tables show, or 'all'"),
        path("out", "DIR", "Write CSV files here, in the layout of Ludwig's summary").long("out"),
    ];
    Command::new("compare")
        .about("Say what changed between two runs")
        .override_usage(format!(
            "{0} compare BASE EXPERIMENTAL [OPTIONS]\n       \
             {0} compare --base RUN... --experimental RUN... [OPTIONS]",
            super::program()
        ))
        .after_help(examples::after("A run is a folder, or s3://BUCKET/PREFIX.", EXAMPLES))
        .arg_required_else_help(true)
        .arg(
            path("runs", "RUN", "The base, and then the experimental run")
                .num_args(1..)
                .action(ArgAction::Append),
        )
        .arg(side("base", "The runs of the base, such as one per reboot; may be repeated"))
        .arg(side("experimental", "The experimental runs; may be repeated"))
        .arg(
            repeated(word(
                "ignore",
                "PARAM",
                "Match points across this parameter; may be repeated",
            ))
            .value_delimiter(','),
        )
        .arg(repeated(gate))
        .arg(
            switch("strict", "Trip the gate also if an interval is too wide to tell")
                .requires(GATE),
        )
        .args(output.into_iter().chain(exports::pictures()).map(|arg| arg.help_heading("Output")))
}

pub(super) fn read(matches: &ArgMatches) -> Compare {
    Compare {
        sides: ["base", "experimental"].map(|name| all(matches, name)),
        bare: all(matches, "runs"),
        ignored: all(matches, "ignore"),
        gate: Gate { rules: all(matches, GATE), strict: matches.get_flag("strict") },
        view: View { metrics: matches.get_one("metrics").cloned(), compare_by: None },
        format: required(matches, "format"),
        out: matches.get_one("out").cloned(),
        exports: exports::read(matches),
    }
}

fn all<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Vec<T> {
    matches.get_many(name).into_iter().flatten().cloned().collect()
}
